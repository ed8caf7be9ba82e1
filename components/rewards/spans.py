"""The spans that a reply to an event question states, as people and models write them."""

import re
from itertools import pairwise

from reelseek.components.rewards import statements
from reelseek.components.rewards.times import Time, find_times, in_digits
from reelseek.components.rewards.wording import ABSTENTION, words
from reelseek.components.types import Span

_CONTEXT = 120
"""How many characters before or after a time can say what it is."""
_QUOTES = r"""[\s"'*`<>]*"""
_ROUGHLY = r"(?:(?:about|around|approximately|roughly|the|t ?=) ?|~)*"
# These match the text between two times.
_TO = re.compile(
    rf"(?: mark)?{_QUOTES}(?:-+>?|[\u2010-\u2015~→到至]|\.\.\.?|(?:up )?to|through|till?|until)"
    rf"{_QUOTES}{_ROUGHLY}"
)
_AND = re.compile(rf"(?: mark)?{_QUOTES}and{_QUOTES}{_ROUGHLY}")
_COMMA = re.compile(rf"{_QUOTES},{_QUOTES}")
_ENDS = re.compile(r".{0,60}\b(?:end|stop|finish|until\b|to\W?:)[^.\n]{0,20}", re.DOTALL)
_LASTS = re.compile(rf",? (?:and )?(?:for|last(?:s|ed|ing)(?: for)?) {_ROUGHLY}")
_LISTED = re.compile(r"\W*(?:and|then)?\W*")
# These match the end of the text before a time.
_BETWEEN = re.compile(rf"\bbetween{_QUOTES}{_ROUGHLY}\Z")
_BRACKET = re.compile(rf"[\[(]{_QUOTES}\Z")
_AT = re.compile(rf"""(?:\b(?:at|around|about|near|time(?:stamp)?s?"?:)|@){_QUOTES}{_ROUGHLY}\Z""")
_FROM = re.compile(rf"\b(?:from|between|at|seconds?|start\w*\W*){_QUOTES}{_ROUGHLY}\Z")
_NOT_SECONDS = re.compile(r"\b(?:frames?(?: numbers?)?|confidence|score|probability)\W*\Z")
_SCOPE = re.compile(r"\b(?:video|clip|recording) (?:runs|lasts|spans|covers|ends)\b[^,]*\Z")
_CLAUSE = re.compile(r"[.;!?]\s|\n|\b(?:but|however|except|then|only|apart from|other than)\b")
# These match the start of the text after a time.
_CLOSES = re.compile(rf"{_QUOTES}(?:,\s*[01](?:\.\d+)?\s*)?[\])]")
_A_NOUN = re.compile(r" (?!(?:and|or|then|when|where|in|with)\b)[a-z]")
_DISMISSED = re.compile(r"\W{0,3}[:(-] ?(?:no|none|nothing)\b(?! (?:other|more|further|else))")

_DENIAL = re.compile(
    r"\b(?:no(?!,)|none|not|never|nothing|nobody|cannot|absent)\b|n't\b|没有|未|无"
)
_EMPTY = re.compile(r"\[\s*\]|\A\W*(?:no|n/a|null)\b")
_END_FIRST = re.compile(r"""("end\w*"\s*:[^,{}]{1,40}),([^{}]{0,200}?"start\w*"\s*:[^,{}]{1,40})""")


def read_spans(reply: str, event: str = "") -> tuple[Span, ...] | None:
    """The spans in the order stated, and a lone time as a span of no length.

    Empty if the reply says that the event never happens, and None if it says neither.
    """
    text = in_digits(statements.visible(reply))
    text = (statements.boxed(text) or statements.unboxed(text)).casefold()
    # "A worker with no helmet" describes the event, and does not deny it.
    for first, second in pairwise(event.casefold().split()):
        if _DENIAL.search(first):
            text = text.replace(f"{first} {second}", second)
    text = _END_FIRST.sub(r"\2,\1", text)
    for part in (*statements.conclusions(text)[:1], text):
        if spans := _spans(part):
            return None if any(end < start for start, end in spans) else spans
        if _denies(part):
            return ()
    return None


def _denies(text: str) -> bool:
    doubt = ABSTENTION.search(" ".join(words(text)))  # "I cannot see a fall" has none.
    if (doubt and not doubt[0].endswith("see")) or re.match(r"\W*yes\b", text):
        return False
    return bool(_DENIAL.search(text) or _EMPTY.search(text))


def _spans(text: str) -> tuple[Span, ...]:
    times = find_times(text)
    spans: list[Span] = []
    moments: list[float] = []
    at = read_to = 0
    while at < len(times):
        first = times[at]
        span = _pair(text, first, times[at + 1]) if at + 1 < len(times) else None
        last = times[at + bool(span)]
        at += 1 + bool(span)
        before = text[max(0, first.start - _CONTEXT) : first.start]
        clause = _CLAUSE.split(before)[-1]
        ruled_out = _DENIAL.search(clause) or _DISMISSED.match(text, last.end)
        if ruled_out or _NOT_SECONDS.search(before) or _SCOPE.search(clause):
            continue
        listed = first.start - read_to < _CONTEXT and _LISTED.fullmatch(text, read_to, first.start)
        noun = _A_NOUN.match(text, last.end)  # As in "2-3 people".
        if span and (first.unit_s or last.unit_s or not noun or _FROM.search(before)):
            spans.append(span)
        elif not span and _is_moment(first, text, bool(_AT.search(before)), bool(listed)):
            moments.append(first.seconds)
        else:
            continue
        read_to = last.end
    apart = [(t, t) for t in moments if not any(start <= t <= end for start, end in spans)]
    return tuple(dict.fromkeys([*spans, *apart]))


def _is_moment(time: Time, text: str, follows_at: bool, listed: bool) -> bool:
    if time.unit_s:
        return follows_at or listed or ":" in text[time.start : time.end]
    return follows_at and not _A_NOUN.match(text, time.end)


def _pair(text: str, first: Time, second: Time) -> Span | None:
    """The span that two neighbouring times make, if the words around them join them."""
    before, gap = text[max(0, first.start - _CONTEXT) : first.start], text[first.end : second.start]
    if len(gap) > _CONTEXT or _SCOPE.search(gap):
        return None
    if second.unit_s and _LASTS.fullmatch(gap):
        return first.seconds, first.seconds + second.seconds
    bulleted = "\n" in gap and "-" in gap
    joined = (
        (_TO.fullmatch(gap) and not bulleted)
        or (_AND.fullmatch(gap) and _BETWEEN.search(before))
        or (_COMMA.fullmatch(gap) and _BRACKET.search(before) and _CLOSES.match(text, second.end))
        or (gap.strip() == "|" and bool(first.unit_s) == bool(second.unit_s))
    )
    if joined:  # In "1 to 2 minutes", both are minutes.
        return first.seconds * (1 if first.unit_s else second.unit_s or 1), second.seconds
    opened = first.unit_s or _FROM.search(before)
    return (first.seconds, second.seconds) if opened and _ENDS.fullmatch(gap) else None
