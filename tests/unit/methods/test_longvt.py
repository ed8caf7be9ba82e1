from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelseek.components.config.settings import Rft
from reelseek.components.pipeline.pass_counts import PassCount, agreed
from reelseek.components.rewards.judge import load_judge
from reelseek.components.rewards.terms import iou, recall
from reelseek.components.stages.rft import select
from reelseek.components.teacher.strategies import two_crop_odds
from reelseek.components.types import Completion, Episode, Frame, Observation, ToolCall, Turn
from tests.clips import Event, write_clip
from tests.scenes import agent_of, answer, play, reward_of, settings, taught, text_of, times

AGENT = agent_of("longvt", frames_per_search=6)
RED = answer("red")


def crop(start, end, **more):
    call = ToolCall("crop_video", {"start_time": start, "end_time": end, **more})
    return AGENT.dialect.write("Look.", call)


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (crop(40, 41), [40, 41]),
        (crop(10, 13), [10, 13]),
        (crop(10, 16), [10, 11, 12.5, 13.5, 15, 16]),
        (crop(0, 50), [0, 10, 20, 30, 40, 50]),
        (crop(98, 500), [98, 99.75]),
        (crop("40", "41", video_path="another.mp4"), [40, 41]),
    ],
)
def test_a_crop_is_an_even_number_of_frames_at_up_to_one_a_second(sample, call, expected):
    assert times(play(sample, call, RED, agent=AGENT).searched) == expected


@pytest.mark.parametrize("call", [crop(-1, 5), crop(5, 5), crop(100, 105), crop(None, 5)])
def test_a_wrong_crop_is_told_why_and_the_episode_goes_on(sample, call):
    episode = play(sample, call, crop(40, 41), RED, agent=AGENT)
    _, _, wrong, _, right, _ = AGENT.conversation(sample.without_target(), episode)
    assert text_of(wrong) == f"<tool_response>{episode.observations[0].error}</tool_response>"
    assert (right.role, text_of(right)) == ("user", "<tool_response>[frame][frame]</tool_response>")


@pytest.mark.parametrize(
    ("turns", "expected"),
    [
        ([crop(40, 44), RED], 3),
        ([crop(42, 50), RED], 2 + 2 / 10),
        ([crop(42, 50), answer("blue")], 1 + 2 / 10),
        ([crop(40, 44), crop(0, 10), RED], 2),
        ([crop(38, 46), crop(9, 2), RED], 2 + 4 / 8),
        ([RED], 2),
        ([crop(40, 44), "<answer>red</answer>"], 2),
        ([crop(40, 44), answer("red" + "!" * 997)], 1),
        ([crop(40, 44), answer("red" + "!" * 996)], 3),
        ([crop(40, 44), "<tool_call>what</tool_call>"], 1),
    ],
)
def test_answer_format_and_iou_add_up_ungated(sample, turns, expected):
    assert reward_of("longvt", sample, play(sample, *turns, agent=AGENT)) == pytest.approx(expected)


@pytest.mark.parametrize(("term", "expected"), [("recall", 2.5), ("tool_bonus", 3)])
def test_the_ablations_replace_iou(sample, term, expected):
    episode = play(sample, crop(42, 50), RED, agent=AGENT)
    assert reward_of("longvt", sample, episode, rewards={"iou": 0, term: 1}) == expected


spans = st.lists(st.floats(0, 100), min_size=2, max_size=2).map(sorted).map(tuple)


@given(spans, spans)
def test_iou_is_symmetric_and_never_above_recall(sample, one, other):
    def scores(window, true):
        turn = Turn(Completion(""), observations=(Observation((Frame("", 0, 0),), window),))
        run = replace(sample, evidence_s=(true,)), Episode("q", "answered", turns=(turn,))
        return iou(*run), recall(*run)

    (forward, covered), (backward, _) = scores(one, other), scores(other, one)
    assert 0 <= forward == backward <= covered <= 1


def test_a_judge_gives_half_for_a_partly_right_answer(sample, server):
    def script(request):
        asked = request["messages"][1]["content"]
        return "yes" if "real part" in asked and '"reddish"' in asked else "no"

    server.script = script
    judge = load_judge(settings(judge={"model": "openai:j"}), brief=True, graded=True)
    played = [play(sample, crop(40, 44), answer(said), agent=AGENT) for said in ("reddish", "blue")]
    judged = judge.review([sample] * 2, played, consistency=False)
    assert [reward_of("longvt", sample, episode) for episode in judged] == [2.5, 2]
    assert select(judged, {"q": sample}, Rft()) == []


def test_two_crops_grow_likelier_from_15_to_20_minutes(sample, tmp_path):
    assert [two_crop_odds(s) for s in (60, 900, 975, 1200, 9000)] == [0, 0, 0.25, 1, 1]

    def crops(video, name="q"):
        trace = taught(replace(sample, id=name, video=str(video), question="What colour?"), AGENT)
        assert trace.answer == "red"
        return [seen.window_s for seen in trace.observations]

    events = [Event(40, 44, (255, 0, 0))]
    long = write_clip(tmp_path / "long.mp4", 1050, events, fps=1, size=(16, 16))
    assert crops(sample.video) == [(40, 44)]
    drawn = [crops(long, str(number)) for number in range(40)]
    assert 12 <= drawn.count([(32, 52), (40, 44)]) == 40 - drawn.count([(40, 44)]) <= 28


def test_only_questions_whose_rollouts_disagree_are_kept():
    tallies = {
        "a": PassCount(8, 8),
        "b": PassCount(0, 8),
        "c": PassCount(7, 8),
        "d": PassCount(1, 1),
    }
    reasons = [(drop.id, drop.reason) for drop in agreed(tallies)]
    assert reasons == [("a", "always_right"), ("b", "always_wrong")]


def test_rft_keeps_right_rollouts_with_an_iou_of_at_least_three_tenths(sample):
    """The evidence is 40 s to 44 s, so the first two crops have IoUs of 3/10 and 3/11."""
    enough, short, wrong, exact = (
        play(sample, crop(*window), answer(said), agent=AGENT)
        for *window, said in ((41, 50, "red"), (41, 51, "red"), (40, 44, "blue"), (40, 44, "red"))
    )
    rollouts = [enough, short, wrong, exact, enough]
    assert select(rollouts, {"q": sample}, Rft()) == [enough, exact]
    assert select(rollouts, {"q": sample}, Rft(max_traces=1)) == [enough]
