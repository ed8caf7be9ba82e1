"""MLflow runs. The store is mlruns/ in the workspace, unless MLFLOW_TRACKING_URI names another."""

import json
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reelseek.components import telemetry
from reelseek.components.context import StageContext
from reelseek.components.errors import ReelseekError
from reelseek.components.files import write_text
from reelseek.components.params import flatten

if TYPE_CHECKING:
    from mlflow import MlflowClient

_LOCAL_STORE = "REELSEEK_LOCAL_MLFLOW_URI"


def external_uri() -> str | None:
    """The user's own store, if any. MLflow copies `use_store`'s choice into the same variable."""
    uri = os.environ.get("MLFLOW_TRACKING_URI")
    return uri if uri and uri != os.environ.get(_LOCAL_STORE) else None


def store_uri(root: Path) -> str:
    return external_uri() or f"sqlite:///{root.resolve()}/mlruns/mlflow.db"


def client(root: Path) -> "MlflowClient":
    telemetry.switch_off()
    from mlflow import MlflowClient

    if not external_uri():
        (root / "mlruns").mkdir(exist_ok=True)
    uri = store_uri(root)
    return MlflowClient(tracking_uri=uri, registry_uri=uri)


def use_store(root: Path) -> None:
    """Points MLflow's module-level functions, and so `models:/` references, at the store."""
    telemetry.switch_off()
    import mlflow

    uri = store_uri(root)
    if not external_uri():
        (root / "mlruns").mkdir(exist_ok=True)
        os.environ[_LOCAL_STORE] = uri
    mlflow.set_tracking_uri(uri)
    mlflow.set_registry_uri(uri)


@dataclass(frozen=True)
class Run:
    store: "MlflowClient"
    id: str

    def log_params(self, values: Mapping[str, Any]) -> None:
        from mlflow.entities import Param

        params = [
            Param(name, value if isinstance(value, str) else json.dumps(value, default=str))
            for name, value in flatten(values).items()
        ]
        self.store.log_batch(self.id, params=params)

    def log_metrics(self, values: Mapping[str, float], step: int | None = None) -> None:
        from mlflow.entities import Metric

        now_ms = int(time.time() * 1000)
        metrics = [Metric(name, float(value), now_ms, step or 0) for name, value in values.items()]
        self.store.log_batch(self.id, metrics=metrics)

    def log_artifact(self, path: Path) -> None:
        self.store.log_artifact(self.id, str(path))


def open_experiment(store: "MlflowClient", root: Path, name: str) -> str:
    """The experiment's id. It is made if need be."""
    experiment = store.get_experiment_by_name(name)
    if experiment is None:
        artifacts = None if external_uri() else (root / "mlruns" / "artifacts").as_uri()
        return str(store.create_experiment(name, artifact_location=artifacts))
    if experiment.lifecycle_stage != "active":
        raise ReelseekError(
            f"The MLflow experiment {name!r} was deleted. Restore it with `mlflow experiments "
            f"restore -x {experiment.experiment_id}`, or change tracking.experiment."
        )
    return str(experiment.experiment_id)


def _open_run(context: StageContext) -> Run:
    from mlflow.exceptions import MlflowException

    store = client(context.root)
    experiment_id = open_experiment(store, context.root, context.settings.tracking.experiment)
    interrupted = context.progress / "mlflow-run"
    # The store may have been replaced, or the run deleted, since the interruption.
    with suppress(FileNotFoundError, MlflowException):
        info = store.get_run(interrupted.read_text(encoding="utf-8")).info
        if info.experiment_id == experiment_id:
            store.update_run(info.run_id, status="RUNNING")
            return Run(store, info.run_id)
    run = Run(store, store.create_run(experiment_id, run_name=context.name).info.run_id)
    run.log_params(context.settings.model_dump(mode="json"))
    write_text(interrupted, run.id)
    return run


@contextmanager
def track(context: StageContext) -> Iterator[Run]:
    """The stage's run. A stage that resumes from its progress folder continues the same run."""
    run = _open_run(context)
    status = "KILLED"
    try:
        yield run
        status = "FINISHED"
    except Exception:
        status = "FAILED"
        raise
    finally:
        run.store.set_terminated(run.id, status)
