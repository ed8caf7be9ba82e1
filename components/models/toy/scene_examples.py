"""What the base models for `scenes` learn: copying, telling the time, and reading given frames.

No lesson holds a tool call or a window to look in. `_SENTENCES` state single facts in the words of
the template teacher's thoughts, but no lesson chains them to an answer. Frames are labelled in each
method's way, equally often, so that the model favours none.
"""

import random
from collections.abc import Sequence
from itertools import pairwise

from reelseek.components.models.toy.puzzle_examples import (
    BRIEFLY,
    OR_ABSTAIN,
    UNKNOWN,
    Exchange,
    Still,
    copying,
)
from reelseek.components.synthetic.pictures import PLAIN
from reelseek.components.synthetic.scenes import KINDS, Scene, clock, plan_scenes
from reelseek.components.video.timeline import evenly

DURATION_S = 128
_LABELS = ("{}.0s", "frame {}:", "")
_QUESTIONS = _MOST_SAID = 7
_Facts = dict[str, Sequence[tuple[object, object]]]
"""By the verb that asks for them, the keys and values that some frames show."""
_SENTENCES = {
    "Label": "The {} is {}.",
    "Quote": "The {} is {}.",
    "Spot": "The {} border is {}.",
    "Time": "Find {} at {}.",
    "List": "The {} is {}.",
    "Follow": "after the {} is {}.",
    "Rewind": "before the {} is {}.",
}


def lesson(
    words: Sequence[str], most_frames: int, rng: random.Random, sentences: bool = True
) -> list[Exchange]:
    """One conversation about a video of its own. `words` are what it may be told to copy."""
    if (kind := rng.random()) < 0.06:
        moments_s = rng.sample(range(DURATION_S), 40)
        more = [*map(str, moments_s), *map(clock, moments_s)]
        return [copying([*words, *more], rng) for _ in range(4)]
    if kind < 0.12:
        moments_s = rng.sample(range(DURATION_S), 10)
        return [Exchange((f"Give {clock(at_s)} in seconds.",), str(at_s)) for at_s in moments_s]
    scenes = plan_scenes(DURATION_S, rng)
    whole = rng.random() < 0.6
    frames = _frames(scenes, whole, most_frames, rng)
    asked = _readings(_facts(scenes, frames, whole), sentences, rng)
    asked += _riddles(scenes, frames, whole, rng)
    rng.shuffle(asked)
    return [Exchange((*frames, *asked[0].asked), asked[0].reply), *asked[1:]]


def _frames(scenes: Sequence[Scene], whole: bool, most: int, rng: random.Random) -> list[Still]:
    """A few frames of some scenes, or of the `whole` video in order and then perhaps a few more."""

    def some(among: Sequence[Scene], count: int) -> list[int]:
        return sorted(
            rng.randrange(scene.flash.start_s, scene.flash.end_s)
            if rng.random() < 0.45
            else rng.randrange(scene.start_s, scene.end_s)
            for scene in rng.choices(among, k=count)
        )

    if not whole:
        times_s = some(rng.sample(scenes, rng.randint(1, 5)), rng.randint(2, most // 2))
    else:
        each = rng.choice((1, 1, most // len(scenes)))
        times_s = [at_s for scene in scenes for at_s in some([scene], each)]
        if rng.random() < 0.6:
            times_s = evenly(DURATION_S, len(times_s)).tolist()
        if each == 1 and rng.random() < 0.6:
            times_s += some(rng.sample(scenes, rng.randint(1, 2)), rng.randint(2, most // 2))
    label, frames = rng.choice(_LABELS), []
    for at_s in times_s:
        scene = next(scene for scene in scenes if at_s < scene.end_s)
        shot = next(shot for shot in scene.shots if at_s < shot.end_s)
        caption = "" if shot.colour == PLAIN else scene.word
        frames.append(Still(shot.thing, shot.colour, at_s, at_s + 1, label.format(at_s), caption))
    return frames


def _readings(facts: _Facts, sentences: bool, rng: random.Random) -> list[Exchange]:
    """Three lists of look-ups, each one step of some question. The last may be in `sentences`.

    In the others, what is found follows its key at once, which one layer of attention can learn.
    A model that knows only those may never learn, in fine-tuning, to look up a key further back.
    """
    replies = {
        verb: [f"{key} {value}." for key, value in facts[verb]]
        for verb in rng.sample(list(facts), min(len(facts), 3 - sentences))
    }
    if facts and sentences:
        verbs = rng.choices(list(facts), k=_MOST_SAID)
        said = (_SENTENCES[verb].format(*rng.choice(facts[verb])) for verb in verbs)
        replies["Describe"] = list(dict.fromkeys(said))
    return [
        Exchange((f"{verb} the frames.",), " ".join(rng.sample(said, min(len(said), _MOST_SAID))))
        for verb, said in replies.items()
    ]


def _facts(scenes: Sequence[Scene], frames: Sequence[Still], whole: bool) -> _Facts:
    first = {frame.thing: frame for frame in reversed(frames)}
    lit = list({frame.thing: frame for frame in frames if frame.caption}.values())
    colours = [frame.colour for frame in lit]
    neighbours = list(pairwise(scene.photo for scene in scenes)) if whole else []
    facts: _Facts = {
        "Label": [(frame.thing, frame.colour) for frame in lit],
        "Quote": [(frame.caption, frame.colour) for frame in lit],
        "Spot": [(frame.colour, frame.thing) for frame in lit if colours.count(frame.colour) == 1],
        "Time": [(frame.thing, frame.start_s) for frame in first.values() if frame.label],
        "List": [(frame.start_s, frame.colour) for frame in frames if frame.label],
        "Follow": neighbours,
        "Rewind": [(other, one) for one, other in neighbours],
    }
    return {verb: pairs for verb, pairs in facts.items() if pairs}


def _riddles(
    scenes: Sequence[Scene], frames: Sequence[Still], whole: bool, rng: random.Random
) -> list[Exchange]:
    lit = {frame.thing for frame in frames if frame.caption}
    possible = {"order": whole, "named time": bool(frames[0].label)}
    kinds = [kind for kind in KINDS if possible.get(kind, True)]
    places = [at for at, scene in enumerate(scenes) if scene.photo in lit]
    places = rng.sample(places, min(len(places), _QUESTIONS))
    # Most questions that the frames cannot answer are left out, as they teach little.
    others = [at for at, scene in enumerate(scenes) if scene.photo not in lit]
    places += rng.sample(others, 1) if others and (not places or rng.random() < 0.3) else []
    exchanges = []
    for at in places:
        asked = KINDS[rng.choice(kinds)](scenes, at, rng) or KINDS["close look"](scenes, at, rng)
        assert asked
        (manner,) = rng.choices(("", BRIEFLY, OR_ABSTAIN), (4, 1, 1))
        if asked.scene.photo in lit:
            exchanges.append(Exchange((f"{asked.question} {manner}",), asked.answer))
        else:
            exchanges.append(Exchange((f"{asked.question} {OR_ABSTAIN}",), UNKNOWN))
    return exchanges
