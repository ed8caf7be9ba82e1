"""A warm search of a large archive: its time, its memory, and its share of the exact top ten.

    python benchmarks/archive.py [--hours 1000] [--per-hour 1800] [--minutes 60]

The videos are stand-ins, whose shards hold synthetic vectors; everything else is `reelseek search`
on a folder. 1,800 vectors an hour is the first pass over a picture that never stops moving. Like
SigLIP's, the vectors share a common direction, gather by camera and by scene, and lie far from the
queries. The search runs in a process of its own, on a tenth of the archive and then on all of it.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import print_hardware, verdict

from reelseek.components.archive.searching import search_archive, shard_path
from reelseek.components.archive.shards import write_shard
from reelseek.components.config.settings import Settings
from reelseek.components.runtime.cache import cache_root
from reelseek.components.runtime.hashing import content_id
from reelseek.components.video.library import VideoLibrary

WIDTH, QUERIES, CAMERAS, TOP = 768, 20, 50, 10
LIBRARY = Settings(encoder={"name": "tiny"})


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def build(folder, videos, count):
    """Writes the archive, the queries, and each video's exact best scores and frames."""
    random, library = np.random.default_rng(0), VideoLibrary(LIBRARY)
    spectrum = np.arange(1, WIDTH + 1, dtype=np.float32) ** -0.5

    def draw(rows):
        return unit(random.standard_normal((rows, WIDTH), np.float32) * spectrum)

    images, texts = unit(random.standard_normal((2, WIDTH), np.float32))
    cameras, queries = draw(CAMERAS), unit(texts + 0.4 * draw(QUERIES))
    scores, frames, indexing_s = [], [], 0.0
    for number in range(videos):
        path = folder / ("tenth" if number < videos // 10 else "rest") / f"{number}.mp4"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(str(number))
        scenes = images + 0.7 * cameras[number % CAMERAS] + 0.4 * draw(count // 10 + 1)
        vectors = unit(scenes[np.arange(count) // 10] + 0.2 * draw(count))
        cosines = queries @ vectors.T
        frames.append(best := np.argsort(-cosines)[:, :TOP].copy())
        scores.append(np.take_along_axis(cosines, best, 1))
        started_s, places = time.process_time(), np.arange(count)
        write_shard(shard_path(library, content_id(path)), vectors, places, 2.0 * places)
        indexing_s += time.process_time() - started_s
    exact = {"queries": queries, "scores": np.hstack(scores), "frames": np.hstack(frames)}
    np.savez(cache_root() / "exact.npz", **exact)
    print(f"{videos:,} videos, {videos * count:,} vectors")
    print(f"  adding one video: {indexing_s / videos * 1e3:.0f} ms CPU")


def search(folder, videos):
    """Prints one JSON object. The encoder is left out: the queries are given as vectors."""
    exact = dict(np.load(cache_root() / "exact.npz"))
    library, walls_s, cpus_s, shares = VideoLibrary(LIBRARY), [], [], []
    library.embedder.query = lambda text: exact["queries"][int(text)]
    search_archive(library, folder, "0")
    for query in range(QUERIES):
        wall_s, cpu_s = time.perf_counter(), time.process_time()
        hits = search_archive(library, folder, str(query), TOP).hits
        walls_s.append(time.perf_counter() - wall_s)
        cpus_s.append(time.process_time() - cpu_s)
        best = np.argsort(-exact["scores"][query, : videos * TOP])[:TOP]
        true = set(zip(best // TOP, exact["frames"][query, best], strict=True))
        shares.append(len(true & {(int(Path(h.video).stem), h.index) for h in hits}) / TOP)
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(json.dumps([*map(statistics.median, (walls_s, cpus_s)), peak_gb, np.mean(shares)]))


def measure(folder, videos):
    command = [sys.executable, __file__, "--search", folder, str(videos)]
    wall_s, cpu_s, peak_gb, share = json.loads(subprocess.check_output(command))
    print(f"Searching {videos:,} videos ({cpu_s:.3f} s CPU)")
    verdict("  seconds", wall_s, at_most=1)
    verdict("  peak GB", peak_gb, at_most=2)
    verdict("  share of the exact top ten", share, at_least=0.95)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=int, default=1000)
    parser.add_argument("--per-hour", type=int, default=1800, help="vectors")
    parser.add_argument("--minutes", type=int, default=60, help="the length of each video")
    parser.add_argument("--search", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.search:
        sys.exit(search(Path(args.search[0]), int(args.search[1])))
    print_hardware()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["REELSEEK_CACHE"] = str(cache := Path(scratch, "cache"))
        archive, total = Path(scratch, "archive"), args.hours * 60 // args.minutes
        build(archive, total, args.per_hour * args.minutes // 60)
        print(f"  on disk: {sum(f.stat().st_size for f in cache.rglob('*')) / 1e9:.2f} GB")
        time.sleep(2)  # The hash of a younger file is not remembered.
        measure(archive / "tenth", total // 10)
        measure(archive, total)
