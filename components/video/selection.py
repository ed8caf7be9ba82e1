"""Picks frames for a query: by a determinantal point process, or by relevance alone."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from reelseek.components.video.timeline import Indices, Times, farthest

Vectors = NDArray[np.float32]
_FLAT = 1e-6
"""Relevance that spans less than this is flat, and a smaller gain is no gain."""
_SLACK = 1e-5
"""More than the rounding error of a float32 product of unit vectors."""
_TIE = 1e-12
_PROBE = 8
_BLOCK = 64


@dataclass(frozen=True)
class Candidates:
    """A window's frames in time order. Consecutive frames may share a row of `vectors`."""

    times_s: Times
    vectors: Vectors
    rows: Indices


def greedy_dpp(vectors: Vectors, query: Vectors, count: int) -> list[int]:
    """Greedily maximises det L, with L[i, j] = r[i] r[j] (h[i] . h[j]), in order of choice.

    A row's gain is r^2 times its squared distance from the span of the rows already chosen,
    which equals the Cholesky update in TimeSearch-R and needs no kernel. Gains only fall, so an
    old gain bounds the new one: float32 bounds rule most rows out, and float64 decides among the
    rest. Ties go to the earlier row. It stops early when nothing is left to gain.
    """
    scores = vectors @ query
    query64 = query.astype(np.float64)
    low = (vectors[scores <= scores.min() + _SLACK] @ query64).min()
    span = (vectors[scores >= scores.max() - _SLACK] @ query64).max() - low
    flat = span < _FLAT
    ceilings = np.ones(len(scores)) if flat else ((scores - low + _SLACK) / span) ** 2
    bounds = ceilings * (1 + _SLACK)
    basis = np.empty((0, vectors.shape[1]))

    def gains(rows: Indices) -> NDArray[np.float64]:
        h = vectors[rows].astype(np.float64)
        distances = 1 - np.square(h @ basis.T).sum(axis=1) / np.einsum("ij,ij->i", h, h)
        result: NDArray[np.float64] = distances * (1 if flat else ((h @ query64 - low) / span) ** 2)
        return result

    def contenders(probe: Indices) -> Indices:
        return np.flatnonzero(bounds >= max(gains(probe).max() - _TIE, _FLAT))

    chosen: list[int] = []
    while len(chosen) < count:
        if chosen:
            rows = contenders(np.argpartition(bounds, -min(_PROBE, len(bounds)))[-_PROBE:])
            bounds[rows] = ceilings[rows] * (1 + _SLACK - _projected(vectors, rows, basis))
        rows = contenders(np.array([bounds.argmax()]))
        if not len(rows) or (exact := gains(rows)).max() < _FLAT:
            break
        best = int(rows[np.argmax(exact >= exact.max() - _TIE)])
        chosen.append(best)
        bounds[best] = 0
        residual = vectors[best] - (basis @ vectors[best]) @ basis
        basis = np.vstack([basis, residual / np.linalg.norm(residual)])
    return chosen


def _projected(vectors: Vectors, rows: Indices, basis: NDArray[np.float64]) -> Vectors:
    """The squared length of each row's projection, in blocks that stay in the CPU's cache."""
    axes = basis.astype(np.float32).T
    parts = np.empty((len(rows), len(basis)), np.float32)
    for start in range(0, len(rows), _BLOCK):
        np.dot(vectors[rows[start : start + _BLOCK]], axes, out=parts[start : start + _BLOCK])
    lengths: Vectors = np.einsum("ij,ij->i", parts, parts)
    return lengths


def dpp(candidates: Candidates, query: Vectors, count: int) -> Indices:
    """Relevant frames that differ from one another, then those farthest in time from them."""
    rows = greedy_dpp(candidates.vectors, query, count)
    return farthest(candidates.times_s, np.searchsorted(candidates.rows, rows).tolist(), count)


def topk(candidates: Candidates, query: Vectors, count: int) -> Indices:
    return np.argsort(-(candidates.vectors @ query)[candidates.rows], kind="stable")[:count]


_SELECTORS: dict[str, Callable[[Candidates, Vectors, int], Indices]] = {"dpp": dpp, "topk": topk}


def select(selector: str, candidates: Candidates, query: Vectors, count: int) -> Indices:
    """Positions of `count` distinct candidates, or of all if there are no more, in time order."""
    if len(candidates.rows) <= count:
        return np.arange(len(candidates.rows))
    return np.sort(_SELECTORS[selector](candidates, query, count))
