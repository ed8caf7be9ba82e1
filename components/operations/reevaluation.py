"""Evaluates a registered version on today's sets. It takes no lock that a training run holds."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from reelseek.components.config.settings import Settings
from reelseek.components.config.workspace import LOCAL_FOLDER
from reelseek.components.errors import ReelseekError
from reelseek.components.evaluation import runner, suites
from reelseek.components.metrics.text import percent, results_table
from reelseek.components.models.manifest import own_manifest
from reelseek.components.operations import records
from reelseek.components.operations.gate import ROUNDING
from reelseek.components.operations.kept_split import current_split
from reelseek.components.operations.lineage import trained_on
from reelseek.components.operations.versions import CHAMPION, Version, registered
from reelseek.components.pipeline.code_hash import code_hashes
from reelseek.components.policies.api import usage
from reelseek.components.rewards.judge import load_judge
from reelseek.components.runtime.hashing import digest
from reelseek.components.runtime.locks import try_lock
from reelseek.components.tracking.registry import local_reference
from reelseek.components.tracking.runs import Run, tracked

FOLDER = Path(LOCAL_FOLDER, "reevaluate")
REPORT = FOLDER / "results" / "report.html"


class NothingToDo(ReelseekError):
    """To a schedule, this is no failure."""


@dataclass(frozen=True)
class Reevaluation:
    version: Version
    record: records.Record
    drops: list[str]

    @property
    def tables(self) -> str:
        label = f"v{self.version.number}"
        sets = self.record.sets.items()
        return "\n\n".join(f"{name}\n{results_table({label: own.metrics})}" for name, own in sets)

    @property
    def verdict(self) -> str:
        if not self.drops:
            return f"{self.version} has not dropped."
        remedy = (
            "Go back with `reelseek promote --rollback`, or take these figures as the new "
            f"reference with `reelseek reevaluate {self.version.number} --accept`."
        )
        return "\n".join([f"{self.version} has dropped.", *(f"  {d}" for d in self.drops), remedy])


def drops(reference: dict[str, str], now: dict[str, str], max_drop: float) -> list[str]:
    """Both are as `records.reference_tags` gives them."""
    pairs = {key: (float(reference[key]), float(now[key])) for key in now if key in reference}
    return [
        f"{key.removeprefix('reference.').replace('.', ': ')} fell from {percent(then)} to "
        f"{percent(value)}; reevaluation.max_drop allows {100 * max_drop:.1f} points."
        for key, (then, value) in pairs.items()
        if then - value > max_drop + ROUNDING
    ]


def reevaluate(
    root: Path, settings: Settings, wanted: str | None = None, accept: bool = False
) -> Reevaluation:
    """Call it with the workspace as the current folder."""
    busy = NothingToDo("Another re-evaluation is running in this workspace.")
    with try_lock(root / FOLDER / "lock", root / FOLDER, busy), registered(root, settings) as model:
        version = model.get(wanted) if wanted else model.find(CHAMPION)
        if version is None:
            raise NothingToDo("There is no champion yet. Name one with `reelseek promote`.")
        with tracked(root, settings, "reevaluate") as run:
            run.store.set_tag(run.id, "version", version.number)
            record = _evaluate(root, settings, version, run)
            now = records.reference_tags(record)
            fallen = [] if accept else drops(version.tags, now, settings.reevaluation.max_drop)
            fresh = {key: value for key, value in now.items() if accept or key not in version.tags}
            status = {"reevaluation.status": "dropped" if fallen else "ok"}
            version.tag(records.log_record(record, run) | fresh | status)
            _extend_history(version, now)
            shutil.rmtree(root / FOLDER / "progress")
        if fallen:
            run.store.set_tag(run.id, "drops", "\n".join(fallen)[:5000])
            run.store.set_terminated(run.id, "FAILED")
    return Reevaluation(version, record, fallen)


def _evaluate(root: Path, settings: Settings, version: Version, run: Run) -> records.Record:
    folder, name = Path(local_reference(str(version))), f"version-{version.number}"
    settings, out = _settings_of(folder, settings), root / REPORT.parent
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
    for own, result in record.sets.items():
        result.trained_on = seen[own]
    return record


def _settings_of(model: Path, workspace: Settings) -> Settings:
    """It stays off Ray, whose workers a run may hold for hours, or need at any moment."""
    own = own_manifest(model).apply_to(workspace)
    sections = {
        "model": own.model.model_copy(update={"batch_size": workspace.model.batch_size}),
        "compute": own.compute.model_copy(update={"ray": None}),
    }
    return own.model_copy(update=sections)


def _extend_history(version: Version, figures: dict[str, str]) -> None:
    """In the version's own run, they make one curve over time."""
    own = Run(version.store, version.run_id)
    if not own.id or own.store.get_run(own.id).info.lifecycle_stage != "active":
        return
    step = int(version.tags.get("reevaluation.count", 0)) + 1
    renamed = {k.replace("reference", "reevaluation", 1): float(v) for k, v in figures.items()}
    own.log_metrics(renamed, step)
    version.tag({"reevaluation.count": str(step)})
