"""The scene set: videos with subtitles, whose questions each suit some tools and not others."""

import random
from collections.abc import Sequence
from itertools import chain, zip_longest
from pathlib import Path

import pysubs2

from reelseek.components.config.settings import SampleSet
from reelseek.components.runtime.files import write_text
from reelseek.components.synthetic.puzzle_set import FPS, span_of
from reelseek.components.synthetic.scenes import KINDS, Scene, SceneQuestion, plan_scenes
from reelseek.components.synthetic.shots import draw
from reelseek.components.synthetic.slideshow import write_slideshow, write_videos
from reelseek.components.synthetic.solutions import Solution, SolutionStep
from reelseek.components.types import Sample


def generate(folder: Path, settings: SampleSet, seed: int) -> list[tuple[Sample, Solution]]:
    def one(number: int) -> list[tuple[Sample, Solution]]:
        rng = random.Random(f"scenes/{seed}/{number}")
        path, scenes = folder / f"scenes-{number:02}.mp4", plan_scenes(settings.duration_s, rng)
        stills = []
        for scene in scenes:
            take = rng.random()  # The picture stays still while its border flashes.
            stills += [(draw(s, random.Random(take)), s.end_s - s.start_s) for s in scene.shots]
        write_slideshow(path, stills, FPS)
        write_text(path.with_suffix(".srt"), _subtitles(scenes))
        return ask(path, scenes, settings.questions_per_video, rng)

    return write_videos(folder, settings.videos, one)


def _subtitles(scenes: Sequence[Scene]) -> str:
    track = pysubs2.SSAFile()
    for scene in scenes:
        start, end = 1000 * scene.flash.start_s, 1000 * scene.flash.end_s
        track.append(pysubs2.SSAEvent(start=start, end=end, text=scene.word))
    return track.to_string("srt")


def ask(
    video: Path, scenes: Sequence[Scene], count: int, rng: random.Random
) -> list[tuple[Sample, Solution]]:
    """The kinds take turns, and each asks about a scene at most once."""
    by_kind = []
    for kind, question_about in KINDS.items():
        places = rng.sample(range(len(scenes)), len(scenes))
        by_kind.append(
            [(kind, asked) for at in places if (asked := question_about(scenes, at, rng))]
        )
    questions: list[tuple[Sample, Solution]] = []
    for kind, asked in list(filter(None, chain(*zip_longest(*by_kind))))[:count]:
        sample = Sample(
            id=f"{video.stem}-{len(questions)}",
            video=str(video),
            question=asked.question,
            answer=asked.answer,
            evidence_s=(span_of(asked.scene.flash),),
            subtitles=str(video.with_suffix(".srt")),
            tags={"kind": kind},
            specification=_specification(kind, asked),
        )
        questions.append((sample, Solution(sample.id, (_clue(kind, asked),))))
    return questions


def _specification(kind: str, asked: SceneQuestion) -> str:
    """Names no colour: SigLIP cannot detect a 3 s border in the mean of a clip's frames."""
    scene, photo = asked.scene, f'"{asked.scene.photo}"'
    if asked.neighbour:
        events = [f'"{asked.neighbour.photo}"', photo]
        return " UNTIL ".join(events if asked.relation == "after" else events[::-1])
    return f'"subtitle_{scene.word}" AND {photo}' if kind == "subtitle" else photo


def _clue(kind: str, asked: SceneQuestion) -> SolutionStep:
    scene, colour, span_s = asked.scene, asked.scene.flash.colour, span_of(asked.scene.flash)
    unplaced = {
        "named time": SolutionStep("border", colour, span_s),
        "subtitle": SolutionStep(scene.word, colour, span_s, spoken=True),
        "needle": SolutionStep(f"{colour} border", scene.photo, span_s),
    }
    other = asked.neighbour
    premise = f"So {asked.relation} the {other.photo} is {scene.photo}." if other else ""
    cue_s = scene.start_s, scene.end_s - 0.5 / FPS
    placed = SolutionStep(
        scene.photo, colour, span_s, premise, cue_s=cue_s, window_s=scene.middle_s
    )
    return unplaced.get(kind, placed)
