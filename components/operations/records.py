"""A version's evaluations. Each is a file in an MLflow run, which a tag on the version names."""

import json
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from reelseek.components.errors import ReelseekError
from reelseek.components.evaluation.comparison import Outcome, read_outcomes
from reelseek.components.evaluation.provenance import read_provenance
from reelseek.components.evaluation.suites import HELD_OUT, folder_of
from reelseek.components.metrics.scores import flatten
from reelseek.components.operations.versions import Version
from reelseek.components.runtime.hashing import digest
from reelseek.components.tracking.runs import Run
from reelseek.components.video.checkpoints import local_files, locate

NEWEST = "evaluation"
_FILE = "evaluation.json"
_NO_CONDITION = {
    *("weights", "model", "method.name", "method.prompts", "method.prompt_style"),
    *("method.definition", "method.fidelity"),
    *("release", "seed", "model.batch_size", "evaluation.attempts", "evaluation.temperature"),
}
"""What the model is, and what leaves a greedy score alone."""
WATCHED = ("accuracy", "coverage")


class NoRecord(ReelseekError):
    pass


class SetResult(BaseModel):
    conditions: dict[str, Any]
    """The data's version, and the settings that two models must share to be compared."""
    metrics: dict[str, Any]
    outcomes: list[Outcome]
    trained_on: list[str] = []
    """Ids of the questions about videos that the version was trained on."""


class Record(BaseModel):
    format: Literal[1] = 1
    sets: dict[str, SetResult]

    @property
    def tag(self) -> str:
        """The same for any two records that can be compared."""
        return f"{NEWEST}.{digest({k: own.conditions for k, own in self.sets.items()})[:12]}"

    @property
    def figures(self) -> dict[str, float]:
        named = {name: own.metrics for name, own in self.sets.items() if name != HELD_OUT}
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


def record_in(out: Path, model: str, named_sets: Iterable[str]) -> Record:
    """From the folders that an evaluation wrote."""
    names = (HELD_OUT, *named_sets)
    return Record(sets={name: _set_result(out / folder_of(name) / model) for name in names})


def log_record(record: Record, run: Run) -> dict[str, str]:
    """Returns the tags that lead to it."""
    run.log_metrics(record.figures)
    run.store.log_text(run.id, record.model_dump_json(), _FILE)
    return {NEWEST: run.id, record.tag: run.id}


def read_artifact(store: Any, run_id: str, path: str) -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        return Path(store.download_artifacts(run_id, path, scratch)).read_bytes()


def read_record(version: Version, like: Record | None = None) -> Record:
    """The newest that can be compared with `like`, or else the newest of all."""
    from mlflow.exceptions import MlflowException

    run_id = version.tags.get(like.tag if like else NEWEST) or version.tags.get(NEWEST)
    remedy = f"Run `reelseek reevaluate {version.number}`"
    if run_id is None:
        raise NoRecord(f"Version {version.number} has no evaluation on record. {remedy}.")
    try:
        return Record.model_validate_json(read_artifact(version.store, run_id, _FILE))
    except (MlflowException, OSError, ValidationError) as error:
        raise NoRecord(
            f"Version {version.number}'s {_FILE} cannot be read from the run {run_id}. {remedy} "
            "or, if a newer reelseek wrote it, upgrade."
        ) from error


def reference_tags(record: Record) -> dict[str, str]:
    """The figures against which later evaluations of the version are held."""
    return {
        f"reference.{name}.{figure}": repr(own.metrics[figure])
        for name, own in record.sets.items()
        for figure in WATCHED
        if own.metrics[figure] is not None
    }
