"""Judges episodes as they finish, while others are still being generated."""

from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractContextManager, closing, nullcontext

from reelseek.components.rewards.judge import Judge
from reelseek.components.runtime.threads import start_thread
from reelseek.components.types import Episode, Sample

_MAX_WAITING = 256
"""Generation pauses when the judge is this many batches behind."""


class BackgroundJudge:
    def __init__(self, judge: Judge) -> None:
        self.name, self._judge = judge.name, judge
        self._running: set[Future[list[Episode]]] = set()
        self._stopped = False
        # By `id`. Holding the episode keeps that from passing to another object.
        self._started: dict[int, tuple[Episode, Future[list[Episode]], int]] = {}

    def close(self) -> None:
        """Cancels the reviews that are still under way."""
        for task in self._running:
            task.cancel()

    def start(
        self, samples: Sequence[Sample], episodes: Sequence[Episode], consistency: bool
    ) -> None:
        """Begins a review. After a fatal error, which `review` will raise, it begins no more."""
        full = len(self._running) >= _MAX_WAITING
        done, self._running = wait(self._running, None if full else 0, FIRST_COMPLETED)
        self._stopped |= any(task.exception() for task in done)
        if not self._stopped:
            task = start_thread(self._judge.review, samples, episodes, consistency)
            self._running.add(task)
            self._started |= {id(each): (each, task, at) for at, each in enumerate(episodes)}

    def review(
        self, samples: Sequence[Sample], episodes: Sequence[Episode], consistency: bool
    ) -> list[Episode]:
        """As `Judge.review`. It asks only about the episodes that `start` was not given."""
        started = [self._started.get(id(episode)) for episode in episodes]
        left = [at for at, found in enumerate(started) if not found]
        others = [samples[at] for at in left], [episodes[at] for at in left]
        reviewed = iter(self._judge.review(*others, consistency))
        return [found[1].result()[found[2]] if found else next(reviewed) for found in started]


def in_background(judge: Judge | None) -> AbstractContextManager[BackgroundJudge | None]:
    return closing(BackgroundJudge(judge)) if judge else nullcontext()
