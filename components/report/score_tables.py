"""The report's tables of scores. A figure that no model has is left out."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from reelseek.components.methods.presets import BASELINES
from reelseek.components.metrics.aggregation import groups_of
from reelseek.components.metrics.paired import PairedResults
from reelseek.components.metrics.text import (
    Scores,
    chance_of,
    event_basis,
    event_cells,
    interval,
    majority_of,
    number,
    percent,
    prompts_caveat,
)
from reelseek.components.types import Sample

_MOST_PAIRED_GROUPS = 50
"""Each difference takes a bootstrap, so a tag with more values than this gets none."""
_count = "{:,.0f}".format
_seconds = "{:.2f} s".format


@dataclass(frozen=True)
class Figure:
    key: str
    """Its place in a model's metrics, with dots between levels."""
    label: str
    meaning: str
    show: Callable[[Any], str] = percent

    def cell(self, scores: Scores) -> tuple[str, str] | None:
        """The value and its interval, which may be empty."""
        value, bounds = _at(scores, self.key), _at(scores, f"{self.key}_interval")
        bounds = bounds or scores.get(f"{self.key.replace('.', '_')}_interval")
        return None if value is None else (self.show(value), interval(bounds) if bounds else "")


_NEAR = "within 5 s of the truth. A question without a search scores 0."
_COLUMNS = (
    Figure("macro_accuracy", "M-Avg", "the unweighted mean of the tasks' accuracies."),
    Figure("frames", "Frames", "the mean number shown, with the preview.", number),
    Figure(
        "search_turns",
        "Search turns",
        "the mean number of tool calls. An opening search with the question is not one.",
        number,
    ),
    Figure(
        "evidence_recall",
        "Evidence found",
        "every span of the evidence holds a searched frame. A key frame needs one within 5 s.",
    ),
    Figure("temporal.f1", "Temporal F1", f"of searched frames {_NEAR}"),
    Figure("completeness", "Complete", "the searched frames alone give the right answer."),
    Figure("consistency", "Consistent", "the final thought supports the answer."),
)
_SSIM = {
    "official": "by the official scorer's SSIM, which compares with published figures.",
    "corrected": "by SSIM over height and width, which does not compare with published figures.",
}
_ROWS = (
    Figure("unparsed", "Unparsed replies", "replies with no single answer.", _count),
    Figure("errors", "Errors", "questions left unscored by a failure.", _count),
    Figure("search_rate", "Search rate", "a search returned a frame."),
    Figure("temporal.precision", "Temporal precision", f"of searched frames {_NEAR}"),
    Figure("temporal.recall", "Temporal recall", f"of searched frames {_NEAR}"),
    Figure(
        "temporal.f1_searched_only",
        "Temporal F1, as published",
        "skips the questions without a search.",
    ),
    Figure("evidence_iou", "Evidence IoU", "of the last search window and the true evidence."),
    *(
        Figure(f"visual.{form}.{name.lower()}", f"Visual {name}, {form}", meaning)
        for form, meaning in _SSIM.items()
        for name in ("precision", "recall", "F1")
    ),
    Figure("attempts.majority_vote", "Majority vote", "accuracy of the commonest sampled answer."),
)
_COSTS = (
    Figure("tokens.prompt", "Prompt tokens", "per question, over all turns.", _count),
    Figure("tokens.reply", "Reply tokens", "per question, over all turns.", _count),
    Figure("latency.search_s", "Search time", "per question.", _seconds),
    Figure("latency.generation_s", "Generation time", "per question.", _seconds),
    Figure("latency.total_s", "Total time", "per question.", _seconds),
)


def score_tables(results: PairedResults) -> dict[str, Any]:
    """What templates/results.html draws."""
    metrics, models = results.metrics, list(results.metrics)

    def filled(figures: Sequence[Figure]) -> list[tuple[Figure, dict[str, Any]]]:
        rows = [(f, {name: f.cell(scores) for name, scores in metrics.items()}) for f in figures]
        return [(figure, cells) for figure, cells in rows if any(cells.values())]

    conditions = defaultdict(list)
    for name, scores in metrics.items():
        conditions[_conditions(scores), bool(scores.get("errors"))].append(name)
    return {
        "metrics": metrics,
        "chance": chance_of(metrics),
        "majority": majority_of(metrics),
        "events": _events(metrics),
        "differences": {
            model: {against: results.difference(model, against) for against in models[:at]}
            for at, model in enumerate(models)
            if at
        },
        "columns": filled(_COLUMNS),
        "rows": filled([*_ROWS, *dict.fromkeys(_named_figures(metrics)), *_COSTS]),
        "breakdowns": _breakdowns(results),
        "conditions": [(names, line, partial) for (line, partial), names in conditions.items()],
        "scored_by": "; ".join(dict.fromkeys(map(_scored_by, metrics.values()))) + ".",
    }


