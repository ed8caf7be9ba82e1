"""The meaning of one value, however it was typed. Parsers raise ValueError with the cause."""

import json
import math
import re
import unicodedata
from collections.abc import Sequence
from datetime import date, time, timedelta
from typing import Any, Self

from reelseek.components.data.literals import literal as literal
from reelseek.components.data.rows import Side
from reelseek.components.types import LETTERS, Span
from reelseek.components.video.timeline import MAX_DURATION_S

_NUMBER = r"(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d{1,2})?"
_SECONDS = re.compile(rf"({_NUMBER})\s*(?:s|secs?|seconds?)?", re.IGNORECASE)
_CLOCK = re.compile(r"(?:(\d{1,4}):(?=[0-5]?\d:))?(\d{1,6}):([0-5]\d(?:[.,]\d+)?)")
_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")
_GROUPED = re.compile(r"\d{1,3}([,. ])\d{3}(?:\1\d{3})*(?!\1)[.,]\d+|\d{1,2}( )\d{3}")
_PAIR = re.compile(r"(\d{1,9}),(\d{1,9})")
_RANGE = re.compile(r"-->|[-\u2010-\u2015\u2212~]|\bto\b", re.IGNORECASE)
_LIST = re.compile(r"[;|\n]|,\s")
_LETTER = re.compile(r"\(?([A-Za-z])(?:[.):]\s*(.*))?", re.DOTALL)
_SHOWN_CHARACTERS = 60
_HOURS_A_DAY = 24
_SKIPPED_LETTERS = 2
_SIDES: dict[str, Side] = {
    **dict.fromkeys(("train", "training", "trn"), "train"),
    **dict.fromkeys(("validation", "val", "valid", "validate", "dev", "development"), "validation"),
    **dict.fromkeys(("test", "testing", "tst", "heldout", "holdout", "eval", "evaluation"), "test"),
}


class Formatted(str):
    """A spreadsheet's number or date as its format shows it, with the value that was typed."""

    typed: Any

    def __new__(cls, shown: str, typed: Any) -> Self:
        cell = super().__new__(cls, shown)
        cell.typed = typed
        return cell


def typed(value: Any) -> Any:
    """A cell's value before any format rounded or decorated it."""
    return value.typed if isinstance(value, Formatted) else value


