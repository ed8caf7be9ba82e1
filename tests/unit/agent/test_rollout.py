from dataclasses import replace

import pytest

from reelseek.components.agent.preview import Preview
from reelseek.components.agent.rollout import add_reanswers, run_episodes
from reelseek.components.config.settings import Settings
from reelseek.components.errors import PolicyError, ReelseekError
from reelseek.components.inference.loading import LoadedAgent
from reelseek.components.methods.method import baseline_choice, build_agent, check_method
from reelseek.components.policies.scripted import ScriptedPolicy
from reelseek.components.rewards.terms import REWARDS
from reelseek.components.types import Completion
from reelseek.components.video.library import VideoLibrary
from tests.scenes import (
    AGENT,
    SETTINGS,
    answer,
    ask_all,
    play,
    saying,
    scene,
    search,
    text_of,
    times,
)

FIND = search(start_time=4, end_time=5)


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    return scene(tmp_path_factory.mktemp("scene"))


def test_an_episode_previews_searches_and_answers(sample):
    episode = play(sample, FIND, answer("red"))
    assert (episode.answer, episode.stop_reason, episode.search_turns) == ("red", "answered", 1)
    assert times(episode.preview) == [0, 9.75]
    assert times(episode.searched) == [4, 5]
    messages = AGENT.conversation(sample.without_target(), episode)
    assert [message.role for message in messages] == ["user", "assistant", "tool", "assistant"]
    assert text_of(messages[2]) == "4.0s[frame]5.0s[frame]\nAnswer, or search again."


def test_the_last_search_is_followed_by_a_turn_that_can_only_answer(sample):
    assert play(sample, FIND, FIND, answer("red")).answer == "red"
    episode = play(sample, FIND, FIND, FIND)
    assert (episode.answer, episode.stop_reason, episode.search_turns) == (None, "turn_limit", 2)
    assert text_of(AGENT.conversation(sample.without_target(), episode)[-2]).endswith("Answer now.")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (search(start_time=50, end_time=60), "runs from 0 to 10.0 s"),
        (search(start_time=6, end_time=2), "window is empty"),
        (FIND.replace("seek_video_frames", "zoom"), "Use seek_video_frames"),
    ],
)
def test_a_wrong_call_costs_a_turn_and_is_told_why(sample, call, cause):
    episode = play(sample, call, answer("red"))
    assert (episode.searched, episode.search_turns, episode.answer) == ((), 1, "red")
    assert cause in text_of(AGENT.conversation(sample.without_target(), episode)[2])


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"start_time": "soon", "end_time": None, "query": 3}, [0, 9.75]),
        ({"start_time": "4", "end_time": "5", "num_frames": 99}, [4, 5]),
        ({"start_time": 4, "end_time": 4, "num_frames": -3}, [4]),
        ({"start_time": -5, "end_time": 10**400}, [0, 9.75]),
    ],
)
def test_odd_arguments_are_cast_clamped_or_defaulted(sample, arguments, expected):
    assert times(play(sample, search(**arguments), answer("red")).searched) == expected


def test_frames_of_a_short_and_a_long_clip_carry_their_own_times(tmp_path):
    agent = replace(AGENT, preview=Preview(8))
    for duration_s, last in ((10, "9.8s"), (140, "139.8s")):
        clip = scene(tmp_path, f"clip{duration_s}", duration_s=duration_s)
        opening = agent.conversation(clip.without_target(), play(clip, answer("x"), agent=agent))[0]
        assert opening.parts[14] == last
        assert f"lasts {duration_s} s" in opening.parts[-1]


def test_a_failure_is_an_error_for_its_own_question_only(sample, tmp_path):
    class Flaky:
        name = "flaky"

        def reply(self, requests, max_tokens):
            down = PolicyError("The server is down.")
            return [down if r.question_id == "b" else Completion(answer("red")) for r in requests]

    (tmp_path / "bad.mp4").write_text("not a video")
    samples = [
        sample,
        replace(sample, id="b"),
        replace(sample, id="c", video=f"{tmp_path}/bad.mp4"),
    ]
    questions = [one.without_target() for one in samples]
    good, down, bad = run_episodes(questions, AGENT, Flaky(), VideoLibrary(SETTINGS))
    assert good.answer == "red"
    assert (down.stop_reason, down.error) == ("error", "The server is down.")
    assert bad.stop_reason == "error" and "bad.mp4" in bad.error


