"""Scores of saved replies and episodes. docs/reference/metrics.md defines each figure.

A figure with no data behind it is None, never 0.
"""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any

from reelseek.components.errors import ReelseekError, first_few
from reelseek.components.metrics.aggregation import groups_of, macro_task
from reelseek.components.metrics.events import score_events
from reelseek.components.metrics.grounding import GROUNDING, Grounded, iou
from reelseek.components.metrics.predictions import Prediction, prediction_of
from reelseek.components.metrics.temporal import (
    Overlap,
    needed_spans,
    overlap,
    spans_reached,
    true_spans,
)
from reelseek.components.metrics.uncertainty import (
    Scored,
    chance,
    macro_mean,
    majority,
    mean_interval,
    share_interval,
)
from reelseek.components.rewards.consistency import CONSISTENCY_RULE, consistent
from reelseek.components.rewards.events import MIN_IOU
from reelseek.components.rewards.matcher import SCORER
from reelseek.components.rewards.terms import ungated_completeness
from reelseek.components.types import Episode, Sample

Replies = Sequence[tuple[Sample, Prediction]]
Runs = Sequence[tuple[Sample, Episode]]
_UNPARSED_SHARE_TO_WARN = 0.1
_LONGEST_NAME = 200  # MLflow allows 250 characters, and callers add a prefix.
logger = logging.getLogger(__name__)


def score_predictions(
    samples: Sequence[Sample],
    replies: Sequence[Prediction],
    *,
    guesses: Sequence[str] = (),
    event_iou: float = MIN_IOU,
) -> dict[str, Any]:
    """The figures that need only each reply and where it searched."""
    refuse_repeats("samples", (sample.id for sample in samples))
    refuse_repeats("replies", (reply.id for reply in replies))
    by_id = {reply.id: reply for reply in replies if reply.scorable}
    labelled = [sample for sample in samples if sample.label is not None]
    scored = [sample for sample in labelled if sample.id in by_id]
    _warn_of_unscored([sample.id for sample in labelled if sample.id not in by_id], replies)

    right = {sample.id: by_id[sample.id].is_right(sample) for sample in scored}
    unparsed = [s.id for s in scored if not (right[s.id] or by_id[s.id].is_parsed(s))]
    if len(unparsed) > _UNPARSED_SHARE_TO_WARN * len(scored):
        logger.warning(
            "%d of %d replies are unparsed (no single answer in them) and count as wrong: %s.",
            *(len(unparsed), len(scored), first_few(unparsed)),
        )
    answered = [(sample, by_id[sample.id]) for sample in samples if sample.id in by_id]
    budgets = [reply.frame_budget for reply in replies if reply.frame_budget is not None]
    return {
        "total": len(scored),
        "accuracy": _mean(right.values()),
        "accuracy_interval": share_interval(Scored(s.video, right[s.id]) for s in scored),
        **_macro(scored, right),
        "chance": chance(scored, guesses),
        **majority(scored),
        "unparsed": len(unparsed),
        "errors": len(labelled) - len(scored),
        "coverage": len(scored) / len(labelled) if labelled else None,
        **_breakdowns(scored, right),
        **score_events(answered, event_iou),
        **_searching(answered),
        **_grounding(answered, right),
        "scorer": SCORER,
        "judge": ", ".join(sorted({reply.judge for reply in replies if reply.judge})) or None,
        "frame_budget": max(budgets, default=None),
    }


