"""How far review has come, and how far reviewers agree with the labels and with each other."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

from tabulate import tabulate

from reelseek.components.data import cells
from reelseek.components.data.rows import Problem
from reelseek.components.review.decisions import FLAGS, DecisionLog, History
from reelseek.components.review.outcomes import agrees, as_label, outcome
from reelseek.components.review.questions import ReviewSet
from reelseek.components.types import Sample


@dataclass(frozen=True)
class _Opinion:
    """What a reviewer thought before seeing the label."""

    answer: str | None
    """None if they found the question unanswerable or ambiguous."""
    matches_label: bool


def _opinion(history: History, sample: Sample) -> _Opinion | None:
    if first := history.first_answer:
        return None if first.label_seen else _Opinion(first.answer, agrees(first.answer, sample))
    return _Opinion(None, False) if history.standing else None


def _same(one: _Opinion, other: _Opinion, sample: Sample) -> bool:
    if one.answer is None or other.answer is None:
        return one.answer == other.answer
    if one.matches_label or other.matches_label:
        return one.matches_label == other.matches_label
    return any(
        agrees(reply, replace(sample, answer=label))
        for reply, reference in ((one.answer, other.answer), (other.answer, one.answer))
        if (label := as_label(reference, sample))
    )


def kappa(ratings: Sequence[tuple[bool, bool]]) -> float | None:
    """Cohen's kappa. None where both raters always say the same thing, as chance explains it."""
    total, (first, second) = len(ratings), map(sum, zip(*ratings, strict=True))
    by_chance = first * second + (total - first) * (total - second)
    observed = total * sum(one == other for one, other in ratings)
    return (observed - by_chance) / (total**2 - by_chance) if total**2 > by_chance else None


def report(questions: ReviewSet, log: DecisionLog) -> dict[str, Any]:
    totals: Counter[str] = Counter()
    removed: Counter[str] = Counter()
    names: dict[str, str] = {}
    tallies: dict[str, Counter[str]] = defaultdict(Counter)
    pairs: dict[tuple[str, str], list[tuple[bool, bool, bool]]] = defaultdict(list)
    for content, item in questions.items.items():
        sample, histories = item.sample, log.about(content)
        result = outcome(sample, histories.values())
        if isinstance(result, Problem):
            removed[result.reason] += 1
        elif result is not None:
            totals.update(kept=1, corrected=int(result != sample.label))
        opinions = {}
        for who, history in sorted(histories.items()):
            names.setdefault(who, history.entries[0].reviewer)
            if standing := history.standing:
                tallies[who].update(decided=1, flagged=int(standing.verdict in FLAGS))
            if opinion := _opinion(history, sample):
                opinions[who] = opinion
                tallies[who]["blind"] += bool(opinion.answer)
                tallies[who]["matched"] += opinion.matches_label
        for (first, one), (second, other) in combinations(opinions.items(), 2):
            rated = _same(one, other, sample), one.matches_label, other.matches_label
            pairs[first, second].append(rated)
    return {
        "total": len(questions.items),
        "kept": totals["kept"],
        "corrected": totals["corrected"],
        "removed": dict(removed.most_common()),
        "outstanding": len(questions.items) - totals["kept"] - removed.total(),
        "unusable": questions.unusable,
        "reviewers": [
            {
                "reviewer": names[who],
                "decided": tally["decided"],
                "flagged": tally["flagged"],
                "blind_answers": tally["blind"],
                "label_agreement": tally["matched"] / tally["blind"] if tally["blind"] else None,
            }
            for who, tally in sorted(tallies.items())
        ],
        "pairs": [
            {
                "reviewers": [names[first], names[second]],
                "shared": len(rated),
                "agreement": sum(same for same, _, _ in rated) / len(rated),
                "kappa": kappa([(one, other) for _, one, other in rated]),
            }
            for (first, second), rated in sorted(pairs.items())
        ],
    }


def report_text(figures: Mapping[str, Any]) -> str:
    removed = figures["removed"]
    reasons = ", ".join(f"{count} {reason}" for reason, count in removed.items())
    lines = [
        f"{figures['total']} questions: {figures['kept']} kept ({figures['corrected']} corrected), "
        f"{sum(removed.values())} removed, {figures['outstanding']} outstanding."
    ]
    if reasons:
        lines.append(f"Removed: {reasons}.")
    if figures["unusable"]:
        lines.append(
            f"{figures['unusable']} more fail the data checks, and are not put to review; "
            "`reelseek run curate` names them."
        )
    lines += _table(
        ("reviewer", "decided", "flagged", "blind answers", "match the label"),
        (
            (
                _name(row["reviewer"]),
                *(str(row[key]) for key in ("decided", "flagged", "blind_answers")),
                _figure(row["label_agreement"], ".1%"),
            )
            for row in figures["reviewers"]
        ),
    )
    lines += _table(
        ("pair", "shared", "same answer", "kappa"),
        (
            (
                " & ".join(map(_name, row["reviewers"])),
                str(row["shared"]),
                _figure(row["agreement"], ".1%"),
                _figure(row["kappa"], ".2f"),
            )
            for row in figures["pairs"]
        ),
    )
    return "\n".join(lines)


def _name(reviewer: str) -> str:
    return reviewer if reviewer.isprintable() else cells.shown(reviewer)


def _figure(value: float | None, layout: str) -> str:
    return "-" if value is None else format(value, layout)


def _table(header: Sequence[str], body: Iterable[Sequence[str]]) -> list[str]:
    if not (rows := list(body)):
        return []
    aligned = ["left", *["right"] * (len(header) - 1)]
    return ["", tabulate(rows, header, "plain", disable_numparse=True, colalign=aligned)]
