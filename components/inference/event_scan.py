"""Decides which frames the model checks for an event, and turns its verdicts into spans.

A check costs ten times an embedding or more, so embeddings do what they can. They rank the
candidates, and they extend a verdict to the frames that look like the one that was checked.
Frames are named by their position in the stretch that is scanned.
"""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import filterfalse, pairwise
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from reelseek.components.video.selection import Vectors
from reelseek.components.video.timeline import Indices, Times

Check = Callable[[list[int]], Sequence[float | None]]
"""The probability that each frame shows the event, or None where the model gave no verdict."""

BATCH = 8
ALIKE = 0.95
"""The cosine above which two frames may share a verdict."""
_SAME = 0.9999
_FOLLOWED = 0.6
"""A frame with this share of the threshold is followed both ways, as part of an occurrence if
some frame in it reaches the threshold. A doubtful frame thus neither splits nor hides one."""
_SCORE_DROP = 0.025
"""A frame that scores this far below the last one checked ends the span without a check. One that
scores half as far below is checked, however alike it looks."""
_PULL, _UNRELATED = 0.03, 0.9
"""How far a verdict moves the score of a frame just like it, and the cosine at which that fades."""
_FREE_LAG, _LAG, _LEAST_ODDS = 0.02, 0.02, 1 / 6
"""A frame may score `_FREE_LAG` below the surest one. Each further `_LAG` divides its odds by e."""
_SECOND_LOOKS = 4
"""A run of doubtful frames has this many checked before it is given up."""
_APART_S = 2.0
"""Candidates closer than this are probably one occurrence, so they are not checked together."""
_TRUSTED_S = 4.0
"""A longer stretch that only looks like the event has its least convincing frames checked."""


class Stretch(Protocol):
    """Consecutive frames of the search grid. Frames that share an embedding repeat it."""

    times_s: Times
    vectors: Vectors
    scores: NDArray[np.float32]
    embedded: Indices
    """For each frame, the position of the one whose embedding it has."""

    @property
    def cuts(self) -> NDArray[np.bool_]:
        """Whether each frame is the first after a cut. Only a scan that finds something asks."""

    def refine(self, position: int) -> bool:
        """Embeds every distinct frame around this one. False if that had been done before."""


@dataclass(frozen=True)
class FrameRun:
    """Consecutive frames that show the event, from `first` to `last` inclusive."""

    first: int
    last: int
    best: int
    confidence: float


