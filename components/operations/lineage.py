"""What a version was made from: its data, DVC's hashes, its parameters and its code."""

import hashlib
import json
import logging
import subprocess
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from reelseek.components.config import params
from reelseek.components.config.settings import Settings
from reelseek.components.data.copies import find_known
from reelseek.components.data.samples import read_samples
from reelseek.components.errors import ReelseekError, first_few
from reelseek.components.evaluation.questions import Questions
from reelseek.components.operations.records import read_artifact
from reelseek.components.pipeline.graph import declarations
from reelseek.components.pipeline.stage_runs import page_of
from reelseek.components.runtime.hashing import content_id, digest
from reelseek.components.tracking.registry import current_model, model_hash
from reelseek.components.tracking.runs import Run, flow_run_tags
from reelseek.components.tracking.training_videos import IN_LINEAGE, training_videos
from reelseek.components.tracking.versions import Version, unless_missing
from reelseek.components.types import Sample

logger = logging.getLogger(__name__)


def _data_version(samples: Sequence[Sample]) -> str:
    """A hash of the questions, labels and videos' content, wherever the files are."""
    digest = hashlib.sha256()
    for sample in samples:
        files = {"video": content_id(sample.video), "subtitles": bool(sample.subtitles)}
        values = asdict(sample) | files
        for key in ("specification", "events_s", "window_s", "duration_s"):
            if values[key] is None:  # Registered models keep the version that they were given.
                del values[key]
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
                f"{first_few(changed)} changed after {name} ran, so the model is out of date and "
                "was not registered. Run again."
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
    # The validation questions choose among checkpoints, so their videos count too.
    sides = (root / "outputs" / "index" / f"{side}.jsonl" for side in ("train", "validation"))
    videos = {s.video for side in sides if side.exists() for s in read_samples(side)}
    for name in ("dvc.lock", "dvc.yaml", "params.yaml"):
        run.store.log_artifact(run.id, str(root / name), "lineage")
    run.store.log_dict(run.id, code, "lineage/code.json")
    run.store.log_text(run.id, json.dumps(sorted(set(map(content_id, videos)))), IN_LINEAGE)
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


def link_runs(root: Path, stages: Iterable[str], model: Version) -> None:
    """Links the version to the Prefect run and to its stages' runs, and those runs to it."""
    tags = flow_run_tags()
    links = {"Prefect": tags["prefect.flow_run_url"]} if "prefect.flow_run_url" in tags else {}
    for stage in stages:
        page = page_of(root, stage)
        run = page and unless_missing(model.store.get_run, page.rpartition("/")[2])
        if run and run.info.lifecycle_stage == "active":
            tags[f"run.{stage}"], links[run.info.run_name] = run.info.run_id, str(page)
            versions = [*run.data.tags.get("versions", "").split(), model.number]
            model.store.set_tag(run.info.run_id, "versions", " ".join(versions[-500:]))
    model.tag(tags)
    if links:
        listed = ", ".join(f"[{name}]({page})" for name, page in links.items())
        model.store.update_model_version(model.name, model.number, f"Made by: {listed}.")


def _training_videos(model: Version) -> dict[str, str]:
    """By content hash, the signature of each video that the version was trained on."""
    from mlflow.exceptions import MlflowException

    known = training_videos(str(model))
    try:
        listed = json.loads(read_artifact(model.store, model.run_id, IN_LINEAGE))
    except (MlflowException, OSError, ValueError):
        if known:
            return known
        raise ReelseekError(
            f"{model} has no readable {IN_LINEAGE}, so its scores may be on videos that it "
            "was trained on. Restore that file to its run, or register the model with "
            f"`reelseek run`. `reelseek eval --model {model}` scores it without recording a result."
        ) from None
    return dict.fromkeys(listed, "") | known


def trained_on(model: Version, name: str, questions: Questions) -> list[str]:
    """The questions about its own training videos, which a later split or set may hold."""
    known = _training_videos(model)
    videos = dict.fromkeys(s.video for s in questions.samples if s.video not in questions.missing)
    if shared := {video: Path(video).name for video in find_known(videos, known)}:
        logger.warning(
            "%s was trained on %d of the %d videos in %s, so its score there is too high: %s.",
            *(model, len(shared), len(videos), name, first_few(list(shared.values()))),
        )
    return [sample.id for sample in questions.samples if sample.video in shared]
