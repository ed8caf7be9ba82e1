from dataclasses import replace

import pytest

from reelseek.components.agent.rollout import run_with_retries
from reelseek.components.inference.asking import answer_of
from reelseek.components.methods.method import baseline_choice, build_agent, frame_budget
from reelseek.components.policies.scripted import ScriptedPolicy
from reelseek.components.runtime.files import from_row, to_row
from reelseek.components.types import Episode
from reelseek.components.video.library import VideoLibrary
from reelseek.flows.commands.agent import _as_text
from tests.scenes import SETTINGS, agent_of, play, reward_of, saying, settings_of, taught, text_of

LOOSE, EXACT = (agent_of("framethinker", fidelity=how) for how in ("loose", "exact"))


def act(action, thought="Hm."):
    return f"<think>{thought}</think><action>{action}</action>"


def choose(start, end, thought=None):
    return act(f"choose frames between {start} and {end}", thought or f"See {start} to {end}.")


def look_up(clock):
    return act(f"get frame number at time {clock}")


RED = act("output answer: red")


def numbers(frames):
    return [frame.index for frame in frames]


@pytest.mark.parametrize(
    ("interval", "expected"),
    [
        ((100, 200), [101, 133, 166, 199]),
        ((10, 15), [11, 12, 13, 14]),
        ((300, 9999), [301, 333, 365, 398]),
    ],
)
def test_chosen_frames_lie_evenly_inside_the_interval(sample, interval, expected):
    episode = play(sample, choose(*interval), RED, agent=EXACT)
    assert (numbers(episode.searched), episode.answer) == (expected, "red")


def test_the_conversation_labels_frames_by_number_and_replies_as_the_user(sample):
    episode = play(sample, look_up("00:41"), choose(160, 165), RED, agent=EXACT)
    messages = EXACT.conversation(sample.without_target(), episode)
    assert [message.role for message in messages] == ["user", "assistant"] * 3
    assert text_of(messages[0]).startswith(f"{sample.question}\nframe 0:[frame]")
    assert text_of(messages[2]).strip().endswith("00:41 is: 164.")
    assert text_of(messages[4]).strip() == "".join(f"frame {n}:[frame]" for n in range(161, 165))


@pytest.mark.parametrize(
    ("turns", "failed"),
    [
        ([choose(10, 14)], "form: The interval must span more than 4"),
        ([choose(396, 500)], "form: The interval must span more than 4"),
        ([look_up("61:00")], "form: The video ends at 100.0 s"),
        (["<action>output answer: red</action>"], "form"),
        ([RED + RED], "form"),
        ([choose(10, 50), choose(10, 50)], "redundancy"),
        ([choose(10, 50), choose(11, 49)], "redundancy"),
        ([choose(0, 399)], "redundancy"),
        ([choose(0, 1000)], "redundancy"),
        ([look_up("00:41"), choose(160, 170), look_up("00:41")], "redundancy"),
        ([look_up("00:41"), RED], "logical flow"),
        ([look_up("00:41"), look_up("00:42")], "logical flow"),
        ([look_up("00:41"), choose(165, 200)], "logical flow"),
        ([look_up("00:41"), choose(164, 200)], None),
        ([look_up("00:41"), choose(100, 164)], None),
        ([choose(10, 50), choose(12, 49)], None),
    ],
)
@pytest.mark.parametrize("agent", [LOOSE, EXACT])
def test_form_redundancy_and_flow_are_the_same_in_training_and_inference(
    sample, agent, turns, failed
):
    episode = play(sample, *turns, RED, agent=agent)
    if failed is None:
        assert (episode.answer, episode.violation) == ("red", None)
    else:
        assert (episode.answer, episode.stop_reason) == (None, "violation")
        assert episode.violation.startswith(failed)
        assert len(episode.turns) == len(turns) and not episode.turns[-1].observations


@pytest.mark.parametrize(
    ("thought", "exact", "loose"),
    [
        ("Frames 140 to 150.", True, True),
        ("From 140 to 150, which is near 00:36.", True, True),
        ("From 140 to 150, about 2.5 s.", True, True),
        ("Frames 150 and 140.", False, True),
        ("It is near frame 145.", False, True),
        ("Let me look closer.", False, True),
        ("I count 2 people.", False, True),
        ("It is near frame 374.", False, False),
        ("Frame 374 is empty, so 140 to 150.", True, True),
    ],
)
def test_fidelity(sample, thought, exact, loose):
    episodes = [play(sample, choose(140, 150, thought), RED, agent=a) for a in (EXACT, LOOSE)]
    assert [episode.answer == "red" for episode in episodes] == [exact, loose]