class EventScan:
    def __init__(self, stretch: Stretch, check: Check, threshold: float) -> None:
        self._stretch, self._check, self._threshold = stretch, check, threshold
        self.verdicts: dict[int, float | None] = {}
        self._beliefs: dict[int, float] = {}
        self._inside = np.zeros(len(stretch.times_s), bool)

    def search(self, patience: int, budget: float) -> list[int]:
        """Checks candidates, best first, until `patience` in a row have been rejected.

        Returns the candidates that were due when `budget` checks had been made. An occurrence
        that has been found is still followed to its edges.
        """
        rejected = 0
        while rejected < patience:
            if len(self.verdicts) >= budget:
                return self.candidates(patience - rejected)
            room = min(BATCH, patience - rejected, budget - len(self.verdicts))
            if not (batch := self._refined_candidates(int(room))):
                break
            covered = self._covered()
            self._ask(batch)
            self._grow([at for at in self.verdicts if self._accepts(at) and not self._inside[at]])
            while doubts := self._doubts():
                self._ask(doubts)
            rejected = 0 if self._covered() > covered else rejected + len(batch)
        return []

    def runs(self) -> list[FrameRun]:
        """The occurrences, in time order."""
        return [run for run in self._followed() if run.confidence >= self._threshold]

    def _followed(self) -> list[FrameRun]:
        if not self._inside.any():
            return []
        cuts = np.flatnonzero(self._stretch.cuts).tolist()
        edges = np.flatnonzero(np.diff(self._inside, prepend=False, append=False)).tolist()
        edges += (cut for cut in cuts if not (self._is_sure(cut - 1) and self._is_sure(cut)))
        runs = []
        for first, stop in pairwise(sorted(set(edges))):
            if not self._inside[first]:
                continue
            confidence, best = max(
                (self._beliefs.get(position, 0.0), -position) for position in range(first, stop)
            )
            runs.append(FrameRun(first, stop - 1, -best, confidence))
        return runs

    def _doubts(self) -> list[int]:
        """From each run with no sure frame, the frame that is least like those checked in it."""
        doubts, vectors = [], self._stretch.vectors
        for run in self._followed():
            checked = [position for position in self.verdicts if run.first <= position <= run.last]
            if run.confidence < self._threshold and 0 < len(checked) < _SECOND_LOOKS:
                likeness = _likeness(vectors[run.first : run.last + 1], vectors[checked])
                doubts += [run.first + int(likeness.argmin())] if likeness.min() < _SAME else []
        return doubts

    def _covered(self) -> int:
        return sum(run.last + 1 - run.first for run in self.runs())

    def candidates(self, count: int) -> list[int]:
        """The best frames by search's score, as the verdicts on frames like them have moved it.

        Each rejection lowers its scene, so a scene that matches well gets several checks, and then
        the others get their turn.
        """
        stretch = self._stretch
        pool = np.setdiff1d(stretch.embedded[~self._inside], list(self.verdicts))
        pool = pool[~self._inside[pool]]
        vectors, times_s = stretch.vectors[pool], stretch.times_s[pool]
        accepted = stretch.vectors[list(filter(self._is_sure, self.verdicts))]
        priorities = stretch.scores[pool] + _pull(_likeness(vectors, accepted))

        def lower(position: int) -> None:
            likeness = vectors @ stretch.vectors[position]
            priorities[:] -= np.where(likeness < _SAME, _pull(likeness), np.inf)

        for position in filterfalse(self._is_sure, self.verdicts):
            lower(position)
        chosen: list[int] = []
        while len(chosen) < count and np.isfinite(priorities).any():
            chosen.append(best := int(pool[priorities.argmax()]))
            lower(best)
            priorities[np.abs(times_s - stretch.times_s[best]) < _APART_S] = -np.inf
        return chosen

    def _refined_candidates(self, count: int) -> list[int]:
        """A neighbour that had no embedding of its own may turn out the better candidate."""
        for position in self.candidates(count):
            self._stretch.refine(position)
        return self.candidates(count)

    def _ask(self, positions: list[int]) -> None:
        self.verdicts |= zip(positions, self._check(positions), strict=True)
        self._beliefs = _beliefs(self.verdicts, self._stretch.scores)

    def _accepts(self, position: int) -> bool:
        return self._beliefs.get(position, 0.0) >= _FOLLOWED * self._threshold

    def _is_sure(self, position: int) -> bool:
        return self._beliefs.get(position, 0.0) >= self._threshold

    def _rejected(self) -> list[int]:
        return [position for position in self.verdicts if not self._accepts(position)]

    def _grow(self, seeds: list[int]) -> None:
        """Follows each accepted frame both ways in time. The walks' checks share a batch."""
        self._inside[seeds] = True
        walks = [self._walk(seed, step) for seed in seeds for step in (-1, 1)]
        while wanted := {walk: at for walk in walks if (at := next(walk, None)) is not None}:
            self._ask(sorted(set(wanted.values())))
            walks = list(wanted)

    def _walk(self, seed: int, step: int) -> Iterator[int]:
        """Marks the frames on one side of `seed` that show the event. Yields those to check.

        Likeness counts within a shot. Over a cut, the model must be sure of both frames.
        """
        while (last := (yield from self._walk_shot(seed, step))) is not None:
            if not 0 <= (seed := last + step) < len(self._inside):
                return
            if self._stretch.scores[seed] < self._stretch.scores[last] - _SCORE_DROP:
                return  # It remains a candidate.
            for position in (seed, last):
                if position not in self.verdicts:
                    yield position
                if not self._is_sure(position):
                    break
            if self._inside[seed] or not self._accepts(seed):
                return
            self._inside[seed] = True

    def _walk_shot(self, seed: int, step: int) -> Generator[int, None, int | None]:
        """Returns the shot's outermost frame, if the event lasts that far."""
        stretch = self._stretch
        while True:
            ahead = np.arange(seed + step, len(self._inside) if step > 0 else -1, step)
            ahead = ahead[: np.argmax(np.append(stretch.cuts[ahead + (step < 0)], True))]
            shows, lacks = self._inferred(seed, ahead)
            reach = int(np.argmin(np.append(shows & ~self._inside[ahead], False)))
            taken, beyond = ahead[:reach], ahead[reach : reach + 1].tolist()
            if beyond and not self._inside[beyond[0]] and stretch.refine(beyond[0]):
                continue
            if (doubt := self._least_convincing(seed, taken)) is not None:
                yield doubt
                continue
            self._inside[taken] = True
            if not beyond:
                return seed + step * len(taken)
            if self._inside[beyond[0]] or lacks[reach]:
                return None
            if stretch.scores[beyond[0]] < stretch.scores[seed] - _SCORE_DROP:
                return None  # It remains a candidate.
            yield (seed := beyond[0])
            if not self._accepts(seed):
                return None
            self._inside[seed] = True

    def _inferred(self, seed: int, positions: Indices) -> tuple[NDArray[np.bool_], ...]:
        """Which frames show the event and which lack it, as far as likeness settles that.

        It does where a frame is alike to a checked one, and twice as far from any that got the
        other verdict.
        """
        vectors = self._stretch.vectors
        accepted = list(filter(self._accepts, self.verdicts))
        to_accepted = 1 - _likeness(vectors[positions], vectors[accepted])
        to_rejected = 1 - _likeness(vectors[positions], vectors[self._rejected()])
        shows = (to_accepted < 1 - ALIKE) & (2 * to_accepted < to_rejected)
        shows &= self._stretch.scores[positions] >= self._stretch.scores[seed] - _SCORE_DROP / 2
        lacks = (to_rejected < 1 - ALIKE) & (2 * to_rejected < to_accepted)
        checked, agreed = np.isin(positions, list(self.verdicts)), np.isin(positions, accepted)
        return np.where(checked, agreed, shows), np.where(checked, ~agreed, lacks)

    def _least_convincing(self, seed: int, taken: Indices) -> int | None:
        """A frame to check, lest a small change, such as an object leaving, be passed over."""
        stretch = self._stretch
        if not len(taken) or abs(stretch.times_s[taken[-1]] - stretch.times_s[seed]) < _TRUSTED_S:
            return None
        likeness = stretch.vectors[taken] @ stretch.vectors[seed]
        accepted = stretch.vectors[list(filter(self._accepts, self.verdicts))]
        for position in taken[[stretch.scores[taken].argmin(), likeness.argmin()]].tolist():
            if _likeness(stretch.vectors[[position]], accepted)[0] < _SAME:
                return int(position)
        return None


