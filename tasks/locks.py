"""One run at a time in a workspace, in the order of their arrival."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from reelseek.components.config.workspace import LOCAL_FOLDER, RUN_LOCK
from reelseek.components.runtime.served import is_held
from reelseek.tasks.dvc.repository import forget_dead_runs

Waiting = Callable[[], AbstractContextManager[object]]
"""Entered for as long as a run has to wait."""
_QUEUE = Path(LOCAL_FOLDER, "queue")
_POLL_S = 0.2
logger = logging.getLogger(__name__)


def _lock(root: Path) -> BaseFileLock:
    return FileLock(root.resolve() / RUN_LOCK, is_singleton=True)


def _take_turn(lock: BaseFileLock, ticket: Path) -> bool:
    for earlier in ticket.parent.iterdir():
        if earlier.name < ticket.name:
            if is_held(earlier):
                return False
            earlier.unlink(missing_ok=True)  # Its run was killed while it waited.
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return False
    return True


@contextmanager
def place_in_queue(root: Path, run_id: str) -> Iterator[Path]:
    """Holds a ticket. The runner takes one for each run, whose process may be slow to start."""
    ticket = root / _QUEUE / f"{time.time_ns():020}-{run_id}"
    try:
        with FileLock(ticket):
            yield ticket
    finally:
        ticket.unlink(missing_ok=True)


def _acquire(lock: BaseFileLock, root: Path, waiting: Waiting, run_id: str | None = None) -> None:
    """Takes the lock in order of arrival, as each run's overrides stay for the next."""
    if lock.is_locked:
        lock.acquire()
        return
    taken = next(filter(is_held, (root / _QUEUE).glob(f"*-{run_id}")), None)
    with nullcontext(taken) if taken else place_in_queue(root, str(os.getpid())) as ticket:
        if not _take_turn(lock, ticket):
            logger.info("Waiting for another run in %s to finish.", root)
            with waiting():
                while not _take_turn(lock, ticket):
                    time.sleep(_POLL_S)
        ticket.unlink(missing_ok=True)


@contextmanager
def workspace_lock(
    root: Path, waiting: Waiting = nullcontext, run_id: str | None = None
) -> Iterator[None]:
    """Holds the workspace for one run. DVC would reject a second run instead of queueing it."""
    _acquire(lock := _lock(root), root, waiting, run_id)
    try:
        forget_dead_runs(root)
        yield
    finally:
        lock.release()


@contextmanager
def workspace_unlocked(root: Path, waiting: Waiting = nullcontext) -> Iterator[None]:
    """Gives up every hold of this thread's, and takes them back unless the block fails."""
    lock = _lock(root)
    holds = lock.lock_counter
    lock.release(force=True)
    yield
    for _ in range(holds):
        _acquire(lock, root, waiting)
    forget_dead_runs(root)
