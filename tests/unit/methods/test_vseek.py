import json
from dataclasses import replace

import pytest

from reelseek.components.evaluation.questions import prepare
from reelseek.components.inference.transcript import question_of
from reelseek.components.methods.method import build_agent, frame_budget, switch_method
from reelseek.components.rewards.specs.evidence import Detector
from reelseek.components.types import Completion, Sample
from reelseek.components.video.library import VideoLibrary
from tests.colours import ENCODER, install_colours, write_colours, write_srt
from tests.scenes import answer, play, reward_of, settings, text_of, times

SETTINGS = settings(encoder=ENCODER, method={"name": "vseek", "frames_per_search": 4})
AGENT = build_agent(SETTINGS.method)
RIGHT, WRONG = answer("A"), answer("B")


def find(query, tag="search"):
    return f"<think>Look.</think><{tag}>{query}</{tag}>"


@pytest.fixture
def library(tmp_path, monkeypatch):
    install_colours(tmp_path, monkeypatch)
    return VideoLibrary(SETTINGS)


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """Three clips: red, green and blue. Someone speaks early in the green one."""
    folder = tmp_path_factory.mktemp("vseek")
    video, said = write_colours(folder / "v.mp4", "rgb"), (8, 11, "Good morning")
    return Sample(
        *("q", video, "What follows red?", ("green", "blue"), "A"),
        subtitles=write_srt(folder / "v.srt", said),
        specification="red UNTIL green",
    )


@pytest.mark.parametrize(
    ("turn", "expected"),
    [
        (find("blue"), [16, 18, 21, 23]),
        (find("morning", "search_subtitle"), [8, 10, 13, 15]),
        (find("", "search_summary"), [0, 8, 15.5, 23.5]),
        ("So.</think>\n<search>blue</search>", [16, 18, 21, 23]),
    ],
)
def test_each_search_returns_its_clips_and_there_is_no_preview(sample, library, turn, expected):
    episode = play(sample, turn, RIGHT, agent=AGENT, library=library)
    assert (episode.preview, times(episode.searched), episode.answer) == ((), expected, "A")
    assert all(own.well_formed for own in episode.turns)


def test_observations_are_bare_frames_with_their_captions_and_errors_are_json(sample, library):
    episode = play(sample, find("green"), find(""), RIGHT, agent=AGENT, library=library)
    _, _, found, _, failed, _ = AGENT.conversation(sample.without_target(), episode)
    assert (found.role, text_of(found)) == (
        "tool",
        "[frame]Good morning\n" * 2 + "[frame]" * 2 + "\n",
    )
    assert json.loads(text_of(failed)) == {"error": "The query is empty."}


def test_a_thought_that_is_cut_off_takes_no_action():
    turn = AGENT.dialect.parse(Completion("Perhaps <answer>B</answer>, but", truncated=True))
    assert (turn.answer, turn.calls) == (None, ())


def test_without_captions_the_subtitles_cannot_be_searched(sample, library):
    spoken, agent = find("morning", "search_subtitle"), replace(AGENT, captions=False)
    episode = play(sample, spoken, find("green"), RIGHT, agent=agent, library=library)
    assert episode.observations[0].error == "This video has no subtitles."
    assert not any(frame.caption for frame in episode.searched)


def test_the_baseline_has_the_same_captions_and_frame_budget(sample, library):
    agent = build_agent(switch_method(SETTINGS.method, "uniform"))
    preview = play(sample, "A", agent=agent, library=library).preview
    assert len(preview) == frame_budget(SETTINGS.method) == 8
    assert [frame.caption for frame in preview if frame.caption] == ["Good morning"]


def test_evaluation_keeps_the_subtitles_for_captions_but_shows_no_transcript(sample):
    (plain,), (kept,) = (prepare([sample], "set", 4, captions=on).samples for on in (False, True))
    assert (plain.subtitles, kept.subtitles) == (None, sample.subtitles)
    assert question_of(kept, 24, 0).subtitles == ""


@pytest.mark.parametrize(
    ("specification", "turns", "expected", "with_formula"),
    [
        ("red UNTIL green", [find("green"), find("red"), RIGHT], 1, 2),
        ("green UNTIL red", [find("green"), find("red"), RIGHT], 1, 1),
        ("red UNTIL green", [find("red"), RIGHT], 0.85, 0.85),
        ("red UNTIL green", [find("red"), find("green"), WRONG], 0.3, 1.3),
        ("red UNTIL green", [find("blue"), RIGHT], 0.7, 0.7),
        ("red UNTIL green", [RIGHT], 0.7, 0.7),
        ("red UNTIL green", [find("red"), find("green"), "Hm."], 0, 0),
        ("red UNTIL green", [find("", "search_summary"), RIGHT], 1, 2),
        ("subtitle_good_morning & green | red", [find("green"), RIGHT], 0.9, 1.9),
        (None, [find("red"), RIGHT], 1, 2),
        (None, [find("red"), WRONG], 0, 0),
    ],
)
def test_the_reward_is_seven_tenths_match_and_three_tenths_coverage(
    sample, library, specification, turns, expected, with_formula
):
    sample, detector = replace(sample, specification=specification), Detector(library, 0.8)
    run = sample, play(sample, *turns, agent=AGENT, library=library), detector
    assert reward_of("vseek", *run) == pytest.approx(expected)
    assert reward_of("vseek", *run, rewards={"formula": 1}) == pytest.approx(with_formula)
