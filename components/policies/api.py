"""Requests to OpenAI or any compatible server: bounded, cached, counted and capped."""

import asyncio
import json
import logging
import os
import random
import threading
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache
from typing import TypeVar
from weakref import WeakValueDictionary

from reelseek.components.config.settings import Api
from reelseek.components.errors import PolicyError, ReelseekError
from reelseek.components.policies import adaptations, pricing, spending
from reelseek.components.policies.adaptations import ROOM_TO_REASON, Adaptation, Arguments
from reelseek.components.policies.diagnosis import CHECK_SERVER
from reelseek.components.policies.replies import NO_CONTENT, Reply
from reelseek.components.policies.server import NoReply, Server
from reelseek.components.runtime.cache import cache_key, cache_root, note_derived, writing
from reelseek.components.runtime.files import from_row, to_row, write_json
from reelseek.components.runtime.threads import wait_for

Body = Callable[[], Arguments]
"""Makes a request's arguments when its turn comes, since they may hold hundreds of frames."""
T = TypeVar("T")

USAGE = ("api/requests", "api/cached_requests", "api/input_tokens", "api/output_tokens", "api/usd")
FAILURES_TO_STOP = 16
_LONGEST_WAIT_S = 120
_spent: dict[str, float] = defaultdict(float)
_in_flight: set[object] = set()
"""Requests whose cost is reserved, and may turn out lower."""
_STARTING = threading.Lock()
logger = logging.getLogger(__name__)


def usage() -> dict[str, float]:
    """What this process has asked of hosted models, under MLflow's names. Empty if nothing."""
    return {f"api/{name}": value for name, value in _spent.copy().items()}


def _count(**amounts: float) -> None:
    for name, amount in amounts.items():
        _spent[name] += amount


