"""Episodes from the current weights, with their rewards and the tokens to train on."""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from reelseek.components.agent.agent import Agent
from reelseek.components.agent.rollout import add_reanswers, run_episodes
from reelseek.components.errors import ReelseekError
from reelseek.components.models.encoding import ChatEncoder, Encoded
from reelseek.components.rewards.consistency import consistent
from reelseek.components.rewards.judge import Judge
from reelseek.components.rewards.terms import (
    REANSWERED,
    REWARDS,
    Reward,
    accuracy,
    ungated_completeness,
)
from reelseek.components.runtime.files import read_records, write_records
from reelseek.components.types import Episode, Policy, Sample
from reelseek.components.video.library import VideoLibrary

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Rollout:
    sample: Sample
    episode: Episode
    encoded: Encoded
    """The episode up to its last sampled token. The re-answer is never part of it."""
    rewards: Mapping[str, float]
    advantage: float = 0.0
    replayed: bool = False

    @property
    def prompt_length(self) -> int:
        return self.encoded.loss_mask.index(True)

    @property
    def logprobs(self) -> list[float]:
        """The log-probability of each trained token when it was sampled."""
        return [value for turn in self.episode.turns for value in turn.completion.logprobs]


class Outcome(NamedTuple):
    """What processes tell each other about a rollout, since a group may span them."""

    reward: float
    """NaN if the judge could not score it."""
    right: float
    frames: float


@dataclass(frozen=True)
class _Saved:
    episode: Episode
    advantage: float


@dataclass(frozen=True)
class RolloutCollector:
    agent: Agent
    library: VideoLibrary
    weights: Mapping[str, float]
    judge: Judge | None = None
    terms: Mapping[str, Reward] = field(default_factory=REWARDS.copy)

    def roll_out(
        self, samples: Sequence[Sample], policy: Policy, encoder: ChatEncoder
    ) -> list[Rollout]:
        questions = [sample.without_target() for sample in samples]
        episodes = run_episodes(questions, self.agent, policy, self.library)
        if REANSWERED & self.weights.keys():
            episodes = add_reanswers(questions, episodes, self.agent, policy)
        if self.judge:
            episodes = self.judge.review(samples, episodes, consistency=False)
        for episode in episodes:
            if not (failure := episode.failure):
                continue
            if episode.error or failure.retryable:
                raise ReelseekError(
                    f"Sample {failure.id}: {failure.cause}\n"
                    "Training resumes from its last checkpoint when you run again."
                )
            # Where a judge will never give a verdict, that rollout alone goes unscored.
            logger.warning("A rollout of %s is left unscored: %s", failure.id, failure.cause)
        return [self._rollout(*pair, encoder) for pair in zip(samples, episodes, strict=True)]

    def total(self, rollout: Rollout) -> float:
        """The weighted sum of its rewards, or NaN if the judge could not score it."""
        if rollout.episode.judge_error:
            return math.nan
        return sum(self.weights[name] * value for name, value in rollout.rewards.items())

    def outcome(self, rollout: Rollout) -> Outcome:
        right, frames = accuracy(rollout.sample, rollout.episode), len(rollout.episode.searched)
        return Outcome(self.total(rollout), right, frames)

    def save(self, path: Path, rollouts: Iterable[Rollout]) -> None:
        write_records(path, (_Saved(rollout.episode, rollout.advantage) for rollout in rollouts))

    def load(self, path: Path, samples: Sequence[Sample], encoder: ChatEncoder) -> list[Rollout]:
        by_id, rollouts = {sample.id: sample for sample in samples}, []
        for saved in read_records(path, _Saved):
            self.library.open((sample := by_id[saved.episode.id]).video)
            rollout = self._rollout(sample, saved.episode, encoder)
            rollouts.append(replace(rollout, advantage=saved.advantage))
        return rollouts

    def _rollout(self, sample: Sample, episode: Episode, encoder: ChatEncoder) -> Rollout:
        rewards = {name: self.terms[name](sample, episode) for name in self.weights}
        encoded = encoder.encode(self.agent.conversation(sample.without_target(), episode))
        return Rollout(sample, episode, encoded, rewards)


def behaviour(rollouts: Sequence[Rollout]) -> dict[str, float]:
    """How the policy acted, averaged over rollouts."""
    episodes = [rollout.episode for rollout in rollouts]
    scored = [rollout for rollout in rollouts if not rollout.episode.judge_error]
    scores = {f"reward/{name}": [r.rewards[name] for r in scored] for name in rollouts[0].rewards}
    if REANSWERED & rollouts[0].rewards.keys():
        scores["completeness"] = [ungated_completeness(r.sample, r.episode) for r in scored]
    return {
        "search_turns": fmean(episode.search_turns for episode in episodes),
        "search_rate": fmean(bool(episode.searched) for episode in episodes),
        "malformed_rate": fmean(
            any(not t.well_formed or any(o.error for o in t.observations) for t in episode.turns)
            for episode in episodes
        ),
        "violation_rate": fmean(episode.stop_reason == "violation" for episode in episodes),
        # By rule, so it costs nothing. Only this batch supplies an open-ended answer's rivals.
        "consistency": fmean(consistent([(r.sample, r.episode) for r in rollouts])),
        "unscored_rate": 1 - len(scored) / len(rollouts),
        **{name: fmean(values) for name, values in scores.items() if values},
    }
