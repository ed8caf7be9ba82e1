"""What `study-scenes` is pretrained on: copying, telling the time, and reading given frames.

As in puzzle_examples.py, no lesson holds a tool call, a thought or a window to look in. Frames are
labelled in each method's way, equally often, so that the model favours none.
"""

import random
from collections.abc import Sequence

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
_QUESTIONS = 7


def lesson(words: Sequence[str], most_frames: int, rng: random.Random) -> list[Exchange]:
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
    asked = [*_readings(scenes, frames, whole, rng), *_riddles(scenes, frames, whole, rng)]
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


def _readings(
    scenes: Sequence[Scene], frames: Sequence[Still], whole: bool, rng: random.Random
) -> list[Exchange]:
    """Short look-ups, each one step of some question. What is found follows its key at once."""
    first = {frame.thing: frame for frame in reversed(frames)}
    lit = list({frame.thing: frame for frame in frames if frame.caption}.values())
    colours = [frame.colour for frame in lit]
    lists = [
        ("Label", [f"{frame.thing} {frame.colour}." for frame in lit]),
        ("Quote", [f"{frame.caption} {frame.colour}." for frame in lit]),
        ("Spot", [f"{f.colour} {f.thing}." for f in lit if colours.count(f.colour) == 1]),
    ]
    if frames[0].label:
        lists.append(("Time", [f"{f.thing} {f.start_s}." for f in first.values()]))
        lists.append(("List", [f"{f.start_s} {f.colour}." for f in frames]))
    if whole:
        pairs = [(scenes[n].photo, scenes[n + 1].photo) for n in range(len(scenes) - 1)]
        lists.append(("Follow", [f"{a} {b}." for a, b in pairs]))
        lists.append(("Rewind", [f"{b} {a}." for a, b in pairs]))
    lists = [(verb, items) for verb, items in lists if items]
    return [
        Exchange((f"{verb} the frames.",), " ".join(rng.sample(items, min(len(items), 7))))
        for verb, items in rng.sample(lists, min(len(lists), 3))
    ]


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
