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
from reelseek.components.errors import ReelseekError
from reelseek.components.methods.method import build_agent, training_choice
from reelseek.components.methods.rewarding import rl_judge
from reelseek.components.pipeline.context import StageContext
from reelseek.components.pipeline.filtering import failure_of, stop_on_failures
from reelseek.components.policies.references import Policies, load_policies
from reelseek.components.rewards.terms import accuracy
from reelseek.components.runtime.files import read_records, write_records
from reelseek.components.runtime.hashing import digest
from reelseek.components.runtime.journal import Journal
from reelseek.components.runtime.logs import set_up_logs
from reelseek.components.runtime.parallel import map_unordered
from reelseek.components.runtime.process import tune_process
from reelseek.components.runtime.progress import progress
from reelseek.components.types import Dropped, Episode, Sample
from reelseek.components.video.library import VideoLibrary

logger = logging.getLogger("reelseek.rl")
_DROPPED = "dropped.jsonl"


@dataclass(frozen=True)
class PassCount:
    right: int
    scored: int


def dropped_ids(context: StageContext) -> set[str]:
    path = context.out / _DROPPED
    return {drop.id for drop in read_records(path, Dropped)} if path.exists() else set()


def agreed(tallies: Mapping[str, PassCount]) -> list[Dropped]:
    """A rollout that a judge could not score is no evidence either way."""
    return [
        Dropped(name, "rl", f"always_{verdict}", f"All {own.scored} rollouts were {verdict}.")
        for name, own in tallies.items()
        if own.scored > 1 and (verdict := {0: "wrong", own.scored: "right"}.get(own.right))
    ]


def drop_agreed(context: StageContext) -> None:
    write_records(job := context.progress / "agreement-job.jsonl", [context])
    if subprocess.run([sys.executable, "-P", "-m", __name__, str(job)], check=False).returncode:
        raise ReelseekError("Sampling for rl.drop_agreed stopped. What it finished is saved.")
    tallies = _journal(context).done
    dropped = agreed(dict(sorted(tallies.items())))
    reasons = "".join(f"; {n} {why}" for why, n in Counter(d.reason for d in dropped).items())
    if len(dropped) == len(tallies):
        logger.warning(
            "The rollouts of every question agree%s. RL keeps them all, and will learn little. "
            "Add questions, or raise rl.group_size or rl.temperature.",
            reasons,
        )
        return
    logger.info(
        "RL keeps %d of %d questions%s.", len(tallies) - len(dropped), len(tallies), reasons
    )
    write_records(context.out / _DROPPED, dropped)


def _journal(context: StageContext) -> Journal[PassCount]:
    return Journal(context.progress / "agreement.jsonl", PassCount)


_Sampler = tuple[Settings, Agent, Policies, VideoLibrary]


def _load(model: str, settings: Settings) -> _Sampler:
    library, agent = VideoLibrary(settings), build_agent(training_choice(settings))
    return settings, agent, load_policies(model, settings, library), library


def _roll_out(sampler: _Sampler, samples: Sequence[Sample]) -> list[Episode]:
    settings, agent, policies, library = sampler
    seed = int(digest([settings.seed, samples[0].id])[:7], 16)
    questions = [sample.without_target() for sample in samples]
    episodes = run_episodes(questions, agent, policies(settings.rl.temperature, seed), library)
    return [episode.without_tokens() for episode in episodes]


def tally(context: StageContext) -> None:
    settings, saved = context.settings, _journal(context)
    samples, group = read_samples(context.outputs_of("specs") / "rl.jsonl"), settings.rl.group_size
    size, judge = max(1, settings.model.batch_size // group), rl_judge(settings)
    parts = (samples[at : at + size] for at in range(0, len(samples), size))
    left = [part for part in parts if part[-1].id not in saved.done]
    batches = [[sample for sample in part for _ in range(group)] for part in left]
    load = partial(_load, str(context.outputs_of("sft")), settings)
    results = map_unordered(
        load, _roll_out, batches, settings.compute, lambda batch: batch[0].video
    )
    done = len(samples) - sum(map(len, left))
    with progress("Sampling each question before RL", len(samples), "questions", done) as bar:
        for batch, sampled in results:
            episodes = judge.review(batch, sampled, consistency=False) if judge else sampled
            stop_on_failures(episodes)
            for at in range(0, len(batch), group):
                scored = [e for e in episodes[at : at + group] if not failure_of(e)]
                right = sum(accuracy(batch[at], episode) == 1 for episode in scored)
                saved.add(batch[at].id, PassCount(right, len(scored)))
                bar.update()


if __name__ == "__main__":
    set_up_logs()
    tune_process()
    try:
        tally(*read_records(Path(sys.argv[1]), StageContext))
    except ReelseekError as error:
        logger.error("%s", error)
        sys.exit(1)
