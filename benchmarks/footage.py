"""Joins real clips into one video for each split, with the questions of footage_questions.csv.

    python benchmarks/footage.py DATA OUT

DATA is the folder that REELSEEK_TEST_DATA names. The questions are model-labelled, and no clip is
in both splits. It writes OUT/validation.jsonl and OUT/test.jsonl, for `reelseek eval`.
"""

import csv
import random
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from PIL import Image

from reelseek.components.data.samples import write_samples
from reelseek.components.synthetic import montage
from reelseek.components.types import LETTERS, Sample

FPS, SIZE = 10, (640, 360)


def join(clips: Iterable[str], data: Path, video: Path) -> dict[str, tuple[float, float]]:
    """Writes the clips one after another, and returns when each starts and ends."""
    spans_s: dict[str, tuple[float, float]] = {}

    def pictures() -> Iterator[Image.Image]:
        shown = 0
        for clip in dict.fromkeys(clips):
            first = shown
            for picture in montage.footage(data / clip, 0, FPS, SIZE):
                shown += 1
                yield picture
            spans_s[clip] = first / FPS, (shown - 1) / FPS

    montage.write_video(video, pictures(), FPS)
    return spans_s


def write_split(rows: list[dict[str, str]], data: Path, video: Path) -> None:
    spans_s = join((row["clip"] for row in rows), data, video)
    samples, rng = [], random.Random(0)
    for number, row in enumerate(rows):
        start_s, end_s = spans_s[row["clip"]]
        if row["end_s"]:
            start_s, end_s = start_s + float(row["start_s"]), start_s + float(row["end_s"])
        options = rng.sample(row["wrong"].split("|"), 3)
        options.insert(place := number % 4, row["right"])  # Each letter is right as often.
        name, span = f"{video.stem}-{number}", (round(start_s, 1), round(end_s, 1))
        samples.append(
            Sample(name, str(video), row["question"], tuple(options), LETTERS[place], (span,))
        )
    write_samples(video.with_suffix(".jsonl"), samples, video.parent)


if __name__ == "__main__":
    data, out = (Path(argument).absolute() for argument in sys.argv[1:])
    with Path(__file__).with_name("footage_questions.csv").open(encoding="utf-8") as file:
        table = list(csv.DictReader(file))
    for split in ("validation", "test"):
        write_split([row for row in table if row["split"] == split], data, out / f"{split}.mp4")
