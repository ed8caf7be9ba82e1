"""Whether a candidate may become the champion, from evaluations alone.

Against each rival it is a non-inferiority test: the 95% interval of the paired difference in
accuracy, resampled by video, must lie above minus the margin.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, log, log10
from statistics import NormalDist

from reelseek.components.config.settings import Promotion
from reelseek.components.errors import first_few
from reelseek.components.evaluation.comparison import Outcome, paired, scored_in_both
from reelseek.components.evaluation.provenance import differences
from reelseek.components.evaluation.suites import HELD_OUT
from reelseek.components.metrics.text import percent
from reelseek.components.operations.records import EvaluationRecord, SetResult

ROUNDING = 1e-9
_TAIL = 0.025
Pairs = Sequence[tuple[Outcome, Outcome]]
"""The rival's and the candidate's outcome on each question."""


@dataclass(frozen=True)
class GateCheck:
    passed: bool
    reason: str

    def __str__(self) -> str:
        return f"{'pass' if self.passed else 'FAIL'}  {self.reason}"


def _verification(outcomes: Sequence[Outcome], limits: Promotion) -> list[GateCheck]:
    """Checks that some held-out labels are verified, as a model's cannot vouch for a model."""
    scored = [one for one in outcomes if one.right is not None]
    if not (count := sum(one.unverified for one in scored)):
        return []
    reason = f"{count} of {len(scored)} held-out questions are a model's, and unverified"
    if limits.allow_unverified:
        return [GateCheck(True, f"{reason}; promotion.allow_unverified counts them.")]
    if count < len(scored):
        return [GateCheck(True, f"{reason}. The comparisons leave them out.")]
    remedy = "Review them and run again, or set promotion.allow_unverified."
    return [GateCheck(False, f"{reason}. {remedy}")]


def floors(candidate: EvaluationRecord, limits: Promotion) -> list[GateCheck]:
    checks = _verification(candidate.sets[HELD_OUT].outcomes, limits)
    for figure in ("search_rate", "completeness"):
        value, floor = candidate.sets[HELD_OUT].metrics[figure], getattr(limits, f"min_{figure}")
        measured = "was not measured" if value is None else f"is {percent(value)}"
        reason = f"{figure.replace('_', ' ').capitalize()} {measured}"
        passed = (value or 0) >= floor - ROUNDING
        checks.append(GateCheck(passed, f"{reason}; promotion.min_{figure} is {percent(floor)}."))
    return [*checks, *recall_floors(candidate, limits)]


def recall_floors(candidate: EvaluationRecord, limits: Promotion) -> list[GateCheck]:
    """One check for each set with events, where a model that always says none may be accurate."""
    floor = limits.min_event_recall
    return [
        GateCheck(
            events["recall"] >= floor - ROUNDING,
            f"{name}: it found {events['matched']} of {events['true']} events "
            f"({percent(events['recall'])}); promotion.min_event_recall is {percent(floor)}.",
        )
        for name, result in candidate.sets.items()
        if (events := result.metrics.get("events")) and events["true"]
    ]


def against(
    candidate: EvaluationRecord, champion: EvaluationRecord, limits: Promotion
) -> list[GateCheck]:
    if candidate.tag != champion.tag:
        return [GateCheck(False, _mismatch(candidate, champion))]
    checks = [GateCheck(True, "It was evaluated on the champion's data version and settings.")]
    for name, ours in candidate.sets.items():
        theirs = champion.sets[name]
        checks += _on_set(name, ours, "the champion", theirs.outcomes, theirs.trained_on, limits)
    return checks


def against_baselines(candidate: EvaluationRecord, limits: Promotion) -> list[GateCheck]:
    """The candidate against each baseline. Without a margin, these are shown and all pass."""
    checks = [
        check
        for name, ours in candidate.sets.items()
        for baseline, outcomes in ours.baselines.items()
        for check in _on_set(name, ours, baseline, outcomes, [], limits)
    ]
    if limits.margin is None:
        waived = " With promotion.margin null, that does not count."
        return [
            check if check.passed else GateCheck(True, check.reason + waived) for check in checks
        ]
    return checks


