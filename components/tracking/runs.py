"""MLflow runs: their names, their parameters, and where the UI shows them."""

import json
import logging
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reelseek.components.config.params import flatten
from reelseek.components.config.settings import Settings
from reelseek.components.config.workspace import LOCAL_FOLDER
from reelseek.components.errors import ReelseekError
from reelseek.components.runtime.addresses import without_password
from reelseek.components.runtime.files import write_text
from reelseek.components.runtime.hashing import digest
from reelseek.components.tracking.store import (
    artifacts_folder,
    client,
    is_local_store,
    lasting_root,
    store_errors,
    store_uri,
    ui_url,
    writing,
)

if TYPE_CHECKING:
    from mlflow import MlflowClient

FLOW_RUN = "REELSEEK_FLOW_RUN"
"""Names the Prefect run that a process works for: its page, or without a UI its id."""
_RESUMED_RUN = "mlflow-run"
RUN_PAGE = "mlflow-page"
"""The file in a stage's progress folder that holds its run's page."""
_WRITE_EVERY_S = 3.0
logger = logging.getLogger(__name__)


def pages_folder(root: Path) -> Path:
    """Holds addresses in MLflow's UI, less the server. Each store has its own."""
    store = "local" if is_local_store(root) else digest(without_password(store_uri(root)))[:12]
    return lasting_root(root) / LOCAL_FOLDER / "pages" / store


def remember_page(root: Path, name: str, page: str) -> None:
    write_text(pages_folder(root) / name, page)


def latest_page(root: Path, name: str) -> str | None:
    file = pages_folder(root) / name
    return file.read_text("utf-8") if file.exists() else None


def flow_run_tags() -> dict[str, str]:
    """The tags that lead to the Prefect run under way, if there is one."""
    if not (page := os.environ.get(FLOW_RUN)):
        return {}
    run_id = page.rpartition("/")[2]
    link = {"prefect.flow_run_url": page} if page != run_id else {}
    return {"prefect.flow_run_id": run_id, **link}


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
        self.store.log_batch(self.id, metrics=_metrics(values, step or 0))

    @contextmanager
    def curves(self) -> Iterator[Callable[[Mapping[str, float], int], None]]:
        """Like `log_metrics`, but quick steps are written together: a write can outlast a step.

        A call with no values writes those that are waiting.
        """
        waiting, written_s = list[Any](), 0.0

        def log(values: Mapping[str, float], step: int) -> None:
            nonlocal written_s
            waiting.extend(_metrics(values, step))
            if not values or time.monotonic() - written_s >= _WRITE_EVERY_S:
                self.store.log_batch(self.id, metrics=waiting)
                waiting.clear()
                written_s = time.monotonic()

        try:
            yield log
        finally:
            self.store.log_batch(self.id, metrics=waiting)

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


def _metrics(values: Mapping[str, float], step: int) -> list[Any]:
    from mlflow.entities import Metric

    now_ms = int(time.time() * 1000)
    return [Metric(name, float(value), now_ms, step) for name, value in values.items()]


def open_experiment(store: "MlflowClient", root: Path, name: str) -> str:
    """The experiment's id. It is made if need be."""
    experiment = store.get_experiment_by_name(name)
    if experiment is None:
        # Given a database, MLflow would keep artifacts under the current folder.
        database = store_uri(root).startswith(("sqlite", "postgresql", "mysql", "mssql"))
        artifacts = artifacts_folder(root).as_uri() if database else None
        kind = {"mlflow.experimentKind": "custom_model_development"}  # The UI opens on its runs.
        return str(store.create_experiment(name, artifact_location=artifacts, tags=kind))
    if experiment.lifecycle_stage != "active":
        raise ReelseekError(
            f"The MLflow experiment {name!r} was deleted. Restore it with `mlflow experiments "
            f"restore -x {experiment.experiment_id}`, or change tracking.experiment."
        )
    return str(experiment.experiment_id)


def _numbered(store: "MlflowClient", experiment_id: str, stage: str) -> str:
    """The name of a stage's next run: `rl`, then `rl-2`, and so on."""
    from mlflow.entities import ViewType

    alike = f"attributes.run_name LIKE '{stage}%'"
    newest = store.search_runs([experiment_id], alike, ViewType.ALL, max_results=20)
    taken = filter(None, (re.fullmatch(rf"{stage}(?:-(\d+))?", r.info.run_name) for r in newest))
    last = max((int(found[1] or 1) for found in taken), default=0)
    return f"{stage}-{last + 1}" if last else stage


def _interrupted_run(store: "MlflowClient", experiment_id: str, progress: Path) -> Run | None:
    from mlflow.exceptions import MlflowException

    # The store may have been replaced, or the run deleted, since the interruption.
    with suppress(FileNotFoundError, MlflowException):
        info = store.get_run((progress / _RESUMED_RUN).read_text(encoding="utf-8")).info
        if info.experiment_id == experiment_id:
            store.update_run(info.run_id, status="RUNNING")
            return Run(store, info.run_id)
    return None


@contextmanager
def tracked(
    root: Path,
    settings: Settings,
    name: str,
    progress: Path | None = None,
    params: Mapping[str, Any] | None = None,
) -> Iterator[Run]:
    """A run whose parameters are `params`, or else the settings.

    A stage gives its `progress` folder. Its runs are numbered, and work that resumes from that
    folder continues the same run.
    """
    with store_errors(), writing(root):
        store, tags = client(root), flow_run_tags()
        experiment_id = open_experiment(store, root, settings.tracking.experiment)
        run = _interrupted_run(store, experiment_id, progress) if progress else None
        if run is None:
            title = _numbered(store, experiment_id, name) if progress else name
            run = Run(store, store.create_run(experiment_id, run_name=title).info.run_id)
            run.log_params(settings.model_dump(mode="json") if params is None else params)
        page = f"/#/experiments/{experiment_id}/runs/{run.id}"
        if progress:
            write_text(progress / _RESUMED_RUN, run.id)
            write_text(progress / RUN_PAGE, page)
            tags["stage"] = name
        else:
            remember_page(root, name, page)
        if link := tags.get("prefect.flow_run_url"):
            tags["mlflow.note.content"] = f"Part of [this run in Prefect]({link})."
        for key, value in tags.items():
            store.set_tag(run.id, key, value)
        if ui := ui_url(root):
            logger.info("In MLflow: %s%s", ui, page)
        with run.running():
            yield run
