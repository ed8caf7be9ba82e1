"""What a version was made from: its data, DVC's hashes, its parameters and its code."""

import hashlib
import json
import logging
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from reelseek.components.config import params
from reelseek.components.config.settings import Settings
from reelseek.components.data.samples import read_samples
from reelseek.components.errors import ReelseekError
from reelseek.components.evaluation.questions import Questions
from reelseek.components.metrics.scores import some
from reelseek.components.operations.records import read_artifact
from reelseek.components.operations.versions import Version
from reelseek.components.pipeline.graph import declarations
from reelseek.components.runtime.hashing import content_id, digest
from reelseek.components.tracking.registry import current_model, model_hash
from reelseek.components.tracking.runs import Run
from reelseek.components.types import Sample

_TRAINING_VIDEOS = "lineage/training_videos.json"
logger = logging.getLogger(__name__)


def _data_version(samples: Sequence[Sample]) -> str:
    """Follows the questions, labels and videos' content, and not where the files are."""
    digest = hashlib.sha256()
    for sample in samples:
        files = {"video": content_id(sample.video), "subtitles": bool(sample.subtitles)}
        values = asdict(sample) | files
        if not sample.specification:  # Registered models keep the version that they were given.
            del values["specification"]
        digest.update(json.dumps(values, sort_keys=True).encode())
    return digest.hexdigest()[:32]


def identity(root: Path, settings: Settings) -> dict[str, str]:
    """The tags by which the workspace's model is found in the registry."""
    curated = root / "outputs" / "curate"
    return {
        "model_hash": model_hash(current_model(root, settings)),
        "data_version": _data_version(read_samples(curated / "train.jsonl")),
        "test_data_version": _data_version(read_samples(curated / "test.jsonl")),
    }


def locked_stages(root: Path, but: str) -> dict[str, Any]:
    """dvc.lock's entries, once it is sure that params.yaml still describes the outputs."""
    lock = root / "dvc.lock"
    entries = params.read(lock).get("stages", {}) if lock.exists() else {}
    now, stages = params.flatten(params.read(root / "params.yaml")), {}
    for name in declarations(root):
        if name == but:
            continue
        if name not in entries:
            raise ReelseekError(f"dvc.lock has no record of {name}. Run `reelseek run`.")
        stages[name] = entries[name]
        then = params.flatten(entries[name].get("params", {}).get("params.yaml", {}))
        if changed := [key for key, value in then.items() if now.get(key) != value]:
            raise ReelseekError(
                f"{some(changed)} changed after {name} ran, so the model is out of date and was "
                "not registered. Run again."
            )
    return stages


def _git_commit(root: Path) -> dict[str, str]:
    command = ["git", "describe", "--always", "--abbrev=40", "--dirty", "--exclude=*"]
    with suppress(OSError, subprocess.CalledProcessError):
        found = subprocess.run(command, cwd=root, capture_output=True, text=True, check=True)
        return {"git_commit": found.stdout.strip()}
    return {}


def log_lineage(root: Path, stages: dict[str, Any], run: Run) -> dict[str, str]:
    """Puts the files in the run, and returns the version's tags."""
    prints = sorted((root / "outputs" / "fingerprint").glob("*.json"))
    code = {path.stem: json.loads(path.read_bytes())["code"] for path in prints}
    trained_on = {s.video for s in read_samples(root / "outputs" / "index" / "train.jsonl")}
    for name in ("dvc.lock", "dvc.yaml", "params.yaml"):
        run.store.log_artifact(run.id, str(root / name), "lineage")
    run.store.log_dict(run.id, code, "lineage/code.json")
    run.store.log_text(run.id, json.dumps(sorted(map(content_id, trained_on))), _TRAINING_VIDEOS)
    return {
        "reelseek_version": version("reelseek"),
        "code_version": digest(code),
        **_git_commit(root),
        **{
            f"dvc.{name}": out["md5"]
            for name, stage in stages.items()
            for out in stage.get("outs", [])
            if out["path"] == f"outputs/{name}" and "md5" in out
        },
    }


def trained_on(model: Version, name: str, questions: Questions) -> list[str]:
    """The questions about its own training videos, which a later split or set may hold."""
    if "code_version" not in model.tags:
        return []
    known = set(json.loads(read_artifact(model.store, model.run_id, _TRAINING_VIDEOS)))
    videos = dict.fromkeys(s.video for s in questions.samples if s.video not in questions.missing)
    if shared := {video: Path(video).name for video in videos if content_id(video) in known}:
        logger.warning(
            "%s was trained on %d of the %d videos in %s, so its score there is too high: %s.",
            *(model, len(shared), len(videos), name, some(list(shared.values()))),
        )
    return [sample.id for sample in questions.samples if sample.video in shared]
