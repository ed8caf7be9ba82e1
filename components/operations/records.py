"""A version's evaluations. Each is a file in an MLflow run, which a tag on the version names."""

import json
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from reelseek.components.config.settings import Settings
from reelseek.components.errors import ReelseekError
from reelseek.components.evaluation.comparison import Outcome, read_outcomes
from reelseek.components.evaluation.provenance import read_provenance
from reelseek.components.evaluation.suites import HELD_OUT, folder_of
from reelseek.components.methods.presets import evaluated_models, phases_of
from reelseek.components.metrics.scores import flatten
from reelseek.components.runtime.hashing import digest
from reelseek.components.tracking.runs import Run
from reelseek.components.tracking.versions import Version
from reelseek.components.video.checkpoints import local_files, locate

NEWEST = "evaluation"
WITH_BASELINES = "evaluation.baselines"
_FILE = "evaluation.json"
_NO_CONDITION = {
    *("weights", "model", "method.name", "method.prompts", "method.prompt_style"),
    *("method.definition", "method.fidelity", "model.quantization"),
    *("release", "seed", "model.batch_size", "evaluation.attempts", "evaluation.temperature"),
}
"""What the model is, and what leaves a greedy score alone."""


class NoRecord(ReelseekError):
    pass


class SetResult(BaseModel):
    conditions: dict[str, Any]
    """The data's version, and the settings that two models must share to be compared."""
    metrics: dict[str, Any]
    outcomes: list[Outcome]
    trained_on: list[str] = []
    """Ids of the questions about videos that the version was trained on."""
    baselines: dict[str, list[Outcome]] = {}
    """How the baselines that were trained beside it did. A re-evaluation has none."""


class EvaluationRecord(BaseModel):
    format: Literal[1] = 1
    sets: dict[str, SetResult]

    @property
    def tag(self) -> str:
        """The tag that leads to this record. Records that can be compared have the same one."""
        return f"{NEWEST}.{digest({k: result.conditions for k, result in self.sets.items()})[:12]}"

    @property
    def digest(self) -> str:
        return digest(self.model_dump(mode="json"))

    @property
    def figures(self) -> dict[str, float]:
        named = {name: result.metrics for name, result in self.sets.items() if name != HELD_OUT}
        return flatten(self.sets[HELD_OUT].metrics | {"sets": named})


def _set_result(folder: Path) -> SetResult:
    made = read_provenance(folder)
    conditions = {key: value for key, value in made.flat().items() if key not in _NO_CONDITION}
    if local_files(encoder := conditions["encoder.name"]):
        conditions["encoder.name"] = locate(encoder).key
    return SetResult(
        conditions={"data version": made.data, **conditions},
        metrics=json.loads((folder / "metrics.json").read_bytes()),
        outcomes=read_outcomes(folder),
    )


def record_in(
    out: Path, model: str, named_sets: Iterable[str], baselines: Sequence[str] = ()
) -> EvaluationRecord:
    """The record of `model` and its baselines, from the folders that an evaluation wrote."""
    folders = {name: out / folder_of(name) for name in (HELD_OUT, *named_sets)}
    record = EvaluationRecord(
        sets={name: _set_result(folder / model) for name, folder in folders.items()}
    )
    for name, folder in folders.items():
        record.sets[name].baselines = {each: read_outcomes(folder / each) for each in baselines}
    return record


def workspace_record(root: Path, settings: Settings) -> EvaluationRecord:
    """The last run's evaluation of the workspace's model and of its baselines."""
    out, (*earlier, model) = root / "outputs" / "evaluate", evaluated_models(settings)
    # The models that no phase of the method made are its baselines.
    baselines = [name for name in earlier if name not in phases_of(settings)]
    sets = json.loads((out / "sets.json").read_bytes())
    return record_in(out, model, sets, [name for name in baselines if (out / name).is_dir()])


def log_record(record: EvaluationRecord, run: Run) -> dict[str, str]:
    """Logs the record in the run, and returns the tags that lead a version to it."""
    run.log_metrics(record.figures)
    run.store.log_text(run.id, record.model_dump_json(), _FILE)
    return {NEWEST: run.id, record.tag: run.id}


def read_artifact(store: Any, run_id: str, path: str) -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        return Path(store.download_artifacts(run_id, path, scratch)).read_bytes()


def read_record(version: Version, tag: str = NEWEST) -> EvaluationRecord:
    """The record that the version's `tag` leads to, or else its newest."""
    from mlflow.exceptions import MlflowException

    run_id = version.tags.get(tag) or version.tags.get(NEWEST)
    remedy = f"Run `reelseek reevaluate {version.number}`"
    if run_id is None:
        raise NoRecord(f"Version {version.number} has no evaluation on record. {remedy}.")
    try:
        return EvaluationRecord.model_validate_json(read_artifact(version.store, run_id, _FILE))
    except (MlflowException, OSError, ValidationError) as error:
        raise NoRecord(
            f"Version {version.number}'s {_FILE} cannot be read from the run {run_id}. {remedy} "
            "or, if a newer reelseek wrote it, upgrade."
        ) from error


def reference_tags(record: EvaluationRecord) -> dict[str, str]:
    """The figures against which later evaluations of the version are held."""
    return {
        f"reference.{name}.{figure}": repr(value)
        for name, result in record.sets.items()
        for figure, value in _watched(result.metrics).items()
        if value is not None
    }


def _watched(metrics: dict[str, Any]) -> dict[str, float | None]:
    recall = metrics.get("events", {}).get("recall")
    return {"accuracy": metrics["accuracy"], "coverage": metrics["coverage"], "recall": recall}
