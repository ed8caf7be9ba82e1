import gc
import os
import shutil
import subprocess
import sys
import tracemalloc
from fractions import Fraction
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

from reelseek.components.errors import VideoError
from reelseek.components.runtime import hashing
from reelseek.components.runtime.cache import entries, locked, prune
from reelseek.components.video import library as library_module
from reelseek.components.video import record_files, watchdog
from tests.clips import Event, number_of, write_clip, write_numbered


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture
def decoded(monkeypatch):
    """The frame numbers of each request to the real decoder."""
    requests, read_jpegs = [], watchdog.read_jpegs

    def noted(path, timeline, indices, *rest):
        requests.append(indices.tolist())
        return read_jpegs(path, timeline, indices, *rest)

    monkeypatch.setattr(watchdog, "read_jpegs", noted)
    return requests


def test_a_hash_is_remembered_until_the_file_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(hashing, "_SETTLED_NS", -(10**9))
    path = tmp_path / "a.mp4"
    path.write_bytes(b"one")
    first, status = hashing.content_id(path), path.stat()
    with monkeypatch.context() as patch:
        patch.delattr(hashing.hashlib, "file_digest")
        assert hashing.content_id(path) == first
    while path.stat().st_ctime_ns == status.st_ctime_ns:
        path.write_bytes(b"two")
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert hashing.content_id(path) != first


def test_a_copy_shares_the_cache_and_exact_frames_decode_once(tmp_path, make_library, decoded):
    path = write_numbered(tmp_path / "a.mp4", 11, fps=10)
    for name in (path, shutil.copy(path, tmp_path / "b.mp4")):
        video = make_library().open(name)
        assert [number_of(video.image(f)) for f in video.frames_at([0.79, 0.5, 0.3])] == [7, 5, 3]
    assert decoded == [[0, 5, 10], [3, 7]]


def test_the_cache_follows_a_replaced_video(tmp_path, library):
    old = library.open(write_clip(tmp_path / "a.mp4", background=(250, 0, 0)))
    new = library.open(write_clip(tmp_path / "a.mp4", background=(0, 0, 250)))
    assert new.image(new.uniform(1)[0]).getpixel((0, 0)) == pytest.approx((0, 0, 250), abs=6)
    assert old.image(old.uniform(1)[0]).getpixel((0, 0)) == pytest.approx((250, 0, 0), abs=6)
    with pytest.raises(VideoError, match="changed or moved"):
        old.frames([1])


def test_interrupted_decoding_resumes(tmp_path, monkeypatch, make_library, cache, decoded):
    path, append = write_numbered(tmp_path / "a.mp4", 21, fps=10), record_files.append

    def interrupted(log, jpegs):
        append(log, islice(jpegs, 3))
        os.truncate(log, log.stat().st_size - 5)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(record_files, "append", interrupted)
        make_library().open(path)
    make_library().open(path)
    assert decoded == [[0, 5, 10, 15, 20], [10, 15, 20]]
    monkeypatch.setenv("REELSEEK_CACHE", str(tmp_path / "unbroken"))
    make_library().open(path)
    assert contents(cache / "videos") == contents(tmp_path / "unbroken" / "videos")


def test_interrupted_embedding_resumes(tmp_path, monkeypatch, make_library, image_passes):
    path, append = write_numbered(tmp_path / "a.mp4", 21, fps=10), record_files.append
    video = make_library({"batch_size": 2, "coarse_to_fine": False}).open(path)

    def interrupted(log, batch):
        append(log, batch)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(record_files, "append", interrupted)
        video.embed()
    results = []
    for folder in ("cache", "unbroken"):
        monkeypatch.setenv("REELSEEK_CACHE", str(tmp_path / folder))
        library = make_library({"batch_size": 2, "coarse_to_fine": False})
        results.append(library.embeddings(library.open(path).id).vectors)
    assert image_passes == [2, 2, 1] * 2
    assert np.array_equal(*results)


