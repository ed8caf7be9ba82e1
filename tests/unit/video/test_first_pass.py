import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice, pairwise

import numpy as np
import pytest

from reelseek.components.errors import VideoError
from reelseek.components.runtime.files import to_row
from reelseek.components.video import grid as grid_module
from reelseek.components.video import record_files, watchdog
from reelseek.components.video.duplicates import ChangeDetector
from reelseek.components.video.first_pass import FrameRun, choose
from tests.clips import Event, write_clip, write_pictures


def embedded(levels, lengths_s=0.5):
    """The numbers of the runs that are embedded, of flat pictures at these grey levels."""
    ends_s = np.cumsum(np.broadcast_to(lengths_s, len(levels)))
    spans_s = pairwise([0, *ends_s])
    pictures = (np.full((2, 2, 3), level, np.int16) for level in levels)
    stand_ins = choose(
        FrameRun(*span, picture) for span, picture in zip(spans_s, pictures, strict=True)
    )
    assert stand_ins == sorted(stand_ins)
    assert all(stand_ins[number] == number for number in stand_ins)
    return sorted(set(stand_ins))


@pytest.fixture(scope="module")
def moving(tmp_path_factory):
    """A minute of a steady pan across stripes."""
    across = np.arange(64)[None, :, None]
    pictures = (
        np.broadcast_to(128 + 60 * np.sin((across + step) / [5, 7, 11]), (48, 64, 3))
        for step in range(120)
    )
    path = tmp_path_factory.mktemp("clips") / "moving.mp4"
    return write_pictures(path, (picture.astype(np.uint8) for picture in pictures), fps=2)


@pytest.mark.parametrize("seed", range(20))
def test_two_seconds_never_pass_unseen(seed):
    random = np.random.default_rng(seed)
    lengths_s = random.choice(
        [0.47, 0.5, 0.53, 1, 1.5, 20], 200, p=[0.2, 0.4, 0.2, 0.1, 0.08, 0.02]
    )
    seen = embedded(np.cumsum(random.integers(-9, 9, 200)), lengths_s)
    assert max(lengths_s[a + 1 : b].sum() for a, b in pairwise([*seen, 200])) < 2


def test_steady_motion_costs_a_frame_in_two_seconds_and_a_cut_is_seen_at_once():
    assert embedded(range(0, 42, 3)) == [0, 1, 5, 9, 13]
    assert embedded([0, 5, 10, 200, 100, 105, 110]) == [0, 1, 3, 4]
    assert 300 < len(embedded(np.random.default_rng(0).integers(0, 256, 1200))) < 0.33 * 1200


def test_an_event_in_still_footage_is_seen_at_the_full_rate():
    assert embedded(range(0, 54, 3), [600, *[0.5] * 17]) == [*range(13), 16]


def test_a_clock_counts_as_still_and_a_small_newcomer_beside_it_does_not():
    detector, new = ChangeDetector(ignore_flicker=True), []
    for second in range(3600):
        cells = np.zeros((56, 56, 3), np.int16)
        cells[:2, :4] = second % 10 * 25
        cells[30, 30] = 200 * (1000 <= second < 1002)
        new += [second] * detector.has_changed(cells, second)
    assert len(new) < 150
    assert {1000, 1002} <= set(new)


def test_a_narrow_window_is_embedded_in_full_and_no_search_alters_another(
    moving, make_library, image_passes, cache
):
    def results(video, windows):
        found = {w: video.search("stripes", *w, count=5) for w in windows}
        return {w: [(frame.index, frame.score) for frame in found[w]] for w in found}

    video, windows = make_library().open(moving), [(0, 60), (10, 15), (12, 20), (3.2, 41)]
    video.embed()
    first_pass = video.library.embeddings(video.id).positions.tolist()
    assert sum(image_passes) == len(first_pass) == 35
    forwards = results(video, windows)
    assert sum(image_passes) == len({*first_pass, *range(20, 41)})
    shutil.rmtree(cache)
    assert results(make_library().open(moving), windows[::-1]) == forwards
    every = make_library({"coarse_to_fine": False}).open(moving)
    cosines = dict(zip(range(120), every.scores("stripes").cosines, strict=True))
    for found in forwards.values():
        assert [s for _, s in found] == pytest.approx([cosines[i] for i, _ in found], abs=1e-5)
    assert [i for i, _ in results(every, windows)[10, 15]] == [i for i, _ in forwards[10, 15]]
    assert len(video.search("stripes", count=100)) == 100


