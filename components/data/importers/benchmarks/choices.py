"""Options and labels as benchmarks write them. Options never move, as letters are published."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from reelseek.components.data import cells
from reelseek.components.data.rows import Problem
from reelseek.components.types import LETTERS

Label = str | Problem
"""A letter or free text, empty if there is none; or why it names no option."""

_PREFIX = re.compile(r"\s*\(?([A-Z])[.):]\s*(.*)", re.DOTALL)
_UNLABELLED = ("", "-1")


def listed(value: Any) -> tuple[str, ...]:
    """The options in a list or a mapping by letter, without empty ones at the end."""
    value = cells.literal(value)
    if isinstance(value, str):
        return inline(value)[1] or tuple(filter(None, [cells.text(value)]))
    if isinstance(value, dict):
        by_letter = {str(key).strip().upper(): option for key, option in value.items()}
        value = [by_letter.get(letter) for letter in LETTERS]
    return _unpadded([cells.text(option) for option in value] if isinstance(value, list) else [])


def numbered(record: Mapping[str, Any], prefix: str, padding: str = "") -> tuple[str, ...]:
    """The options in columns such as `a0` to `a4`."""
    options: list[str] = []
    while (key := f"{prefix}{len(options)}") in record:
        options.append(cells.text(record[key]))
    return _unpadded(options, padding)


def _unpadded(options: list[str], padding: str = "") -> tuple[str, ...]:
    while options and options[-1] in ("", padding):
        options.pop()
    return tuple(options)


def unprefixed(options: Sequence[str]) -> tuple[str, ...]:
    """Removes each option's own letter, for benchmarks that always write one."""
    return tuple(
        match[2]
        if (match := _PREFIX.fullmatch(option)) and match[1] == LETTERS[at : at + 1]
        else option
        for at, option in enumerate(options)
    )


def inline(value: Any) -> tuple[str, tuple[str, ...]]:
    """A question, and the options on its last lines: `(A) ...`, `(B) ...` and so on."""
    lines = cells.text(value).split("\n")
    marks = [_PREFIX.fullmatch(line) for line in lines]
    # The question may hold a lettered list of its own, and an option may run on to a line "A. ".
    last_b = max((at for at, mark in enumerate(marks) if mark and mark[1] == "B"), default=0)
    starts = [at for at, mark in enumerate(marks[:last_b]) if mark and mark[1] == "A"]
    if not starts:
        return "\n".join(lines), ()
    options: list[list[str]] = []
    for line, mark in zip(lines[starts[-1] :], marks[starts[-1] :], strict=True):
        if mark and mark[1] == LETTERS[len(options) : len(options) + 1]:
            options.append([mark[2]])
        else:
            options[-1].append(line)
    return "\n".join(lines[: starts[-1]]).strip(), tuple("\n".join(o).strip() for o in options)


def by_letter(value: Any, options: Sequence[str]) -> Label:
    if (answer := cells.text(value)) in _UNLABELLED:
        return ""
    letter = answer.strip("(). ").upper()
    if len(letter) == 1 and letter in LETTERS:
        return _option_at(LETTERS.index(letter), answer, options)
    return by_text(answer, options)


def by_index(value: Any, options: Sequence[str]) -> Label:
    """Counted from zero."""
    if (answer := cells.text(value)) in _UNLABELLED:
        return ""
    index = re.fullmatch(r"([0-9]{1,2})(?:\.0*)?", answer)
    return _option_at(int(index[1]) if index else len(options), answer, options)


def by_text(value: Any, options: Sequence[str]) -> Label:
    if not (answer := cells.text(value)):
        return ""
    letter = cells.option_letter(answer, options)
    return _option_at(LETTERS.index(letter) if letter else len(options), answer, options)


def _option_at(index: int, answer: str, options: Sequence[str]) -> Label:
    if index < min(len(options), len(LETTERS)) and options[index]:
        return LETTERS[index]
    return Problem(
        "unmatched_answer",
        f"answer {cells.shown(answer)} names a missing or empty option; the {len(options)} "
        f"options are {cells.shown('|'.join(options))}; correct the answer or the options",
    )
