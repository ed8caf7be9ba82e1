"""Reusing near-duplicates against embedding every frame: speed, the needle, and agreement."""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
from harness import film, panned, photograph, print_hardware, side_by_side, verdict
from PIL import ImageDraw

from reelseek.components.config.settings import Settings
from reelseek.components.runtime.process import tune_process
from reelseek.components.video.duplicates import ChangeDetector
from reelseek.components.video.library import VideoLibrary

SIZE, FPS = (640, 360), 10
SCENES = ("coffee", "astronaut", "rocket", "brick", "hubble_deep_field", "coins")
THINGS = (
    "cup of coffee", "spoon", "astronaut", "flag", "rocket", "launch tower", "brick wall",
    "night sky", "galaxy", "set of coins", "cat", "green ball", "helmet", "saucer", "woman",
    "wooden table", "dog", "car", "beach", "kitchen",
)  # fmt: skip
QUERIES = [form.format(thing) for thing in THINGS for form in ("a {}", "a close-up of a {}")]


def static_footage(seconds):
    """Six still shots. A ball rolls through for a tenth of the time, and a cat shows for 1 s."""
    scenes = [photograph(name).resize(SIZE) for name in SCENES]
    cat, needle_s = photograph("chelsea").resize((150, 100)), seconds * 0.56 + 0.1

    def picture(time_s):
        shot = scenes[int(time_s / seconds * len(scenes))].copy()
        if 0 <= (rolled := (time_s / seconds - 0.35) * 10) < 1:
            ImageDraw.Draw(shot).circle((rolled * SIZE[0], 300), 25, "green")
        if needle_s <= time_s < needle_s + 1:
            shot.paste(cat, (420, 60))
        return shot

    pictures = (picture(step / FPS) for step in range(seconds * FPS))
    return film(f"static-{seconds}s", pictures, FPS), needle_s


def busy_footage(seconds):
    photos, shot = [photograph(name) for name in SCENES], 2 * FPS
    pictures = (
        panned(photos[step // shot % len(photos)], SIZE, step % shot / shot)
        for step in range(seconds * FPS)
    )
    return film(f"busy-{seconds}s", pictures, FPS)


class Pair:
    """Two libraries that differ only in `reuse_duplicates`, and share one loaded encoder."""

    def __init__(self, encoder_name, cache):
        self.name, self.cache, self.videos, self.embeddings = encoder_name, cache, {}, {}
        self.embedder = self.library(True).embedder
        self.embedder.encoder.images([photograph("coffee")] * 2)

    def library(self, reuse):
        encoder = {"name": self.name, "reuse_duplicates": reuse, "coarse_to_fine": False}
        return VideoLibrary(Settings(encoder=encoder))

    def speed_up(self, path, repeats):
        def job(reuse):
            waiting = []
            for _ in range(repeats):
                os.environ["REELSEEK_CACHE"] = tempfile.mkdtemp(dir=self.cache)
                library = self.library(reuse)
                library.embedder.encoder = self.embedder.encoder
                waiting.append((library, library.open(path)))

            def embed():
                library, video = waiting.pop()
                self.embeddings[reuse], self.videos[reuse] = library.embeddings(video.id), video

            return embed

        print(path.name)
        walls = side_by_side({"every frame": job(False), "with reuse": job(True)}, repeats)
        print(
            f"  embedded {len(self.embeddings[True].vectors)} of {len(self.embeddings[True].rows)}"
        )
        return walls["every frame"] / walls["with reuse"]

    def agreements(self):
        """For each query: is the exhaustive top result among the frames that ours stands for?

        Among a still shot's frames, noise alone decides which scores highest.
        """
        shared, every, video = self.embeddings[True], self.embeddings[False], self.videos[True]
        queries = np.stack([self.embedder.query(text) for text in QUERIES], axis=1)
        ours = (shared.vectors @ queries)[shared.rows].argmax(axis=0)
        scores = every.vectors @ queries
        theirs, grid = scores.argmax(axis=0), video.uniform(len(every.rows))

        def alike(one, other):
            detector = ChangeDetector()
            return not [detector.is_new(video.image(grid[at])) for at in (one, other)][1]

        one_run = shared.rows[ours] == shared.rows[theirs]
        same_picture = one_run | np.array(list(map(alike, ours, theirs)))
        loss = (scores.max(axis=0) - scores[ours, range(len(QUERIES))]).max()
        print(
            f"  of {len(QUERIES)} top results, {same_picture.sum()} show the same picture, "
            f"{one_run.sum()} share an embedding and {(ours == theirs).sum()} are the same frame; "
            f"the cosine is at most {loss:.3f} lower"
        )
        return one_run


def main(cache):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--static-seconds", type=int, default=90)
    parser.add_argument("--busy-seconds", type=int, default=12)
    parser.add_argument("--busy-repeats", type=int, default=3)
    parser.add_argument("--video", type=Path, nargs="*", default=[], help="your own footage too")
    parser.add_argument("--encoder", default=Settings().encoder.name)
    args = parser.parse_args()
    print_hardware()
    pair = Pair(args.encoder, cache)
    static, needle_s = static_footage(args.static_seconds)
    verdict("Speed-up on mostly static footage", pair.speed_up(static, 1), at_least=3)
    (top,) = pair.videos[True].search("a cat", count=1)
    found = needle_s <= top.time_s < needle_s + 1
    print(
        f"Needle at {needle_s:.1f} s; top result {top.time_s:.1f} s: {'met' if found else 'MISSED'}"
    )
    verdict("Agreement on mostly static footage", pair.agreements().mean(), at_least=0.95)
    busy = busy_footage(args.busy_seconds)
    verdict(
        "Relative time on busy footage", 1 / pair.speed_up(busy, args.busy_repeats), at_most=1.05
    )
    verdict("Agreement on busy footage", pair.agreements().mean(), at_least=0.95)
    for path in args.video:
        print(f"Speed-up on {path.name}: {pair.speed_up(path, 1):.3f}")
        verdict(f"Agreement on {path.name}", pair.agreements().mean(), at_least=0.95)


if __name__ == "__main__":
    tune_process()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["REELSEEK_CACHE"] = folder
        main(folder)
