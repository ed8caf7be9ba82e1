"""How a flow run looks in Prefect: its logs and its states."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from prefect import State, get_client, get_run_logger
from prefect.client.schemas.filters import FlowRunFilter
from prefect.exceptions import FailedRun
from prefect.logging.handlers import APILogHandler
from prefect.runtime import flow_run
from prefect.states import Failed, Running

from reelseek.components.errors import ReelseekError
from reelseek.components.tracking.runs import FLOW_RUN
from reelseek.tasks.dvc.stages import StageFailed
from reelseek.tasks.prefect import prefect_server, stopping


def failed(error: ReelseekError) -> State[Any]:
    """A failed state that shows the error's cause and remedy. Raising would show a traceback."""
    cause = error.cause if isinstance(error, StageFailed) else ""
    return Failed(message=f"{cause}\n{error}".strip(), data=error)


def _is_unexpected(record: logging.LogRecord) -> bool:
    """A deployment's process raises its failed state once more, as it exits."""
    return not (record.exc_info and isinstance(record.exc_info[1], ReelseekError | FailedRun))


def reported(work: Callable[[], State[Any]]) -> State[Any]:
    """A flow's body, with reelseek's messages in the run's log."""
    ours, handler = logging.getLogger("reelseek"), APILogHandler()
    ours.setLevel(logging.INFO)
    ours.addHandler(handler)
    logging.getLogger("prefect.flow_runs").addFilter(_is_unexpected)
    runs = f"{prefect_server.ui_url()}/runs/flow-run/" if prefect_server.has_ui() else ""
    os.environ[FLOW_RUN] = runs + flow_run.id
    try:
        with stopping.stoppable():
            return work()
    except ReelseekError as error:
        get_run_logger().error("%s", error)
        return failed(error)
    finally:
        ours.removeHandler(handler)


@contextmanager
def queued() -> Iterator[None]:
    with get_client(sync_client=True) as client:
        stopping.current_state(client)  # Neither change of state may undo a Suspend.
        message = "Waiting for another run in the workspace."
        client.set_flow_run_state(flow_run.id, Running(name="Queued", message=message))
        yield
        stopping.current_state(client)
        client.set_flow_run_state(flow_run.id, Running())


def stages_that_ran() -> set[str]:
    """The stages that this run has executed, also before it was suspended or paused."""
    this_run = FlowRunFilter.model_validate({"id": {"any_": [flow_run.id]}})
    with get_client(sync_client=True) as client:
        tasks = client.read_task_runs(flow_run_filter=this_run)
    return {task.name for task in tasks if task.state and task.state.message == "Ran."}
