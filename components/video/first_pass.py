"""Chooses the frames that are embedded before any search, from their pixels alone.

A run is a stretch of near-identical frames. One is embedded if 2 s would otherwise pass unseen, if
it starts with a sudden change, or if it comes soon after a still stretch. A small allowance then
goes to the runs least like their embedded neighbours. So still footage costs nothing, brief events
in it are seen at the full rate, and constant motion costs little more than one frame in 2 s.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from reelseek.components.video.duplicates import Thumbnail

_MAX_UNSEEN_S = 1.9
"""Just under 2 s, since a grid frame can be a native frame away from its tick."""
_SUDDEN = 2.5
"""How many times larger than any of the last 2 s a change must be, to count as sudden."""
_FULL_RATE_SHARE, _MAX_FULL_RATE_S = 0.2, 6.0
"""After a still stretch, every run is embedded for this share of its length, up to a limit."""
_ALLOWANCE_PERIOD_S = 15.0
_MIN_UNLIKE = 10.0
"""The allowance is one run in each period, of those that differ by this many levels on average."""
_BLOCK = 512
"""About how many runs share an allowance, and so are in memory at once."""


@dataclass(frozen=True)
class FrameRun:
    start_s: float
    end_s: float
    thumbnail: Thumbnail


def choose(runs: Iterable[FrameRun]) -> list[int]:
    """For each run, the number of the embedded run that stands for it, which may be itself."""
    stand_ins: list[int] = []
    block: list[FrameRun] = []
    embedded: list[int] = []
    for run, needed in _marked(runs):
        if needed:
            embedded.append(len(block))
        block.append(run)
        if needed and len(block) > _BLOCK:  # This run both ends a block and starts the next.
            stand_ins += [len(stand_ins) + number for number in _assigned(block, embedded)[:-1]]
            block, embedded = [run], [0]
    return stand_ins + [len(stand_ins) + number for number in _assigned(block, embedded)]


def _marked(runs: Iterable[FrameRun]) -> Iterator[tuple[FrameRun, bool]]:
    """Each run, and whether it must be embedded."""
    recent = deque[tuple[float, float]]()
    previous, seen_until_s, full_rate_until_s = None, 0.0, 0.0
    for run in runs:
        while recent and run.start_s - recent[0][0] > _MAX_UNSEEN_S:
            recent.popleft()
        step = _distance(run, previous) if previous else 0.0
        needed = (
            previous is None
            or run.end_s - seen_until_s >= _MAX_UNSEEN_S
            or step > _SUDDEN * max((size for _, size in recent), default=0)
            or run.start_s < full_rate_until_s
        )
        yield run, needed
        recent.append((run.start_s, step))
        previous, seen_until_s = run, run.end_s if needed else seen_until_s
        earned_s = _FULL_RATE_SHARE * (run.end_s - run.start_s - _MAX_UNSEEN_S)
        full_rate_until_s = max(full_rate_until_s, run.end_s + min(earned_s, _MAX_FULL_RATE_S))


def _assigned(runs: Sequence[FrameRun], embedded: Sequence[int]) -> list[int]:
    """Spends the allowance, and gives each skipped run to the neighbour that it is more like."""
    count = len(runs)
    stand_ins, unlike = np.arange(count), np.zeros(count)
    gaps: dict[int, tuple[int, int]] = {}

    def divide(before: int, after: int) -> None:
        """The runs between two embedded ones. `after` is `count` where none follows."""
        between, earlier = range(before + 1, after), 0
        for number in between:
            back = _distance(runs[number], runs[before])
            ahead = _distance(runs[number], runs[after]) if after < count else math.inf
            unlike[number], gaps[number] = min(back, ahead), (before, after)
            earlier += back <= ahead
        stand_ins[before + 1 : after] = [before] * earlier + [after] * (len(between) - earlier)

    for before, after in pairwise([*embedded, count]):
        divide(before, after)
    for _ in range(math.ceil((runs[-1].end_s - runs[0].start_s) / _ALLOWANCE_PERIOD_S)):
        if unlike[number := int(unlike.argmax())] < _MIN_UNLIKE:
            break
        (before, after), stand_ins[number], unlike[number] = gaps[number], number, 0
        divide(before, number)
        divide(number, after)
    return list(map(int, stand_ins))


def _distance(one: FrameRun, other: FrameRun) -> float:
    return float(np.abs(one.thumbnail - other.thumbnail).mean())
