"""From rewards to advantages, and the buffer that replays rollouts which had some."""

import math
import random
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean, stdev

from reelseek.components.config.settings import Rl
from reelseek.components.training.rollouts import Outcome, Rollout

NEGLIGIBLE = 1e-4


def group_rewards(group: Sequence[Outcome], settings: Rl) -> list[float]:
    """The rewards after the frame cost, which moves reward between right answers that searched.

    Their mean stays as it was, and none falls below a wrong answer or a guess that it was ahead of.
    A guess earns nothing for the frames that it saves, so the cost does not pay for guessing.
    """
    rights = [each for each in group if each.right and not math.isnan(each.reward)]
    if settings.algorithm == "rejection":
        return [float(each in rights) for each in group]
    charged = [each for each in rights if each.frames]
    if not (settings.frame_cost and charged):
        return [each.reward for each in group]
    usual = fmean(each.frames for each in charged)
    others = [each.reward for each in group if each not in charged]
    cost = settings.frame_cost
    for each in charged:
        if each.frames > usual and (behind := [other for other in others if other < each.reward]):
            cost = min(cost, (each.reward - max(behind)) / 2 / (each.frames - usual))
    return [each.reward - cost * (each.frames - usual) * (each in charged) for each in group]


def advantages(rewards: Sequence[float], settings: Rl) -> list[float]:
    """Each of a group's rewards less their mean or, for RLOO, less the mean of the others.

    A reward of NaN is unknown: it has no advantage, and no part in the others'.
    Rejection sampling has no baseline: it imitates the right rollouts, and ignores the others.
    """
    if settings.algorithm == "rejection":
        return list(rewards)
    known = [reward for reward in rewards if not math.isnan(reward)]
    if len(known) < 2:
        return [0.0] * len(rewards)
    scale = len(known) / (len(known) - 1) if settings.algorithm == "rloo" else 1.0
    if settings.scale_advantages:
        scale /= stdev(known) + NEGLIGIBLE
    mean = fmean(known)
    values = ((reward - mean) * scale for reward in rewards)
    return [value if abs(value) > NEGLIGIBLE else 0.0 for value in values]


class ReplayBuffer:
    """TimeSearch-R's buffer, except that it never holds a rollout without an advantage.

    A replayed rollout keeps its advantage and gets no importance correction, as published.
    """

    def __init__(self, settings: Rl) -> None:
        self._weighted = settings.replay == "weighted"
        size = 0 if settings.replay == "none" else settings.replay_size
        self.kept: deque[Rollout] = deque(maxlen=size)

    def refill(self, rollouts: Sequence[Rollout], rng: random.Random) -> list[Rollout]:
        """The rollouts to train on: these, with a draw in place of each that teaches nothing."""
        batch = []
        for rollout in rollouts:
            if rollout.advantage:
                self.kept.append(rollout)
            elif self.kept:
                weights = [abs(old.advantage) for old in self.kept] if self._weighted else None
                rollout = replace(rng.choices(self.kept, weights)[0], replayed=True)
            batch.append(rollout)
        return batch
