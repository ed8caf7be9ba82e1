"""One loaded model for many threads, with continuous batching.

Replies are written a few tokens at a time. Between two such slices, finished and cancelled requests
leave the batch and waiting ones join it, so a short reply never waits for a long one.
"""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from reelseek.components.errors import PolicyError
from reelseek.components.inference.loading import LoadedAgent
from reelseek.components.policies.references import HOSTED
from reelseek.components.types import Completion, Episode, Policy, Request

Reply = Completion | PolicyError
_LONGEST_GATHERING_S = 0.5
_SLICE_S, _MIN_SLICE_TOKENS = 1.5, 12
"""A slice lasts about this long, since resuming a reply has a cost that a fast model would feel."""


@dataclass(frozen=True)
class Caller:
    cancelled: threading.Event = field(default_factory=threading.Event)
    """Once it is set, the caller's requests are dropped, and raise `CancelledError`."""
    on_turn: Callable[[Episode], None] | None = None
    """Is given the episode so far, before each of the model's turns."""


@dataclass(eq=False)
class _Pending:
    policy: Policy
    max_tokens: int
    request: Request
    caller: Caller
    reply: Future[Reply] = field(default_factory=Future)

    @property
    def written(self) -> int:
        return self.request.begun.reply_tokens if self.request.begun else 0

    @property
    def rank(self) -> tuple[bool, bool]:
        """Replies under way come first, and then episodes under way: their prefixes are cached."""
        return not self.written, not (self.request.episode and self.request.episode.turns)

    def take(self, result: Completion | Exception) -> None:
        """Ends the request, unless only the end of the slice cut its reply short."""
        if not isinstance(result, Completion | PolicyError):
            self.reply.set_exception(result)
        elif (
            isinstance(result, Completion)
            and result.truncated
            and self.written < len(result.token_ids) < self.max_tokens
        ):
            self.request = replace(self.request, begun=result)
        else:
            self.reply.set_result(result)


class SharedModel:
    """Its thread ends, and the model is freed, once nothing refers to it."""

    def __init__(self, loaded: LoadedAgent, name: str) -> None:
        self.loaded, self.name = loaded, name
        self.batch_size = loaded.settings.model.batch_size
        self._greedy = loaded.new_policy()
        self._thread = ThreadPoolExecutor(1, "model")
        self._arrival = threading.Condition()
        self._pending: list[_Pending] = []
        """Oldest first."""
        self._is_idle = True
        self._expected, self._gathering_s, self._slice_tokens = 1, 0.0, _MIN_SLICE_TOKENS

    def agent_for(self, caller: Caller) -> LoadedAgent:
        """The loaded agent, with policies that any thread may call."""
        sampling = self.loaded.sampling
        return replace(
            self.loaded,
            new_policy=lambda: _SharedPolicy(self, self._greedy, caller),
            sampling=sampling and (lambda attempt: _SharedPolicy(self, sampling(attempt), caller)),
        )

    def reply(
        self, policy: Policy, requests: Sequence[Request], max_tokens: int, caller: Caller
    ) -> list[Reply]:
        if policy.name.startswith(HOSTED):  # Its server batches, and nobody waits for the slowest.
            return policy.reply(requests, max_tokens)
        pending = [_Pending(policy, max_tokens, request, caller) for request in requests]
        with self._arrival:
            self._pending += pending
            self._arrival.notify()
            if self._is_idle:
                self._is_idle = False
                self._thread.submit(self._run)
        return [each.reply.result() for each in pending]

    def _run(self) -> None:
        while batch := self._next_batch():
            tokens = min(self._slice_tokens, *(each.max_tokens - each.written for each in batch))
            began = time.perf_counter()
            results = _replies(batch, tokens)
            elapsed_s = time.perf_counter() - began
            # Callers whose replies end here will be back after a search, or with another question.
            # Without a short wait for them, batches stay small and their cached prefixes are lost.
            self._expected = min(len(self._pending), self.batch_size)
            self._gathering_s = min(elapsed_s / 4, _LONGEST_GATHERING_S)
            for each, result in zip(batch, results, strict=True):
                each.take(result)
            if not all(each.reply.done() for each in batch):
                self._slice_tokens = max(_MIN_SLICE_TOKENS, int(tokens * _SLICE_S / elapsed_s))

    def _next_batch(self) -> list[_Pending]:
        """A batch has one policy, which is that of the oldest request."""
        with self._arrival:
            self._pending = [each for each in self._pending if not each.reply.done()]
            self._arrival.wait_for(
                lambda: not 0 < len(self._pending) < self._expected, self._gathering_s
            )
            self._pending = [
                each
                for each in self._pending
                if not (each.caller.cancelled.is_set() and each.reply.cancel())
            ]
            self._is_idle = not self._pending
            alike = [each for each in self._pending if each.policy is self._pending[0].policy]
        return sorted(alike, key=lambda each: each.rank)[: self.batch_size]


def _replies(batch: Sequence[_Pending], tokens: int) -> Sequence[Completion | Exception]:
    """If the batch fails, as when one video's frames are gone, each request is tried alone."""
    try:
        return batch[0].policy.reply([each.request for each in batch], tokens)
    except Exception as error:
        if len(batch) == 1:
            return [error]
    return [reply for each in batch for reply in _replies([each], tokens)]


class _SharedPolicy:
    def __init__(self, model: SharedModel, policy: Policy, caller: Caller) -> None:
        self.name = policy.name
        self._model, self._policy, self._caller = model, policy, caller

    def reply(self, requests: Sequence[Request], max_tokens: int) -> list[Reply]:
        if self._caller.cancelled.is_set():
            raise CancelledError
        for request in requests:
            if request.episode and self._caller.on_turn:
                self._caller.on_turn(request.episode)
        return self._model.reply(self._policy, requests, max_tokens, self._caller)
