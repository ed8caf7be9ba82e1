"""A chat completion in one shape, whichever of the usual forms a server gives it."""

import json
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import AliasChoices, BaseModel, Field, NonNegativeInt

Ending = Literal["finished", "cut_off", "refused", "failed"]
_FINISHED = "stop stop_sequence eos eos_token end_turn completed tool_calls tool_use function_call"
_REFUSED = "content_filter refusal safety sensitive recitation prohibited_content"
ENDINGS: dict[str, Ending] = {
    **dict.fromkeys(("", *_FINISHED.split()), "finished"),
    **dict.fromkeys(("length", "max_tokens", "model_length"), "cut_off"),
    **dict.fromkeys(_REFUSED.split(), "refused"),
}
"""By `finish_reason`. Any other, such as "error" or "abort", is the server's failure."""
NO_CONTENT = "no content"
"""Our own `finish` for a reply that claims to be whole and holds nothing."""


@dataclass(frozen=True)
class Reply:
    """As it is cached."""

    text: str
    finish: str | None
    tokens: tuple[int, int]
    """Of the request, and of the reply with its reasoning."""
    reasoning: str = ""
    """What the server sent apart from the text, as the model's thoughts."""
    calls: tuple[dict[str, Any], ...] = ()
    """Native tool calls, each with a `name` and `arguments`."""
    version: int = 1
    """1 kept no reasoning and no calls, and was cached even if the server had failed."""

    @property
    def ending(self) -> Ending:
        return ENDINGS.get((self.finish or "").lower(), "failed")

    @property
    def reusable(self) -> bool:
        if self.version > 1 or self.ending == "refused":
            return True
        called = self.finish in ("tool_calls", "function_call")
        return self.ending == "finished" and bool(self.text.strip()) and not called


class _Function(BaseModel):
    name: str
    arguments: Any = None


class _Call(BaseModel):
    function: _Function


class _Message(BaseModel):
    content: Any = None
    reasoning_content: Any = None
    reasoning: Any = None
    refusal: Any = None
    tool_calls: list[_Call] | None = None
    function_call: _Function | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Usage(BaseModel):
    read: NonNegativeInt | None = Field(
        None, validation_alias=AliasChoices("prompt_tokens", "input_tokens")
    )
    written: NonNegativeInt | None = Field(
        None, validation_alias=AliasChoices("completion_tokens", "output_tokens")
    )
    total_tokens: NonNegativeInt | None = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage | None = None


def read_reply(body: Any, estimated_input: int) -> Reply:
    """Raises `ValueError` if `body` is no chat completion. Missing token counts are estimated."""
    # The round trip replaces lone surrogates, which no file could store.
    stored = json.dumps(body, ensure_ascii=False).encode(errors="replace")
    completion = _Completion.model_validate_json(stored)
    message, finish = completion.choices[0].message, completion.choices[0].finish_reason
    text = _joined(message.content, "text").strip()
    thoughts = _joined(message.reasoning_content or message.reasoning, "text")
    reasoning = (thoughts or _joined(message.content, "thinking")).strip()
    functions = [*(call.function for call in message.tool_calls or ()), message.function_call]
    calls = tuple({"name": f.name, "arguments": f.arguments or {}} for f in functions if f)

    usage = completion.usage or _Usage.model_validate({})
    read = usage.read or estimated_input
    # Some servers count hidden reasoning, which they charge for, in the total alone.
    beyond_input = (usage.total_tokens or 0) - read if usage.read else 0
    written = max(usage.written or 0, beyond_input)
    # An empty text is the model's answer only if it is known to have written nothing else.
    silent = not (text or calls) and (message.content != "" or reasoning or not written)
    if message.refusal or _joined(message.content, "refusal"):
        finish = "content_filter"
    elif silent and ENDINGS.get((finish or "").lower()) == "finished":
        finish = NO_CONTENT
    written = written or len((text + reasoning + "".join(map(str, calls))).encode()) // 3
    return Reply(text, finish, (read, written), reasoning, calls, version=2)


def _joined(content: Any, kind: str) -> str:
    """The parts of one kind, in content that is a string, a part or a list of either."""
    match content:
        case str() if kind == "text":
            return content
        case list():
            return "".join(_joined(part, kind) for part in content)
        case dict():
            return _joined(content.get(kind), "text")
    return ""