def test_a_second_pass_asks_only_what_is_unfinished(sample, tmp_path):
    asked = []

    def script(request):
        asked.append(request.question_id)
        if asked == ["0", "1"]:
            raise KeyboardInterrupt
        return answer("red")

    settings = SETTINGS.model_copy(
        update={"model": SETTINGS.model.model_copy(update={"batch_size": 1})}
    )
    policy = ScriptedPolicy("script", script)
    searcher = LoadedAgent(settings, AGENT, lambda: policy, VideoLibrary(settings))
    samples = [replace(sample, id=str(number)) for number in range(3)]
    with pytest.raises(KeyboardInterrupt):
        ask_all(searcher, samples, tmp_path / "journal")
    with (tmp_path / "journal").open("a") as journal:
        journal.write('["1", {"id": "1", "stop')
    episodes = ask_all(searcher, samples, tmp_path / "journal")
    assert asked == ["0", "1", "1", "2"]
    assert [episode.answer for episode in episodes] == ["red"] * 3


def test_the_reanswer_sees_the_searched_frames_and_nothing_else(sample):
    episode = play(sample, search(start_time=5, end_time=6), FIND, answer("red"))
    (message,) = AGENT.reanswer_conversation(sample.without_target(), episode)
    assert text_of(message).startswith(
        "5.0s[frame]6.0s[frame]4.0s[frame]5.0s[frame]\nWhat colour is the square?\n"
    )


@pytest.mark.parametrize(
    ("turns", "reanswer", "expected"),
    [
        ((FIND, answer("red")), "red", (1, 1, 1, 1)),
        ((FIND, answer("red")), "blue", (1, 1, 0, 0)),
        ((FIND, answer("red")), "I don't know", (1, 1, 0, 0)),
        ((FIND, answer("blue")), "red", (1, 0, 0, 1)),
        ((answer("red"),), "red", (1, 1, 0, 0)),
        ((search(start_time=50), answer("red")), "red", (1, 1, 0, 0)),
        ((FIND, "<answer>red</answer>"), "red", (0, 1, 1, 1)),
        ((f"Well. {FIND}", answer("red")), "red", (0, 1, 1, 1)),
        ((FIND, "red"), "red", (0, 0, 0, 1)),
    ],
)
def test_rewards(sample, turns, reanswer, expected):
    questions, episodes = [sample.without_target()], [play(sample, *turns)]
    (episode,) = add_reanswers(questions, episodes, AGENT, saying(reanswer))
    names = ("format", "accuracy", "completeness", "ungated_completeness")
    assert tuple(REWARDS[name](sample, episode) for name in names) == expected


def test_the_baseline_sees_as_many_frames_as_the_searcher_ever_can(sample):
    episode = play(sample, "red", agent=build_agent(baseline_choice(SETTINGS.method)))
    searcher = play(sample, FIND, FIND, answer("red"))
    assert episode.answer == "red"
    assert len(episode.preview) == len(searcher.preview) + len(searcher.searched) == 6


def test_a_question_that_looks_like_a_prompt_field_stays_text(sample):
    question = replace(sample, question="Is it $frames or ${options} at $5?", options=("$x", "y"))
    opening = AGENT.conversation(question.without_target(), play(question, answer("y")))[0]
    assert text_of(opening).endswith("Is it $frames or ${options} at $5?\nA. $x\nB. y")


def test_the_full_prompt_declares_the_tool_and_can_be_overridden(sample):
    prompts = {"question": "$question $frames"}
    agent = build_agent(
        SETTINGS.method.model_copy(update={"prompt_style": "full", "prompts": prompts})
    )
    system, user, _ = agent.conversation(sample.without_target(), play(sample, answer("red")))
    assert '"name": "seek_video_frames", "description"' in text_of(system)
    assert text_of(user) == "What colour is the square? 0.0s[frame]9.8s[frame]"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": {"name": "timesearch"}}, "method.name.*timesearch-r"),
        ({"method": {"prompts": {"sytem": "x"}}}, "method.prompts.sytem"),
        ({"method": {"prompts": {"question": "$frames $question $answer"}}}, "may use"),
        ({"method": {"prompts": {"question": "$question"}}}, r"must contain \$frames"),
        ({"rl": {"rewards": {"acuracy": 1}}}, "rl.rewards.acuracy"),
    ],
)
def test_a_wrong_method_setting_is_refused_by_name(settings, message):
    with pytest.raises(ReelseekError, match=message):
        check_method(Settings.model_validate(settings))
