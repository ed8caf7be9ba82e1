"""How close the searched frames came to the true evidence."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from reelseek.components.types import Sample, Span

TOLERANCE_S = 5.0
_ROUNDING_S = 1e-6  # In floating point, 8.3 - 3.3 exceeds 5.


class Overlap(NamedTuple):
    precision: float
    recall: float
    f1: float


def true_spans(sample: Sample, fps: float | None) -> tuple[Span, ...]:
    """The most exact truth that the sample has. A key frame is a span of no length."""
    times_s = sample.key_times_s or ([index / fps for index in sample.key_frames] if fps else [])
    moments = tuple((time_s, time_s) for time_s in sorted(set(times_s)))
    return moments or sample.evidence_s or sample.events_s or ()


def within(time_s: float, spans: Iterable[Span], tolerance_s: float = 0.0) -> bool:
    slack_s = tolerance_s + _ROUNDING_S
    return any(start_s - slack_s <= time_s <= end_s + slack_s for start_s, end_s in spans)


def needed_spans(sample: Sample, fps: float | None) -> tuple[Span, ...]:
    """What a search must reach to find the evidence: its spans, or else its key frames."""
    return sample.evidence_s or true_spans(sample, fps)


def reaches(on_screen_s: Span, span: Span) -> bool:
    """Whether a frame is on screen during a span. A moment is reached as in temporal recall."""
    return _meets(on_screen_s, span, TOLERANCE_S if span[0] == span[1] else 0.0)


def _meets(on_screen_s: Span, span: Span, tolerance_s: float) -> bool:
    nearest_s = min(max(span[0], on_screen_s[0]), on_screen_s[1])
    return within(nearest_s, [span], tolerance_s)


def spans_reached(frames_s: Sequence[Span], needed: Iterable[Span]) -> list[bool]:
    """Whether the frames reach each needed span. The evidence is found if they reach all."""
    return [any(reaches(on_screen_s, span) for on_screen_s in frames_s) for span in needed]


def overlap(
    searched_s: Iterable[float], truth: Sequence[Span], held_s: Iterable[Span] = ()
) -> Overlap:
    """Temporal precision, recall and F1 of one question. Matching is not one-to-one.

    A frame that `held_s` says stays on screen is as near as its nearest moment.
    """
    frames_s = ({time_s: time_s for time_s in searched_s} | dict(held_s)).items()
    near = [frame_s for frame_s in frames_s if any(_meets(frame_s, s, TOLERANCE_S) for s in truth)]
    if not near:
        return Overlap(0.0, 0.0, 0.0)
    found = sum(any(_meets(frame_s, span, TOLERANCE_S) for frame_s in near) for span in truth)
    precision, recall = len(near) / len(frames_s), found / len(truth)
    return Overlap(precision, recall, 2 * precision * recall / (precision + recall))
