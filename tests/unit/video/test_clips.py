import numpy as np
import pytest

from reelseek.components.config.settings import Settings
from reelseek.components.errors import ReelseekError
from reelseek.components.video.clips import search_clips, search_subtitles
from reelseek.components.video.library import VideoLibrary
from tests.colours import ENCODER, SOURCE, install_colours, write_colours, write_srt


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write_colours(tmp_path_factory.mktemp("clips") / "colours.mp4", "gybrg")


@pytest.fixture(autouse=True)
def colours(tmp_path, monkeypatch):
    install_colours(tmp_path, monkeypatch)


def library(**sections):
    return VideoLibrary(Settings(**{"encoder": ENCODER} | sections))


def times(frames):
    return [frame.time_s for frame in frames]


def clips(frames):
    return sorted({time_s // 8 for time_s in times(frames)})


def test_the_best_clips_come_in_time_order_thinned_evenly(path):
    video = library().open(path)
    assert times(search_clips(video, "red", 1, 16)) == list(range(24, 32))
    assert times(search_clips(video, "red", 2, 4)) == [8, 13, 26, 31]
    assert times(search_clips(video, "red", 99, 99)) == list(range(40))
    with pytest.raises(ReelseekError, match="at least one clip"):
        search_clips(video, "red", 0, 4)


def test_a_line_brings_every_clip_under_it_until_there_are_enough(path, tmp_path):
    cues = (1, 8, "red"), (15, 17, "red blue"), (25, 26, "green"), (33, 99, "red"), (40, 41, "blue")
    video = library().open(path, write_srt(tmp_path / "a.srt", *cues))
    assert len(video.cues) == 4
    assert clips(search_subtitles(video, "red", 1, 99)) == [0, 4]
    assert clips(search_subtitles(video, "red", 3, 99)) == [0, 1, 2, 4]
    assert search_subtitles(library().open(path), "red", 4, 16) == ()


def test_subtitles_are_shifted_and_an_unreadable_file_warns_once(path, tmp_path, caplog):
    videos, track = library(), write_srt(tmp_path / "a.srt", (1, 2, "early"), (50, 51, "late"))
    assert [(cue.start_s, cue.text) for cue in videos.open(path, track, 20).cues] == [(30, "late")]
    assert [videos.open(path, "missing.srt", offset_s).cues for offset_s in (0, 1)] == [(), ()]
    assert caplog.text.count("missing.srt does not exist") == 1


def test_a_thinned_grid_leaves_out_the_clips_that_have_no_frame(path, tmp_path):
    track = write_srt(tmp_path / "a.srt", (9, 10, "red"))
    video = library(video={"max_frames": 3}).open(path, track)
    assert times(search_clips(video, "blue", 1, 8)) == [19.5]
    assert search_subtitles(video, "red", 1, 8) == ()


def test_the_controls_ignore_what_the_clips_show(path):
    evenly = library(search={"selector": "uniform"}).open(path)
    assert clips(search_clips(evenly, "red", 2, 16)) == [0, 4]
    drawn = [library(search={"selector": "random"}).open(path) for _ in range(2)]
    first, again = ([clips(search_clips(v, f"red {n}", 1, 8)) for n in range(9)] for v in drawn)
    assert first == again and len({clip for (clip,) in first}) > 1


def test_by_default_a_clip_is_the_normalised_mean_of_one_frame_a_second(path):
    videos = library(encoder={"name": "tiny", "reuse_duplicates": False, "batch_size": 2})
    video = videos.open(path)
    mean = videos.embeddings(video.id).vectors[16:32:2].mean(axis=0)
    assert videos.clips(video.id).vectors[1] == pytest.approx(mean / np.linalg.norm(mean))
    lines = videos.clip_texts.lines(["one", "two", "three"])
    assert lines[2] == pytest.approx(videos.clip_texts.query("three"), abs=1e-5)


def test_an_interrupted_index_resumes_and_a_finished_one_needs_no_encoder(
    path, tmp_path, monkeypatch
):
    limited = """
import os
class Colours(Colours):
    def __init__(self):
        self.left = int(os.environ["CLIPS_LEFT"])
    def clips(self, clips):
        self.left -= len(clips)
        assert self.left >= 0, "worn out"
        return super().clips(clips)
"""
    install_colours(tmp_path, monkeypatch, SOURCE + limited)
    track = write_srt(tmp_path / "a.srt", (9, 10, "red"))

    def found():
        video = library().open(path, track)
        return [clips(search(video, "red", 1, 8)) for search in (search_clips, search_subtitles)]

    monkeypatch.setenv("CLIPS_LEFT", "3")
    with pytest.raises(ReelseekError, match=r"colours failed in `clips`.*worn out"):
        found()
    assert found() == [[3], [1]]
    monkeypatch.delenv("CLIPS_LEFT")
    assert found() == [[3], [1]]


@pytest.mark.parametrize(
    ("result", "complaint"),
    [
        ("np.ones(3)", r"shape \(3,\) for 2 clips"),
        ("np.zeros((2, 3))", "zero or not finite"),
        ("np.full((2, 3), np.nan)", "zero or not finite"),
        ("np.ones((2, 5))", "5 numbers for a clip and 3 for a text"),
    ],
)
def test_a_faulty_encoder_is_named_when_indexing(path, tmp_path, monkeypatch, result, complaint):
    install_colours(tmp_path, monkeypatch, f"{SOURCE}\nColours.clips = lambda *_: {result}")
    with pytest.raises(ReelseekError, match=f"clip encoder colours .*{complaint}"):
        library(encoder=ENCODER | {"name": "tiny"}).open(path).embed()
