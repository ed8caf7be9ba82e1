"""Times in a text, however they are written, and their comparison as times."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from reelseek.components.rewards.statements import plain
from reelseek.components.rewards.wording import NEGATIONS, NUMBER_WORDS, repeatable, stem, words

_NUMBER = r"(?:\d{1,2},\d{3}(?!\d|,\d)(?:\.\d+)?(?= ?s)|\d{1,9}(?:\.\d{1,20})?)"
_AND = r"(?:,? and |,? |)"
_TIME = re.compile(
    r"(?<![^\W_\u3040-\u9fff])(?<!\d[.:])(?=\d)(?:"
    r"(?P<clock>(?:\d{1,2}:)?\d{1,4}:[0-5]\d(?:\.\d+|,\d{3}(?!\d))?)(?!:?\d| ?[ap]\.?m\b)"
    r"(?: ?(?:s|secs?|seconds?|mins?|minutes?)\b)?"
    rf"|(?:(?P<hours>{_NUMBER})[ -]?(?:hours?|hrs?|h)(?![a-z]))?"
    rf"(?:(?(hours){_AND})(?P<minutes>{_NUMBER})[ -]?(?:minutes?|mins?|m(?= ?\d\d?(?:\.\d+)?s)|分)"
    r"(?![a-z]))?"
    rf"(?:(?(minutes){_AND}|(?(hours){_AND}))(?P<seconds>{_NUMBER})[ -]?(?:seconds?|secs?|s|秒)"
    r"(?![a-z]))?(?(hours)|(?(minutes)|(?(seconds)|(?!))))"
    rf"|(?P<bare>{_NUMBER})(?![\w%]|[.:]\d))",
    re.IGNORECASE,
)
_UNITS_S = {"hours": 3600, "minutes": 60, "seconds": 1, "bare": 1}
_NUMBER_WORD = rf"(?:{'|'.join(sorted(NUMBER_WORDS))})\b"
_SPELT = re.compile(
    rf"\b{_NUMBER_WORD}(?:[ -]{_NUMBER_WORD}){{0,4}}(?=[ -](?:second|minute|hour))", re.IGNORECASE
)
_AROUND_A_TIME = frozenset(words("at about around approximately roughly from to the mark between"))
_NOT_THAT_TIME = NEGATIONS | {*words("or before after until later earlier than over under ago")}
_ASKS_A_TIME = re.compile(r"\b(?:when|what (?:time|point|second)|timestamp|seconds)\b", re.I)


class Time(NamedTuple):
    seconds: float
    unit_s: int | None
    """The seconds in its smallest unit. None for a bare number, which may be no time at all."""
    start: int
    end: int
    """With `start`, where it stands in the text."""


def find_times(text: str) -> list[Time]:
    """Every `1:20`, `80 s`, `1 min 20 s` and bare number, but no time of day, such as `1:20 pm`."""
    found = []
    for match in _TIME.finditer(text):
        if match["clock"]:
            parts = reversed(match["clock"].replace(",", ".").split(":"))
            seconds = sum(float(part) * 60**place for place, part in enumerate(parts))
            found.append(Time(round(seconds, 6), 1, *match.span()))
            continue
        given = {name: unit_s for name, unit_s in _UNITS_S.items() if match[name]}
        seconds = sum(float(match[name].replace(",", "")) * given[name] for name in given)
        unit_s = None if match["bare"] else min(given.values())
        found.append(Time(round(seconds, 6), unit_s, *match.span()))
    return found


def in_digits(text: str) -> str:
    """The text with "twenty seconds" as "20 seconds"."""
    return _SPELT.sub(lambda found: " ".join(words(found[0].replace("-", " "))), plain(text))


def _split(text: str) -> tuple[list[Time], list[str]]:
    """A text's times, and its other words. In "1 to 2 minutes", both times are in minutes."""
    times = find_times(text := in_digits(text))
    edges = [0, *(edge for time in times for edge in (time.start, time.end)), len(text)]
    rest = " ".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
    for at, (time, following) in enumerate(pairwise(times)):
        if not time.unit_s and (unit_s := following.unit_s):
            times[at] = time._replace(seconds=time.seconds * unit_s, unit_s=unit_s)
    return times, words(rest)


def times_alone(text: str) -> list[Time]:
    """The times of a text that says nothing else, such as "at 0:20". Otherwise empty."""
    times, rest = _split(text)
    return times if _AROUND_A_TIME.issuperset(rest) else []


def same_times(reference: Sequence[Time], stated: Sequence[Time]) -> bool:
    """Whether each stated time rounds to the reference's. Two bare numbers are not times."""
    return len(reference) == len(stated) > 0 and all(
        (true.unit_s or time.unit_s)
        and (time.unit_s or true.unit_s == 1)
        and -(margin_s := _margin_s(true)) <= time.seconds - true.seconds < margin_s
        for true, time in zip(reference, stated, strict=True)
    )


def _margin_s(reference: Time) -> float:
    decimals = len(f"{reference.seconds:.6f}".rstrip("0").partition(".")[2])
    return 0.5 / float(10**decimals)


def says_time(reference: str, question: str, text: str) -> bool:
    """Whether the reference is a time or a range, and the text states that one and no other."""
    if not (wanted := times_alone(reference)):
        return False
    if not (wanted[0].unit_s or _ASKS_A_TIME.search(question)):
        return False
    stated, rest = _split(text)
    if rest and not _AROUND_A_TIME.issuperset(rest):  # In "the 2 men fall at 0:20", 2 is no time.
        stated = [time for time in stated if time.unit_s]
    # A reply may echo the "after" or "before" of its question.
    given = repeatable(question)
    contrary = any(word in _NOT_THAT_TIME and stem(word) not in given for word in rest)
    distinct = list({time.seconds: time for time in stated}.values())
    return not contrary and same_times(wanted, distinct)
