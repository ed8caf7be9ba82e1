"""How a flow run looks in Prefect: its logs, its states, and its answer to Cancel."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from uuid import UUID

import httpx
from prefect import State, get_client, get_run_logger
from prefect.client.schemas.filters import FlowRunFilter
from prefect.exceptions import FailedRun
from prefect.logging.handlers import APILogHandler
from prefect.runtime import deployment, flow_run
from prefect.states import Cancelled, Failed, Running

from reelseek.components.errors import ReelseekError
from reelseek.tasks.dvc.stages import StageFailed

_POLL_S = 2


class _Cancelled(ReelseekError):
    pass


def failed(error: ReelseekError) -> State[Any]:
    """Returned rather than raised, it shows the cause and the remedy without a traceback."""
    cause = error.cause if isinstance(error, StageFailed) else []
    return Failed(message="\n".join([*cause, str(error)]), data=error)


def _is_unexpected(record: logging.LogRecord) -> bool:
    """A deployment's process raises its failed state once more, as it exits."""
    return not (record.exc_info and isinstance(record.exc_info[1], ReelseekError | FailedRun))


def reported(work: Callable[[], State[Any]]) -> State[Any]:
    """A flow's body, with reelseek's messages in the run's log."""
    ours, handler = logging.getLogger("reelseek"), APILogHandler()
    ours.setLevel(logging.INFO)
    ours.addHandler(handler)
    logging.getLogger("prefect.flow_runs").addFilter(_is_unexpected)
    try:
        with _cancellable():
            return work()
    except _Cancelled as error:
        return Cancelled(message=str(error))
    except ReelseekError as error:
        get_run_logger().error("%s", error)
        return failed(error)
    finally:
        ours.removeHandler(handler)


@contextmanager
def queued() -> Iterator[None]:
    with get_client(sync_client=True) as client:
        client.set_flow_run_state(flow_run.id, Running(name="Queued"))
        yield
        client.set_flow_run_state(flow_run.id, Running())


def await_earlier_runs() -> None:
    """The runner starts together all that one poll finds, so they would race for the workspace."""
    if not deployment.id:
        return
    with get_client(sync_client=True) as client:
        due = client.read_flow_run(UUID(flow_run.id)).expected_start_time
        wanted = {
            "deployment_id": {"any_": [deployment.id]},
            "state": {"type": {"any_": ["PENDING", "RUNNING"]}},
            "expected_start_time": {"before_": due},
        }

        def any_earlier() -> bool:
            runs = client.read_flow_runs(flow_run_filter=FlowRunFilter.model_validate(wanted))
            return any(run.expected_start_time != due for run in runs)

        if any_earlier():
            with queued():
                while any_earlier():
                    time.sleep(_POLL_S)


@contextmanager
def _cancellable() -> Iterator[None]:
    """A deployment's runner stops its runs. One that began at the command line has no runner."""
    if deployment.id:
        yield
        return
    run_id, over, cancelled = UUID(flow_run.id), threading.Event(), threading.Event()

    def watch() -> None:
        with get_client(sync_client=True) as client:
            while not over.wait(_POLL_S):
                with suppress(httpx.HTTPError):
                    state = client.read_flow_run(run_id).state
                    if state and (state.is_cancelling() or state.is_cancelled()):
                        cancelled.set()
                        os.kill(os.getpid(), signal.SIGUSR1)
                        return

    def interrupt(*_: object) -> None:
        if not over.is_set():
            raise KeyboardInterrupt

    signal.signal(signal.SIGUSR1, interrupt)
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    except KeyboardInterrupt:
        if cancelled.is_set():
            raise _Cancelled("Cancelled in Prefect. Finished work is kept.") from None
        raise
    finally:
        over.set()
