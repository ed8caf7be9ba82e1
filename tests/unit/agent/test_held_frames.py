"""A frame that stays on screen, as a slide does, stands for all of that time."""

import pytest

from reelseek.components.agent.captions import captioned
from reelseek.components.agent.preview import Preview
from reelseek.components.metrics.scores import score_episodes
from reelseek.components.runtime.files import from_row, to_row
from reelseek.components.types import Episode, Frame, Sample
from reelseek.components.video.subtitles import Cue
from tests.clips import write_numbered
from tests.scenes import AGENT, answer, play, search, taught, text_of


@pytest.fixture
def lecture(tmp_path):
    """One slide a minute, and evidence in the middle of the fourth."""
    path = write_numbered(tmp_path / "a.mkv", 11, times_ms=range(0, 600_001, 60_000))
    return Sample("1", str(path), "Which slide?", (), "3", ((200.0, 220.0),))


def test_the_model_is_told_how_long_a_frame_stays(lecture):
    episode = play(lecture, search(start_time=200, end_time=220), answer("3"))
    conversation = AGENT.conversation(lecture.without_target(), from_row(Episode, to_row(episode)))
    assert "180.0-240.0s[frame]" in text_of(conversation[-2])


def test_a_held_frame_carries_what_is_said_while_it_is_up():
    cues = [Cue(170, 180, "before"), Cue(200, 203, "during"), Cue(240, 243, "after")]
    frames = [Frame("", 3, 180, until_s=240), Frame("", 3, 180)]
    assert [frame.caption for frame in captioned(frames, cues)] == ["during", ""]


def test_ranges_count_against_the_previews_budget():
    preview = Preview(max_frames=10, tokens=1000)
    assert [preview.frame_tokens(600, 10, held)[1] for held in (0, 10)] == [91, 85]


def test_the_teacher_finds_evidence_in_a_held_frame(lecture):
    assert taught(lecture, AGENT).answer == "3"


@pytest.mark.parametrize(
    ("window_s", "precision", "found"),
    [((200, 220), 1, 1), ((200, 250), 0.5, 1), ((250, 260), 0, 0)],
)
def test_the_frame_on_screen_during_the_evidence_finds_it(lecture, window_s, precision, found):
    episode = play(lecture, search(start_time=window_s[0], end_time=window_s[1]), answer("3"))
    scores = score_episodes([lecture], [episode])
    assert (scores["temporal"]["precision"], scores["temporal"]["recall"]) == (precision, found)
    assert scores["evidence_recall"] == found
