"""What the study model is pretrained on: copying, captioning, and answering from given frames.

No lesson holds a tool call, a thought, or the steps that lead to an answer. Those are left to SFT
and RL.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from reelseek.components.synthetic.pictures import COLOURS
from reelseek.components.synthetic.puzzles import KINDS, Puzzle
from reelseek.components.synthetic.shots import PHOTOS, SHAPES, Shot, plan_shots

UNKNOWN = "I don't know"
_DURATION_S = 200
_NAMES = {*PHOTOS, *SHAPES, *COLOURS}
BRIEFLY = "Answer briefly."
OR_ABSTAIN = f'Answer briefly, or say "{UNKNOWN}".'
_QUESTIONS = 5


@dataclass(frozen=True)
class Still(Shot):
    """A frame with the text on either side of it. A plain shot is labelled with its start."""

    label: str = ""
    caption: str = ""


@dataclass(frozen=True)
class Exchange:
    asked: tuple[str | Shot, ...]
    reply: str


def lesson(words: Sequence[str], most_frames: int, rng: random.Random) -> list[Exchange]:
    """One conversation about a video of its own. `words` are what it may be told to copy."""
    shots = plan_shots(_DURATION_S, rng)
    if (kind := rng.random()) < 0.07:
        return [copying(words, rng) for _ in range(4)]
    if kind < 0.25:
        return _captions(shots, most_frames, rng)
    if kind < 0.33:
        return [_question_first(shots, words, rng)]
    return _quiz(shots, most_frames, rng)


def copying(words: Sequence[str], rng: random.Random) -> Exchange:
    text = " ".join(rng.choices(words, k=rng.randint(2, 12)))
    return Exchange((f"Repeat: {text}",), text)


def _captions(shots: Sequence[Shot], most_frames: int, rng: random.Random) -> list[Exchange]:
    """The frames come in two lots. Sentences are in any order, so that each is a look-up."""
    shown = rng.sample(shots, rng.randint(3, most_frames), counts=[1 + s.is_card for s in shots])
    cut, exchanges = rng.randint(1, len(shown) - 1), []
    for new, seen in ((shown[:cut], shown[:cut]), (shown[cut:], shown)):
        verb, caption = rng.choice((("Describe", _sentence), ("Label", _label)))
        captions = [caption(shot, rng.random() < 0.7) for shot in dict.fromkeys(seen)]
        rng.shuffle(captions)
        exchanges.append(Exchange((*new, f"{verb} the frames."), " ".join(captions)))
    return exchanges


def _sentence(shot: Shot, colour_first: bool) -> str:
    if shot.is_card and colour_first:
        return f"The {shot.colour} shape is {shot.thing}."
    return f"The {shot.thing} is {shot.colour}."


def _label(shot: Shot, colour_first: bool) -> str:
    """One layer of attention can learn these, and the deeper look-ups then build on it."""
    if shot.is_card and colour_first:
        return f"{shot.colour} {shot.thing}."
    return f"{shot.thing} {shot.colour}."


def _quiz(shots: Sequence[Shot], most_frames: int, rng: random.Random) -> list[Exchange]:
    """Several questions on one set of frames, so that each frame is the answer or a distractor."""
    count, shown = rng.randint(2, most_frames), set[Shot]()
    puzzles = [_puzzle(shots, rng) for _ in range(_QUESTIONS)]
    for puzzle in puzzles:
        if len(more := shown | {step.shot for step in puzzle.steps}) <= count:
            shown = more
    frames = [shot for shot in shots if shot in shown]
    frames += rng.choices(shots, [1 + shot.is_card for shot in shots], k=count - len(frames))
    rng.shuffle(frames)
    # Most questions that the frames cannot answer are left out, as they teach little.
    puzzles = [p for p in puzzles if _answerable(p, frames) or rng.random() < 0.2] or puzzles[:1]
    rng.shuffle(puzzles)
    exchanges = [_ask(puzzle, frames, rng) for puzzle in puzzles]
    return [Exchange((*frames, *exchanges[0].asked), exchanges[0].reply), *exchanges[1:]]


def _question_first(shots: Sequence[Shot], words: Sequence[str], rng: random.Random) -> Exchange:
    """The frames stand on either side of the question, amid idle words."""
    puzzle = _puzzle(shots, rng)
    frames = [step.shot for step in puzzle.steps] + rng.choices(shots, k=rng.randint(1, 5))
    rng.shuffle(frames)
    cut = rng.randint(0, 2)
    before, after, last = (_idle(words, rng) for _ in range(3))
    asked: tuple[str | Shot, ...] = (*frames[:cut], before, puzzle.question, after, *frames[cut:])
    return Exchange((*asked, last), puzzle.answer)


def _puzzle(shots: Sequence[Shot], rng: random.Random) -> Puzzle:
    return rng.choice(list(KINDS.values()))(shots, rng)


def _idle(words: Sequence[str], rng: random.Random) -> str:
    return " ".join(w for w in rng.choices(words, k=rng.randint(0, 8)) if w not in _NAMES)


def _answerable(puzzle: Puzzle, seen: Sequence[Shot]) -> bool:
    return all(step.shot in seen for step in puzzle.steps)


def _ask(puzzle: Puzzle, seen: Sequence[Shot], rng: random.Random) -> Exchange:
    if not _answerable(puzzle, seen):
        if rng.random() < 0.7:
            return Exchange((f"{puzzle.question} {OR_ABSTAIN}",), UNKNOWN)
        return Exchange((f"{puzzle.question} {BRIEFLY}",), puzzle.answer)
    (manner,) = rng.choices(("", BRIEFLY, OR_ABSTAIN), (2, 1, 1))
    return Exchange((f"{puzzle.question} {manner}",), puzzle.answer)
