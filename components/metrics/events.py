"""Scores of event questions, which accuracy cannot judge where nearly every answer is "none"."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from reelseek.components.metrics.moments import moment_scores
from reelseek.components.metrics.predictions import Prediction
from reelseek.components.metrics.uncertainty import Scored, share_interval
from reelseek.components.rewards.events import match_spans
from reelseek.components.types import Sample, ScoredSpan, Span


class _Question(NamedTuple):
    sample: Sample
    truth: Sequence[Span]
    found: Sequence[ScoredSpan]
    rejected: bool
    caught: set[int]
    """The positions in `truth` that a found span matches."""
    length_s: float | None


def score_events(replies: Sequence[tuple[Sample, Prediction]], min_iou: float) -> dict[str, Any]:
    """`events` and `events_by`, or nothing if no reply is to an event question."""
    rows = [_question(s, reply, min_iou) for s, reply in replies if s.events_s is not None]
    if not rows:
        return {}
    figures = _counts(rows)
    empty = [row for row in rows if not row.truth]
    lengths_s = [row.length_s for row in rows if row.length_s]
    hours = sum(lengths_s) / 3600 if len(lengths_s) == len(rows) else None
    caught = [Scored(r.sample.video, at in r.caught) for r in rows for at in range(len(r.truth))]
    groups = defaultdict(list)
    for row in rows:
        for group in row.sample.tags.items():
            groups[group].append(row)
    by: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    for (tag, value), group_rows in sorted(groups.items()):
        by[tag][value] = _counts(group_rows)
    events = {
        **figures,
        "recall_interval": share_interval(caught),
        "false_alarms_per_hour": figures["false_alarms"] / hours if hours else None,
        "rejection": _share(sum(row.rejected for row in empty), len(empty)),
        **moment_scores([(row.found, row.truth) for row in rows]),
        "min_iou": min_iou,
        "questions": len(rows),
        "empty_questions": len(empty),
        "hours": hours,
    }
    return {"events": events, "events_by": dict(by)}


def _question(sample: Sample, reply: Prediction, min_iou: float) -> _Question:
    found, truth = reply.spans(sample), sample.events_s or ()
    caught = {match.true for match in match_spans(found or (), truth, min_iou)}
    window_s = sample.window_s and sample.window_s[1] - sample.window_s[0]
    length_s = window_s or reply.duration_s or sample.duration_s
    return _Question(sample, truth, found or (), found == (), caught, length_s)


def _counts(rows: Sequence[_Question]) -> dict[str, Any]:
    true, found = sum(len(row.truth) for row in rows), sum(len(row.found) for row in rows)
    matched = sum(len(row.caught) for row in rows)
    return {
        "precision": _share(matched, found),
        "recall": _share(matched, true),
        "f1": _share(2 * matched, true + found),
        "true": true,
        "matched": matched,
        "false_alarms": found - matched,
    }


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
