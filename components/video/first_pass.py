"""Chooses the frames that are embedded before any search, from their pixels alone.

A run is a stretch of near-identical frames. One is embedded if 2 s would otherwise pass unseen, if
it starts with a sudden change or a cut, or if it comes soon after a still stretch. So still footage
costs nothing, brief events in it are seen at the full rate, and constant motion costs little more
than one frame in 2 s.
"""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from reelseek.components.video.duplicates import Thumbnail

_MAX_UNSEEN_S = 1.9
"""Just under 2 s, since a grid frame can be a native frame away from its tick."""
_SUDDEN = 2.5
"""How many times larger than any of the last 2 s a change must be, to count as sudden."""
_CUT = 25.0
"""A mean change of this many levels is a cut or a fast pan. Pans go on, so these are rationed."""
_CUT_BURST, _CUT_PERIOD_S = 8, 15.0
_FULL_RATE_SHARE, _MAX_FULL_RATE_S = 0.2, 6.0
"""After a still stretch, every run is embedded for this share of its length, up to a limit."""


@dataclass(frozen=True)
class Run:
    start_s: float
    end_s: float
    thumbnail: Thumbnail


def choose(runs: Iterable[Run]) -> list[int]:
    """For each run, the number of the embedded run that stands for it, which may be itself.

    A skipped run goes to the embedded one before or after it, whichever it looks more like.
    """
    stand_ins: list[int] = []
    recent = deque[tuple[float, float]]()
    since_embedded: list[Run] = []
    full_rate_until_s = cuts_paid_at_s = 0.0
    for number, run in enumerate(runs):
        if since_embedded:
            embedded, *skipped = since_embedded
            while recent and run.start_s - recent[0][0] > _MAX_UNSEEN_S:
                recent.popleft()
            step = _distance(run, since_embedded[-1])
            needed = (
                run.end_s - embedded.end_s >= _MAX_UNSEEN_S
                or step > _SUDDEN * max((size for _, size in recent), default=0)
                or run.start_s < full_rate_until_s
            )
            recent.append((run.start_s, step))
            if not needed:
                paid_at_s = max(cuts_paid_at_s, run.start_s) + _CUT_PERIOD_S
                if step < _CUT or paid_at_s > run.start_s + _CUT_BURST * _CUT_PERIOD_S:
                    since_embedded.append(run)
                    stand_ins.append(stand_ins[-1])
                    continue
                cuts_paid_at_s = paid_at_s
            later = sum(_distance(each, run) < _distance(each, embedded) for each in skipped)
            stand_ins[number - later :] = [number] * later
        earned_s = min(
            _FULL_RATE_SHARE * (run.end_s - run.start_s - _MAX_UNSEEN_S), _MAX_FULL_RATE_S
        )
        full_rate_until_s = max(full_rate_until_s, run.end_s + earned_s)
        since_embedded = [run]
        stand_ins.append(number)
    return stand_ins


def _distance(one: Run, other: Run) -> float:
    return float(np.abs(one.thumbnail - other.thumbnail).mean())