def test_every_frame_has_the_score_of_one_nearby_until_it_is_embedded(moving, library):
    video = library.open(moving)
    coarse, fine = (video.scores("stripes", 2, 50, fine) for fine in (False, True))
    assert coarse.times_s.tolist() == fine.times_s.tolist() == np.arange(2, 50.1, 0.5).tolist()
    assert 25 <= len(coarse.vectors) <= 30 and len(fine.vectors) == 97
    assert np.abs(coarse.times_s[coarse.embedded][coarse.rows] - coarse.times_s).max() < 2
    inner = coarse.embedded[1:-1]
    assert np.array_equal(coarse.cosines[inner], fine.cosines[inner])
    either = video.scores(["stripes", "a cat"], 2, 50).cosines
    assert np.array_equal(either, np.maximum(coarse.cosines, video.scores("a cat", 2, 50).cosines))


def test_scores_are_not_stored_with_frames(moving, library):
    (frame,) = library.open(moving).search("stripes", count=1)
    assert frame.score is not None
    assert "score" not in to_row(frame)


def test_a_long_still_video_is_searched_at_the_full_rate_and_stores_only_its_changes(
    tmp_path, make_library, image_passes, caplog
):
    path = write_clip(tmp_path / "a.mp4", 1500, [Event(1234, 1236)], fps=2, size=(32, 32))
    video = make_library().open(path)
    grid = video.library.grid(video.id)
    assert grid.times_s[grid.distinct].tolist() == [0, 1234, 1236]
    scores = video.scores("a red box")
    assert scores.times_s[scores.cosines != scores.cosines[0]].tolist() == [
        1234,
        1234.5,
        1235,
        1235.5,
    ]
    assert image_passes == [3]
    frames = video.search("a red box", 1233, 1236.5)
    assert [frame.time_s for frame in frames] == np.arange(1233, 1237, 0.5).tolist()
    assert len({frame.score for frame in frames[2:6]} - {frames[0].score}) == 1
    assert "thins" not in caplog.text
    capped = make_library(max_frames=500).open(path)
    assert "thins the search grid from 2 to 0.33 frames a second" in caplog.text
    for frame in frames:
        assert video.library.jpeg(frame) == capped.library.jpeg(frame)


def test_a_sparse_grid_resumes_to_the_same_bytes(tmp_path, monkeypatch, make_library, cache):
    monkeypatch.setattr(grid_module, "_MAX_SHORT_FRAMES", 4)
    blinks = [Event(s, s + 1, (255, 255, 255), (0.5, 0.5, 0.55, 0.55)) for s in range(0, 60, 2)]
    path, append = write_clip(tmp_path / "a.mp4", 60, blinks, fps=2), record_files.append

    def interrupted(log, jpegs):
        append(log, islice(jpegs, 61))
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(record_files, "append", interrupted)
        make_library().open(path)
    stored = []
    for _ in range(2):
        video = make_library().open(path)
        assert 16 < len(video.library.grid(video.id).distinct) < 40
        stored.append(next(cache.rglob("frames.bin")).read_bytes())
        shutil.rmtree(cache)
    assert stored[0] == stored[1]


def test_threads_share_one_build_and_a_slow_video_holds_up_no_other(
    moving, tmp_path, library, image_passes, monkeypatch
):
    slow, append = write_clip(tmp_path / "slow.mp4"), record_files.append
    decoding, released = threading.Event(), threading.Event()

    def stalling(log, records):
        if threading.current_thread().name.startswith("slow") and log.name == "frames.bin":
            records = [next(records), decoding.set(), released.wait(120), *records]
            del records[1:3]
        return append(log, records)

    monkeypatch.setattr(record_files, "append", stalling)
    with ThreadPoolExecutor(1, "slow") as stalled, ThreadPoolExecutor(6) as pool:
        opening = stalled.submit(library.open, slow)
        assert decoding.wait(120)
        found = set(pool.map(lambda _: library.open(moving).search("stripes"), range(6)))
        assert not opening.done()
        released.set()
    assert (len(found), sum(image_passes), opening.result().frame_count) == (1, 35, 40)


def test_a_failure_is_remembered_only_for_a_while(moving, library, monkeypatch):
    def stall(*_):
        raise VideoError("stalled")

    with monkeypatch.context() as patch, pytest.raises(VideoError):
        patch.setattr(watchdog, "read_scan", stall)
        library.open(moving)
    with pytest.raises(VideoError, match="stalled"):
        library.open(moving)
    library._failures.expire(time.monotonic() + 121)
    assert library.open(moving).frame_count == 120
