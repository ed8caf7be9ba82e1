"""VSeek's temporal-logic specifications: their grammar, parser and canonical form.

until := or [UNTIL until]
or    := and {OR and}
and   := unary {AND unary}
unary := (NOT | ALWAYS | EVENTUALLY) unary | "(" until ")" | atom
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from reelseek.components.errors import ReelseekError

MAX_CHARACTERS = 2000
MAX_DEPTH = 32
SPOKEN = "subtitle_"
_BINARY = ("UNTIL", "OR", "AND")
"""Loosest first."""
_UNARY = ("NOT", "ALWAYS", "EVENTUALLY")
_SPELLINGS = {
    **{name: name for name in (*_BINARY, *_UNARY, "(", ")")},
    **dict.fromkeys(("!", "~", "\N{NOT SIGN}"), "NOT"),
    **dict.fromkeys(("&", "&&", "\N{LOGICAL AND}"), "AND"),
    **dict.fromkeys(("|", "||", "\N{LOGICAL OR}"), "OR"),
    **{"U": "UNTIL", "G": "ALWAYS", "F": "EVENTUALLY"},
}
_DOUBLE, _SINGLE = '"\u201c\u201d\u201e', "'\u2018\u2019"
_WORD = r"[\w\u0300-\u1dff]+"  # `\w` alone lacks the vowel signs of Indic scripts.
_TOKEN = re.compile(
    rf"[{_DOUBLE}](?P<double>[^{_DOUBLE}]*)[{_DOUBLE}]"
    rf"|[{_SINGLE}](?P<single>[^{_DOUBLE}]*?)[{_SINGLE}](?!\w)"
    rf"|(?P<bare>{_WORD}(?:[-.:{_SINGLE}]{_WORD})*)"
    r"|&&|\|\||\S"
)


class FormulaError(ReelseekError):
    """Names the place in a specification, and the remedy."""


@dataclass(frozen=True)
class Atom:
    name: str
    """In lower snake case."""

    @property
    def spoken(self) -> bool:
        return self.name.startswith(SPOKEN)

    @property
    def text(self) -> str:
        """What is to be seen or said, in plain words."""
        return self.name.removeprefix(SPOKEN).replace("_", " ")

    def __str__(self) -> str:
        return f'"{self.name}"'


@dataclass(frozen=True)
class Operation:
    operator: str
    operands: tuple["Formula", ...]
    """One for a unary operator, two for UNTIL, and two or more for AND and OR."""

    def __str__(self) -> str:
        """The canonical form: quoted atoms, operators in words, and no needless parentheses."""
        binding, last = _binding(self), len(self.operands) - 1
        parts = []
        for at, operand in enumerate(self.operands):
            chains = at == last and self.operator not in ("AND", "OR")
            parts.append(str(operand) if _binding(operand) + chains > binding else f"({operand})")
        return f" {self.operator} ".join(parts) if last else f"{self.operator} {parts[0]}"


Formula = Atom | Operation


def _binding(formula: Formula) -> int:
    operator = formula.operator if isinstance(formula, Operation) else ""
    return _BINARY.index(operator) if operator in _BINARY else len(_BINARY)


def atom(words: str) -> Atom:
    plain = re.sub(f"[{_SINGLE}]", "'", words.lower())
    return Atom("_".join(plain.replace("_", " ").split()))


def atoms(formula: Formula, negated: bool = True) -> tuple[Atom, ...]:
    """The distinct propositions, in order. Unless `negated`, those under a NOT are left out."""
    if isinstance(formula, Atom):
        return (formula,)
    parts = formula.operands if negated or formula.operator != "NOT" else ()
    return tuple(dict.fromkeys(found for part in parts for found in atoms(part, negated)))


@lru_cache(maxsize=4096)
def parse(text: str) -> Formula:
    if len(text) > MAX_CHARACTERS:
        raise FormulaError(
            f"it has {len(text)} characters, and the limit is {MAX_CHARACTERS}; shorten it"
        )
    parser = _Parser(text)
    formula = parser.binary(0, 0)
    parser.close(None)
    return formula


class _Token(NamedTuple):
    kind: str
    """An operator's name, a parenthesis, "atom" or "end"."""
    text: str
    at: int

    def fault(self, what: str) -> FormulaError:
        place = "at the end" if self.kind == "end" else f"at character {self.at + 1}"
        return FormulaError(f"{place}, {what}")


def _tokens(text: str) -> Iterator[_Token]:
    for match in _TOKEN.finditer(text):
        if kind := _SPELLINGS.get(match[0].upper()):
            yield _Token(kind, match[0], match.start())
            continue
        token = _Token("atom", match[match.lastgroup or 0], match.start())
        if not match.lastgroup:
            if match[0] in _DOUBLE + _SINGLE:
                raise token.fault("a quote is never closed; close it")
            raise token.fault(
                f"{match[0]!r} is not an operator; use NOT, AND, OR, UNTIL, ALWAYS or EVENTUALLY, "
                "or put it inside a quoted phrase"
            )
        if not re.search(r"[^\W_]", token.text.lower().removeprefix(SPOKEN)):
            raise token.fault(f'a proposition has no words; write "red car" or "{SPOKEN}hello"')
        yield token
    yield _Token("end", "", len(text))


class _Parser:
    def __init__(self, text: str) -> None:
        self._tokens, self._at = list(_tokens(text)), 0

    def binary(self, level: int, depth: int) -> Formula:
        if level == len(_BINARY):
            return self._unary(depth)
        operator, operands = _BINARY[level], [self.binary(level + 1, depth)]
        while self._tokens[self._at].kind == operator:
            self._at += 1
            right = (level, depth + 1) if operator == "UNTIL" else (level + 1, depth)
            operands.append(self.binary(*right))
        return Operation(operator, tuple(operands)) if operands[1:] else operands[0]

    def close(self, opened: _Token | None) -> None:
        token = self._take()
        if token.kind == (")" if opened else "end"):
            return
        if opened and token.kind == "end":
            raise opened.fault("( is never closed; add a )")
        if token.kind == ")":
            raise token.fault(") closes nothing; remove it, or add a (")
        raise token.fault(
            f"AND, OR or UNTIL must come before {token.text[:40]!r}; write a phrase as "
            '"red car" or red_car'
        )

    def _take(self) -> _Token:
        self._at += 1
        return self._tokens[self._at - 1]

    def _unary(self, depth: int) -> Formula:
        token = self._take()
        if depth > MAX_DEPTH:
            raise token.fault(f"it nests more than {MAX_DEPTH} deep; simplify it")
        if token.kind == "atom":
            return atom(token.text)
        if token.kind in _UNARY:
            return Operation(token.kind, (self._unary(depth + 1),))
        if token.kind != "(":
            raise token.fault(
                "a proposition is missing; add one, or quote a word that is not meant as an "
                "operator"
            )
        inner = self.binary(0, depth + 1)
        self.close(token)
        return inner
