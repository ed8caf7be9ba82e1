"""Changes to a request for servers that do not take it as OpenAI's own would."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

Arguments = dict[str, Any]
REASONING_TOKENS = 8192


@dataclass(frozen=True)
class Adaptation:
    apply: Callable[[Arguments], Arguments]
    complaint: str = ""
    """A pattern for the rejection that calls for it."""
    warning: str = ""
    """What it means for the results, if anything."""


def _without(name: str, arguments: Arguments) -> Arguments:
    return {key: value for key, value in arguments.items() if key != name}


def _with_older_limit(arguments: Arguments) -> Arguments:
    return {"max_tokens" if k == "max_completion_tokens" else k: v for k, v in arguments.items()}


def _with_room_to_reason(arguments: Arguments) -> Arguments:
    limit = arguments["max_completion_tokens"] + REASONING_TOKENS
    return arguments | {"max_completion_tokens": limit}


def _without_system_role(arguments: Arguments) -> Arguments:
    match arguments["messages"]:
        case [{"role": "system", "content": system}, {"content": content} as first, *rest]:
            if isinstance(content, str):
                opening: Any = f"{system}\n\n{content}"
            else:
                opening = [{"type": "text", "text": f"{system}\n\n"}, *content]
            return arguments | {"messages": [first | {"content": opening}, *rest]}
    return arguments


ROOM_TO_REASON = Adaptation(_with_room_to_reason)
"""A model's reasoning counts against the limit on its reply."""
_FOR_REJECTIONS = (
    Adaptation(_with_older_limit, r"max_completion_tokens"),
    Adaptation(
        partial(_without, "temperature"),
        r"temperature",
        "refuses the temperature, and so samples at its default. Its replies are not greedy.",
    ),
    Adaptation(partial(_without, "seed"), r"(?:\b|_)seed\b"),
    Adaptation(_without_system_role, r"\bsystem\b|developer instruction|roles must alternate"),
)


def adapted(arguments: Arguments, adaptations: Collection[Adaptation]) -> Arguments:
    for adaptation in (ROOM_TO_REASON, *_FOR_REJECTIONS):
        if adaptation in adaptations:
            arguments = adaptation.apply(arguments)
    return arguments


def adaptation_for(rejection: str, sent: Arguments) -> Adaptation | None:
    """For the part of the request that the rejection names first, since it may quote the rest."""
    named = {
        match.start(): adaptation
        for adaptation in _FOR_REJECTIONS
        if (match := re.search(adaptation.complaint, rejection, re.IGNORECASE))
        and adaptation.apply(sent) != sent
    }
    return named[min(named)] if named else None