def text(value: Any) -> str:
    """A value as a spreadsheet shows it. Words such as `NA` and `None` stay words."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value).replace("\xa0", " ").strip()
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.15g}"
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value).removesuffix(" 00:00:00")


def shown(value: Any) -> str:
    """A value quoted for a message: short, on one line and free of control characters."""
    whole = text(value)
    return repr(whole if len(whole) <= _SHOWN_CHARACTERS else whole[:_SHOWN_CHARACTERS] + "...")


def folded(words: str) -> str:
    """Equal for texts that differ only in letter case and spacing."""
    return " ".join(words.casefold().split())


def items(value: Any) -> list[Any]:
    """The members of a list of times or frames."""
    value = literal(value)
    if isinstance(value, str):
        return [part for part in _LIST.split(value) if part.strip()]
    if isinstance(value, list | tuple):
        return list(value)
    return [value] if text(value) else []


def seconds(value: Any) -> float:
    if isinstance(value, (date, time, timedelta)):
        raise ValueError(
            "the spreadsheet stored a date or a time of day, which is ambiguous; "
            "format the column as text and type it again"
        )
    result = value if isinstance(value, float) else _typed_seconds(text(value))
    if not 0 <= result < math.inf:
        raise ValueError(f"{shown(value)} is not a time; write seconds or [H:]MM:SS")
    return result


def _typed_seconds(written: str) -> float:
    written = unicodedata.normalize("NFKC", written)
    if clock := _CLOCK.fullmatch(written):
        whole_minutes = int(clock[1] or 0) * 60 + int(clock[2])
        if int(clock[1] or 0) >= _HOURS_A_DAY and clock[3] == "00":
            return float(whole_minutes)  # A spreadsheet saves a typed 25:30 as 25:30:00.
        return round(whole_minutes * 60 + float(clock[3].replace(",", ".")), 9)
    if grouped := _GROUPED.fullmatch(written):
        written = written.replace(grouped[1] or grouped[2], "")
    elif _THOUSANDS.fullmatch(written):
        raise ValueError(
            f"the comma in {written} is ambiguous; write {written.replace(',', '')} "
            f"or {written.replace(',', '.')}"
        )
    plain = _SECONDS.fullmatch(written)
    return float(plain[1].replace(",", ".")) if plain else math.nan


def _moment(value: Any) -> float:
    """A time within a video."""
    if (time_s := seconds(value)) > MAX_DURATION_S:
        raise ValueError(
            f"{shown(value)} is past the {MAX_DURATION_S // 3600} hours that a video may last; "
            "write seconds, not milliseconds"
        )
    return time_s


def instant(value: Any) -> float:
    """The seconds of one time in a list. It refuses `10,15`, which could also be two times."""
    pair = _PAIR.fullmatch(text(value))
    if pair and int(pair[1]) < int(pair[2]):
        raise ValueError(
            f"the comma is ambiguous; write {pair[1]}.{pair[2]} for one time, "
            "put ; between times, or - between a start and an end"
        )
    return _moment(value)


def span_items(value: Any) -> list[Any]:
    """The spans of an evidence cell, where a bare `[start, end]` is one span."""
    value = literal(value)
    if isinstance(value, str) and value.count(", ") == 1 and not _RANGE.search(value):
        value = value.strip("[]() ").split(", ")
    bare_pair = (
        isinstance(value, list)
        and len(value) == 2
        and not any(
            isinstance(end, list | tuple | dict) or _RANGE.search(text(end)) for end in value
        )
    )
    return [value] if bare_pair else items(value)


def span(value: Any) -> Span:
    """A start and an end. One time alone is an instant."""
    if isinstance(value, dict):
        value = [value.get("start"), value.get("end")]
    elif not isinstance(value, list | tuple):
        parts = _RANGE.split(value) if isinstance(value, str) else [value]
        value = [instant(value)] * 2 if len(parts) == 1 else parts
    if len(value) != 2 or "" in value or None in value:
        raise ValueError("write a span as START-END, and put ; between spans")
    start_s, end_s = map(_moment, value)
    if end_s < start_s:
        raise ValueError("it ends before it starts; correct one of the times")
    return start_s, end_s


def event_spans(value: Any) -> tuple[Span, ...]:
    """Every span of an event, or none for a word such as `none`."""
    if text(value).casefold().rstrip(".") in ("none", "never", "no"):
        return ()
    return tuple(map(span, span_items(value)))


def frame_index(value: Any) -> int:
    if not re.fullmatch(r"\d{1,12}", written := text(value)):
        raise ValueError("write a frame number as a whole number from zero up")
    return int(written)


def side(value: Any) -> Side:
    """A side of the split, in any of its usual spellings."""
    word = re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text(value)).casefold())
    word = word.removesuffix("set")
    if word not in _SIDES:
        raise ValueError("write train, validation or test")
    return _SIDES[word]


def prefixes(options: Sequence[str]) -> dict[str, str]:
    """By letter, the rest of each option, if each starts with a different one, as `A.` or `(B)`."""
    matches = map(_LETTER.fullmatch, options)
    found = {match[1].upper(): match[2] for match in matches if match and match[2]}
    return found if len(found) == len(options) > 1 else {}


def lettered(options: Sequence[str]) -> dict[str, str]:
    """By letter, options whose prefixes rise from A. Initials, as in `J. Smith`, do not."""
    letters = list(found := prefixes(options))
    rising = letters[:1] == ["A"] and letters == sorted(letters)
    return found if rising and letters[-1] in LETTERS[: len(letters) + _SKIPPED_LETTERS] else {}


def option_letter(answer: str, options: Sequence[str]) -> str | None:
    """The option that a label names. An option's whole text wins over a letter."""
    by_letter = dict(zip(LETTERS, options, strict=False))
    for letter, option in by_letter.items():
        if option == answer:
            return letter
    wanted = folded(answer).rstrip(".")
    for letter, option in by_letter.items():
        if option and folded(option).rstrip(".") == wanted:
            return letter
    match = _LETTER.fullmatch(answer)
    if match is None or (letter := match[1].upper()) not in by_letter:
        return None
    return letter if not match[2] or folded(match[2]) == folded(by_letter[letter]) else None