def scale_odds(probability: float, factor: float) -> float:
    """The probability whose odds are `factor` times as high. 0 and 1 stay as they are."""
    return probability * factor / (probability * factor + (1 - probability))


def _beliefs(verdicts: Mapping[int, float | None], scores: NDArray[np.float32]) -> dict[int, float]:
    """The verdicts, at lower odds for frames that search scores far below the surest one.

    That frame shows what the event scores in this footage. Certainty is left as it is.
    """
    known = {position: p for position, p in verdicts.items() if p is not None}
    if not known:
        return {}
    lags = scores[max(known, key=known.__getitem__)] - scores[list(known)]
    odds = np.exp((_FREE_LAG - lags) / _LAG).clip(_LEAST_ODDS, 1).tolist()
    return {at: scale_odds(p, k) for (at, p), k in zip(known.items(), odds, strict=True)}


def _likeness(vectors: Vectors, others: Vectors) -> NDArray[np.float32]:
    """Each vector's highest cosine with any of the others, or -1 if there are none."""
    likeness: NDArray[np.float32] = (vectors @ others.T).max(axis=1, initial=-1)
    return likeness


def _pull(likeness: NDArray[np.float32]) -> NDArray[np.float32]:
    nearness: NDArray[np.float32] = np.maximum(likeness - _UNRELATED, 0) / (1 - _UNRELATED)
    return _PULL * nearness**2
