"""Whether a candidate may replace the champion, from their evaluations alone."""

from dataclasses import dataclass

from reelseek.components.config.settings import Promotion
from reelseek.components.evaluation.comparison import paired, scored_in_both
from reelseek.components.evaluation.provenance import differences
from reelseek.components.evaluation.suites import HELD_OUT
from reelseek.components.metrics.scores import some
from reelseek.components.metrics.text import percent
from reelseek.components.operations.records import Record, SetResult

ROUNDING = 1e-9


@dataclass(frozen=True)
class Check:
    passed: bool
    reason: str

    def __str__(self) -> str:
        return f"{'pass' if self.passed else 'FAIL'}  {self.reason}"


def floors(candidate: Record, limits: Promotion) -> list[Check]:
    checks = []
    for figure in ("search_rate", "completeness"):
        value, floor = candidate.sets[HELD_OUT].metrics[figure], getattr(limits, f"min_{figure}")
        measured = "was not measured" if value is None else f"is {percent(value)}"
        reason = f"{figure.replace('_', ' ').capitalize()} {measured}"
        passed = (value or 0) >= floor - ROUNDING
        checks.append(Check(passed, f"{reason}; promotion.min_{figure} is {percent(floor)}."))
    return checks


def against(candidate: Record, champion: Record, limits: Promotion) -> list[Check]:
    if candidate.tag != champion.tag:
        return [Check(False, _mismatch(candidate, champion))]
    checks = [Check(True, "It was evaluated on the champion's data version and settings.")]
    for name, own in candidate.sets.items():
        checks += _on_set(name, own, champion.sets[name], limits.max_loss)
    return checks


def _mismatch(candidate: Record, champion: Record) -> str:
    changed = {}
    if candidate.sets.keys() != champion.sets.keys():
        changed["sets"] = [", ".join(own.sets) for own in (champion, candidate)]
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


def _on_set(name: str, candidate: SetResult, champion: SetResult, max_loss: float) -> list[Check]:
    if not candidate.outcomes and name != HELD_OUT:  # A benchmark that withholds its answers.
        return []
    checks, pairs = [], scored_in_both(champion.outcomes, candidate.outcomes)
    both = {one.id for one, _ in pairs}
    if lost := [
        one.id for one in champion.outcomes if one.right is not None and one.id not in both
    ]:
        reason = f"{name}: errors left {len(lost)} of the champion's questions unscored"
        checks.append(Check(False, f"{reason}: {some(lost)}. Evaluate it again."))
    known = {*candidate.trained_on, *champion.trained_on}
    if unfair := both & known:
        pairs = [pair for pair in pairs if pair[0].id not in known]
        reason = f"{len(unfair)} questions are left out, as one of the two trained on their videos"
        checks.append(Check(True, f"{name}: {reason}."))
    if not pairs:
        return [*checks, Check(False, f"{name}: no question is left to compare them on.")]
    result = paired(pairs)
    theirs, ours = map(percent, result["accuracy"])
    low, high = (f"{100 * bound:+.1f}" for bound in result["difference_interval"])
    reason = (
        f"{name}: {ours} against the champion's {theirs} on {len(pairs)} questions, "
        f"{100 * result['difference']:+.1f} points (95% interval {low} to {high}); "
        f"promotion.max_loss allows {100 * max_loss:.1f}."
    )
    return [*checks, Check(result["difference"] >= -max_loss - ROUNDING, reason)]