def _mismatch(candidate: EvaluationRecord, champion: EvaluationRecord) -> str:
    changed = {}
    if candidate.sets.keys() != champion.sets.keys():
        changed["sets"] = [", ".join(record.sets) for record in (champion, candidate)]
    for name in filter(champion.sets.__contains__, candidate.sets):
        found = differences(champion.sets[name].conditions, candidate.sets[name].conditions)
        if versions := found.pop("data version", None):
            changed[f"data version of {name}"] = [str(version)[:8] for version in versions]
        changed |= found
    listed = "; ".join(
        f"{key} is {new}, the champion's {old}" for key, (old, new) in changed.items()
    )
    return (
        f"It was not evaluated as the champion was: {listed}. Run `reelseek reevaluate` for "
        "whichever is out of date. Search settings that a model was trained with stay its own: "
        "if those differ, compare the two yourself and use --force."
    )


def _on_set(
    name: str,
    candidate: SetResult,
    rival: str,
    outcomes: Sequence[Outcome],
    rival_trained_on: Sequence[str],
    limits: Promotion,
) -> list[GateCheck]:
    if not candidate.outcomes and name != HELD_OUT:  # A benchmark that withholds its answers.
        return []
    checks, pairs = [], scored_in_both(outcomes, candidate.outcomes)
    both = {one.id for one, _ in pairs}
    if lost := [one.id for one in outcomes if one.right is not None and one.id not in both]:
        reason = f"{name}: errors left {len(lost)} of {rival}'s questions unscored"
        checks.append(GateCheck(False, f"{reason}: {first_few(lost)}. Evaluate it again."))
    known = {*candidate.trained_on, *rival_trained_on}
    if unfair := both & known:
        pairs = [pair for pair in pairs if pair[0].id not in known]
        reason = f"{len(unfair)} questions are left out, as one of the two trained on their videos"
        checks.append(GateCheck(True, f"{name}: {reason}."))
    if not limits.allow_unverified:
        pairs = [pair for pair in pairs if not pair[1].unverified]
    if not pairs:
        return [
            *checks,
            GateCheck(False, f"{name}: no question is left to compare it with {rival}."),
        ]
    return [*checks, _compare(name, rival, pairs, limits)]


def _compare(name: str, rival: str, pairs: Pairs, limits: Promotion) -> GateCheck:
    result = paired(pairs)
    theirs, ours = map(percent, result["accuracy"])
    gain, (low, high) = result["difference"], result["difference_interval"]
    figures = (
        f"{name}: {ours} against {rival}'s {theirs} on {len(pairs)} questions, "
        f"{100 * gain:+.1f} points (95% interval {100 * low:+.1f} to {100 * high:+.1f})"
    )
    if (lost := gain < -limits.max_loss - ROUNDING) or limits.margin is None:
        return GateCheck(
            not lost, f"{figures}; promotion.max_loss allows {100 * limits.max_loss:.1f}."
        )
    margin = limits.max_loss + limits.margin
    loss = f"a loss of {100 * margin:.1f} points (promotion.margin)"
    if low >= -margin - ROUNDING:
        return GateCheck(True, f"{figures}, which rules out {loss}.")
    remedy = "With no margin, no number of questions can show a tie."
    if gain + margin > ROUNDING:
        videos = videos_needed(pairs, margin)
        questions = _round_up(videos * len(pairs) / len({one.video for one, _ in pairs}))
        remedy = f"About {questions:,} questions on {_round_up(videos):,} videos would do."
    return GateCheck(False, f"{figures}. The set is too small to rule out {loss}. {remedy}")


def videos_needed(pairs: Pairs, margin: float) -> int:
    """How many such videos would lift the interval above `-margin`, at the same difference."""
    gains = defaultdict(list)
    for theirs, ours in pairs:
        gains[theirs.video].append(bool(ours.right) - bool(theirs.right))
    videos, mean = len(gains), sum(map(sum, gains.values())) / len(pairs)
    room = mean + margin
    spread = sum(((sum(video) - mean * len(video)) / len(pairs)) ** 2 for video in gains.values())
    if spread < ROUNDING**2:  # The interval then allows for lost videos that went unseen.
        needed = log(_TAIL) / log(1 - room / (1 + mean))
    else:  # The 2 is Guenther's correction from the normal distribution to Student's.
        needed = videos * spread * (NormalDist().inv_cdf(_TAIL) / room) ** 2 + 2
    return max(ceil(needed), videos + 1)


def _round_up(count: float) -> int:
    """The count, rounded up to two significant digits."""
    unit: int = 10 ** max(0, int(log10(count)) - 1)
    return ceil(count / unit) * unit
