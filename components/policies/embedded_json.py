"""The JSON object in a model's reply, which may be fenced, set in prose or slightly malformed."""

from typing import Any

import json_repair

MAX_CHARACTERS = 32_000
MAX_BRACKETS = 64


def json_object(text: str) -> dict[str, Any] | None:
    """The last object in `text`. None if there is none, or if the text is past the limits."""
    text = "".join(text.partition("{")[1:])
    if len(text) > MAX_CHARACTERS or text.count("{") + text.count("[") > MAX_BRACKETS:
        return None
    try:
        found = json_repair.loads(text)
    except ValueError:
        return None
    values = found if isinstance(found, list) else [found]
    return next((value for value in reversed(values) if value and isinstance(value, dict)), None)
