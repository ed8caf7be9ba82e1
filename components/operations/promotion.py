"""Moves the `champion` alias, forwards through the gate or back, and records why."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from filelock import FileLock

from reelseek.components.config.settings import Promotion, Settings
from reelseek.components.config.workspace import LOCAL_FOLDER
from reelseek.components.errors import ReelseekError
from reelseek.components.operations import gate, records
from reelseek.components.operations.gate import Check
from reelseek.components.operations.lineage import identity
from reelseek.components.operations.versions import CHAMPION, Registered, Version, registered
from reelseek.components.tracking.runs import Run, tracked

MAX_REASON = 2000
_FORMER = "former_champions"
_FORMER_KEPT = 500
Verdict = Literal["promoted", "forced", "refused", "unchanged", "restored"]


@dataclass(frozen=True)
class Decision:
    decision: Verdict
    version: str
    champion: str | None
    """After the decision."""
    previous: str | None
    reasons: list[str]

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
        return "\n".join([self.headline, *(f"  {reason}" for reason in self.reasons)])


def decide(
    root: Path,
    settings: Settings,
    wanted: str | None,
    force: bool = False,
    reason: str = "",
    rollback: bool = False,
) -> Decision:
    """Without `wanted`, the candidate is the workspace's model."""
    if rollback and (wanted or force):
        raise ReelseekError("A rollback goes to the previous champion: give no version or force.")
    if force and not reason.strip():
        raise ReelseekError('Forcing needs a reason, which is recorded: --force --reason "WHY".')
    if len(reason) > MAX_REASON:
        raise ReelseekError(f"The reason has over {MAX_REASON:,} characters. Shorten it.")
    given = [f"Reason given: {reason.strip()}"] if reason.strip() else []
    with FileLock(root / LOCAL_FOLDER / "promote.lock"), registered(root, settings) as model:
        former = model.tags.get(_FORMER, "").split()
        references: dict[str, str] = {}
        if rollback:
            decision = _roll_back(model, former, given)
        else:
            candidate = model.get(wanted) if wanted else _own_version(model, root, settings)
            decision, references = _promote(model, candidate, settings, force, given)
            former += filter(None, [decision.previous])
        if decision.decision == "unchanged":
            return decision
        # The alias moves last, so that it never moves without a record.
        with tracked(root, settings, "promote") as run:
            # Another workspace may share the registry, and MLflow cannot compare and swap.
            if getattr(model.find(CHAMPION), "number", None) != decision.previous:
                raise ReelseekError("The champion changed meanwhile. Try again.")
            _record(model, decision, run)
            if decision.decision != "refused":
                model.get(decision.version).tag(references)
                model.store.set_registered_model_alias(model.name, CHAMPION, decision.version)
                kept = " ".join(former[-_FORMER_KEPT:])
                model.store.set_registered_model_tag(model.name, _FORMER, kept)
    return decision


def _own_version(model: Registered, root: Path, settings: Settings) -> Version:
    remedy = "Run `reelseek run`, or name a version."
    try:
        hashes = identity(root, settings)
    except ReelseekError as error:
        raise ReelseekError(f"This workspace has no finished model. {remedy}") from error
    if not (version := model.tagged(hashes)):
        raise ReelseekError(f"This workspace's model is not registered. {remedy}")
    return version


def _against(record: records.Record, champion: Version | None, limits: Promotion) -> list[Check]:
    if champion is None:
        return [Check(True, "There is no champion yet, so the floors decide.")]
    return gate.against(record, records.read_record(champion, like=record), limits)


def _promote(
    model: Registered, candidate: Version, settings: Settings, force: bool, given: list[str]
) -> tuple[Decision, dict[str, str]]:
    """Also the figures that later evaluations will be held to."""
    champion, number = model.find(CHAMPION), candidate.number
    previous = champion.number if champion else None
    if previous == number:
        return Decision("unchanged", number, number, number, []), {}
    checks, references = [], {}
    try:
        references = records.reference_tags(record := records.read_record(candidate))
        checks += gate.floors(record, settings.promotion)
        checks += _against(record, champion, settings.promotion)
    except records.NoRecord as error:
        checks.append(Check(False, str(error)))
    reasons, passed = [*map(str, checks), *given], all(check.passed for check in checks)
    if not (passed or force):
        return Decision("refused", number, previous, previous, reasons), {}
    verdict: Verdict = "promoted" if passed else "forced"
    return Decision(verdict, number, number, previous, reasons), references


def _roll_back(model: Registered, former: list[str], given: list[str]) -> Decision:
    """Takes the last champion off `former`. Deleted versions are passed over."""
    champion = model.find(CHAMPION)
    previous = champion.number if champion else None
    while former:
        if (version := model.find(former.pop())) and version.number != previous:
            return Decision("restored", version.number, version.number, previous, given)
    raise ReelseekError(f"{model.name} has no earlier champion to go back to.")


def _record(model: Registered, decision: Decision, run: Run) -> None:
    """The version shows its latest decision, and the `promote` runs hold them all."""
    run.store.set_tag(run.id, "version", decision.version)
    run.store.set_tag(run.id, "decision", decision.decision)
    text = json.dumps({"format": 1, **vars(decision)}, indent=2, ensure_ascii=False)
    run.store.log_text(run.id, text, "decision.json")
    tags = {
        "promotion.decision": decision.decision,
        "promotion.reasons": "\n".join(decision.reasons),
        "promotion.time": datetime.now(UTC).isoformat(timespec="seconds"),
        "promotion.run": run.id,
    }
    model.get(decision.version).tag(tags)
    if decision.decision == "restored" and decision.previous:
        model.get(decision.previous).tag(tags | {"promotion.decision": "rolled back"})
