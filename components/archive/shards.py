"""A vector index of many videos, kept as one FAISS shard for each.

A shard holds a byte for each dimension, scaled to the range that its own video takes there, and a
search reads every shard. Nothing is trained across videos, so one comes or goes without touching
the rest. Coarser codes and clusterings do badly here: text lies far from every picture, and its
cosines with them differ by little.

KEY.npy         each vector's frame number and time
KEY.faiss       the vectors; written last
"""

import heapq
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from reelseek.components.runtime.files import atomic
from reelseek.components.video.grid import load_array, save_array
from reelseek.components.video.selection import Vectors
from reelseek.components.video.timeline import Indices, Times

_MAX_THREADS = 8


@dataclass(frozen=True)
class Match:
    shard: int
    """The shard's place among those that were searched."""
    index: int
    time_s: float
    score: float


def write_shard(path: Path, vectors: Vectors, indices: Indices, times_s: Times) -> None:
    import faiss  # Late, as it brings an OpenMP runtime that work on one video has no use for.

    save_array(path.with_suffix(".npy"), np.column_stack([indices, times_s]))
    shard = faiss.index_factory(vectors.shape[1], "SQ8", faiss.METRIC_INNER_PRODUCT)
    shard.train(vectors)
    shard.add(vectors)
    with atomic(path) as scratch:
        scratch.write_bytes(faiss.serialize_index(shard).data)


def nearest(
    shards: Sequence[Path], queries: Vectors, count: int, rebuild: Callable[[int], object]
) -> list[Match]:
    """The `count` vectors with the highest cosine to any of the queries, best first.

    `rebuild` is given the place of a shard that is damaged, or has been pruned meanwhile.
    """
    import faiss

    def search(number: int) -> list[tuple[float, int, int]]:
        file = str(shards[number])
        try:
            shard = faiss.read_index(file, faiss.IO_FLAG_MMAP_IFC)
        except RuntimeError:
            rebuild(number)
            shard = faiss.read_index(file, faiss.IO_FLAG_MMAP_IFC)
        scores, rows = shard.search(queries, min(count, shard.ntotal))
        pairs = sorted(zip(scores.ravel().tolist(), rows.ravel().tolist(), strict=True))
        return [(-score, number, row) for row, score in {r: s for s, r in pairs}.items()]

    def search_part(part: int) -> list[tuple[float, int, int]]:
        numbers = range(part, len(shards), threads)
        return heapq.nsmallest(count, chain.from_iterable(map(search, numbers)))

    def match(negated: float, number: int, row: int) -> Match:
        if (frames := load_array(file := shards[number].with_suffix(".npy"), mapped=True)) is None:
            rebuild(number)
            frames = np.load(file)
        return Match(number, int(frames[row, 0]), float(frames[row, 1]), -negated)

    threads = min(os.cpu_count() or 1, _MAX_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        best = heapq.nsmallest(count, chain.from_iterable(pool.map(search_part, range(threads))))
    return [match(*each) for each in best]
