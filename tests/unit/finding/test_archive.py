import json
import shutil

import numpy as np
import pytest

import reelseek
from reelseek.components.archive import searching
from reelseek.components.archive.shards import nearest, write_shard
from reelseek.components.errors import ReelseekError
from reelseek.components.runtime.hashing import content_id
from reelseek.components.video.recording_time import recorded_at, time_of_day
from tests.clips import Event, write_clip


def film(path, colour, **how):
    return write_clip(path, 8, [Event(2, 4, colour), Event(6, 8, colour[::-1])], fps=2, **how)


def stamped(time):
    return lambda stream: stream.container.metadata.update(creation_time=time)


@pytest.fixture
def cams(here):
    film("cams/a/1.mp4", (255, 0, 0), prepare=stamped("2024-03-01T08:00:00Z"))
    film("cams/b/1.mp4", (0, 200, 90))
    return here / "cams"


def test_shards_give_the_exact_top_ten_for_the_best_of_several_queries(tmp_path):
    vectors = np.random.default_rng(0).standard_normal((903, 64), np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    queries, parts = vectors[[0, 1]], np.split(np.arange(903), [1, 4, 500])
    paths = [tmp_path / f"{number}.faiss" for number in range(len(parts))]
    for path, part in zip(paths, parts, strict=True):
        write_shard(path, vectors[part], part, part / 2)
    exact, found = (vectors @ queries.T).max(axis=1), nearest(paths, queries, 10, pytest.fail)
    assert {match.index for match in found} == set(np.argsort(-exact)[:10])
    assert all(m.index in parts[m.shard] and m.time_s == m.index / 2 for m in found)
    assert [m.score for m in found] == pytest.approx(np.sort(exact)[::-1][:10], abs=5e-3)


def test_search_ranks_all_the_videos_and_skips_a_broken_one(command, cams, caplog):
    (cams / "broken.mp4").write_text("not a video")
    result = json.loads(command("search", "cams", "a box", "-k", "50", "--save", "out", "--json"))
    frames = result["frames"]
    assert [f["score"] for f in frames] == sorted((f["score"] for f in frames), reverse=True)
    assert len({f["path"] for f in frames}) == len(frames) == 8
    for frame in frames:
        (alone,) = reelseek.search(frame["video"], "a box", frame["time_s"], frame["time_s"], 1)
        assert frame["score"] == pytest.approx(alone.score, abs=2e-3)
        clock = f"2024-03-01T08:00:{int(frame['time_s']):02}+00:00"
        assert frame.get("time_of_day") == (clock if "/a/" in frame["video"] else None)
    assert result["skipped"][0]["video"] == "cams/broken.mp4" and "broken.mp4" in caplog.text
    assert {2 <= hit.time_s <= 3 for hit in reelseek.search(cams, "a box", 2, 3)} == {True}
    with pytest.raises(ReelseekError, match="needs a query"):
        reelseek.search(cams)


def test_only_the_video_that_changed_is_indexed_again(command, cams, here, monkeypatch):
    added, add_video = [], searching.add_video
    monkeypatch.setattr(searching, "add_video", lambda *a: (added.append(a[1]), add_video(*a)))

    def search():
        added.clear()
        found = {hit.frame.video_id for hit in reelseek.search(cams, "a box", count=50)}
        assert found == set(map(content_id, cams.rglob("*.mp4")))
        return [str(path.relative_to(cams)) for path in added]

    assert search() == ["a/1.mp4", "b/1.mp4"] and search() == []
    film("cams/c.mp4", (9, 9, 200))
    assert search() == ["c.mp4"]
    film("cams/b/1.mp4", (250, 250, 0))
    assert search() == ["b/1.mp4"]
    shutil.rmtree(cams / "a")
    (cams / "c.mp4").rename(cams / "d.mp4")
    assert search() == []
    (shard,) = (here / "cache/videos" / content_id("cams/d.mp4")).rglob("*.faiss")
    shard.write_bytes(shard.read_bytes()[:-9])
    assert search() == ["d.mp4"]
    command("cache", "forget", "cams/d.mp4")
    assert not shard.exists()
    assert search() == ["d.mp4"]  # From memory, as in a server. The cache must still own up to it.
    assert "d.mp4" in command("cache", "list")


def test_ask_answers_from_the_video_that_matches_best(cams):
    (best,) = reelseek.search(cams, "box", count=1)
    assert reelseek.ask(cams, "What colour is the box?").video == best.video


@pytest.mark.parametrize(
    ("suffix", "time", "expected"),
    [
        ("mkv", "2024-03-01T08:00:00Z", "2024-03-01T08:01:01+00:00"),
        ("mp4", "1970-01-01T00:00:09Z", None),
    ],
)
def test_a_clock_that_was_never_set_gives_no_time_of_day(tmp_path, suffix, time, expected):
    path = write_clip(tmp_path / f"a.{suffix}", 1, prepare=stamped(time))
    assert time_of_day(recorded_at(path), 61.5) == expected
