"""The shots of a puzzle video: photographs and coloured shapes, each in a coloured border."""

import math
import random
from dataclasses import dataclass
from itertools import pairwise

from PIL import Image, ImageDraw, ImageOps

from reelseek.components.synthetic.pictures import COLOURS, bordered

SIDE = 160
_BORDER = 14
_PHOTOS_IN_A_VIDEO = 10
# One word for each photograph, and its name in pictures.py.
PHOTOS = {
    "astronaut": "astronaut",
    "bricks": "brick wall",
    "cat": "cat",
    "coffee": "coffee cup",
    "coins": "coins",
    "galaxies": "galaxies",
    "grass": "grass",
    "gravel": "gravel",
    "handwriting": "handwriting",
    "horse": "horse",
    "photographer": "photographer",
    "retina": "retina",
    "rocket": "rocket",
    "tissue": "tissue",
}


def _ring(points: int, inner: float = 1.0) -> list[tuple[float, float]]:
    """A polygon on the unit circle, with every other corner drawn in to the radius `inner`."""
    corners = ((inner if n % 2 else 1.0, 2 * math.pi * n / points) for n in range(points))
    return [(radius * math.sin(angle), -radius * math.cos(angle)) for radius, angle in corners]


_ARM = [(-0.3, -1.0), (0.3, -1.0), (0.3, -0.3)]
SHAPES: dict[str, list[tuple[float, float]]] = {
    "arrow": [(-1, -0.25), (0.1, -0.25), (0.1, -0.7), (1, 0), (0.1, 0.7), (0.1, 0.25), (-1, 0.25)],
    "circle": _ring(48),
    "cross": [
        (x * cos - y * sin, x * sin + y * cos)
        for cos, sin in ((1, 0), (0, 1), (-1, 0), (0, -1))
        for x, y in _ARM
    ],
    "square": [(-0.85, -0.85), (0.85, -0.85), (0.85, 0.85), (-0.85, 0.85)],
    "star": _ring(10, inner=0.42),
    "triangle": [(0, -0.9), (1, 0.8), (-1, 0.8)],
}


@dataclass(frozen=True)
class Shot:
    thing: str
    """A key of `PHOTOS` or of `SHAPES`."""
    colour: str
    """Of a photograph's border, or of a card's shape."""
    start_s: int = 0
    end_s: int = 0

    @property
    def is_card(self) -> bool:
        return self.thing in SHAPES


def plan_shots(duration_s: int, rng: random.Random) -> list[Shot]:
    """Some photographs and every shape, once each, in any order. No two shapes share a colour."""
    colours = list(COLOURS)
    photos = rng.sample(list(PHOTOS), _PHOTOS_IN_A_VIDEO)
    pictures = [(photo, rng.choice(colours)) for photo in photos]
    pictures += zip(SHAPES, rng.sample(colours, len(SHAPES)), strict=True)
    rng.shuffle(pictures)
    cuts = [0, *sorted(rng.sample(range(1, duration_s), len(pictures) - 1)), duration_s]
    return [Shot(*picture, *span) for picture, span in zip(pictures, pairwise(cuts), strict=True)]


def draw(shot: Shot, rng: random.Random) -> Image.Image:
    if not shot.is_card:
        return bordered(PHOTOS[shot.thing], shot.colour, (SIDE, SIDE), _BORDER, rng)
    inner = SIDE - 2 * _BORDER
    card = Image.new("RGB", (2 * inner, 2 * inner), "white")
    radius = inner * rng.uniform(0.7, 0.8)
    across, down = (inner * rng.uniform(0.93, 1.07) for _ in range(2))
    corners = [(across + radius * x, down + radius * y) for x, y in SHAPES[shot.thing]]
    ImageDraw.Draw(card).polygon(corners, COLOURS[shot.colour])
    # Like real footage, a card holds more than is asked about, which can mislead an encoder.
    return ImageOps.expand(card.reduce(2), _BORDER, rng.choice(list(COLOURS.values())))
