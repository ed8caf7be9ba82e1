"""The questions that a puzzle video can be asked. To add a kind, add a function to `KINDS`."""

import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from reelseek.components.synthetic.pictures import COLOURS
from reelseek.components.synthetic.shots import SHAPES, Shot

_BORDERS = ("the border around the {}", "the {} border", "the edge of the {} photograph")


@dataclass(frozen=True)
class Step:
    """A shot that must be seen, what to call it before it is seen, and what it then tells."""

    shot: Shot
    query: str
    finding: str


@dataclass(frozen=True)
class Puzzle:
    question: str
    answer: str
    steps: tuple[Step, ...]
    """In the order in which they can be searched for."""


def _photos(shots: Sequence[Shot]) -> list[Shot]:
    return [shot for shot in shots if not shot.is_card]


def _cards(shots: Sequence[Shot]) -> list[Shot]:
    return [shot for shot in shots if shot.is_card]


def _colour_of(shot: Shot) -> Step:
    return Step(shot, shot.thing, shot.colour)


def _shape_of(card: Shot) -> Step:
    return Step(card, f"{card.colour} shape", card.thing)


def _coloured(shot: Shot, rng: random.Random) -> str:
    """A name for the part of the shot that has its colour."""
    names = ("the {}", "the drawn {}") if shot.is_card else _BORDERS
    return rng.choice(names).format(shot.thing)


def _alternatives(answer: str, others: Iterable[str], rng: random.Random) -> list[str]:
    return rng.sample([answer, rng.choice([other for other in others if other != answer])], 2)


def colour(shots: Sequence[Shot], rng: random.Random) -> Puzzle:
    shot = rng.choice(shots)
    wordings = (
        "What colour is {}?",
        "Which colour does {} have?",
        "Name the colour of {}.",
        "Look at {}. What colour is it?",
    )
    question = rng.choice(wordings).format(_coloured(shot, rng))
    return Puzzle(question, shot.colour, (_colour_of(shot),))


def shape(shots: Sequence[Shot], rng: random.Random) -> Puzzle:
    card = rng.choice(_cards(shots))
    wordings = (
        "Which shape is {}?",
        "What is the {} shape?",
        "Name the shape whose colour is {}.",
        "One shape is drawn in {}. What is it?",
    )
    return Puzzle(rng.choice(wordings).format(card.colour), card.thing, (_shape_of(card),))


def colour_choice(shots: Sequence[Shot], rng: random.Random) -> Puzzle:
    shot = rng.choice(shots)
    wordings = (
        "Is {0} {1} or {2}?",
        "Which colour does {0} have, {1} or {2}?",
        "Choose {1} or {2} as the colour of {0}.",
    )
    offered = _alternatives(shot.colour, COLOURS, rng)
    question = rng.choice(wordings).format(_coloured(shot, rng), *offered)
    return Puzzle(question, shot.colour, (_colour_of(shot),))


def shape_choice(shots: Sequence[Shot], rng: random.Random) -> Puzzle:
    card = rng.choice(_cards(shots))
    wordings = (
        "Is the {0} shape the {1} or the {2}?",
        "Which is {0}, the {1} or the {2}?",
        "Choose {1} or {2} as the shape that is drawn in {0}.",
    )
    question = rng.choice(wordings).format(card.colour, *_alternatives(card.thing, SHAPES, rng))
    return Puzzle(question, card.thing, (_shape_of(card),))


def two_colours(shots: Sequence[Shot], rng: random.Random) -> Puzzle:
    first, second = rng.sample(shots, 2)
    wordings = (
        "What colours are {} and {}?",
        "Name the colours of {} and {}.",
        "Look at {}, then at {}. What colours are they?",
    )
    question = rng.choice(wordings).format(_coloured(first, rng), _coloured(second, rng))
    steps = (_colour_of(first), _colour_of(second))
    return Puzzle(question, f"{first.colour} and {second.colour}", steps)


def two_shapes(shots: Sequence[Shot], rng: random.Random) -> Puzzle:
    first, second = rng.sample(_cards(shots), 2)
    wordings = (
        "Which shapes are {} and {}?",
        "Name the {} shape and the {} one.",
        "One shape is drawn in {}, and one in {}. What are they?",
    )
    question = rng.choice(wordings).format(first.colour, second.colour)
    steps = (_shape_of(first), _shape_of(second))
    return Puzzle(question, f"{first.thing} and {second.thing}", steps)


def _chained(shots: Sequence[Shot], wordings: Sequence[str], rng: random.Random) -> Puzzle:
    """The second search is for what the first one found."""
    photo = rng.choice(_photos(shots))
    card = next(card for card in _cards(shots) if card.colour == photo.colour)
    offered = _alternatives(card.thing, SHAPES, rng)
    question = rng.choice(wordings).format(_coloured(photo, rng), *offered)
    return Puzzle(question, card.thing, (_colour_of(photo), _shape_of(card)))


def chain(shots: Sequence[Shot], rng: random.Random) -> Puzzle:
    wordings = (
        "Which shape has the colour of {}?",
        "What is drawn in the same colour as {}?",
        "Name the shape that matches {}.",
        "Look at {}. Which shape matches it?",
    )
    return _chained(shots, wordings, rng)


def chain_choice(shots: Sequence[Shot], rng: random.Random) -> Puzzle:
    wordings = (
        "Does {0} match the {1} or the {2}?",
        "Which has the colour of {0}, the {1} or the {2}?",
        "Choose {1} or {2} as the shape that matches {0}.",
    )
    return _chained(shots, wordings, rng)


KINDS: dict[str, Callable[[Sequence[Shot], random.Random], Puzzle]] = {
    "colour": colour,
    "shape": shape,
    "colour choice": colour_choice,
    "shape choice": shape_choice,
    "two colours": two_colours,
    "two shapes": two_shapes,
    "chain": chain,
    "chain choice": chain_choice,
}
"""A choice offers two answers, so a guess is right half of the time."""
