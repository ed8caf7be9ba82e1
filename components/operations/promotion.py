"""Moves the `champion` alias, forwards through the gate or back, and records why."""

import json
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from filelock import FileLock

from reelseek.components.config.settings import Promotion, Settings
from reelseek.components.config.workspace import LOCAL_FOLDER
from reelseek.components.errors import ReelseekError
from reelseek.components.operations import gate, records
from reelseek.components.operations.gate import GateCheck
from reelseek.components.operations.lineage import identity
from reelseek.components.tracking.champion import CHAMPION, Champion, champion_of
from reelseek.components.tracking.runs import Run, tracked
from reelseek.components.tracking.versions import Registered, Version, registered

MAX_REASON = 2000
_LONGEST_TAG = 5000
Verdict = Literal["promoted", "forced", "refused", "unchanged", "restored"]


@dataclass(frozen=True)
class PromotionDecision:
    decision: Verdict
    version: str
    champion: str | None
    """After the decision."""
    previous: str | None
    reasons: list[str]
    alias: str = CHAMPION
    """What the registry calls this workspace's champion."""

    @property
    def headline(self) -> str:
        was = f", in place of version {self.previous}" if self.previous else ""
        stays = f"Version {self.champion} stays champion" if self.champion else "None is champion"
        return {
            "refused": f"Refused version {self.version}. {stays}.",
            "unchanged": f"Version {self.version} is the champion already.",
            "restored": f"Version {self.version} is the champion again{was}.",
        }.get(self.decision, f"Version {self.version} is the champion now{was}.")

    def __str__(self) -> str:
        lines = [self.headline, *(f"  {reason}" for reason in self.reasons)]
        if self.alias != CHAMPION:
            lines.append(f"Outside this workspace, its champion's alias is @{self.alias}.")
        return "\n".join(lines)


def decide(
    root: Path,
    settings: Settings,
    wanted: str | None,
    force: bool = False,
    reason: str = "",
    rollback: bool = False,
) -> PromotionDecision:
    """Promotes or refuses the version `wanted`, or the workspace's model, and records why."""
    if rollback and (wanted or force):
        raise ReelseekError("A rollback goes to the previous champion: give no version or force.")
    if force and not reason.strip():
        raise ReelseekError('Forcing needs a reason, which is recorded: --force --reason "WHY".')
    if len(reason) > MAX_REASON:
        raise ReelseekError(f"The reason has over {MAX_REASON:,} characters. Shorten it.")
    given = [f"Reason given: {reason.strip()}"] if reason.strip() else []
    with FileLock(root / LOCAL_FOLDER / "promote.lock"), registered(root, settings) as model:
        champion = champion_of(model, root, settings.promotion.alias)
        former = champion.former()
        references: dict[str, str] = {}
        if rollback:
            decision = _roll_back(champion, former, given)
        else:
            candidate = (
                champion.resolve(wanted) if wanted else _workspace_version(model, root, settings)
            )
            decision, references = _promote(champion, candidate, settings.promotion, force, given)
            former += filter(None, [decision.previous])
        decision = replace(decision, alias=champion.alias)
        if decision.decision == "unchanged":
            return decision
        version = model.get(decision.version)
        params = version.params(settings, "promotion")
        # The alias moves last, so that it never moves without a record.
        with tracked(root, settings, "promote", params=params) as run:
            # Another workspace may share the registry, and MLflow cannot compare and swap.
            now = champion_of(model, root, settings.promotion.alias)
            if now != champion or getattr(now.current(), "number", None) != decision.previous:
                raise ReelseekError("The champion changed meanwhile. Try again.")
            _record(model, decision, run)
            if decision.decision != "refused":
                version.tag(references)
                champion.move(version.number, former)
    return decision


def _workspace_version(model: Registered, root: Path, settings: Settings) -> Version:
    remedy = "Run `reelseek run`, or name a version."
    try:
        hashes = identity(root, settings)
    except ReelseekError as error:
        raise ReelseekError(f"This workspace has no finished model. {remedy}") from error
    if not (version := model.tagged(hashes)):
        raise ReelseekError(f"This workspace's model is not registered. {remedy}")
    return version


def _against_baselines(candidate: Version, limits: Promotion) -> list[GateCheck]:
    if records.WITH_BASELINES not in candidate.tags:
        remedy = "Run the pipeline with its settings, or compare them yourself and use --force."
        reason = f"Version {candidate.number} has no baselines on record. {remedy}"
        return [GateCheck(limits.margin is None, reason)]
    record = records.read_record(candidate, records.WITH_BASELINES)
    first = GateCheck(True, "There is no champion yet, so it must not lose to its baselines.")
    return [first, *gate.against_baselines(record, limits)]


def _promote(
    champion: Champion, candidate: Version, limits: Promotion, force: bool, given: list[str]
) -> tuple[PromotionDecision, dict[str, str]]:
    """The decision, and the figures that later evaluations will be held to."""
    rival, number = champion.current(), candidate.number
    previous = rival.number if rival else None
    if previous == number:
        return PromotionDecision("unchanged", number, number, number, []), {}
    checks, references = [], {}
    try:
        references = records.reference_tags(record := records.read_record(candidate))
        checks += gate.floors(record, limits)
        if rival:
            theirs = records.read_record(rival, record.tag)
            checks += gate.against(record, theirs, limits)
        else:
            checks += _against_baselines(candidate, limits)
    except records.NoRecord as error:
        checks.append(GateCheck(False, str(error)))
    reasons, passed = [*map(str, checks), *given], all(check.passed for check in checks)
    if not (passed or force):
        return PromotionDecision("refused", number, previous, previous, reasons), {}
    verdict: Verdict = "promoted" if passed else "forced"
    return PromotionDecision(verdict, number, number, previous, reasons), references


def _roll_back(champion: Champion, former: list[str], given: list[str]) -> PromotionDecision:
    """Takes the last champion off `former`. Deleted versions are passed over."""
    model, current = champion.model, champion.current()
    previous = current.number if current else None
    while former:
        if (version := model.find(former.pop())) and version.number != previous:
            return PromotionDecision("restored", version.number, version.number, previous, given)
    raise ReelseekError(f"{model.name} has no earlier champion to go back to.")


def _record(model: Registered, decision: PromotionDecision, run: Run) -> None:
    """The version shows its latest decision, and the `promote` runs hold them all."""
    run.store.set_tag(run.id, "version", decision.version)
    run.store.set_tag(run.id, "decision", decision.decision)
    text = json.dumps({"format": 1, **vars(decision)}, indent=2, ensure_ascii=False)
    run.store.log_text(run.id, text, "decision.json")
    tags = {
        "promotion.time": datetime.now(UTC).isoformat(timespec="seconds"),
        "promotion.run": run.id,
    }
    verdicts: dict[str, str] = {decision.version: decision.decision}
    if decision.decision == "restored" and decision.previous:
        verdicts[decision.previous] = "rolled back"
    for number, verdict in verdicts.items():
        version, reasons = model.get(number), decision.reasons
        if decision.decision == "restored":  # No gate ran, so its last checks still stand.
            reasons = [*version.tags.get("promotion.reasons", "").splitlines(), *reasons]
        text = "\n".join(reasons)[-_LONGEST_TAG:]
        version.tag(tags | {"promotion.decision": verdict, "promotion.reasons": text})
