"""Makes Prefect's Cancel, Suspend and Delete end a flow run's work at once.

By itself Prefect suspends only between tasks, ignores a deletion, and cancels only what its runner
started. A stage can last for days, so a thread watches the run's state and interrupts it.
"""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn
from uuid import UUID

import httpx
from prefect import State, get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.exceptions import Abort, ObjectNotFound
from prefect.runtime import flow_run
from prefect.states import Cancelled, Crashed

_KEPT = "Finished work is kept, and the next run continues from it."
CANCELLED = f"Cancelled in Prefect. {_KEPT}"
SERVE_STOPPED = f"`reelseek serve` stopped. {_KEPT}"
_SUSPENDED = "Suspended in Prefect. Finished work is kept, and Resume continues from it."
_DELETED = f"The run was deleted in Prefect. {_KEPT}"
_POLL_S = 1


class Stopped(BaseException):
    """The run must end now. Like KeyboardInterrupt, it passes the work's own error handling."""


def _state(client: SyncPrefectClient, run_id: UUID) -> State[Any] | None:
    """The run's state, or None if it has been deleted."""
    try:
        return client.read_flow_run(run_id).state
    except ObjectNotFound:
        return None


def _is_suspended(state: State[Any]) -> bool:
    """Whether the run was suspended, even if a Resume has since scheduled it for a new process."""
    return state.is_scheduled() or (state.is_paused() and state.name == "Suspended")


def _must_stop(state: State[Any] | None) -> bool:
    return state is None or state.is_final() or state.is_cancelling() or _is_suspended(state)


def current_state(client: SyncPrefectClient) -> State[Any]:
    """The state of the run under way. Raises `Stopped` if the run must stop."""
    state = _state(client, UUID(flow_run.id))
    if state is None or _must_stop(state):
        raise Stopped
    return state


def stopped_task() -> State[Any]:
    """The state for a task that `Stopped` interrupted."""
    with get_client(sync_client=True) as client:
        state = _state(client, UUID(flow_run.id))
    if state is None:  # The server could not record a state for a task of a deleted run.
        raise Abort(_DELETED)
    if _is_suspended(state):
        return Cancelled(name="Suspended", message=_SUSPENDED)
    return Cancelled(message=CANCELLED if _must_stop(state) else SERVE_STOPPED)


def _end(run_id: UUID) -> NoReturn:
    """Records why the run stopped, and raises `Abort`, on which Prefect leaves that state alone."""
    with get_client(sync_client=True) as client:
        state = _state(client, run_id)
        if state is None or _is_suspended(state):
            raise Abort(_SUSPENDED if state else _DELETED)
        if state.is_final() and not state.is_cancelled():
            raise Abort(f"The run was marked {state.name} in Prefect. {_KEPT}")
        last: Any = (
            Cancelled(message=CANCELLED) if _must_stop(state) else Crashed(message=SERVE_STOPPED)
        )
        client.set_flow_run_state(run_id, last, force=True)
    raise Abort(last.message)


@contextmanager
def stoppable() -> Iterator[None]:
    """Raises `Stopped` within the block, once, and `Abort` with the reason out of it."""
    run_id, over = UUID(flow_run.id), threading.Event()

    def watch() -> None:
        with get_client(sync_client=True) as client:
            while not over.wait(_POLL_S):
                with suppress(httpx.HTTPError):
                    if _must_stop(_state(client, run_id)):
                        os.kill(os.getpid(), signal.SIGUSR1)
                        return

    def interrupt(*_: object) -> None:
        if not over.is_set():
            over.set()
            raise Stopped

    signal.signal(signal.SIGUSR1, interrupt)
    if "PREFECT__FLOW_RUN_ID" in os.environ:  # The runner started it, and stops it by this signal.
        signal.signal(signal.SIGTERM, interrupt)
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    except Stopped:
        over.set()
        _end(run_id)
    finally:
        over.set()
