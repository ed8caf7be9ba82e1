"""A grid cut into disjoint 8-second clips, each with one embedding, as in VSeek."""

import math
from dataclasses import dataclass

import numpy as np

from reelseek.components.video.embeddings import Embeddings
from reelseek.components.video.grid import Grid
from reelseek.components.video.selection import Vectors
from reelseek.components.video.timeline import TOLERANCE_S, Indices

CLIP_S = 8


def clip_at(time_s: float) -> int:
    return math.floor(time_s / CLIP_S)


def clips_over(start_s: float, end_s: float) -> range:
    """The clips that a span overlaps. One that ends on a boundary does not cross it."""
    first = clip_at(start_s)
    return range(first, max(math.ceil(end_s / CLIP_S), first + 1))


def cut(grid: Grid) -> dict[int, Indices]:
    """Each clip's positions in the grid: the first of each second, and any frame held into it.

    Clips with none are left out.
    """
    seconds, positions = np.unique(np.floor(grid.times_s).astype(np.int64), return_index=True)
    numbers, starts = np.unique(seconds // CLIP_S, return_index=True)
    clips = dict(zip(numbers.tolist(), np.split(positions, starts[1:]), strict=True))
    until_s = grid.held_until_s(grid.indices)
    for held in np.flatnonzero(~np.isnan(until_s)):
        for number in clips_over(grid.times_s[held], until_s[held] - TOLERANCE_S):
            clips[number] = np.union1d(clips.get(number, [held]), [held])
    return dict(sorted(clips.items()))


@dataclass(frozen=True)
class ClipIndex:
    numbers: Indices
    """The clips that have frames, in time order."""
    vectors: Vectors
    """One unit vector for each of `numbers`."""


def mean_vectors(clips: dict[int, Indices], frames: Embeddings) -> Vectors:
    means = np.stack([frames.vectors[frames.rows[clip]].mean(axis=0) for clip in clips.values()])
    vectors: Vectors = means / np.linalg.norm(means, axis=1, keepdims=True)
    return vectors
