"""One loaded model for many threads. Requests that wait at the same time form a batch."""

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


@dataclass(frozen=True)
class Caller:
    cancelled: threading.Event = field(default_factory=threading.Event)
    """Once it is set, the caller's requests are dropped, and raise `CancelledError`."""
    on_turn: Callable[[Episode], None] | None = None
    """Is given the episode so far, before each of the model's turns."""


@dataclass(frozen=True, eq=False)
class _Waiting:
    policy: Policy
    max_tokens: int
    request: Request
    caller: Caller
    reply: Future[Reply] = field(default_factory=Future)

    @property
    def is_first_turn(self) -> bool:
        return not (self.request.episode and self.request.episode.turns)


class SharedModel:
    """Its thread ends, and the model is freed, once nothing refers to it."""

    def __init__(self, loaded: LoadedAgent) -> None:
        self.loaded = loaded
        self.batch_size = loaded.settings.model.batch_size
        self._greedy = loaded.new_policy()
        self._thread = ThreadPoolExecutor(1, "model")
        self._arrival = threading.Condition()
        self._waiting: list[_Waiting] = []
        self._expected, self._gathering_s = 1, 0.0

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
        waiting = [_Waiting(policy, max_tokens, request, caller) for request in requests]
        with self._arrival:
            self._waiting += waiting
            self._arrival.notify()
        for _ in waiting:
            self._thread.submit(self._run_batch)
        return [each.reply.result() for each in waiting]

    def _run_batch(self) -> None:
        if not (batch := self._next_batch()):
            return
        began = time.monotonic()
        results = _replies(batch)
        with self._arrival:
            # These callers will be back after a search, or with another question. Without a short
            # wait for them, batches stay small and their cached prefixes are lost.
            self._expected = min(len(batch) + len(self._waiting), self.batch_size)
            self._gathering_s = min((time.monotonic() - began) / 4, _LONGEST_GATHERING_S)
        for each, result in zip(batch, results, strict=True):
            if isinstance(result, Completion | PolicyError):
                each.reply.set_result(result)
            else:
                each.reply.set_exception(result)

    def _next_batch(self) -> list[_Waiting]:
        """Episodes under way come first, and then the requests that have waited longest."""
        with self._arrival:
            self._arrival.wait_for(
                lambda: not 0 < len(self._waiting) < self._expected, self._gathering_s
            )
            for each in self._waiting:
                if each.caller.cancelled.is_set():
                    each.reply.cancel()
            ranked = [each for each in self._waiting if not each.reply.cancelled()]
            ranked.sort(key=lambda each: each.is_first_turn)
            batch = [
                each
                for each in ranked
                if each.policy is ranked[0].policy and each.max_tokens == ranked[0].max_tokens
            ][: self.batch_size]
            self._waiting = [each for each in ranked if each not in batch]
        return batch


def _replies(batch: Sequence[_Waiting]) -> Sequence[Completion | Exception]:
    """If the batch fails, as when one video's frames are gone, each request is tried alone."""
    try:
        return batch[0].policy.reply([each.request for each in batch], batch[0].max_tokens)
    except Exception as error:
        if len(batch) == 1:
            return [error]
    return [reply for each in batch for reply in _replies([each])]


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
