"""Executes one stage in this process, as `reelseek stage NAME` does on DVC's behalf."""

import json
import os
import resource
import shutil
import sys
import time
from pathlib import Path

from reelseek.components.config import params
from reelseek.components.config.settings import Settings
from reelseek.components.config.workspace import LOCAL_FOLDER, load_settings, usage_file
from reelseek.components.errors import ReelseekError
from reelseek.components.methods.purposes import with_method_file
from reelseek.components.models.toy.catalog import pretrain_if_needed
from reelseek.components.pipeline import fingerprint
from reelseek.components.pipeline.code_hash import code_hashes
from reelseek.components.pipeline.context import StageContext
from reelseek.components.pipeline.graph import Declaration, declarations
from reelseek.components.pipeline.stage_runs import remember_run
from reelseek.components.policies.spending import shared_ledger
from reelseek.components.runtime.files import write_json
from reelseek.components.runtime.hashing import digest
from reelseek.components.runtime.process import import_frozen
from reelseek.tasks.dvc import stage_outputs
from reelseek.tasks.dvc.stage_result import recording_result

USAGE_FORMAT = 1


def _peak_memory_bytes() -> int:
    """The peak memory of the largest single process: this one, or a child that has ended."""
    scopes = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    peak = max(resource.getrusage(scope).ru_maxrss for scope in scopes)
    return peak if sys.platform == "darwin" else peak * 1024


def _files_read(stage: Declaration, settings: Settings, root: Path) -> dict[str, str]:
    hashes = {dep: fingerprint.content(root / dep) for dep in stage.deps}
    uses_sources = stage.reads("data.sources") or stage.reads("video.fps")
    source_ids = fingerprint.sources(settings, root) if uses_sources else {}
    return hashes | fingerprint.inputs(stage, settings, root, source_ids)


def _refuse_old_fingerprint(stage: Declaration, files: dict[str, str], root: Path) -> None:
    """Raises if a video or model differs from the fingerprint, which DVC would record as used."""
    if (path := f"outputs/fingerprint/{stage.name}.json") in stage.deps:
        then = json.loads((root / path).read_bytes())["inputs"]
        now = {name: found for name, found in files.items() if name not in stage.deps}
        if changed := [name for name in then | now if then.get(name) != now.get(name)]:
            raise ReelseekError(
                f"{', '.join(changed)} changed after the fingerprint stage ran. "
                "`reelseek run` takes the change into account."
            )


def execute(root: Path, name: str) -> None:
    stages = declarations(root)
    if name not in stages:
        raise ReelseekError(f"{name!r} is not a stage. {params.suggestion(name, list(stages))}")
    with recording_result(root, name):
        _execute(root, name, stages)


def _execute(root: Path, name: str, stages: dict[str, Declaration]) -> None:
    started_s = time.monotonic()
    stage, settings = stages[name], load_settings(root)
    if missing := [dep for dep in stage.deps if not (root / dep).exists()]:
        raise ReelseekError(
            f"{name} needs {', '.join(missing)}. `reelseek run {name}` runs the earlier stages too."
        )
    values, files = params.flatten(stage.values(settings)), _files_read(stage, settings, root)
    _refuse_old_fingerprint(stage, files, root)
    key = digest([values, files, code_hashes(name)])
    progress = root / ".progress" / name / key
    context = StageContext(name, with_method_file(settings, root), root, progress)
    if name == "fingerprint":
        stage_outputs.refuse_foreign_files(root, stages.values())
    if stage.reads("model.name"):
        pretrain_if_needed(settings.model.name)
    with stage_outputs.replacing(root, stage):
        context.progress.mkdir(parents=True, exist_ok=True)
        # Every run of the pipeline starts with `fingerprint`. A stage run by hand is its own run.
        starts_run = name == "fingerprint" or "DVC_STAGE" not in os.environ
        with shared_ledger(root / LOCAL_FOLDER / "spending", fresh=starts_run):
            import_frozen(f"reelseek.components.stages.{name}").run(context)

        # DVC hashes a stage's inputs after it ends, and would record the outputs as made from them.
        files_now = _files_read(stage, settings, root)
        if files_now != files:
            shutil.rmtree(context.progress)  # It may mix the old content with the new.
        before, now = values | files, params.flatten(stage.values(load_settings(root))) | files_now
        if changed := [what for what in before | now if before.get(what) != now.get(what)]:
            stage_outputs.clear(root, stage)
            raise ReelseekError(
                f"{', '.join(changed)} changed while {name} was running, so its outputs were "
                "discarded. Run it again."
            )
    remember_run(context)
    shutil.rmtree(context.progress.parent)
    usage = {
        "format": USAGE_FORMAT,
        "wall_s": round(time.monotonic() - started_s, 3),
        "peak_memory_bytes": _peak_memory_bytes(),
    }
    write_json(usage_file(root, name), usage)
