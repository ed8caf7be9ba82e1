import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelseek.components.agent.dialects import DIALECTS, AnswerOnly, Tagged
from reelseek.components.runtime.files import from_row, to_row
from reelseek.components.types import Completion, ToolCall, Turn

CALL = '{"name": "seek", "arguments": {"query": "cat"}}'
SEEK = (ToolCall("seek", {"query": "cat"}),)


def parse(text):
    return Tagged().parse(Completion(text))


@pytest.mark.parametrize(
    ("text", "calls", "answer", "well_formed"),
    [
        ("<think>a</think><answer> red </answer>", (), "red", True),
        (f" <think>a</think>\n<tool_call>\n{CALL}\n</tool_call>\n", SEEK, None, True),
        ("<answer>red</answer>", (), "red", False),
        ("Sure! <think>a</think><answer>red</answer>", (), "red", False),
        ("<think>a</think> so <answer>red</answer>", (), "red", False),
        ("<think>a</think><answer>red</answer><answer>blue</answer>", (), "red", False),
        ("<think>a</think><think>b</think><answer>red</answer>", (), "red", False),
        (f"<think>a</think><tool_call>{CALL}</tool_call><answer>red</answer>", SEEK, None, False),
        (f"<think>a</think><answer>red</answer><tool_call>{CALL}</tool_call>", (), None, False),
        ("<think>a</think><answer>red", (), None, False),
        ("<think>a</think><tool_call>no json</tool_call>", (), None, False),
        ("<think>a</think><tool_call>" + "[" * 5000 + "</tool_call>", (), None, False),
        ("", (), None, False),
    ],
)
def test_a_turn_is_read_and_its_form_judged(text, calls, answer, well_formed):
    turn = parse(text)
    assert (turn.calls, turn.answer, turn.well_formed) == (calls, answer, well_formed)


@pytest.mark.parametrize(
    "body",
    [
        "{'name': 'seek', 'arguments': {'query': 'cat',}",
        '{"name": "seek", "arguments": "{\\"query\\": \\"cat\\"}"}',
    ],
)
def test_loose_json_is_repaired(body):
    assert parse(f"<think>a</think><tool_call>{body}</tool_call>").calls == SEEK


words = st.text(st.characters(codec="utf-8", exclude_characters="<{["), max_size=30).map(str.strip)


@given(words, words)
def test_what_is_written_is_read_back(thought, text):
    call = ToolCall("seek", {"query": text, "start_time": 1.5})
    searched, answered = (parse(Tagged().write(thought, action)) for action in (call, text))
    assert (searched.thought, searched.calls, searched.well_formed) == (thought, (call,), True)
    assert (answered.answer, answered.well_formed) == (text, True)


TAGS = ("think", "tool_call", "answer", "action", "search", "search_summary")
PIECES = [f"<{s}{tag}>" for tag in TAGS for s in ("", "/")]
PIECES += ["choose frames between 1 and 20", "get frame number at time 1:00", "output answer: A"]
PIECES += [CALL, '{"name": "x", "arguments": {"a": NaN, "b": "\\ud800"}}', "{", '"', "]", "x", " "]


@pytest.mark.parametrize("dialect", [*DIALECTS.values(), AnswerOnly(DIALECTS["actions"])])
@given(st.lists(st.sampled_from(PIECES), max_size=9).map("".join))
def test_any_reply_gives_at_most_one_action_and_can_be_stored(dialect, text):
    turn = dialect.parse(Completion(text))
    if action := (*turn.calls, turn.answer)[0]:
        again = dialect.parse(Completion(dialect.write("So.", action)))
        assert "<" in str(action) or (again.calls, again.answer) == (turn.calls, turn.answer)
    assert len(turn.calls) + (turn.answer is not None) <= 1
    assert from_row(Turn, to_row(turn)) == turn
