"""Evaluates a registered version on today's sets. It takes no lock that a training run holds."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from reelseek.components.config.overrides import overridden
from reelseek.components.config.settings import Settings
from reelseek.components.config.workspace import LOCAL_FOLDER
from reelseek.components.errors import ReelseekError
from reelseek.components.evaluation import runner, suites
from reelseek.components.metrics.text import percent, results_table
from reelseek.components.models.manifest import own_manifest
from reelseek.components.operations import records
from reelseek.components.operations.gate import ROUNDING, recall_floors
from reelseek.components.operations.kept_split import current_split
from reelseek.components.operations.lineage import trained_on
from reelseek.components.pipeline.code_hash import code_hashes
from reelseek.components.policies.api import usage
from reelseek.components.rewards.judge import load_judge
from reelseek.components.runtime.hashing import digest
from reelseek.components.runtime.locks import try_lock
from reelseek.components.tracking.champion import champion_of
from reelseek.components.tracking.registry import local_reference
from reelseek.components.tracking.runs import Run, tracked
from reelseek.components.tracking.versions import Version, registered

FOLDER = Path(LOCAL_FOLDER, "reevaluate")
REPORT = FOLDER / "results" / "report.html"


class NothingToDo(ReelseekError):
    """There is no champion, or a re-evaluation is under way. A scheduled run is then skipped."""


@dataclass(frozen=True)
class ReevaluationResult:
    version: Version
    record: records.EvaluationRecord
    drops: list[str]
    is_champion: bool
    can_roll_back: bool
    below_floor: bool = False
    """Whether its recall is under the floor, which no new reference can mend."""

    @property
    def tables(self) -> str:
        label = f"v{self.version.number}"
        sets = self.record.sets.items()
        return "\n\n".join(f"{name}\n{results_table({label: one.metrics})}" for name, one in sets)

    @property
    def verdict(self) -> str:
        if not self.drops:
            return f"{self.version} has not dropped."
        accept = f"`reelseek reevaluate {self.version.number} --accept`"
        if not self.is_champion:
            advice = "It is not the champion, which stays as it is. Do not promote it"
        elif self.can_roll_back:
            advice = "Go back with `reelseek promote --rollback`"
        else:
            advice = "Promote another version"
        remedy = f"{advice}, or take these figures as the new reference with {accept}."
        if self.below_floor:
            remedy = f"{advice}, or lower promotion.min_event_recall."
        return "\n".join([f"{self.version} has dropped.", *(f"  {d}" for d in self.drops), remedy])


def drops(reference: dict[str, str], now: dict[str, str], max_drop: float) -> list[str]:
    """In words, each of the `records.reference_tags` that has fallen by over `max_drop`."""
    pairs = {key: (float(reference[key]), float(now[key])) for key in now if key in reference}
    return [
        f"{key.removeprefix('reference.').replace('.', ': ')} fell from {percent(then)} to "
        f"{percent(value)}; reevaluation.max_drop allows {100 * max_drop:.1f} points."
        for key, (then, value) in pairs.items()
        if then - value > max_drop + ROUNDING
    ]


def reevaluate(
    root: Path, settings: Settings, wanted: str | None = None, accept: bool = False
) -> ReevaluationResult:
    """Evaluates `wanted`, or the champion, and records it. `root` must be the current folder."""
    busy = NothingToDo("Another re-evaluation is running in this workspace.")
    with try_lock(root / FOLDER / "lock", root / FOLDER, busy), registered(root, settings) as model:
        champion = champion_of(model, root, settings.promotion.alias)
        version = champion.resolve(wanted) if wanted else champion.current()
        if version is None:
            raise NothingToDo("There is no champion yet. Name one with `reelseek promote`.")
        params = version.params(settings, "evaluation", "judge", "api", "reevaluation")
        with tracked(root, settings, "reevaluate", params=params) as run:
            run.store.set_tag(run.id, "version", version.number)
            record = _evaluate(root, settings, version, run)
            now = records.reference_tags(record)
            fallen = [] if accept else drops(version.tags, now, settings.reevaluation.max_drop)
            low = [c.reason for c in recall_floors(record, settings.promotion) if not c.passed]
            fallen += low
            fresh = {key: value for key, value in now.items() if accept or key not in version.tags}
            status = {"reevaluation.status": "dropped" if fallen else "ok"}
            version.tag(records.log_record(record, run) | fresh | status)
            _extend_history(version, now)
            shutil.rmtree(root / FOLDER / "progress")
        if fallen:
            run.store.set_tag(run.id, "drops", "\n".join(fallen)[:5000])
            run.store.set_terminated(run.id, "FAILED")
        is_champion = getattr(champion.current(), "number", None) == version.number
        return ReevaluationResult(
            version, record, fallen, is_champion, bool(champion.former()), bool(low)
        )


def _evaluate(
    root: Path, settings: Settings, version: Version, run: Run
) -> records.EvaluationRecord:
    folder, name = Path(local_reference(str(version))), f"version-{version.number}"
    # It stays off Ray, whose workers a run may hold for hours, or need at any moment.
    settings = overridden(own_manifest(folder).apply_to(settings), [("compute.ray", None)])
    out = root / REPORT.parent
    sets = [
        suites.held_out(current_split(root), settings, root),
        *suites.named_sets(settings, root),
    ]
    seen = {suite.name: trained_on(version, suite.name, suite.questions) for suite in sets}
    candidate = suites.candidate_in(folder, settings, name)
    # Only an interrupted evaluation leaves answers behind, and only its like resumes from them.
    made = runner.provenance(candidate, subtitles=True).flat()
    progress = root / FOLDER / "progress" / digest([made, code_hashes("evaluate")])
    shutil.rmtree(out, ignore_errors=True)
    suites.evaluate_on(sets, candidate, out, progress, load_judge(settings))
    for suite in sets:
        place = suites.folder_of(suite.name)
        suite.write_report(page := out / place / "report.html", settings)
        run.store.log_artifact(run.id, str(page), place.as_posix() if place.parts else None)
    run.log_metrics(usage())
    record = records.record_in(out, name, [suite.name for suite in sets[1:]])
    for set_name, result in record.sets.items():
        result.trained_on = seen[set_name]
    return record


def _extend_history(version: Version, figures: dict[str, str]) -> None:
    """Logs the figures as the next step of the version's run, where they make one curve."""
    run = Run(version.store, version.run_id)
    if not run.id or run.store.get_run(run.id).info.lifecycle_stage != "active":
        return
    step = int(version.tags.get("reevaluation.count", 0)) + 1
    renamed = {k.replace("reference", "reevaluation", 1): float(v) for k, v in figures.items()}
    run.log_metrics(renamed, step)
    version.tag({"reevaluation.count": str(step)})
