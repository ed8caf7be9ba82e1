"""The puzzle set: videos whose questions take one search, or two, or can be guessed."""

import random
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path

from reelseek.components.config.settings import SampleSet
from reelseek.components.synthetic.puzzles import KINDS, Puzzle
from reelseek.components.synthetic.shots import Shot, draw, plan_shots
from reelseek.components.synthetic.slideshow import write_slideshow, write_videos
from reelseek.components.synthetic.solutions import Solution, SolutionStep
from reelseek.components.types import Sample, Span

FPS = 1
_TRIES = 200


def generate(folder: Path, settings: SampleSet, seed: int) -> list[tuple[Sample, Solution]]:
    """Each question comes with its solution."""

    def one(number: int) -> list[tuple[Sample, Solution]]:
        rng = random.Random(f"puzzles/{seed}/{number}")
        path, shots = folder / f"puzzle-{number:02}.mp4", plan_shots(settings.duration_s, rng)
        write_slideshow(path, [(draw(s, rng), s.end_s - s.start_s) for s in shots], FPS)
        return ask(path, shots, settings.questions_per_video, rng)

    return write_videos(folder, settings.videos, one)


def ask(
    video: Path, shots: Sequence[Shot], count: int, rng: random.Random
) -> list[tuple[Sample, Solution]]:
    """The kinds take turns. One that has run out of shots to ask about loses its turn."""
    puzzles: dict[tuple[str, frozenset[Shot]], Puzzle] = {}
    for kind in islice(cycle(KINDS), count):
        for _ in range(_TRIES):
            puzzle = KINDS[kind](shots, rng)
            if (about := (kind, frozenset(step.shot for step in puzzle.steps))) not in puzzles:
                puzzles[about] = puzzle
                break
    questions = []
    for number, ((kind, _), puzzle) in enumerate(puzzles.items()):
        clues = tuple(
            SolutionStep(step.query, step.finding, span_of(step.shot)) for step in puzzle.steps
        )
        sample = Sample(
            id=f"{video.stem}-{number}",
            video=str(video),
            question=puzzle.question,
            answer=puzzle.answer,
            evidence_s=tuple(sorted(clue.span_s for clue in clues)),
            tags={"kind": kind},
            specification=" AND ".join(f'EVENTUALLY "{_look(s.shot)}"' for s in puzzle.steps),
        )
        questions.append((sample, Solution(sample.id, clues)))
    return questions


def _look(shot: Shot) -> str:
    return f"{shot.colour}_{shot.thing}" if shot.is_card else shot.thing


def span_of(shot: Shot) -> Span:
    """It ends half-way through the last frame, so that it has a length and omits the next shot."""
    return float(shot.start_s), shot.end_s - 0.5 / FPS