@cache
def _event_loop(process_id: int) -> asyncio.AbstractEventLoop:
    """The loop that makes every request, in a thread apart: a notebook's is running another."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


def together(work: Iterable[Awaitable[T]]) -> list[T]:
    """Waits for all the results. An exception, or Ctrl-C, cancels the rest at once."""

    async def gather() -> list[T]:
        tasks = list(map(asyncio.ensure_future, work))
        try:
            return await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()

    with _STARTING:
        loop = _event_loop(os.getpid())
    return wait_for(lambda: asyncio.run_coroutine_threadsafe(gather(), loop))


def require_key(reference: str) -> None:
    if not os.environ.get("OPENAI_API_KEY"):
        raise ReelseekError(
            f"{reference} needs OPENAI_API_KEY. For a server of your own, set it to any text "
            "and put the server's address in OPENAI_BASE_URL."
        )


class Client:
    """A request that fails gives a `PolicyError`. What would fail every request ends the run."""

    def __init__(self, model: str, settings: Api) -> None:
        self.name = f"openai:{model}"
        require_key(self.name)
        self._model, self._settings = model, settings
        self._server = Server(settings.timeout_s)
        self._slots = asyncio.Semaphore(settings.concurrency)
        self._equal_requests: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._adaptations: set[Adaptation] = set()
        self._has_replied = False
        self._failures_in_a_row = 0
        self._last_usd = 0.0

    def complete(self, bodies: Sequence[Body], if_cut_off: str) -> list[Reply | PolicyError]:
        """One result for each body. `if_cut_off` is the remedy for a reply that is too long."""
        return together(self.ask(body, if_cut_off) for body in bodies)

    async def ask(
        self, body: Body, if_cut_off: str, video_ids: Iterable[str] = ()
    ) -> Reply | PolicyError:
        """Equal requests are paid for once, in this run or any other.

        The saved reply is forgotten with any of `video_ids`, the videos that the request shows.
        """
        async with self._slots:
            arguments = {"model": self._model, **await asyncio.to_thread(body)}
            key = cache_key(self._server.url, arguments)
            async with self._equal_requests.setdefault(key, asyncio.Lock()):
                try:
                    reply, paid = await self._cached(key, arguments, video_ids)
                except NoReply as failed:
                    return self._error(failed)
        if reply.ending == "cut_off":
            error = PolicyError(f"{self.name} was cut off. {if_cut_off}", retryable=False)
            return self._counted(error) if paid else error
        self._has_replied, self._failures_in_a_row = True, 0
        if reply.ending == "refused":
            return PolicyError(f"{self.name} refused to reply. Try another model.", retryable=False)
        return reply

    async def _cached(
        self, key: str, arguments: Arguments, video_ids: Iterable[str]
    ) -> tuple[Reply, bool]:
        """The reply, and whether it was paid for just now."""
        path = cache_root() / "replies" / key[:2] / f"{key}.json"
        with suppress(OSError, ValueError):
            if (reply := from_row(Reply, json.loads(path.read_bytes()))).reusable:
                _count(cached_requests=1)
                return reply, False
        reply = await self._negotiated(arguments)
        for video_id in video_ids:
            note_derived(video_id, path)
        with writing(cache_root()):
            write_json(path, to_row(reply))
        return reply, True

    async def _negotiated(self, arguments: Arguments) -> Reply:
        """Adapts the request to the server. Later requests keep the adaptations that worked."""
        tried = set(self._adaptations)
        while True:
            sent = adaptations.adapted(arguments, tried)
            try:
                reply = await self._retried(sent)
            except NoReply as failed:
                rejected = failed.reach == "request"
                if not (rejected and (found := adaptations.adaptation_for(failed.cause, sent))):
                    raise
                tried.add(found)
                continue
            if ROOM_TO_REASON in tried or not _cut_off_while_reasoning(reply, arguments):
                break
            tried.add(ROOM_TO_REASON)
        for warning in filter(None, (each.warning for each in tried - self._adaptations)):
            logger.warning("%s %s", self.name, warning)
        self._adaptations |= tried
        return reply

    async def _retried(self, arguments: Arguments) -> Reply:
        for retry in range(self._settings.retries):
            try:
                return await self._paid(arguments)
            except NoReply as failed:
                wait_s = failed.wait_s or min(2**retry, 30) * random.uniform(0.5, 1)
                if not failed.retryable or wait_s > _LONGEST_WAIT_S:
                    raise
            await asyncio.sleep(wait_s)
        return await self._paid(arguments)

    async def _paid(self, arguments: Arguments) -> Reply:
        """A request's likely cost counts against the cap from the moment that it is sent."""
        prices, read = self._settings, pricing.input_tokens(self._model, arguments["messages"])
        limit = arguments.get("max_completion_tokens") or arguments["max_tokens"]
        reserved_usd = max(pricing.usd(prices, read, limit), self._last_usd)
        while reserved_usd and not spending.charge(reserved_usd, prices.max_usd):
            if not _in_flight:
                raise ReelseekError(
                    f"{self.name} was not asked, because this run has spent api.max_usd, "
                    f"${prices.max_usd:g}. Raise it, or run again: replies so far are saved."
                )
            await asyncio.sleep(0.05)
        _in_flight.add(request := object())
        usd = 0.0
        try:
            reply, wait_s = await self._server.send(arguments, read)
            usd = self._last_usd = pricing.usd(prices, *reply.tokens)
        except TimeoutError:
            usd = reserved_usd  # The server may yet finish it, and charge for it.
            cause = f"did not reply within {prices.timeout_s:g} s."
            raise NoReply(cause, "moment", "Check the server, or raise api.timeout_s.") from None
        finally:
            _in_flight.remove(request)
            if usd != reserved_usd:
                spending.charge(usd - reserved_usd)
        _count(requests=1, input_tokens=reply.tokens[0], output_tokens=reply.tokens[1], usd=usd)
        if reply.finish == NO_CONTENT and reply.reasoning:
            remedy = "Check the server's reasoning parser, or choose another model."
            raise NoReply("sent its reasoning, and no answer.", "request", remedy)
        if reply.ending == "failed":
            what = NO_CONTENT if reply.finish == NO_CONTENT else f"finish_reason {reply.finish!r}"
            raise NoReply(f"failed: its reply had {what}.", "moment", CHECK_SERVER, wait_s)
        return reply

    def _error(self, failed: NoReply) -> PolicyError:
        _count(failed_requests=1)
        message = f"{self.name} {failed.cause[:400]} {failed.remedy}".strip()
        if failed.reach == "run" or (failed.reach == "address" and not self._has_replied):
            raise ReelseekError(message) from None
        error = PolicyError(message, failed.retryable)
        ominous = error.retryable or (failed.reach == "request" and not self._has_replied)
        return self._counted(error) if ominous else error

    def _counted(self, error: PolicyError) -> PolicyError:
        self._failures_in_a_row += 1
        if self._failures_in_a_row < FAILURES_TO_STOP:
            return error
        self._failures_in_a_row = 0
        raise ReelseekError(
            f"{FAILURES_TO_STOP} requests in a row gave nothing. The last: {error}\n"
            "Replies so far are saved."
        )


def _asks_for_thoughts(arguments: Arguments) -> bool:
    """Whether the prompt tells the model to write a <think> block."""
    contents = (m["content"] for m in arguments["messages"] if m["role"] != "assistant")
    parts = (part for c in contents for part in ([{"text": c}] if isinstance(c, str) else c))
    return any("<think>" in part.get("text", "") for part in parts)


def _cut_off_while_reasoning(reply: Reply, arguments: Arguments) -> bool:
    unasked = reply.text.startswith("<think>") and not _asks_for_thoughts(arguments)
    # Hidden reasoning shows only as tokens that the text is far too short for.
    hidden = not reply.text or reply.tokens[1] > 2 * len(reply.text.encode()) + 16
    return reply.ending == "cut_off" and bool(reply.reasoning or unasked or hidden)
