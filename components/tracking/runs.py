"""MLflow runs. The store is mlruns/ in the workspace, unless MLFLOW_TRACKING_URI names another."""

import json
import logging
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reelseek.components.config.params import flatten
from reelseek.components.config.settings import Settings
from reelseek.components.config.workspace import LOCAL_FOLDER
from reelseek.components.errors import ReelseekError
from reelseek.components.runtime import telemetry
from reelseek.components.runtime.addresses import without_password
from reelseek.components.runtime.files import write_text

if TYPE_CHECKING:
    from mlflow import MlflowClient

_LOCAL_STORE = "REELSEEK_LOCAL_MLFLOW_URI"
UI_VARIABLE = "REELSEEK_MLFLOW_UI"
logger = logging.getLogger(__name__)


def external_uri() -> str | None:
    """The user's own store, if any. MLflow copies `use_store`'s choice into the same variable."""
    uri = os.environ.get("MLFLOW_TRACKING_URI")
    return uri if uri and uri != os.environ.get(_LOCAL_STORE) else None


def store_uri(root: Path) -> str:
    return external_uri() or f"sqlite:///{root.resolve()}/mlruns/mlflow.db"


def ui_url() -> str | None:
    """Where a browser finds the store, if a server shows it. Any password is left out."""
    url = os.environ.get(UI_VARIABLE) or external_uri() or ""
    return without_password(url) if url.startswith(("http://", "https://")) else None


def page_file(root: Path, name: str) -> Path:
    """Holds the UI's address, less the server, for the latest run of that name."""
    return root / LOCAL_FOLDER / "mlflow" / name


@contextmanager
def store_errors() -> Iterator[None]:
    """MLflow's failures as messages. Its own quote the address, with any password."""
    telemetry.switch_off()
    from mlflow.exceptions import MlflowException

    try:
        yield
    except MlflowException as error:
        cause = without_password(error.message.partition("\n")[0])[:300]
        store = "the store that MLFLOW_TRACKING_URI names" if external_uri() else "mlruns/"
        raise ReelseekError(f"MLflow: {cause}\nCheck {store}, and run again.") from None


@cache
def _check_reachable(uri: str) -> None:
    """MLflow itself would retry in silence for minutes."""
    from mlflow.utils.credentials import get_default_host_creds
    from mlflow.utils.rest_utils import http_request

    with store_errors():
        http_request(get_default_host_creds(uri), "/health", "GET", max_retries=1, timeout=20)


def client(root: Path) -> "MlflowClient":
    telemetry.switch_off()
    from mlflow import MlflowClient

    uri = store_uri(root)
    if not external_uri():
        (root / "mlruns").mkdir(exist_ok=True)
    elif uri.startswith(("http://", "https://")):
        _check_reachable(uri)
    elif re.fullmatch(r"[^/]*:\d+/?", uri):
        raise ReelseekError("MLFLOW_TRACKING_URI has no scheme. Begin it with http:// or https://.")
    with store_errors():
        return MlflowClient(tracking_uri=uri, registry_uri=uri)


def use_store(root: Path) -> None:
    """Points MLflow's module-level functions, and so `models:/` references, at the store."""
    client(root)
    import mlflow

    uri = store_uri(root)
    if not external_uri():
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

    @contextmanager
    def running(self, failed: Callable[[], bool] = lambda: False) -> Iterator[None]:
        """Ends the run on leaving: as failed after an error, or if `failed` then says so."""
        status = "KILLED"
        try:
            yield
            status = "FAILED" if failed() else "FINISHED"
        except Exception:
            status = "FAILED"
            raise
        finally:
            self.store.set_terminated(self.id, status)


def open_experiment(store: "MlflowClient", root: Path, name: str) -> str:
    """The experiment's id. It is made if need be."""
    experiment = store.get_experiment_by_name(name)
    if experiment is None:
        artifacts = None if external_uri() else (root / "mlruns" / "artifacts").as_uri()
        kind = {"mlflow.experimentKind": "custom_model_development"}  # The UI opens on its runs.
        return str(store.create_experiment(name, artifact_location=artifacts, tags=kind))
    if experiment.lifecycle_stage != "active":
        raise ReelseekError(
            f"The MLflow experiment {name!r} was deleted. Restore it with `mlflow experiments "
            f"restore -x {experiment.experiment_id}`, or change tracking.experiment."
        )
    return str(experiment.experiment_id)


def _open_run(root: Path, settings: Settings, name: str, interrupted: Path | None) -> Run:
    from mlflow.exceptions import MlflowException

    store, run = client(root), None
    experiment_id = open_experiment(store, root, settings.tracking.experiment)
    # The store may have been replaced, or the run deleted, since the interruption.
    with suppress(FileNotFoundError, MlflowException):
        info = interrupted and store.get_run(interrupted.read_text(encoding="utf-8")).info
        if info and info.experiment_id == experiment_id:
            store.update_run(info.run_id, status="RUNNING")
            run = Run(store, info.run_id)
    if run is None:
        run = Run(store, store.create_run(experiment_id, run_name=name).info.run_id)
        run.log_params(settings.model_dump(mode="json"))
        if interrupted:
            write_text(interrupted, run.id)
    write_text(page_file(root, name), page := f"/#/experiments/{experiment_id}/runs/{run.id}")
    if ui := ui_url():
        logger.info("In MLflow: %s%s", ui, page)
    return run


@contextmanager
def tracked(
    root: Path, settings: Settings, name: str, progress: Path | None = None
) -> Iterator[Run]:
    """Work that resumes from the folder `progress` continues the same run."""
    with store_errors():
        run = _open_run(root, settings, name, progress and progress / "mlflow-run")
        with run.running():
            yield run
