"""Before RL, finds the questions whose rollouts are all right or all wrong.

Run as a module, it does the sampling. That has a process of its own, so that the GPU is empty again
when training starts.
"""

import logging
import subprocess
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from reelseek.components.agent.agent import Agent
from reelseek.components.agent.rollout import run_episodes
from reelseek.components.config.settings import Settings
from reelseek.components.data.samples import read_samples
from reelseek.components.errors import Failure, ReelseekError
from reelseek.components.methods.method import build_agent
from reelseek.components.methods.purposes import for_rollouts
from reelseek.components.methods.rewarding import rl_judge
from reelseek.components.pipeline.context import StageContext
from reelseek.components.policies.references import Policies, load_policies
from reelseek.components.rewards.terms import accuracy
from reelseek.components.runtime.batching import (
    retryable_failures,
    run_journalled,
    stop_on_failures,
)
from reelseek.components.runtime.files import read_records, write_records
from reelseek.components.runtime.hashing import digest
from reelseek.components.runtime.journal import Journal
from reelseek.components.runtime.logs import set_up_logs
from reelseek.components.runtime.process import tune_process
from reelseek.components.types import Dropped, Episode, Sample
from reelseek.components.video.library import VideoLibrary

logger = logging.getLogger("reelseek.rl")
_DROPPED = "dropped.jsonl"


@dataclass(frozen=True)
class PassCount:
    right: int
    scored: int
    failure: Failure | None = None


def dropped_ids(context: StageContext) -> set[str]:
    path = context.out / _DROPPED
    return {drop.id for drop in read_records(path, Dropped)} if path.exists() else set()


def agreed(counts: Mapping[str, PassCount]) -> list[Dropped]:
    """The questions whose scored rollouts, if there are two or more, are all right or all wrong."""
    return [
        Dropped(name, "rl", f"always_{verdict}", f"All {count.scored} rollouts were {verdict}.")
        for name, count in counts.items()
        if count.scored > 1 and (verdict := {0: "wrong", count.scored: "right"}.get(count.right))
    ]


def drop_agreed(context: StageContext) -> None:
    write_records(job := context.progress / "agreement-job.jsonl", [context])
    if subprocess.run([sys.executable, "-P", "-m", __name__, str(job)], check=False).returncode:
        raise ReelseekError("Sampling for rl.drop_agreed stopped. What it finished is saved.")
    counts = _journal(context).done
    # A model that always says "none" agrees with itself on every event question, and must keep
    # both classes to unlearn that.
    samples = read_samples(context.outputs_of("specs") / "rl.jsonl")
    exempt = {sample.id for sample in samples if sample.events_s is not None}
    dropped = [drop for drop in agreed(dict(sorted(counts.items()))) if drop.id not in exempt]
    reasons = "".join(f"; {n} {why}" for why, n in Counter(d.reason for d in dropped).items())
    if len(dropped) == len(counts):
        logger.warning(
            "The rollouts of every question agree%s. RL keeps them all, and will learn little. "
            "Add questions, or raise rl.group_size or rl.temperature.",
            reasons,
        )
        return
    logger.info("RL keeps %d of %d questions%s.", len(counts) - len(dropped), len(counts), reasons)
    write_records(context.out / _DROPPED, dropped)


def _journal(context: StageContext) -> Journal[PassCount]:
    return Journal(context.progress / "agreement.jsonl", PassCount)


_Sampler = tuple[Settings, Agent, Policies, VideoLibrary]


def _load(model: str, settings: Settings) -> _Sampler:
    library, agent = VideoLibrary(settings), build_agent(for_rollouts(settings).method)
    return settings, agent, load_policies(model, settings, library), library


def _roll_out(sampler: _Sampler, samples: Sequence[Sample]) -> list[Episode]:
    settings, agent, policies, library = sampler
    seed = int(digest([settings.seed, samples[0].id])[:7], 16)
    questions = [s.without_target() for s in samples for _ in range(settings.rl.group_size)]
    episodes = run_episodes(questions, agent, policies(settings.rl.temperature, seed), library)
    return [episode.without_tokens() for episode in episodes]


def count_passes(context: StageContext) -> None:
    """Samples `rl.group_size` rollouts of each of RL's questions, and journals the counts."""
    settings, judge = context.settings, rl_judge(context.settings)
    samples, group = read_samples(context.outputs_of("specs") / "rl.jsonl"), settings.rl.group_size

    def counted(batch: Sequence[Sample], episodes: Sequence[Episode]) -> list[PassCount]:
        if judge:
            repeated = [sample for sample in batch for _ in range(group)]
            episodes = judge.review(repeated, episodes, consistency=False)
        return [_count(s, episodes[n * group : (n + 1) * group]) for n, s in enumerate(batch)]

    counts = run_journalled(
        "Sampling each question before RL",
        [{sample.id: sample for sample in samples}],
        _journal(context),
        partial(_load, str(context.outputs_of("sft")), settings),
        _roll_out,
        batch_size=max(1, settings.model.batch_size // group),
        compute=settings.compute,
        finish=counted,
    )
    stop_on_failures(list(counts.values()))


def _count(sample: Sample, episodes: Sequence[Episode]) -> PassCount:
    scored = [episode for episode in episodes if not episode.failure]
    right = sum(accuracy(sample, episode) == 1 for episode in scored)
    return PassCount(right, len(scored), next(iter(retryable_failures(episodes)), None))


if __name__ == "__main__":
    set_up_logs()
    tune_process()
    try:
        count_passes(*read_records(Path(sys.argv[1]), StageContext))
    except ReelseekError as error:
        logger.error("%s", error)
        sys.exit(1)