def score_episodes(
    samples: Sequence[Sample],
    episodes: Sequence[Episode],
    *,
    guesses: Sequence[str] = (),
    frame_budget: int | None = None,
    event_iou: float = MIN_IOU,
) -> dict[str, Any]:
    """The figures that episodes hold. `guesses` are the training set's open-ended answers."""
    replies = [prediction_of(episode, frame_budget) for episode in episodes]
    scores = score_predictions(samples, replies, guesses=guesses, event_iou=event_iou)
    by_id = {episode.id: episode for episode in episodes}
    attempts = [(sample, by_id[sample.id]) for sample in samples if sample.id in by_id]
    runs = [(s, e) for s, e in attempts if e.stop_reason != "error" and not e.judge_error]
    complete = _completeness(runs)
    thinks = any(turn.thought.strip() for _, episode in runs for turn in episode.turns)
    videos = [sample.video for sample, _ in runs]
    supported = list(map(Scored, videos, consistent(runs))) if thinks else []
    judged = any("consistent" in episode.verdicts for _, episode in runs)
    return {
        **scores,
        "search_rate": _mean(bool(episode.searched) for _, episode in runs),
        "search_turns": _mean(episode.search_turns for _, episode in runs),
        "frames": _mean(len(episode.preview) + len(episode.searched) for _, episode in runs),
        "tokens": _tokens([episode for _, episode in runs]),
        "completeness": macro_mean(complete),
        "completeness_interval": share_interval(complete),
        "consistency": macro_mean(supported),
        "consistency_interval": share_interval(supported),
        "consistency_rule": scores["judge"] if judged else CONSISTENCY_RULE,
        "stop_reasons": dict(sorted(Counter(e.stop_reason for _, e in attempts).items())),
    }


def predictions(
    episodes: Iterable[Episode], frame_budget: int | None = None
) -> list[dict[str, Any]]:
    """Rows of predictions.jsonl, which `reelseek score` scores as it would the episodes."""
    return [
        {
            key: list(value) if isinstance(value, tuple) else value
            for key, value in vars(prediction_of(episode, frame_budget)).items()
            if value is not None or key == "response"
        }
        for episode in episodes
    ]


def flatten(metrics: Mapping[str, Any]) -> dict[str, float]:
    """Every number in `metrics`, under a distinct name that MLflow accepts."""
    flat: dict[str, float] = {}

    def add(path: tuple[str, ...], value: Any) -> None:
        if isinstance(value, list | tuple):
            value = dict(zip(("low", "high"), value, strict=True))
        if isinstance(value, Mapping):
            for key, inner in value.items():
                add((*path, re.sub(r"[^\w-]+", "_", key) or "_"), inner)
        elif isinstance(value, int | float):
            name = stem = ".".join(path)[:_LONGEST_NAME]
            copies = 1
            while name in flat:  # Tag values such as "a/b" and "a b" share a safe spelling.
                copies += 1
                name = f"{stem}_{copies}"
            flat[name] = float(value)

    add((), metrics)
    return flat


def _mean(values: Iterable[float]) -> float | None:
    found = list(values)
    return fmean(found) if found else None


def refuse_repeats(what: str, ids: Iterable[str]) -> None:
    if repeated := [key for key, count in Counter(ids).items() if count > 1]:
        raise ReelseekError(
            f"Several {what} share an id: {first_few(repeated)}. Give each its own."
        )


def _warn_of_unscored(ids: Sequence[str], replies: Sequence[Prediction]) -> None:
    causes = {reply.id: reply.error or reply.judge_error for reply in replies}
    if ids:
        logger.warning(
            "Left unscored and counted as errors, not as wrong answers (%d): %s.",
            len(ids),
            first_few([f"{key} ({causes.get(key) or 'no reply'})" for key in ids]),
        )


def _macro(scored: Sequence[Sample], right: Mapping[str, bool]) -> dict[str, Any]:
    rows = [Scored(s.video, right[s.id], task) for s in scored if (task := macro_task(s))]
    if not rows:
        return {}
    return {"macro_accuracy": macro_mean(rows), "macro_accuracy_interval": mean_interval(rows)}


def _breakdowns(scored: Sequence[Sample], right: Mapping[str, bool]) -> dict[str, Any]:
    """Each group's accuracy, its interval and the questions scored, by tag and then value."""
    groups: defaultdict[tuple[str, str], list[Scored]] = defaultdict(list)
    for sample in scored:
        for group in groups_of(sample):
            groups[group].append(Scored(sample.video, right[sample.id]))
    figures: dict[str, Any] = {"by": {}, "by_interval": {}, "by_total": {}}
    for (tag, value), rows in sorted(groups.items()):
        figures["by"].setdefault(tag, {})[value] = macro_mean(rows)
        figures["by_interval"].setdefault(tag, {})[value] = share_interval(rows)
        figures["by_total"].setdefault(tag, {})[value] = len(rows)
    return figures


