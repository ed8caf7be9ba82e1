"""A table row's options, however they are laid out, and the one that its answer names."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from reelseek.components.data import cells
from reelseek.components.data.rows import Problem
from reelseek.components.types import LETTERS

_LABEL_KEYS = ("label", "letter", "key", "id")
_TEXT_KEYS = ("text", "option", "choice", "content", "value", "answer", "label")
_LETTER_LABEL = re.compile(r"(?:option|choice)?[\W_]*([a-z])\W*", re.IGNORECASE)


class Choice(NamedTuple):
    options: tuple[str, ...]
    answer: str
    """The right option's letter. Any other text is a free answer, or one that names no option."""
    problem: Problem | None = None


class _Option(NamedTuple):
    label: str
    text: str


def read_choice(values: Mapping[str, Any], letter_wins: bool = False) -> Choice:
    """A row's options and its answer.

    With `letter_wins`, the answer A is the first option even if another one's text is A.
    """
    cell = values.get("answer")
    cell = next(iter(cell), None) if isinstance(cell, list) else cell
    answer = cells.text(cell)
    try:
        listed = _listed(values.get("options"))
    except ValueError as error:
        detail = f"options {cells.shown(values['options'])} {error}; write them as Red|White"
        return Choice((), answer, Problem("bad_options", detail))
    listed = listed or [_Option(key, cells.text(values[key])) for key in LETTERS if key in values]
    # A letter counts empty and skipped options too, which are then left out.
    slots = _by_letter(listed)
    options = tuple(filter(None, slots))
    if not (answer and options):
        return Choice(options, answer)
    if letter_wins and answer in tuple(LETTERS[: len(slots)]):
        letter: str | None = answer
    else:
        letter = cells.option_letter(answer, slots)
        letter = letter or cells.option_letter(cells.text(cells.typed(cell)), slots)
        # Among `B. Red` and `A. White`, A could be the first or the second.
        prefixed = dict(zip(cells.prefixes(slots), LETTERS, strict=False))
        if answer not in slots and prefixed.get(answer.strip("(.)").upper(), letter) != letter:
            letter = None
    labels = {option.label: key for key, option in zip(LETTERS, listed, strict=False)}
    if answer in labels and not _letters(listed):
        if letter not in (None, labels[answer]):
            return Choice(options, f"{answer} (one option's key and another's text)")
        letter = labels[answer]
    if letter is None:
        # It must not be taken for a letter of the options that are left.
        return Choice(
            options, f"{answer} (ambiguous)" if answer in LETTERS[: len(options)] else answer
        )
    if not slots[at := LETTERS.index(letter)]:
        return Choice(options, f"{answer} (an empty option)")
    return Choice(options, LETTERS[sum(map(bool, slots[:at]))])


def _listed(cell: Any) -> list[_Option]:
    listed = cells.literal(cell)
    if isinstance(listed, dict):
        if all(isinstance(column, list) for column in listed.values()):
            # As `datasets` has it: {"label": ["A", "B"], "text": ["Red", "White"]}.
            rows = zip(*listed.values(), strict=False)
            return [_option(dict(zip(listed, row, strict=True))) for row in rows]
        keys = sorted(listed, key=lambda key: str(key).zfill(9) if str(key).isdigit() else str(key))
        return [_Option(cells.text(key), _option(listed[key]).text) for key in keys]
    if not isinstance(listed, list):
        text = cells.text(listed)
        listed = text.split("|") if "|" in text else text.splitlines()
    return list(map(_option, listed))


def _option(member: Any) -> _Option:
    label = None
    if isinstance(member, dict):
        fields = {str(key).casefold(): value for key, value in member.items()}
        if key := next(filter(fields.__contains__, _TEXT_KEYS), None):
            member = fields.pop(key)
            label = next((fields[name] for name in _LABEL_KEYS if name in fields), None)
        elif len(member) == 1:
            ((label, member),) = member.items()
    elif isinstance(member, list | tuple) and len(member) == 2:
        label, member = member if _LETTER_LABEL.fullmatch(cells.text(member[0])) else (None, member)
    if isinstance(member, list | tuple | dict):
        raise ValueError("hold a list or an object in place of a text")
    return _Option(cells.text(label), cells.text(member))


def _letters(listed: Sequence[_Option]) -> list[str]:
    """The options' labels, if each is a different letter."""
    found = (_LETTER_LABEL.fullmatch(option.label) for option in listed)
    letters = [match[1].upper() for match in found if match]
    return letters if len(set(letters) & set(LETTERS)) == len(listed) else []


def _by_letter(listed: Sequence[_Option]) -> list[str]:
    """The options' texts without prefixes, each at the position of its letter."""
    texts = [option.text for option in listed]
    if letters := _letters(listed):
        texts = _placed(dict(zip(letters, texts, strict=True)))
    prefixed = cells.lettered([text for text in texts if text])
    if prefixed and any(option.label for option in listed):
        bare = iter(prefixed.values())
        return [text and next(bare) for text in texts]
    return _placed(prefixed) if prefixed else texts


def _placed(by_letter: Mapping[str, str]) -> list[str]:
    return [by_letter.get(letter, "") for letter in LETTERS[: LETTERS.index(max(by_letter)) + 1]]
