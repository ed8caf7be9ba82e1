"""Chooses each RL step's questions, and which rollouts start from a teacher's first turns."""

import json
import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from reelseek.components.config.settings import Rl
from reelseek.components.runtime.files import write_json
from reelseek.components.training.plan import schedule, step_count
from reelseek.components.types import Completion

Prefix = tuple[Completion, ...]
"""Turns of a teacher's that call tools. The turn that answers is never among them."""
_LEAST_PRIORITY = 0.05
"""A question that seems settled still comes back, in case it has been forgotten or learned."""
_NEEDS_NO_HELP = 0.5
"""The pass rate at which a question gets no more prefixes."""


@dataclass(frozen=True)
class Start:
    """Where one rollout begins. Questions are named by their position."""

    question: int
    prefix: Prefix = ()


class Curriculum:
    """Every process keeps the same one, so each knows the whole batch without being told."""

    def __init__(
        self, settings: Rl, shares: Sequence[float], prefixes: Sequence[Prefix], seed: int
    ) -> None:
        self._settings, self._shares, self._seed = settings, shares, seed
        self._prefixes = prefixes if settings.prefix_share and prefixes else [()] * len(shares)
        length = step_count(settings, len(shares)) * settings.questions_per_step
        self._order = schedule(shares, length, seed)
        self.pass_rates: dict[int, float] = {}
        """Of rollouts without a prefix. The latest group counts as much as all before it."""

    def draw(self, step: int, refill: int, count: int) -> list[Start]:
        """`count` groups, end to end, for a step's first round of sampling or for a refill."""
        if not (refill or self._settings.revisit):
            questions = self._order[step * count : (step + 1) * count]
        else:
            weights = [share * self._priority(n) for n, share in enumerate(self._shares)]
            rng = random.Random(f"{self._seed}/{step}/{refill}/questions")
            questions = rng.choices(range(len(weights)), weights, k=count)
        return [start for question in questions for start in self._group(question)]

    def record(self, question: int, rights: Sequence[float]) -> None:
        """Takes a group's results, 1 or 0, without those that were helped or left unscored."""
        if rights:
            rate = sum(rights) / len(rights)
            self.pass_rates[question] = (self.pass_rates.get(question, rate) + rate) / 2

    def _priority(self, question: int) -> float:
        """About how likely its rollouts are to disagree. A prefix makes a hard question's do so."""
        if not self._settings.revisit or (rate := self.pass_rates.get(question)) is None:
            return 1.0
        if self._prefixes[question] and rate < _NEEDS_NO_HELP:
            return 1.0
        return max(_LEAST_PRIORITY, 2 * math.sqrt(rate * (1 - rate)))

    def _group(self, question: int) -> list[Start]:
        """The helped rollouts take the teacher's turns one fewer at a time, from all of them."""
        size, turns = self._settings.group_size, self._prefixes[question]
        need = max(0.0, 1 - self.pass_rates.get(question, 1.0) / _NEEDS_NO_HELP)
        helped = min(size - 1, round(size * self._settings.prefix_share * need)) if turns else 0
        prefixes = [turns[: len(turns) - n % len(turns)] for n in range(helped)]
        return [Start(question, prefix) for prefix in [()] * (size - helped) + prefixes]

    def save(self, path: Path) -> None:
        write_json(path, list(self.pass_rates.items()))

    def load(self, path: Path) -> None:
        self.pass_rates = dict(json.loads(path.read_bytes()))