def _searching(answered: Replies) -> dict[str, Any]:
    # Replies that never mention searching say nothing about it, which is not a score of 0.
    searches = answered if any(reply.searched_s is not None for _, reply in answered) else []
    rows = _overlaps(searches)
    timed = {sample.id for sample, _, _ in rows}
    return {
        "temporal": {
            "precision": _mean(score.precision for _, _, score in rows),
            "recall": _mean(score.recall for _, _, score in rows),
            "f1": _mean(score.f1 for _, _, score in rows),
            "f1_searched_only": _mean(score.f1 for _, reply, score in rows if reply.searched_s),
        },
        "temporal_f1_interval": mean_interval([Scored(s.video, score.f1) for s, _, score in rows]),
        "evidence_recall": _mean(
            _finds_evidence(sample, reply)
            for sample, reply in searches
            if sample.evidence_s or sample.id in timed
        ),
    }


def _finds_evidence(sample: Sample, reply: Prediction) -> bool:
    frames_s = [*((time_s, time_s) for time_s in reply.searched_s or ()), *(reply.held_s or ())]
    return bool(frames_s) and all(spans_reached(frames_s, needed_spans(sample, reply.fps)))


def _overlaps(searches: Replies) -> list[tuple[Sample, Prediction, Overlap]]:
    rows = [(sample, reply, true_spans(sample, reply.fps)) for sample, reply in searches]
    untimed = [s.id for s, reply, truth in rows if s.key_frames and reply.searched_s and not truth]
    if untimed:
        logger.warning(
            'Left out of the temporal scores, as key_frames need "fps" in the prediction: %s.',
            first_few(untimed),
        )
    # A searchless question scores 0 at any frame rate, but counting it while its searching
    # neighbours are left out would bias the mean.
    return [
        (sample, reply, overlap(reply.searched_s or (), truth, reply.held_s or ()))
        for sample, reply, truth in rows
        if truth or (sample.key_frames and not untimed)
    ]


def _grounding(answered: Replies, right: Mapping[str, bool]) -> dict[str, Any]:
    reported = any(reply.grounded_s is not None for _, reply in answered)
    rows = [(s, reply.grounded_s or ()) for s, reply in answered if reported and s.evidence_s]
    ious = [Scored(sample.video, iou(spans, sample.evidence_s)) for sample, spans in rows]
    figures: dict[str, Any] = {
        "evidence_iou": macro_mean(ious),
        "evidence_iou_interval": mean_interval(ious),
    }
    for benchmark, scorer in GROUNDING.items():
        if grounded := [
            Grounded(spans, sample.evidence_s, right[sample.id])
            for sample, spans in rows
            if sample.benchmark == benchmark and sample.id in right
        ]:
            figures.setdefault("grounding", {})[benchmark] = scorer(grounded)
    return figures


def _completeness(runs: Runs) -> list[Scored]:
    labelled = [(sample, episode) for sample, episode in runs if sample.label is not None]
    reanswers = [episode.reanswer for _, episode in labelled if episode.searched]
    if reanswers and all(reanswer is None for reanswer in reanswers):
        return []  # The model searched, but was never asked to answer again.
    return [Scored(s.video, ungated_completeness(s, episode)) for s, episode in labelled]


def _tokens(episodes: Sequence[Episode]) -> dict[str, float | None]:
    """An episode's mean tokens. Each prompt is the whole conversation, as an API would bill it."""
    turns = [t.completion for e in episodes for attempt in (*e.earlier, e) for t in attempt.turns]
    totals = {
        "prompt": sum(turn.prompt_tokens for turn in turns),
        "reply": sum(turn.reply_tokens for turn in turns),
    }
    return {name: total / len(episodes) if total else None for name, total in totals.items()}