def _events(metrics: Mapping[str, Scores]) -> dict[str, Any] | None:
    """Each model's figures on the event questions, in all and by tag, and what they rest on."""
    timed = {name: scores for name, scores in metrics.items() if "events" in scores}
    if not timed:
        return None
    groups: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    for name, scores in timed.items():
        for tag, values in scores["events_by"].items():
            for value, counts in values.items():
                groups[f"{tag}: {value}"][name] = counts
    widest = max((scores["events"] for scores in timed.values()), key=lambda e: e["questions"])
    cells = {name: event_cells(scores["events"]) for name, scores in timed.items()}
    return {"cells": cells, "groups": groups, "basis": event_basis(widest)}


def _at(scores: Scores, key: str) -> Any:
    value: Any = scores
    for name in key.split("."):
        value = value.get(name) if isinstance(value, Mapping) else None
    return value


def _named_figures(metrics: Mapping[str, Scores]) -> Iterator[Figure]:
    """The figures whose names depend on the run."""
    for scores in metrics.values():
        for k in _at(scores, "attempts.pass_at_k") or ():
            yield Figure(f"attempts.pass_at_k.{k}", f"pass@{k}", f"any of {k} attempts is right.")
        for benchmark, figures in (scores.get("grounding") or {}).items():
            for name in figures:
                label = name.replace("_at_", "@").replace("_", " ")
                yield Figure(
                    f"grounding.{benchmark}.{name}",
                    f"{benchmark} {label.replace('iou', 'IoU').replace('iop', 'IoP')}",
                    "as the benchmark's own scorer defines it.",
                )


def _scored_by(scores: Scores) -> str:
    judge = f"judge {scores['judge']}" if scores.get("judge") else "no judge"
    return f"Scorer {scores.get('scorer', 'unnamed')}, {judge}"


def _conditions(scores: Scores) -> str:
    parts = [_scored_by(scores)]
    if scores.get("consistency") is not None and scores.get("consistency_rule"):
        parts.append(f"consistency by {scores['consistency_rule']}")
    if scores.get("frame_budget") is not None:
        parts.append(f"budget of {scores['frame_budget']:,} frames")
    if scores.get("subtitles") is not None:
        parts.append(f"subtitles for {scores['subtitles']:,}")
    if scores.get("coverage") is not None:
        total, asked = scores["total"], scores["total"] + scores["errors"]
        parts.append(f"coverage {percent(scores['coverage'])} ({total:,} of {asked:,})")
    return " · ".join(filter(None, [*parts, prompts_caveat(scores)]))


def _breakdowns(results: PairedResults) -> dict[str, list[dict[str, Any]]]:
    """By tag, a row for each value: every model's score, and the last one's lead on baselines."""
    members: defaultdict[str, dict[str, list[Sample]]] = defaultdict(dict)
    for sample in results.samples:
        for tag, value in groups_of(sample):
            members[tag].setdefault(value, []).append(sample)
    *earlier, last = results.metrics
    rows = defaultdict(list)
    for tag, groups in sorted(members.items()):
        rivals = [m for m in earlier if m in BASELINES and len(groups) <= _MOST_PAIRED_GROUPS]
        for value in sorted(groups, key=lambda value: (_padded(value), value)):
            scores = {model: _group(every, tag, value) for model, every in results.metrics.items()}
            if totals := sorted({score["total"] for score in scores.values() if score}):
                leads = {m: results.difference(last, m, groups[value]) for m in rivals}
                rows[tag].append(
                    {"value": value, "totals": totals, "scores": scores, "leads": leads}
                )
    return rows


def _group(scores: Scores, tag: str, value: str) -> dict[str, Any] | None:
    if value not in scores.get("by", {}).get(tag, {}):
        return None
    keys = {"accuracy": "by", "interval": "by_interval", "total": "by_total"}
    return {name: scores[key][tag][value] for name, key in keys.items()}


def _padded(text: str) -> str:
    """Sorts 60 before 600 and 3600."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), text)
