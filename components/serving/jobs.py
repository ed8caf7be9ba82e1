"""Requests under way: a bounded number, each in its own thread, and stopped if its client goes."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from starlette.requests import Request

from reelseek.components.serving.errors import HttpError, http_error

Event = dict[str, Any]
"""Its `type` is `result`, which comes last, or a kind of progress."""
_HEARTBEAT_S = 0.5


class Job:
    def __init__(self) -> None:
        self.cancelled = threading.Event()
        self._loop = asyncio.get_running_loop()
        self._events: asyncio.Queue[Event | HttpError] = asyncio.Queue()

    def report(self, event: Event | HttpError) -> None:
        """For the job's thread. Raises `CancelledError` if nobody is listening any more."""
        if self.cancelled.is_set():
            raise CancelledError
        self._loop.call_soon_threadsafe(self._events.put_nowait, event)

    async def events(self, request: Request) -> AsyncIterator[Event | None]:
        """Events up to the result, and None at each heartbeat. A failure raises `HttpError`."""
        try:
            while not await request.is_disconnected():
                try:
                    event = await asyncio.wait_for(self._events.get(), _HEARTBEAT_S)
                except TimeoutError:
                    yield None
                    continue
                if isinstance(event, HttpError):
                    raise event
                yield event
                if event["type"] == "result":
                    return
        finally:
            self.cancelled.set()


class Jobs:
    def __init__(self, limit: int, videos: Path) -> None:
        self.limit, self._videos = limit, videos
        self.running: set[Job] = set()
        self._threads = ThreadPoolExecutor(limit, "request")

    def start(self, work: Callable[[Job], Event]) -> Job:
        """Call it from the event loop. `work` returns the result."""
        if len(self.running) >= self.limit:
            raise HttpError(
                429,
                "queue_full",
                f"The server is busy with {self.limit} requests, which is its limit "
                "(--max-requests). Try again shortly.",
            )
        self.running.add(job := Job())
        self._threads.submit(self._run, job, work)
        return job

    def _run(self, job: Job, work: Callable[[Job], Event]) -> None:
        ending: Event | HttpError
        try:
            ending = work(job) | {"type": "result"}
        except CancelledError:
            return
        except Exception as error:
            ending = http_error(error, self._videos)
        finally:
            # Before the reply, so that a client's next request finds its place free.
            self.running.discard(job)
        if not job.cancelled.is_set():
            job.report(ending)

    def cancel_all(self) -> None:
        for job in self.running.copy():
            job.cancelled.set()
