"""Moves the `champion` alias, forwards through the gate or back, and records why."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from filelock import FileLock

from reelseek.components.errors import ReelseekError
from reelseek.components.operations import gate, records
from reelseek.components.operations.lineage import identity
from reelseek.components.operations.versions import CHAMPION, Registered, Version, registered
from reelseek.components.settings import Settings
from reelseek.components.tracking import tracked
from reelseek.components.workspace import LOCAL_FOLDER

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
        if rollback:
            decision = _roll_back(model, given)
        else:
            candidate = model.get(wanted) if wanted else _own_version(model, root, settings)
            decision = _promote(model, candidate, settings, force, given)
        if decision.decision != "unchanged":
            _record(root, settings, model, decision)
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


def _unevaluated(version: Version) -> gate.Check:
    remedy = f"Run `reelseek reevaluate {version.number}`."
    return gate.Check(False, f"Version {version.number} has no evaluation on record. {remedy}")


def _checks(
    record: records.Record, champion: Version | None, settings: Settings
) -> list[gate.Check]:
    checks = gate.floors(record, settings.promotion)
    if champion is None:
        return [*checks, gate.Check(True, "There is no champion yet, so the floors decide.")]
    theirs = records.read_record(champion, record.tag) or records.read_record(champion)
    if theirs is None:
        return [*checks, _unevaluated(champion)]
    return [*checks, *gate.against(record, theirs, settings.promotion)]


def _promote(
    model: Registered, candidate: Version, settings: Settings, force: bool, given: list[str]
) -> Decision:
    champion = model.find(CHAMPION)
    previous = champion.number if champion else None
    if previous == candidate.number:
        return Decision("unchanged", previous, previous, previous, [])
    record = records.read_record(candidate)
    checks = _checks(record, champion, settings) if record else [_unevaluated(candidate)]
    reasons, passed = [*map(str, checks), *given], all(check.passed for check in checks)
    if not (passed or force):
        return Decision("refused", candidate.number, previous, previous, reasons)
    verdict: Verdict = "promoted" if passed else "forced"
    decision = Decision(verdict, candidate.number, candidate.number, previous, reasons)
    _move(model, decision, [*_former(model), *filter(None, [previous])])
    candidate.tag(records.reference_tags(record) if record else {})
    return decision


def _roll_back(model: Registered, given: list[str]) -> Decision:
    """Each call goes back one more champion. Deleted versions are passed over."""
    champion, former = model.find(CHAMPION), _former(model)
    previous = champion.number if champion else None
    while former:
        if (version := model.find(former.pop())) and version.number != previous:
            decision = Decision("restored", version.number, version.number, previous, given)
            _move(model, decision, former)
            return decision
    raise ReelseekError(f"{model.name} has no earlier champion to go back to.")


def _former(model: Registered) -> list[str]:
    return model.tags.get(_FORMER, "").split()


def _move(model: Registered, decision: Decision, former: list[str]) -> None:
    # Another workspace may share the registry, and MLflow cannot compare and swap.
    if getattr(model.find(CHAMPION), "number", None) != decision.previous:
        raise ReelseekError("The champion changed meanwhile, so nothing was moved. Try again.")
    model.store.set_registered_model_alias(model.name, CHAMPION, decision.version)
    model.store.set_registered_model_tag(model.name, _FORMER, " ".join(former[-_FORMER_KEPT:]))


def _record(root: Path, settings: Settings, model: Registered, decision: Decision) -> None:
    """The version shows its latest decision, and the `promote` runs hold them all."""
    tags = {
        "promotion.decision": decision.decision,
        "promotion.reasons": "\n".join(decision.reasons),
        "promotion.time": datetime.now(UTC).isoformat(timespec="seconds"),
    }
    with tracked(root, settings, "promote") as run:
        run.store.set_tag(run.id, "version", decision.version)
        run.store.set_tag(run.id, "decision", decision.decision)
        text = json.dumps({"format": 1, **vars(decision)}, indent=2, ensure_ascii=False)
        run.store.log_text(run.id, text, "decision.json")
    model.get(decision.version).tag(tags := tags | {"promotion.run": run.id})
    if decision.decision == "restored" and decision.previous:
        model.get(decision.previous).tag(tags | {"promotion.decision": "rolled back"})