@pytest.mark.parametrize(
    ("turns", "expected"),
    [
        ([RED], 1),
        ([choose(10, 50), RED], 1.02),
        ([choose(10, 50), choose(60, 90), RED], 1.02),
        ([look_up("00:41"), choose(160, 170), RED], 1.52),
        ([look_up("00:00"), choose(0, 10), RED], 1.02),
        ([look_up("00:41"), choose(160, 170), act("output answer: blue")], 0),
        ([look_up("00:41"), RED], 0),
        ([choose(10, 50, "No numbers."), RED], 0),
        ([choose(n, n + 9) for n in range(0, 100, 20)], 0),
        ([act("dance")], 0),
    ],
)
def test_bonuses_are_paid_once_and_only_with_a_right_consistent_answer(sample, turns, expected):
    episode = play(sample, *turns, agent=EXACT)
    assert reward_of("framethinker", sample, episode) == pytest.approx(expected)


def test_a_look_up_earns_nothing_unless_the_question_names_a_time(sample):
    timeless = replace(sample, question="What colour is the square?")
    episode = play(timeless, look_up("00:41"), choose(160, 170), RED, agent=EXACT)
    assert reward_of("framethinker", timeless, episode) == pytest.approx(1.02)
    assert reward_of("framethinker", sample, episode, reward_weights="paper") == pytest.approx(1.2)


def infer(sample, greedy, sampled, last_resort):
    def first(request):
        briefly = text_of(request.conversation[0]).endswith("Answer briefly.")
        return last_resort if briefly else saying(*greedy).script(request)

    policy, library = ScriptedPolicy("greedy", first), VideoLibrary(SETTINGS)
    questions = [sample.without_target()]
    return run_with_retries(questions, LOOSE, policy, lambda _: saying(*sampled), library)[0]


def test_inference_tries_twice_and_then_answers_from_the_preview(sample):
    bad = [choose(10, 50)] * 2
    once, twice, fallen, lost = (
        infer(sample, *script)
        for script in (([RED], [], ""), (bad, [RED], ""), (bad, bad, "red"), (bad, bad, bad[0]))
    )
    assert [(e.answer, len(e.earlier)) for e in (once, twice, fallen, lost)] == [
        ("red", 0),
        ("red", 1),
        ("red", 2),
        (None, 2),
    ]
    assert (len(fallen.preview), len(fallen.searched), len(lost.searched)) == (4, 8, 8)
    assert from_row(Episode, to_row(fallen)) == fallen
    stops = [turn.get("stopped", "")[:10] for turn in answer_of(fallen, "a.mp4").turns]
    assert stops == ["", "redundancy", "", "redundancy", ""]
    printed = _as_text(answer_of(fallen, "a.mp4"), []).splitlines()
    assert [line.split(":")[0] for line in printed[-3:]] == ["Reply", "Stopped", "Answer"]
    assert printed[-3].endswith(bad[0])


@pytest.mark.parametrize(
    ("question", "evidence_s", "actions"),
    [
        ("What colour?", [(33, 34)], []),
        ("What colour?", [(40, 46)], [(134, 266)]),
        ("What colour at 00:41?", [(40, 44)], [("00:41",), (160, 168)]),
        ("What colour?", [(37, 38)], [(134, 266), (135, 178)]),
        ("What colour?", [(10, 12), (77, 78)], [(0, 134), (266, 399)]),
    ],
)
def test_the_teacher_writes_the_five_templates(sample, question, evidence_s, actions):
    """The preview is frames 0, 134, 266 and 399."""
    trace = taught(replace(sample, question=question, evidence_s=tuple(evidence_s)), EXACT)
    assert [tuple(c.arguments.values()) for turn in trace.turns for c in turn.calls] == actions
    assert trace.answer == "red"


@pytest.mark.parametrize(("after_s", "frames", "size"), [(100, 4, None), (99, 6, (1, 3))])
def test_a_long_video_has_more_and_smaller_frames(sample, after_s, frames, size):
    long = {"long_video_s": after_s, "long_video_frames": 6, "long_video_frame_tokens": 3}
    choice = settings_of("framethinker", **long).method
    episode = play(sample, choose(10, 50), RED, agent=(agent := build_agent(choice)))
    assert len(episode.preview) == len(episode.searched) == frames
    assert [m.frame_tokens for m in agent.conversation(sample.without_target(), episode)[::2]] == [
        size
    ] * 2
    baseline = play(sample, "red", agent=build_agent(baseline_choice(choice)))
    assert (len(baseline.preview), frame_budget(choice)) == (5 * frames, 30)
