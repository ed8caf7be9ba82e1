"""From a question's words to a search: what to look for, and any time that it names."""

import re
from collections.abc import Sequence

ANY_OF = " | "
_WORD = re.compile(r"\w[\w'-]*")
_CLOCK = re.compile(r"(?:(\d{1,2}):)?(\d{1,4}):([0-5]?\d)", re.ASCII)
_NAMED_TIME = re.compile(
    r"(?P<length>\b(?:for|every|within|last(?:s|ed|ing)?|takes?|took)\s+(?!at\b))?"
    r"\b(?:at|around|about|near)\s+(?:the\s+)?"
    r"(?:(?P<clock>\d[\d:]*:\d\d)(?![\d:]|\s*[ap]\.?m\b)"
    r"|(?P<number>\d{1,6}(?:\.\d+)?)[\s-]*(?P<unit>s|secs?|seconds?|mins?|minutes?)\b"
    r"(?:,?\s+(?:and\s+)?(?P<seconds>[0-5]?\d)\s*(?:s|secs?|seconds?)\b)?)",
    re.ASCII | re.IGNORECASE,
)
_SCAFFOLDING = frozenset(
    re.findall(
        r"\w+",
        """what which who whom whose where when why how many much is are was were be been do does
        did has have had can could a an the this that these those it its his her their there of
        as to at in on around colour color kind type video picture image shown appear appears
        show shows seen following""",
    )
)


def seconds_of(clock: str) -> int | None:
    """The seconds in `MM:SS`, whose minutes may pass 59, or `H:MM:SS`. None for other text."""
    if not (match := _CLOCK.fullmatch(clock)):
        return None
    hours, minutes, seconds = (int(part or 0) for part in match.groups())
    return 3600 * hours + 60 * minutes + seconds


def clocks_in(text: str) -> list[tuple[str, int]]:
    """Each `MM:SS` or `H:MM:SS` in a text, as written and in seconds."""
    written = re.findall(r"(?<![\d:])\d[\d:]*:\d\d(?![\d:])", text, re.ASCII)
    return [(clock, time_s) for clock in written if (time_s := seconds_of(clock)) is not None]


def named_time_s(question: str) -> float | None:
    """The moment in "at 1:20" or "around 45 seconds", but not "at 3:30 pm" or "for about 5 s"."""
    found = _NAMED_TIME.finditer(question)
    if not (match := next((m for m in found if m["clock"] or not m["length"]), None)):
        return None
    if match["clock"]:
        return seconds_of(match["clock"])
    if match["unit"].lower().startswith("m"):
        return 60 * float(match["number"]) + int(match["seconds"] or 0)
    return float(match["number"])


def _described(text: str) -> list[str]:
    return [word for word in _WORD.findall(text) if word.lower() not in _SCAFFOLDING]


def keywords(text: str) -> str:
    """The words that describe a picture, or all of them if none does."""
    return " ".join(_described(text) or _WORD.findall(text))


def descriptions(question: str, options: Sequence[str]) -> list[str]:
    """What a frame would show if each option were right, or without options, the keywords."""
    return [" ".join([*_described(question), each]) for each in options] or [keywords(question)]


def any_of(options: Sequence[str], question: str = "") -> str:
    """A query for frames that show any one of the options."""
    return f"{question} {ANY_OF.join(options)}".strip()


def alternatives(query: str) -> list[str]:
    """The descriptions in a query such as `A red car | a lorry` or `Which fruit? kiwi | lime`."""
    first, *others = query.split(ANY_OF)
    if not others:
        return [query]
    question, _, first = first.rpartition("? ")
    return descriptions(question, (first, *others))
