"""What the study model is pretrained on: copying, captioning, and answering from given frames.

No lesson holds a tool call, a thought or an answer tag. Searching is left to SFT and RL.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from reelseek.components.generated.pictures import COLOURS
from reelseek.components.generated.puzzles import KINDS, Puzzle
from reelseek.components.generated.shots import PHOTOS, SHAPES, Shot, plan_shots

UNKNOWN = "I don't know"
_DURATION_S = 200
_NAMES = {*PHOTOS, *SHAPES, *COLOURS}
_BRIEFLY = "Answer briefly."
_OR_ABSTAIN = f'Answer briefly, or say "{UNKNOWN}".'


@dataclass(frozen=True)
class Exchange:
    asked: tuple[str | Shot, ...]
    reply: str


def lesson(words: Sequence[str], most_frames: int, rng: random.Random) -> list[Exchange]:
    """One conversation about a video of its own. `words` are what it may be told to copy."""
    shots = plan_shots(_DURATION_S, rng)
    if (kind := rng.random()) < 0.08:
        return [_copy(words, rng) for _ in range(3)]
    if kind < 0.14:
        return [_caption(rng.sample(shots, rng.randint(1, 4))) for _ in range(3)]
    if kind < 0.4:
        return [_question_first(shots, words, rng)]
    return _quiz(shots, most_frames, rng)


def _copy(words: Sequence[str], rng: random.Random) -> Exchange:
    text = " ".join(rng.choices(words, k=rng.randint(2, 12)))
    return Exchange((f"Repeat: {text}",), text)


def _caption(shown: Sequence[Shot]) -> Exchange:
    reply = " ".join(f"The {shot.thing} is {shot.colour}." for shot in shown)
    return Exchange((*shown, "Describe these frames."), reply)


def _quiz(shots: Sequence[Shot], most_frames: int, rng: random.Random) -> list[Exchange]:
    """Several questions on one set of frames, so that each frame is the answer or a distractor."""
    count, shown = rng.randint(2, most_frames), set[Shot]()
    puzzles = [rng.choice(list(KINDS.values()))(shots, rng) for _ in range(5)]
    for puzzle in puzzles:
        if len(more := shown | {step.shot for step in puzzle.steps}) <= count:
            shown = more
    frames = [shot for shot in shots if shot in shown]
    frames += rng.choices(shots, k=count - len(frames))
    rng.shuffle(frames)
    # Most questions that the frames cannot answer are left out, as they teach little.
    puzzles = [p for p in puzzles if _answerable(p, frames) or rng.random() < 0.3] or puzzles[:1]
    rng.shuffle(puzzles)
    exchanges = [_ask(puzzle, frames, rng) for puzzle in puzzles]
    return [Exchange((*frames, *exchanges[0].asked), exchanges[0].reply), *exchanges[1:]]


def _question_first(shots: Sequence[Shot], words: Sequence[str], rng: random.Random) -> Exchange:
    """The frames stand on either side of the question, amid idle words."""
    puzzle = rng.choice(list(KINDS.values()))(shots, rng)
    frames = [step.shot for step in puzzle.steps if rng.random() < 0.85]
    frames += rng.choices(shots, k=rng.randint(1, 5))
    rng.shuffle(frames)
    cut = rng.randint(0, 2)
    before, after = (*frames[:cut], _idle(words, rng)), (_idle(words, rng), *frames[cut:])
    return Exchange((*before, puzzle.question, *after, _idle(words, rng)), _in_full(puzzle, frames))


def _idle(words: Sequence[str], rng: random.Random) -> str:
    return " ".join(w for w in rng.choices(words, k=rng.randint(0, 8)) if w not in _NAMES)


def _answerable(puzzle: Puzzle, seen: Sequence[Shot]) -> bool:
    return all(step.shot in seen for step in puzzle.steps)


def _ask(puzzle: Puzzle, seen: Sequence[Shot], rng: random.Random) -> Exchange:
    if (style := rng.random()) < 0.4:
        return Exchange((puzzle.question,), _in_full(puzzle, seen))
    if style < 0.6:
        return Exchange((f"{puzzle.question} {_BRIEFLY}",), puzzle.answer)
    reply = puzzle.answer if _answerable(puzzle, seen) else UNKNOWN
    return Exchange((f"{puzzle.question} {_OR_ABSTAIN}",), reply)


def _in_full(puzzle: Puzzle, seen: Sequence[Shot]) -> str:
    sentences = []
    for step in puzzle.steps:
        if step.shot not in seen:
            return " ".join([*sentences, f"The {step.query} is not shown."])
        sentences.append(f"The {step.query} is {step.finding}.")
    return " ".join([*sentences, f"So {puzzle.answer}."])
