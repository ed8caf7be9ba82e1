"""Work that mostly waits for a server, run in threads that stop when their caller does.

An executor's threads cannot be cancelled once they run, and the interpreter waits for them, so
after Ctrl-C they would go on sending paid requests.
"""

import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import CancelledError, Future, InvalidStateError
from contextlib import suppress
from contextvars import ContextVar
from itertools import islice
from queue import SimpleQueue
from typing import Any, TypeVar

Job = TypeVar("Job")
T = TypeVar("T")
_task: ContextVar[Future[Any] | None] = ContextVar("task", default=None)


def start_thread(work: Callable[..., T], *arguments: object) -> Future[T]:
    """The future of `work(*arguments)`. Cancelling it ends the work at its next `wait_for`."""
    task: Future[T] = Future()  # It is never marked as running, so that it can be cancelled.

    def run() -> None:
        _task.set(task)
        with suppress(InvalidStateError):
            try:
                result = work(*arguments)
            except BaseException as error:
                task.set_exception(error)
            else:
                task.set_result(result)

    threading.Thread(target=run, daemon=True).start()
    return task


def wait_for(start: Callable[[], Future[T]]) -> T:
    """The result of the future that `start` makes. It is cancelled with this thread's work."""
    if (task := _task.get()) and task.cancelled():
        raise CancelledError
    future = start()
    try:
        if task:
            task.add_done_callback(lambda _: future.cancel())
        return future.result()
    finally:
        future.cancel()


def map_in_threads(
    work: Callable[[Job], T], jobs: Iterable[Job], limit: int
) -> Generator[tuple[Job, T], None, None]:
    """Each job and its result, as they finish. A new job starts whenever one of `limit` ends."""
    waiting, running, finished = iter(jobs), dict[Future[T], Job](), SimpleQueue[Future[T]]()
    try:
        while True:
            for job in islice(waiting, limit - len(running)):
                running[task := start_thread(work, job)] = job
                task.add_done_callback(finished.put)
            if not running:
                return
            task = finished.get()
            yield running.pop(task), task.result()
    finally:
        for task in running:
            task.cancel()
