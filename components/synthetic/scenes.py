"""The scenes task: long scenes, each with a brief flash of colour and a word spoken during it.

A sparse preview shows every scene and misses most flashes. To add a kind of question, add a
function to `KINDS`.
"""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from reelseek.components.synthetic.pictures import COLOURS, PLAIN
from reelseek.components.synthetic.shots import PHOTOS, Shot

SCENE_S = 16
WORDS = (
    *("hello", "goodbye", "thanks", "sorry", "please", "welcome"),
    *("careful", "hurry", "listen", "wait", "quiet", "cheers"),
)
_PLACES = 4
"""A flash takes one of this many equal stretches in the middle of its scene."""


@dataclass(frozen=True)
class Scene:
    start_s: int
    end_s: int
    flash: Shot
    word: str
    middle_s: tuple[int, int]
    """The shortest stretch that touches every place where the flash could have been."""

    @property
    def photo(self) -> str:
        return self.flash.thing

    @property
    def moment_s(self) -> int:
        return (self.flash.start_s + self.flash.end_s) // 2

    @property
    def shots(self) -> list[Shot]:
        before = Shot(self.photo, PLAIN, self.start_s, self.flash.start_s)
        return [before, self.flash, Shot(self.photo, PLAIN, self.flash.end_s, self.end_s)]


@dataclass(frozen=True)
class SceneQuestion:
    question: str
    answer: str
    scene: Scene
    """The one whose flash must be seen."""
    neighbour: Scene | None = None
    """The one that the question names instead."""
    relation: str = ""


def plan_scenes(duration_s: int, rng: random.Random) -> list[Scene]:
    """No photograph or word comes twice. Colours are drawn independently."""
    count = min(max(duration_s // SCENE_S, 2), len(WORDS))
    length_s = duration_s // count
    flash_s = min(3, length_s // (_PLACES + 1))
    spacing_s = max(flash_s, 3 * length_s // SCENE_S)
    margin_s = (length_s - _PLACES * spacing_s) // 2
    drawn = zip(rng.sample(list(PHOTOS), count), rng.sample(WORDS, count), strict=True)
    scenes = []
    for number, (photo, word) in enumerate(drawn):
        start_s = number * length_s
        places_s = [start_s + margin_s + place * spacing_s for place in range(_PLACES)]
        at_s = rng.choice(places_s)
        flash = Shot(photo, rng.choice(list(COLOURS)), at_s, at_s + flash_s)
        end_s = duration_s if number == count - 1 else start_s + length_s
        scenes.append(Scene(start_s, end_s, flash, word, (places_s[0] + flash_s - 1, places_s[-1])))
    return scenes


def clock(time_s: int) -> str:
    return f"{time_s // 60:02}:{time_s % 60:02}"


def _colour(scene: Scene, wordings: Sequence[str], name: str, rng: random.Random) -> SceneQuestion:
    return SceneQuestion(rng.choice(wordings).format(name), scene.flash.colour, scene)


def close_look(scenes: Sequence[Scene], at: int, rng: random.Random) -> SceneQuestion | None:
    wordings = ("What colour does the {} flash?", "Name the colour that flashes around the {}.")
    return _colour(scenes[at], wordings, scenes[at].photo, rng)


def named_time(scenes: Sequence[Scene], at: int, rng: random.Random) -> SceneQuestion | None:
    wordings = ("What colour is the border at {}?", "Name the colour that flashes at {}.")
    return _colour(scenes[at], wordings, clock(scenes[at].moment_s), rng)


def subtitle(scenes: Sequence[Scene], at: int, rng: random.Random) -> SceneQuestion | None:
    wordings = (
        "What colour is the border when someone says {}?",
        "Name the colour that flashes when {} is said.",
    )
    return _colour(scenes[at], wordings, scenes[at].word, rng)


def order(scenes: Sequence[Scene], at: int, rng: random.Random) -> SceneQuestion | None:
    sides = {"after": at - 1, "before": at + 1}
    relation = rng.choice([side for side, other in sides.items() if 0 <= other < len(scenes)])
    scene, neighbour = scenes[at], scenes[sides[relation]]
    wordings = (
        "What colour does the picture {} the {} flash?",
        "Name the colour that flashes in the scene {} the {}.",
    )
    question = rng.choice(wordings).format(relation, neighbour.photo)
    return SceneQuestion(question, scene.flash.colour, scene, neighbour, relation)


def needle(scenes: Sequence[Scene], at: int, rng: random.Random) -> SceneQuestion | None:
    colour = scenes[at].flash.colour
    if sum(scene.flash.colour == colour for scene in scenes) > 1:
        return None
    wordings = ("Which picture flashes {}?", "Name the picture whose border turns {}.")
    return SceneQuestion(rng.choice(wordings).format(colour), scenes[at].photo, scenes[at])


KINDS: dict[str, Callable[[Sequence[Scene], int, random.Random], SceneQuestion | None]] = {
    "named time": named_time,
    "close look": close_look,
    "order": order,
    "subtitle": subtitle,
    "needle": needle,
}
"""Each asks about the scene at a position, or gives None if that has no single answer."""
