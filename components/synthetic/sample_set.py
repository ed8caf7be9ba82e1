"""The sample set: slideshows in which one short shot answers each question.

Every shot has a coloured border, so the needle is nothing unusual. Colours are drawn
independently, so neither the question nor the other shots hint at the answer.
"""

import random
from dataclasses import dataclass
from pathlib import Path

from reelseek.components.config.settings import SampleSet
from reelseek.components.synthetic.pictures import COLOURS, FILLERS, SUBJECTS, bordered
from reelseek.components.synthetic.slideshow import write_slideshow, write_videos
from reelseek.components.types import LETTERS, Sample

WORDINGS = (
    "What colour is the border around the {}?",
    "Which colour does the picture of the {} have as its border?",
)
SIZE = (320, 240)
BORDER = 28
FPS = 4
MULTIPLE_CHOICE_EVERY = 5


@dataclass(frozen=True)
class _Shot:
    picture: str
    colour: str
    seconds: int


def generate(folder: Path, settings: SampleSet, seed: int) -> list[Sample]:
    def one(number: int) -> list[Sample]:
        rng = random.Random(f"{seed}/{number}")
        path, shots = folder / f"slides-{number:02}.mp4", _plan(settings.duration_s, rng)
        stills = [(bordered(s.picture, s.colour, SIZE, BORDER, rng), s.seconds) for s in shots]
        write_slideshow(path, stills, FPS)
        return _questions(path, shots, settings.questions_per_video, rng)

    return write_videos(folder, settings.videos, one)


def _plan(duration_s: int, rng: random.Random) -> list[_Shot]:
    """Each subject shows once, for at most 5 s. Fillers share the rest of the time."""
    longest_s = min(5, duration_s // (len(SUBJECTS) + len(FILLERS)))
    seconds = {name: rng.randint(max(1, longest_s - 2), longest_s) for name in SUBJECTS}
    spare_s = duration_s - sum(seconds.values())
    cuts = [0, *sorted(rng.sample(range(1, spare_s), len(FILLERS) - 1)), spare_s]
    seconds |= {name: cuts[i + 1] - cuts[i] for i, name in enumerate(FILLERS)}
    order = rng.sample(list(seconds), len(seconds))
    return [_Shot(name, rng.choice(list(COLOURS)), seconds[name]) for name in order]


def _questions(path: Path, shots: list[_Shot], count: int, rng: random.Random) -> list[Sample]:
    found, start_s = {}, 0.0
    for shot in shots:
        # The span ends on the shot's last frame; one frame later the next shot is up.
        found[shot.picture] = (shot.colour, (start_s, start_s + shot.seconds - 1 / FPS))
        start_s += shot.seconds
    samples = []
    for number, subject in enumerate(rng.sample(list(SUBJECTS), min(count, len(SUBJECTS)))):
        colour, span = found[subject]
        options: tuple[str, ...] = ()
        if number % MULTIPLE_CHOICE_EVERY == 1:
            rivals = rng.sample([other for other in COLOURS if other != colour], 3)
            options = tuple(rng.sample([colour, *rivals], 4))
        samples.append(
            Sample(
                id=f"{path.stem}-{number}",
                video=str(path),
                question=rng.choice(WORDINGS).format(subject),
                options=options,
                answer=LETTERS[options.index(colour)] if options else colour,
                evidence_s=(span,),
                tags={"kind": "multiple choice" if options else "open-ended"},
                specification=f'"{subject}"'.replace(" ", "_"),
            )
        )
    return samples
