"""Dialects: how a turn is written down, and how a model's text is read back."""

import json
import re
from dataclasses import dataclass, replace
from typing import Any, Protocol

import json_repair

from reelseek.components.agent.tools import CHOOSE_FRAMES, GET_FRAME_NUMBER, VIDEO_SEARCH
from reelseek.components.types import Completion, ToolCall, Turn

MAX_CALL_CHARACTERS = 4000
MAX_CALL_BRACKETS = 32
_SEARCH_TAGS = {"base": "search", "subtitle": "search_subtitle", "summary": "search_summary"}


class Dialect(Protocol):
    def parse(self, completion: Completion) -> Turn: ...

    def write(self, thought: str, action: ToolCall | str) -> str:
        """A well-formed turn that makes a call, or gives an answer."""


class Plain:
    """The whole reply is the answer."""

    def parse(self, completion: Completion) -> Turn:
        return Turn(completion, answer=completion.text, well_formed=True)

    def write(self, thought: str, action: ToolCall | str) -> str:
        return str(action)


class Tagged:
    """`<think>…</think>`, then `<tool_call>JSON</tool_call>` or `<answer>…</answer>`."""

    _TAG = re.compile(r"(</?(?:think|tool_call|answer)>)")

    def parse(self, completion: Completion) -> Turn:
        text = completion.text
        for closing in ("</tool_call>", "</answer>"):
            if closing in text:
                text = text[: text.index(closing) + len(closing)]
                break
        text = text[max(0, text.rfind("<think>")) :]
        thought = _between(text, "think") or ""
        action = text.rpartition("</think>")[2]  # Tags inside the thought are only talk.
        body, answer = _between(action, "tool_call"), _between(action, "answer")
        call = None if body is None else _read_call(body)
        if body is not None and (call is None or answer is not None):
            return Turn(completion, thought)
        return Turn(completion, thought, (call,) if call else (), answer, self._exact(completion))

    def _exact(self, completion: Completion) -> bool:
        """Whether the turn is one think block and one action, with only white space around."""
        pieces = self._TAG.split(completion.text)
        return (
            pieces[1::2]
            in [["<think>", "</think>", f"<{tag}>", f"</{tag}>"] for tag in ("tool_call", "answer")]
            and not "".join(pieces[0::4]).strip()
        )

    def write(self, thought: str, action: ToolCall | str) -> str:
        if isinstance(action, str):
            return f"<think>{thought}</think><answer>{action}</answer>"
        body = json.dumps({"name": action.name, "arguments": action.arguments}, ensure_ascii=False)
        return f"<think>{thought}</think><tool_call>{body}</tool_call>"


class SearchTags:
    """VSeek's: a thought, then a tag that names the kind of search, or `<answer>`."""

    _OPENING = re.compile(r"<(answer|search(?:_subtitle|_summary)?)>")

    def parse(self, completion: Completion) -> Turn:
        thought, action, thinks = _after_thought(completion)
        opening = self._OPENING.search(action)
        body = opening and _between(action, opening[1])
        if not opening or body is None or len(body) > MAX_CALL_CHARACTERS:
            return Turn(completion, thought)
        tag = opening[1]
        exact = thinks and _is_all(action, tag)
        if tag == "answer":
            return Turn(completion, thought, (), body, exact)
        mode = next(mode for mode, name in _SEARCH_TAGS.items() if name == tag)
        query = {} if mode == "summary" else {"query": body}
        call = ToolCall(VIDEO_SEARCH.name, {"mode": mode, **query})
        return Turn(completion, thought, (call,), None, exact)

    def write(self, thought: str, action: ToolCall | str) -> str:
        if isinstance(action, str):
            return f"<think>{thought}</think><answer>{action}</answer>"
        tag = _SEARCH_TAGS[action.arguments["mode"]]
        return f"<think>{thought}</think><{tag}>{action.arguments.get('query', '')}</{tag}>"


