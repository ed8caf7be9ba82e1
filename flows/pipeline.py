"""The pipeline as a Prefect flow, with one task per DVC stage."""

import logging
import os
from pathlib import Path
from typing import Any

from prefect import State, flow, task
from prefect.cache_policies import NO_CACHE
from prefect.runtime import flow_run
from prefect.states import Completed
from pydantic import BaseModel, Field

from reelseek.components.config.workspace import require_workspace
from reelseek.components.errors import AwaitingReview, ReelseekError
from reelseek.components.pipeline.stage_runs import page_of
from reelseek.components.tracking.runs import latest_page
from reelseek.tasks import locks
from reelseek.tasks import overrides as settings_edits
from reelseek.tasks.dvc import stages
from reelseek.tasks.prefect import artifacts, flow_runs, prefect_server, review, stopping

ALL = "all"
_STATES: dict[stages.Outcome, str] = {
    "ran": "Ran",
    "checked": "Ran",
    "restored": "Cached",
    "up to date": "Cached",
}
logger = logging.getLogger(__name__)


class Override(BaseModel):
    setting: str
    value: str = Field(description="As in params.yaml: 10, true, topk or [a, b].")


@task(cache_policy=NO_CACHE, persist_result=False)  # DVC alone decides what is stale.
def _stage(root: Path, name: str) -> State[Any]:
    try:
        outcome = stages.reproduce(root, name, logged=prefect_server.has_ui() or not os.isatty(2))
    except stopping.Stopped:
        return stopping.stopped_task()
    except AwaitingReview as error:
        return Completed(name="AwaitingReview", message=str(error))
    except ReelseekError as error:
        return flow_runs.failed(error)
    return Completed(name=_STATES[outcome], message=f"{outcome.capitalize()}.", data=outcome)


@flow(name="pipeline", persist_result=False)
def pipeline(target: str = ALL, overrides: tuple[Override, ...] = ()) -> State[Any]:
    """Runs the stages that are out of date.

    Args:
        target: The last stage to run.
        overrides: Settings to change. They are saved in params.yaml.
    """
    edits = [f"{override.setting}={override.value}" for override in overrides]
    return flow_runs.reported(lambda: _run(None if target == ALL else target, edits))


def _run(target: str | None, overrides: list[str]) -> State[Any]:
    root = require_workspace()
    with locks.workspace_lock(root, flow_runs.queued, flow_run.id):
        # After a pause every stage is looked at again: tables and settings may have been edited.
        while (outcomes := _advance(root, target, overrides)) is None:
            review.await_reviews(root)
        if stale := stages.stale(root, list(outcomes)):
            logger.warning("An edit made meanwhile leaves %s out of date.", ", ".join(stale))
        pages = {name: page_of(root, name) for name in outcomes}
        version = latest_page(root, "version") if "register" in outcomes else None
        artifacts.attach_mlflow(root, pages | {"The registered version": version})
        if "evaluate" in outcomes:
            artifacts.attach_results(root)
    earlier = flow_runs.stages_that_ran()
    ran = [name for name, outcome in outcomes.items() if outcome == "ran" or name in earlier]
    return Completed(message=f"Ran {', '.join(ran)}." if ran else "Nothing was out of date.")


def _advance(
    root: Path, target: str | None, overrides: list[str]
) -> dict[str, stages.Outcome] | None:
    """Runs the stages in order. Returns their outcomes, or None if one stopped for reviews."""
    edit = settings_edits.prepare(root, overrides)
    names = stages.plan(root, target)
    edit.save()
    for name, change in edit.changes.items():
        logger.info("params.yaml: %s: %s", name, change)
    outcomes: dict[str, Any] = {}
    for name in names:
        named = _stage.with_options(name=name, task_run_name=name)
        state = named(root, name, return_state=True)
        if state.is_cancelled():
            raise stopping.Stopped
        if state.name == "AwaitingReview":
            return None
        outcomes[name] = state.result()
    return outcomes
