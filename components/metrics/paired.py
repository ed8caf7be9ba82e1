"""Differences between models, over the questions that both were scored on."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from reelseek.components.metrics.predictions import prediction_of
from reelseek.components.metrics.uncertainty import Scored, mean_interval
from reelseek.components.types import Episode, Sample


@dataclass(frozen=True)
class Difference:
    won: int
    lost: int
    total: int
    interval: Sequence[float]
    """The 95% interval of `share`, which resamples whole videos."""

    @property
    def share(self) -> float:
        return (self.won - self.lost) / self.total

    @property
    def sign(self) -> int:
        """1 or -1 if the whole interval lies on that side of zero, and otherwise 0."""
        return (self.interval[0] > 0) - (self.interval[1] < 0)


@dataclass(frozen=True)
class PairedResults:
    """Several models' results on one set of questions. Baselines come first, the result last."""

    metrics: Mapping[str, Mapping[str, Any]]
    samples: Sequence[Sample]
    episodes: Mapping[str, Sequence[Episode]]

    @cached_property
    def _right(self) -> dict[str, dict[str, bool]]:
        """By model and then sample id, whether each scored answer is right."""
        labelled = {sample.id: sample for sample in self.samples if sample.label is not None}
        return {
            model: {
                reply.id: reply.is_right(labelled[reply.id])
                for reply in map(prediction_of, episodes)
                if reply.scorable and reply.id in labelled
            }
            for model, episodes in self.episodes.items()
        }

    def difference(
        self, model: str, against: str, samples: Iterable[Sample] | None = None
    ) -> Difference | None:
        """`model`'s accuracy less that of `against`. None if they share no scored question."""
        after, before = (self._right.get(name, {}) for name in (model, against))
        changes = [
            Scored(sample.video, after[sample.id] - before[sample.id])
            for sample in (self.samples if samples is None else samples)
            if sample.id in after and sample.id in before
        ]
        if not (bounds := mean_interval(changes, lowest=-1)):
            return None
        counts = Counter(change.value for change in changes)
        return Difference(counts[1], counts[-1], len(changes), bounds)