def test_damage_to_the_cache_never_reaches_the_caller(tmp_path, make_library, cache):
    path = write_numbered(tmp_path / "a.mp4", 21, fps=10)

    def look():
        library = make_library()
        return [library.jpeg(frame) for frame in library.open(path).search("a", count=4)]

    expected = look()
    for name in ("frames.bin", "grid.npy", "scan.bin", "vectors.npy", "runs.npy", "rows.npy"):
        (file,) = cache.rglob(name)
        os.truncate(file, file.stat().st_size - 9)
        assert look() == expected
    (file,) = cache.rglob("frames.bin")
    data = file.read_bytes()
    file.write_bytes(bytes(len(data) // 2) + data[len(data) // 2 :])
    assert look() == expected


def test_processes_that_index_together_build_one_grid(tmp_path, cache, monkeypatch, make_library):
    path = write_numbered(tmp_path / "a.mp4", 400, fps=2)
    command = [sys.executable, "-c", "import reelseek; reelseek.open_video('a.mp4')"]
    processes = [subprocess.Popen(command, cwd=tmp_path) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    monkeypatch.setenv("REELSEEK_CACHE", str(tmp_path / "alone"))
    make_library().open(path)
    assert contents(cache / "videos") == contents(tmp_path / "alone" / "videos")


def test_pruning_takes_the_least_recently_used_and_spares_work_in_hand(tmp_path, cache, library):
    old, busy, new = (library.open(write_clip(tmp_path / f"{n}.mp4", n)) for n in (1, 2, 3))
    for folder in (f"features/{'a' * 32}", *(mine := ("features/mine", f"videos/{'b' * 32}"))):
        (cache / folder).mkdir(parents=True)
        (cache / folder / "a.safetensors").write_bytes(bytes(1000))
    for age, video in enumerate((old, busy), start=1):
        for file in (cache / "videos" / video.id).rglob("*"):
            os.utime(file, (age, age))
    found = entries(cache)
    assert [entry.key for entry in found] == ["a" * 32, new.id, busy.id, old.id]
    assert (found[0].size_bytes, found[1].source) == (1000, str(new.path))
    assert prune(cache, sum(entry.size_bytes for entry in found) - 1, 0) == [found[3]]
    with locked(cache, busy.id):
        assert prune(cache, 0, 0) == [found[1], found[0]]
    assert all((cache / folder / "a.safetensors").exists() for folder in mine)


def test_an_open_video_survives_pruning(tmp_path, cache, library):
    video = library.open(write_numbered(tmp_path / "a.mp4"))
    prune(cache, 0, 0)
    assert number_of(video.image(video.uniform(2)[1])) == 99
    assert len(video.search("bars", count=3)) == 3


@pytest.mark.skipif(sys.platform != "linux", reason="counts descriptors in /proc")
def test_many_videos_keep_few_files_open(tmp_path, monkeypatch, make_library):
    monkeypatch.setattr(library_module, "_VIDEOS_IN_MEMORY", 2)
    library, videos, open_files = make_library(), [], []
    for number in range(1, 9):
        videos.append(library.open(write_numbered(tmp_path / f"{number}.mp4", number)))
        videos[-1].embed()
        gc.collect()
        open_files.append(len(list(Path("/proc/self/fd").iterdir())))
    assert open_files[-1] <= open_files[1]
    assert number_of(videos[1].image(videos[1].uniform(2)[1])) == 1


def test_memory_is_flat_over_200_searches_of_an_hour(tmp_path, make_library, caplog):
    events = [Event(s, s + 30, (s % 256, s // 15, 0)) for s in range(0, 3600, 90)]
    path = write_clip(tmp_path / "hour.mp4", 3600, events, fps=Fraction(2, 3), size=(32, 32))
    video = make_library().open(path)
    assert len(video.library.grid(video.id).indices) == video.frame_count == 2400
    assert "thins" not in caplog.text
    video.search("red")
    tracemalloc.start()
    used = []
    for number in range(200):
        frames = video.search("red", number * 15, count=1)
        assert len({video.image(frame).size for frame in frames}) == 1
        if number in (19, 199):
            gc.collect()
            used.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert used[1] - used[0] < 100_000
