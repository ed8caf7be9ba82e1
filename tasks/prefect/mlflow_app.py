"""Run as a module, it is MLflow's server for a workspace: `DESCRIPTOR WORKSPACE`."""

import os
import sys
from pathlib import Path

from starlette.types import ASGIApp

from reelseek.components.runtime.credentials import workspace_credentials
from reelseek.components.runtime.process import tune_process
from reelseek.components.tracking.store import artifacts_folder, store_uri
from reelseek.tasks.prefect.guard import guarded, run_on


def _app(root: Path) -> ASGIApp:
    """MLflow's server as an application, since `mlflow server` takes no middleware."""
    os.environ.update(MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false", MLFLOW_ENABLE_AI_GATEWAY="false")
    from mlflow.server import constants, handlers

    store, artifacts = store_uri(root), artifacts_folder(root).as_uri()
    os.environ[constants.BACKEND_STORE_URI_ENV_VAR] = store
    os.environ[constants.REGISTRY_STORE_URI_ENV_VAR] = store
    os.environ[constants.ARTIFACT_ROOT_ENV_VAR] = artifacts
    handlers.initialize_backend_stores(store, store, artifacts)
    from mlflow.server.fastapi_app import app

    return guarded(app, workspace_credentials(root), lambda scope: scope["path"] == "/health")


if __name__ == "__main__":
    tune_process()
    run_on(int(sys.argv[1]), _app(Path(sys.argv[2])))
