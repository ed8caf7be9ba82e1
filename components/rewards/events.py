"""Found spans against true ones: one-to-one matches, and what a set of spans is worth."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reelseek.components.types import Span

MIN_IOU = 0.3
"""The least overlap of a match. A tighter one would fail brief events for the frame rate alone."""
MOMENT_S = 2.0
"""A span of no length, such as "at 0:20", stands for this long around its time."""
_ROUNDING = 1e-9


class EventMatch(NamedTuple):
    found: int
    true: int
    iou: float


def _widened(spans: Sequence[Sequence[float]]) -> np.ndarray:
    edges = np.array([span[:2] for span in spans], float)  # (spans, 2)
    edges[edges[:, 0] == edges[:, 1]] += (-MOMENT_S / 2, MOMENT_S / 2)
    return edges


def match_spans(
    found: Sequence[Sequence[float]], truth: Sequence[Span], min_iou: float = MIN_IOU
) -> list[EventMatch]:
    """The most pairs that overlap by `min_iou`, with each span in one pair at most.

    Of equally many pairs, it takes those that overlap most.
    """
    if not (found and truth):
        return []
    from scipy.optimize import linear_sum_assignment

    ours, true = _widened(found)[:, None], _widened(truth)[None]
    starts, ends = (ours[..., 0], true[..., 0]), (ours[..., 1], true[..., 1])
    ious = (np.minimum(*ends) - np.maximum(*starts)) / (np.maximum(*ends) - np.minimum(*starts))
    allowed = (ious > 0) & (ious >= min_iou - _ROUNDING)  # (found, true)
    pairs = zip(*linear_sum_assignment(allowed * (len(truth) + ious), maximize=True), strict=True)
    return [EventMatch(int(i), int(j), float(ious[i, j])) for i, j in pairs if allowed[i, j]]


def all_matched(found: Sequence[Sequence[float]] | None, truth: Sequence[Span]) -> bool:
    """Whether nothing was missed and there is no false alarm. None is an unparsed reply."""
    return found is not None and len(found) == len(truth) == len(match_spans(found, truth))


def soft_f1(found: Sequence[Span], truth: Sequence[Span]) -> float:
    """F1 in which each match counts as its IoU, however small."""
    matched = sum(match.iou for match in match_spans(found, truth, min_iou=0))
    return 2 * matched / (len(found) + len(truth))


def span_reward(found: Sequence[Span] | None, truth: Sequence[Span], whole: Span) -> float:
    """The reward for stated spans, from -1 to 1. Being wrong about whether there are any is -1.

    A right "none" earns 1. Spans earn how far their `soft_f1` exceeds that of the one span `whole`,
    which is the video. So where half the questions are empty, always saying none earns 0 on
    average, and always covering the video earns -0.5.
    """
    if found is None or bool(found) != bool(truth):
        return -1.0
    if not truth:
        return 1.0
    score, unearned = soft_f1(found, truth), soft_f1([whole], truth)
    return score if unearned > 1 - _ROUNDING else max(0.0, (score - unearned) / (1 - unearned))
