"""R1 and mAP, as the scorer of QVHighlights (Moment-DETR's standalone_eval) computes them."""

from collections.abc import Sequence
from itertools import accumulate
from statistics import fmean

from reelseek.components.types import ScoredSpan, Span

_THRESHOLDS = [percent / 100 for percent in range(50, 100, 5)]
_RANKED = 10


def moment_scores(
    queries: Sequence[tuple[Sequence[ScoredSpan], Sequence[Span]]],
) -> dict[str, float | None]:
    """Means over the queries that have a true span. One with no predicted span scores 0."""
    rows = [(found[:_RANKED], truth) for found, truth in queries if truth]
    firsts = [_first_iou(found[0], truth) if found else 0.0 for found, truth in rows]
    figures: dict[str, list[float]] = {
        "r1_at_0.5": [iou >= 0.5 for iou in firsts],
        "r1_at_0.7": [iou >= 0.7 for iou in firsts],
        "map": [_average_precision(*row, least) for row in rows for least in _THRESHOLDS],
    }
    return {name: fmean(values) if values else None for name, values in figures.items()}


def _shared_s(found: ScoredSpan, true: Span) -> float:
    return max(0.0, min(found[1], true[1]) - max(found[0], true[0]))


def _iou(found: ScoredSpan, true: Span) -> float:
    union_s = (found[1] - found[0]) + (true[1] - true[0]) - _shared_s(found, true)
    return _shared_s(found, true) / union_s if union_s else 0.0


def _first_iou(found: ScoredSpan, truth: Sequence[Span]) -> float:
    """R1 divides by the outer ends, which rounds differently from `_iou` at a threshold."""
    true = max(truth, key=lambda span: _iou(found, span))
    outer_s = max(found[1], true[1]) - min(found[0], true[0])
    return _shared_s(found, true) / outer_s if outer_s else 0.0


def _average_precision(found: Sequence[ScoredSpan], truth: Sequence[Span], least: float) -> float:
    """AP at one IoU. By falling confidence, each span takes the free true one it overlaps most."""
    free, hits = list(reversed(truth)), []
    for span in sorted(found, key=lambda span: -span[2]):
        ious = [_iou(span, true) for true in free]
        hits.append(max(ious, default=0.0) >= least)
        if hits[-1]:
            del free[ious.index(max(ious))]
    precisions = [count / rank for rank, count in enumerate(accumulate(hits), start=1)]
    return sum(max(precisions[rank:]) for rank, hit in enumerate(hits) if hit) / len(truth)
