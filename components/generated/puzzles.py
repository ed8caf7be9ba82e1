"""The questions that a puzzle video can be asked. To add a kind, add a function to `KINDS`."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from reelseek.components.generated.pictures import COLOURS
from reelseek.components.generated.shots import Shot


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


def _colour_of(shot: Shot) -> Step:
    return Step(shot, shot.thing, shot.colour)


def _shape_of(card: Shot) -> Step:
    return Step(card, f"{card.colour} shape", card.thing)


def border(shots: Sequence[Shot], rng: random.Random) -> Puzzle:
    photo = rng.choice(_photos(shots))
    wording = rng.choice(
        (
            "What colour is the border around the {}?",
            "Which colour does the {} have as its border?",
            "The {} has a border. What colour is it?",
        )
    )
    return Puzzle(wording.format(photo.thing), photo.colour, (_colour_of(photo),))


def shape(shots: Sequence[Shot], rng: random.Random) -> Puzzle:
    card = rng.choice([shot for shot in shots if shot.is_card])
    wording = rng.choice(("Which shape is {}?", "What is the {} shape?", "Name the {} shape."))
    return Puzzle(wording.format(card.colour), card.thing, (_shape_of(card),))


def either(shots: Sequence[Shot], rng: random.Random) -> Puzzle:
    """A guess is right half of the time."""
    photo = rng.choice(_photos(shots))
    rival = rng.choice([colour for colour in COLOURS if colour != photo.colour])
    wording = rng.choice(
        ("Is the border around the {0} {1} or {2}?", "Is it {1} or {2} around the {0}?")
    )
    question = wording.format(photo.thing, *rng.sample([photo.colour, rival], 2))
    return Puzzle(question, photo.colour, (_colour_of(photo),))


def pair(shots: Sequence[Shot], rng: random.Random) -> Puzzle:
    """Two searches, either of which could go first."""
    first, second = rng.sample(_photos(shots), 2)
    wording = rng.choice(
        ("What colours are around the {} and the {}?", "Name the borders of the {} and the {}.")
    )
    return Puzzle(
        wording.format(first.thing, second.thing),
        f"{first.colour} and {second.colour}",
        (_colour_of(first), _colour_of(second)),
    )


def chain(shots: Sequence[Shot], rng: random.Random) -> Puzzle:
    """Two searches, of which the second is for what the first found."""
    photo = rng.choice(_photos(shots))
    card = next(shot for shot in shots if shot.is_card and shot.colour == photo.colour)
    wording = rng.choice(
        (
            "Which shape has the colour of the border around the {}?",
            "The {} has a border. Which shape matches it?",
        )
    )
    return Puzzle(wording.format(photo.thing), card.thing, (_colour_of(photo), _shape_of(card)))


KINDS: dict[str, Callable[[Sequence[Shot], random.Random], Puzzle]] = {
    "border": border,
    "shape": shape,
    "either": either,
    "pair": pair,
    "chain": chain,
}
