"""Where a reply states its answer: in tags, in a box, in a JSON field or after "the answer is"."""

import re
import unicodedata

from reelseek.components.policies.embedded_json import json_object

_TAG = re.compile(r"<(/?)(think|thinking|tool_call|answer)>", re.IGNORECASE)
_BOX = re.compile(
    r"\\(?:boxed|fbox) ?\{((?:[^{}]|\{[^{}]{0,500}\}){0,500})\}"
    r"|<\|begin_of_box\|>((?:(?!<\|).){0,2000})<\|end_of_box\|>",
    re.DOTALL,
)
_LATEX_STYLE = re.compile(r"\\(?:text|math|operatorname)\w*|\\[ ,;!()]|[{}$]")
_JOINED_BEFORE = re.compile(r"(?:\b(?:or|not)|/)(?: maybe| perhaps| possibly)?[\s$\\(*]*\Z", re.I)
_FIELD_NAMES = ("final_answer", "answer", "correct_answer", "best_answer", "choice", "option")
_FIELD = re.compile(r"(?:answer|choice|option)[\"']? ?:", re.IGNORECASE)

_ANSWER_IS = (
    r"(?:\banswer(?: to (?:the|this|your) question)?"
    r"|\b(?:correct|right|best|final|my|most \w+) (?:option|choice))"
    r"\b[*\s]{0,4}(?:is\b:?|(?:would|should|must) be\b:?|:)"
    r"|(?:^[#* ]{0,8}|\bfinal )answer[* ]{0,4}$|答案[是为:]:?"
)
DECLARATION = re.compile(_ANSWER_IS, re.IGNORECASE | re.MULTILINE)
"""Words that announce the answer."""
LEAD_IN = re.compile(
    rf"{_ANSWER_IS}|\b(?:option|choice)\b[*\s]{{0,4}}(?:is\b:?|would be\b|:)",
    re.IGNORECASE | re.MULTILINE,
)
"""Also words that only may, such as "the remaining option is"."""
_ABOUT_ANOTHER = re.compile(
    r"\b(?:(?:second|third|next)[- ](?:best |most \w+ )?|(?:whether|if) (?:the |my )?(?:\w+ )?"
    r"|(?:(?:an)?other|alternative)(?: possible| plausible)? "
    r"|(?:wrong|incorrect|worst|tempting|least \w+|first|fourth|last|initial|previous) )\Z",
    re.IGNORECASE,
)
_COUNTERFACTUAL = re.compile(
    r"\bif\b[^.\n]*\b(?:were|was|had)\b(?! to\b| forced)[^.\n]*\bwould be:?\Z", re.IGNORECASE
)
_AS_LIKELY = re.compile(r"\b(?:just as|equally) (?:likely|possible|plausible)\b", re.IGNORECASE)
SECOND_GUESS = re.compile(
    r"\W*(?:(?:but|although|though)\W+)?"
    r"(?:or|maybe|perhaps|possibly|alternatively|(?:it |that )?(?:could|may|might) (?:also )?be)\b",
    re.IGNORECASE,
)
"""The start of words that add another guess to the one just made."""
_EXPLANATION = re.compile(
    r"[.!]\**\s|\n|;|,? (?=(?:because|since|although|though)\b)|, (?=(?:but|as)\b)"
)


def plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("\u2019", "'").replace("\u2212", "-")


def visible(reply: str) -> str:
    """The last <answer>, or else all the text outside thoughts and tool calls."""
    outside: list[str] = []
    answer: list[str] | None = None
    answering, hidden_by = False, None
    pieces = ["", "", *_TAG.split(reply)]
    for closing, name, text in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
        tag = name.lower()
        if hidden_by:
            hidden_by = None if closing and tag == hidden_by else hidden_by
        elif tag == "answer":
            answering = not closing
            answer = [] if answering else answer
        elif closing and tag != "tool_call":
            # Some chat templates open the thought in the prompt, so only its end is seen.
            outside, answer, answering = [], None, False
        elif tag and not closing:
            hidden_by = tag
        if not hidden_by:
            (answer if answering and answer is not None else outside).append(text)
    return plain(" ".join(outside if answer is None else answer)).strip()


def answer_field(text: str) -> str | None:
    """The answer in a JSON object, as text. None if there is no such field."""
    record = json_object(text) if "{" in text and _FIELD.search(text) else None
    fields = {re.sub(r"\W", "_", key.lower()): value for key, value in (record or {}).items()}
    return next((_as_text(fields[name]) for name in _FIELD_NAMES if name in fields), None)


def _as_text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list | dict):
        return ", ".join(map(_as_text, value.values() if isinstance(value, dict) else value))
    return "" if value is None else plain(str(value))


def boxed(text: str) -> str | None:
    """What the last box holds, with any boxes beside it. None if it is one of several guesses."""
    boxes = [box for box in _BOX.finditer(text) if _content(box)]
    if not boxes:
        return None
    run = [boxes.pop()]
    while boxes and re.fullmatch(r"\W*(?:and\W*)?", text[boxes[-1].end() : run[-1].start()]):
        run.append(boxes.pop())
    start, end = run[-1].start(), run[0].end()
    if _JOINED_BEFORE.search(text, max(0, start - 30), start) or SECOND_GUESS.match(text, end):
        return None
    return ", ".join(dict.fromkeys(map(_content, reversed(run))))


def unboxed(text: str) -> str:
    """The text with each box replaced by what it holds."""
    return _BOX.sub(_content, text)


def _content(box: re.Match[str]) -> str:
    return _LATEX_STYLE.sub(" ", box[1]).strip() if box[1] else (box[2] or "").strip()


def unwrapped(text: str) -> str:
    """The JSON answer or the box that stands for the whole reply, or else the reply."""
    field = answer_field(text)
    text = text if field is None else field
    return boxed(text) or unboxed(text)


def conclusions(text: str, opening: re.Pattern[str] = DECLARATION) -> list[str]:
    """What follows each of the last few matches of `opening`, the latest first.

    "If it were red, the answer would be A" comes after every plain statement.
    """
    ends = [
        match.end()
        for match in opening.finditer(text)
        if not _ABOUT_ANOTHER.search(text, max(0, match.start() - 40), match.start())
    ]
    ranked = sorted(
        ends[-8:],
        key=lambda end: (bool(_COUNTERFACTUAL.search(text, max(0, end - 200), end)), -end),
    )
    return [text[end:].strip() for end in ranked]


def without_explanation(text: str) -> str:
    """The first sentence or clause, if what follows explains it and is no further guess."""
    claim, *rest = _EXPLANATION.split(text.lstrip("*: \n"), maxsplit=1)
    return claim if rest and _explains(rest[0]) else text


def _explains(text: str) -> bool:
    """An explanation has a clause of some words, which a list of guesses lacks."""
    clauses = (clause.split() for clause in re.split(r"[,;\n]", text))
    worded = any(len(clause) > 2 and any(map(str.isalpha, clause)) for clause in clauses)
    return worded and not SECOND_GUESS.match(text) and not _AS_LIKELY.search(text)
