"""A method's file for an author's released checkpoint."""

from dataclasses import replace

import pytest

from reelseek.components.errors import ReelseekError
from reelseek.components.inference.configuration import resolve
from reelseek.components.methods.method import build_agent, has_authors_prompts, manifest_for
from reelseek.components.pipeline.defaults import profile_values
from reelseek.components.rewards.terms import accuracy
from reelseek.components.types import Clip, ToolCall
from tests.manual import example
from tests.scenes import answer, play, search, settings_of

THEIRS = example("evaluate/checkpoints.md", "theirs.yaml")


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda text: (tmp_path / "theirs.yaml").write_text(text) and "theirs.yaml"


def resolved(file, *overrides):
    return resolve("tiny", file, overrides, [], evaluating=True)[1]


def words(conversation):
    return ["".join(part for part in m.parts if isinstance(part, str)) for m in conversation]


def test_the_model_is_asked_in_the_authors_words_alone_for_their_turns(write, sample):
    agent = build_agent(resolved(write(THEIRS), "method.preview_frames=4").method)
    sample = replace(sample, question="Colour?", options=("red", "blue"), answer="A")
    turns = [search(end_time=1, num_frames=1), search(start_time=500)] * 5
    episode = play(sample, *turns, agent=agent)
    assert (episode.stop_reason, len(episode.turns), episode.search_turns) == ("turn_limit", 10, 9)
    conversation = agent.conversation(sample.without_target(), episode)
    assert isinstance(conversation[1].parts[0], Clip)
    assert words(conversation)[:6] == [
        "THEIR SYSTEM PROMPT, WITH THEIR DESCRIPTION OF THE TOOL",
        "Colour?\nA. red\nB. blue\nTHEIR REQUEST FOR A LETTER\nTHEIR WORDS 100 THEIR RULES",
        turns[0],
        "0.5sTHEIR WORDS 0.5s THEIR INVITATION",
        turns[1],
        "THEIR REMINDER OF THE FORMAT",
    ]


def test_the_files_settings_reach_eval_and_a_new_workspace_and_yield_to_the_command_line(write):
    file = write(THEIRS)
    chosen = resolved(file, "method.max_turn_tokens=7")
    assert (chosen.method.preview_tokens, chosen.method.max_turn_tokens) == (24_000, 7)
    assert chosen.encoder.name.endswith("so400m-patch14-384")
    assert profile_values("paper", file)["method.max_searches"] == 9


def test_only_unreplaced_prompts_count_as_the_authors(write):
    chosen = resolved(file := write(THEIRS))
    assert has_authors_prompts(chosen.method)
    assert has_authors_prompts(manifest_for(chosen, "full").method)
    assert not has_authors_prompts(resolved(file, "method.prompts.error=Again.").method)
    assert not has_authors_prompts(resolved("timesearch-r").method)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (THEIRS.replace("  choices:", "  # choices:"), "Add these to its prompts: choices"),
        (THEIRS.replace("model.frame_tokens", "api.max_usd"), "cannot set api.max_usd"),
        (THEIRS.replace("max_searches", "max_turns"), r"(?s)theirs.yaml, settings.*max_turns"),
    ],
)
def test_a_mistake_in_the_file_is_named(write, text, message):
    with pytest.raises(ReelseekError, match=message):
        build_agent(resolved(write(text)).method)


@pytest.mark.parametrize(("reply", "right"), [("0", 1), ("(0)", 1), ("0. 1", 1), ("1", 0)])
def test_a_numbered_answer_means_that_option_and_not_its_text(write, sample, reply, right):
    file = write('extends: timesearch-r\nprompts: {option: "$number. $text"}')
    agent = build_agent(settings_of(file).method)
    sample = replace(sample, options=("1", "0"), answer="A")
    episode = play(sample, answer(reply), agent=agent)
    assert "0. 1\n1. 0" in words(agent.conversation(sample.without_target(), episode))[0]
    assert accuracy(sample, episode) == right


def test_a_look_up_can_be_answered_in_other_words(write, sample):
    file = write('extends: framethinker\nprompts: {frame_number: "At $time it is $number."}')
    agent = build_agent(settings_of(file).method)
    look_up = agent.dialect.write("When?", ToolCall("get_frame_number", {"time": "00:41"}))
    episode = play(sample, look_up, "", agent=agent)
    assert words(agent.conversation(sample.without_target(), episode))[2] == "At 00:41 it is 164."
