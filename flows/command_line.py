"""Runs the pipeline's flow in the process of `reelseek run`."""

from pathlib import Path
from typing import Any

from prefect import get_client
from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import Abort, Pause
from prefect.flow_engine import run_flow

from reelseek.components.errors import ReelseekError
from reelseek.flows.deployments import COMMAND_LINE, pipeline_deployment
from reelseek.flows.pipeline import ALL, pipeline
from reelseek.tasks.prefect import prefect_server


def _deployments_run(root: Path, parameters: dict[str, Any]) -> FlowRun | None:
    """Prefect's UI offers Cancel and Suspend only for a deployment's runs."""
    if not (deployment_id := prefect_server.has_ui() and pipeline_deployment(root)):
        return None
    wanted = {
        "parameters": parameters,
        "state": {"type": "PENDING"},  # The runner takes only what is scheduled.
        "tags": [COMMAND_LINE],
        "enforce_parameter_schema": False,  # --set takes more kinds of key than the form lists.
    }
    path: Any = f"/deployments/{deployment_id}/create_flow_run"
    with get_client(sync_client=True) as client:
        made = client.request("POST", path, json=wanted)
    return FlowRun.model_validate(made.json())


def run_pipeline(root: Path, target: str | None, overrides: list[str]) -> None:
    pairs = (override.partition("=") for override in overrides)
    edits = [{"setting": key, "value": value} for key, _, value in pairs]
    parameters = {"target": target or ALL, "overrides": edits}
    run = _deployments_run(root, parameters)
    try:
        state: Any = run_flow(pipeline, run, parameters, return_type="state")
    except (Abort, Pause) as stop:
        raise ReelseekError(str(stop) or "The run was suspended in Prefect.") from None
    state.result()
