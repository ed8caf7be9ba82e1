"""Chooses each RL step's questions."""

import json
import math
import random
from collections.abc import Sequence
from pathlib import Path

from reelseek.components.config.settings import Rl
from reelseek.components.runtime.files import write_json
from reelseek.components.training.plan import schedule, step_count

_LEAST_PRIORITY = 0.05
"""A question that seems settled still comes back, in case it has been forgotten or learned."""


class Curriculum:
    """Every process keeps the same one, so each knows the whole batch without being told.

    Questions are named by their position.
    """

    def __init__(self, settings: Rl, shares: Sequence[float], seed: int) -> None:
        self._settings, self._shares, self._seed = settings, shares, seed
        length = step_count(settings, len(shares)) * settings.questions_per_step
        self._order = schedule(shares, length, seed)
        self._pass_rates: dict[int, float] = {}

    def draw(self, step: int) -> list[int]:
        count = self._settings.questions_per_step
        if not self._settings.revisit:
            return self._order[step * count : (step + 1) * count]
        weights = [share * self._priority(n) for n, share in enumerate(self._shares)]
        rng = random.Random(f"{self._seed}/{step}/0/questions")
        return rng.choices(range(len(weights)), weights, k=count)

    def record(self, question: int, rights: Sequence[float]) -> None:
        """Takes a group's results, each 1 or 0. They count as much as all groups before them."""
        if rights:
            rate = sum(rights) / len(rights)
            self._pass_rates[question] = (self._pass_rates.get(question, rate) + rate) / 2

    def _priority(self, question: int) -> float:
        """About how likely its rollouts are to disagree."""
        if (rate := self._pass_rates.get(question)) is None:
            return 1.0
        return max(_LEAST_PRIORITY, 2 * math.sqrt(rate * (1 - rate)))

    def save(self, path: Path) -> None:
        write_json(path, list(self._pass_rates.items()))

    def load(self, path: Path) -> None:
        self._pass_rates = dict(json.loads(path.read_bytes()))