class Actions:
    """FrameThinker's: `<think>…</think><action>…</action>`, with one of three sentences."""

    _CHOOSE = re.compile(r"choose frames between (\d{1,9}) and (\d{1,9})\.?", re.I | re.A)
    _LOOK_UP = re.compile(r"get frame number at time ([\d:]{3,12})\.?", re.I | re.A)
    _ANSWER = re.compile(r"output answer: ?(.+)", re.I)

    def parse(self, completion: Completion) -> Turn:
        thought, action, thinks = _after_thought(completion)
        body = " ".join((_between(action, "action") or "").split())
        turn = Turn(completion, thought, well_formed=thinks and _is_all(action, "action"))
        if match := self._CHOOSE.fullmatch(body):
            interval = {"start_frame": int(match[1]), "end_frame": int(match[2])}
            return replace(turn, calls=(ToolCall(CHOOSE_FRAMES.name, interval),))
        if match := self._LOOK_UP.fullmatch(body):
            return replace(turn, calls=(ToolCall(GET_FRAME_NUMBER.name, {"time": match[1]}),))
        if match := self._ANSWER.fullmatch(body):
            return replace(turn, answer=match[1])
        return Turn(completion, thought)

    def write(self, thought: str, action: ToolCall | str) -> str:
        if isinstance(action, str):
            body = f"output answer: {action}"
        elif action.name == CHOOSE_FRAMES.name:
            body = "choose frames between {start_frame} and {end_frame}".format(**action.arguments)
        else:
            body = f"get frame number at time {action.arguments['time']}"
        return f"<think>{thought}</think><action>{body}</action>"


@dataclass(frozen=True)
class AnswerOnly:
    """For a prompt that allows no tools: an answer in `dialect`, or else in plain words."""

    dialect: Dialect

    def parse(self, completion: Completion) -> Turn:
        turn, plain = self.dialect.parse(completion), _after_thought(completion)[1].strip()
        if turn.answer is None and plain and "<" not in plain and not completion.truncated:
            return replace(turn, answer=plain)
        return turn

    def write(self, thought: str, action: ToolCall | str) -> str:
        return self.dialect.write(thought, action)


def _after_thought(completion: Completion) -> tuple[str, str, bool]:
    """The thought, what follows it, and whether the text opens with exactly one.

    A thinking model's chat template has written the opening tag already.
    """
    thought, closed, action = completion.text.partition("</think>")
    if not closed:
        return "", "" if completion.truncated or "<think>" in thought else thought, False
    thought = thought.strip().removeprefix("<think>")
    return thought.rpartition("<think>")[2].strip(), action, "<think>" not in thought


def _is_all(text: str, tag: str) -> bool:
    """Whether the text is one such block and nothing else."""
    before, _, rest = text.strip().partition(f"<{tag}>")
    return not before and rest.partition(f"</{tag}>")[1:] == (f"</{tag}>", "")


def _between(text: str, tag: str) -> str | None:
    inside, closed, _ = text.partition(f"<{tag}>")[2].partition(f"</{tag}>")
    return inside.strip() if closed else None


def _repair(text: str) -> Any:
    try:
        # The round trip leaves only values that can be stored: no NaN, no lone surrogate.
        stored = json.dumps(json_repair.loads(text), allow_nan=False, ensure_ascii=False).encode()
    except ValueError:
        return None
    return json.loads(stored)


def _read_call(body: str) -> ToolCall | None:
    if len(body) > MAX_CALL_CHARACTERS or body.count("{") + body.count("[") > MAX_CALL_BRACKETS:
        return None
    call = _repair(body)
    if not isinstance(call, dict) or not isinstance(call.get("name"), str):
        return None
    arguments = call.get("arguments", {})
    if isinstance(arguments, str):
        arguments = _repair(arguments)
    return ToolCall(call["name"], arguments) if isinstance(arguments, dict) else None


DIALECTS: dict[str, Dialect] = {
    "plain": Plain(),
    "tagged": Tagged(),
    "search_tags": SearchTags(),
    "actions": Actions(),
}
SPOKEN = {
    "plain": set(),
    "search_tags": {VIDEO_SEARCH.name},
    "actions": {CHOOSE_FRAMES.name, GET_FRAME_NUMBER.name},
}
"""The only tools that a dialect has words for. `tagged` can call any."""
