from pathlib import Path

import pytest

from reelseek.components.errors import ReelseekError
from reelseek.components.video.folders import expand_folders


def test_a_folder_means_the_videos_under_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    videos = ["cams/a/2.MOV", "cams/a/b/3.m2ts", "cams/z.mp4", "elsewhere/4.mkv"]
    litter = ["cams/._z.mp4", "cams/.trash/5.mp4", "cams/__MACOSX/z.mp4", "cams/notes.txt"]
    for name in map(Path, videos + litter):
        name.parent.mkdir(parents=True, exist_ok=True)
        name.touch()
    Path("cams/a/loop").symlink_to(tmp_path / "cams")
    Path("cams/linked").symlink_to(tmp_path / "elsewhere")
    found = expand_folders(["missing.bin", "cams", tmp_path / "cams/z.mp4"])
    assert list(map(str, found)) == ["missing.bin", *videos[:2], "cams/linked/4.mkv", videos[2]]


def test_a_folder_without_videos_is_named(tmp_path):
    with pytest.raises(ReelseekError, match=r"no video under .*\.mp4"):
        expand_folders([tmp_path])
