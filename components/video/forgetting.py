"""Removes everything that the cache derived from a video, even one that has since been deleted."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from reelseek.components.errors import ReelseekError, VideoError
from reelseek.components.runtime.cache import is_key, locked, writing
from reelseek.components.runtime.files import files_under
from reelseek.components.runtime.hashing import (
    content_id,
    forget_content_id,
    picture_id,
    remembered_content_id,
)
from reelseek.components.video import record_files
from reelseek.components.video.folders import videos_under


@dataclass(frozen=True)
class Forgotten:
    video: str
    size_bytes: int


def forget(root: Path, path: Path) -> list[Forgotten]:
    """Forgets the video at `path`, or those under it, and any earlier files of the same names."""
    found = _videos_at(root, path)
    if not found and not path.exists():
        raise ReelseekError(
            f"{path} does not exist, and the cache has nothing from it. `reelseek cache list` "
            "shows where each cached video was found."
        )
    features, forgotten = _features_by_picture(root), []
    with writing(root):
        for video, video_ids in sorted(found.items()):
            size_bytes = sum(_remove(root, video, video_id, features) for video_id in video_ids)
            forget_content_id(video)
            forgotten.append(Forgotten(str(video), size_bytes))
    return forgotten


def _videos_at(root: Path, path: Path) -> dict[Path, set[str]]:
    """The content hashes that the files at or under `path` have, or had when they were cached."""
    found: dict[Path, set[str]] = {}
    for video in map(Path.absolute, videos_under(path) if path.is_dir() else [path]):
        video_ids = {earlier} if (earlier := remembered_content_id(video)) else set()
        with suppress(VideoError):
            video_ids.add(content_id(video))
        if video_ids:
            found[video] = video_ids
    names, target = {os.path.realpath(video): video for video in found}, os.path.realpath(path)
    for source in root.glob("videos/*/source.json"):
        with suppress(OSError, ValueError, KeyError):
            video = Path(json.loads(source.read_bytes())["path"])
            real = os.path.realpath(video)
            if real in names or Path(real).is_relative_to(target):
                found.setdefault(names.get(real, video), set()).add(source.parent.name)
    return found


def _remove(root: Path, video: Path, video_id: str, features: dict[str, list[Path]]) -> int:
    """The bytes removed. The lists of what to remove go last, so an interrupted call can resume."""
    if not is_key(video_id):  # REELSEEK_CACHE may name a folder with `videos` of the user's own.
        return 0
    folder, record = root / "videos" / video_id, root / "derived" / video_id
    try:
        with locked(root, video_id, wait=False):
            elsewhere = {
                *_recorded(root, record),
                *root.glob(f"ids/pictures/{video_id[:2]}/{video_id}.*"),
                *(file for key in _picture_ids(folder) for file in features.get(key, ())),
            }
            size_bytes = 0
            for file in [*elsewhere, *files_under(folder), record]:
                with suppress(FileNotFoundError):
                    size_bytes += file.lstat().st_size
                    file.unlink()
            if folder.exists():
                shutil.rmtree(folder)
    except TimeoutError:
        raise ReelseekError(
            f"{video} is being indexed by another command. Stop that, or wait, and try again."
        ) from None
    return size_bytes


def _recorded(root: Path, record: Path) -> Iterator[Path]:
    lines = record.read_text("utf-8", "replace").splitlines() if record.exists() else []
    for file in (root / line for line in lines):
        if file.is_file() and file.resolve().is_relative_to(root.resolve()):
            yield file


def _features_by_picture(root: Path) -> dict[str, list[Path]]:
    """Features are named after their picture, which finds those that no record lists."""
    features: dict[str, list[Path]] = {}
    for file in root.glob("features/*/*.safetensors"):
        features.setdefault(file.name.partition("-")[0], []).append(file)
    return features


def _picture_ids(folder: Path) -> Iterator[str]:
    for file in (*folder.rglob("frames.bin"), *folder.rglob("exact/*.bin")):
        yield from map(picture_id, record_files.read_all(file))
