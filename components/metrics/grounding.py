"""How well predicted spans cover the true evidence, as each benchmark's scorer measures it."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from reelseek.components.types import Span

_CGBENCH_THRESHOLDS = (0.1, 0.2, 0.3, 0.4, 0.5)


class Grounded(NamedTuple):
    predicted: Sequence[Span]
    truth: Sequence[Span]
    right: bool


def _length(spans: Sequence[Span]) -> float:
    """The time that the spans cover, with overlaps counted once."""
    total_s = reached_s = 0.0
    for start_s, end_s in sorted(spans):
        total_s += max(0.0, end_s - max(start_s, reached_s))
        reached_s = max(reached_s, end_s)
    return total_s


def iou(predicted: Sequence[Span], truth: Sequence[Span]) -> float:
    union_s = _length([*predicted, *truth])
    shared_s = _length(predicted) + _length(truth) - union_s
    return min(1.0, max(0.0, shared_s / union_s)) if union_s else 0.0


def iop(predicted: Span, truth: Span) -> float:
    """Intersection over prediction. A single moment scores 1 if it is inside the truth."""
    shared_s = min(predicted[1], truth[1]) - max(predicted[0], truth[0])
    if predicted[0] == predicted[1]:
        return float(shared_s >= 0)
    return max(0.0, shared_s) / (predicted[1] - predicted[0])


def nextgqa(rows: Sequence[Grounded]) -> dict[str, float]:
    """NExT-GQA's eval_ground.py: one predicted span, against the true span that suits it best."""
    pairs = [[(span, true) for span in row.predicted[-1:] for true in row.truth] for row in rows]
    best = {
        "iop": [max((iop(span, true) for span, true in row), default=0.0) for row in pairs],
        "iou": [max((iou([span], [true]) for span, true in row), default=0.0) for row in pairs],
    }
    grounded = zip(rows, best["iop"], strict=True)
    figures = {"acc_at_gqa": fmean(row.right and value >= 0.5 for row, value in grounded)}
    for name, values in best.items():
        figures[f"mean_{name}"] = fmean(values)
        for percent in (30, 50):
            figures[f"{name}_at_{percent}"] = fmean(value >= percent / 100 for value in values)
    return figures


def cgbench(rows: Sequence[Grounded]) -> dict[str, float]:
    """CG-Bench's stat_with_key.py: all spans together, averaged over five thresholds."""
    ious = [iou(row.predicted, row.truth) for row in rows]
    passed = [fmean(value >= least for least in _CGBENCH_THRESHOLDS) for value in ious]
    return {
        "mean_iou": fmean(ious),
        "rec_at_iou": fmean(passed),
        "acc_at_iou": fmean(row.right * share for row, share in zip(rows, passed, strict=True)),
    }


GROUNDING = {"nextgqa": nextgqa, "cgbench": cgbench}
