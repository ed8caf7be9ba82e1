"""Samples one RL step's rollouts, and refills the groups that teach nothing, as DAPO does."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from reelseek.components.config.settings import Rl
from reelseek.components.training.advantages import advantages, group_rewards
from reelseek.components.training.curriculum import Curriculum, Start
from reelseek.components.training.rollouts import Outcome, Rollout


@dataclass(frozen=True)
class Batch:
    """One process's part of a step."""

    kept: list[Rollout]
    """What it trains on, with their advantages."""
    sampled: list[Rollout]
    """Those, and the ones that were replaced."""


def sample_batch(
    curriculum: Curriculum,
    settings: Rl,
    step: int,
    rank_of: tuple[int, int],
    sample: Callable[[Sequence[Start]], list[Rollout]],
    share: Callable[[Sequence[Rollout]], list[Outcome]],
) -> Batch:
    """A new group takes the places of the one that it replaces, whichever processes hold them.

    All processes call `sample` and `share` equally often, also when they have nothing to sample.
    """
    (rank, ranks), size = rank_of, settings.group_size
    values = [0.0] * (size * settings.questions_per_step)
    mine = range(rank * len(values) // ranks, (rank + 1) * len(values) // ranks)
    kept, sampled = dict[int, Rollout](), list[Rollout]()
    for refill in range(settings.refills + 1):
        vacant = [at for at in range(0, len(values), size) if not any(values[at : at + size])]
        if not vacant:
            break
        places = (at + n for at in vacant for n in range(size))
        starts = dict(zip(places, curriculum.draw(step, refill, len(vacant)), strict=True))
        here = [at for at in mine if at in starts]
        sampled += (fresh := sample([starts[at] for at in here]))
        kept |= zip(here, fresh, strict=True)
        outcomes = share([kept[at] for at in mine])
        for at in vacant:
            group = outcomes[at : at + size]
            values[at : at + size] = advantages(group_rewards(group, settings), settings)
            unaided = [each.right for each in group if not (each.helped or math.isnan(each.reward))]
            curriculum.record(starts[at].question, unaided)
    return Batch([replace(kept[at], advantage=values[at]) for at in mine], sampled)
