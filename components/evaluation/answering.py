"""Runs a model over an evaluation's questions, and saves each answer as it comes."""

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from reelseek.components.agent.rollout import RETRY_TEMPERATURE, add_reanswers, run_with_retries
from reelseek.components.agent.tools import Arguments, Tool
from reelseek.components.config.settings import Settings
from reelseek.components.errors import PolicyError, ReelseekError, VideoError
from reelseek.components.evaluation.questions import Questions
from reelseek.components.inference.transcript import question_of
from reelseek.components.methods.method import build_agent
from reelseek.components.policies.references import Policies, cluster_for, load_policies
from reelseek.components.runtime.hashing import digest
from reelseek.components.runtime.journal import Journal
from reelseek.components.runtime.parallel import map_unordered
from reelseek.components.runtime.progress import progress
from reelseek.components.types import Completion, Episode, Observation, Policy, Request, Sample
from reelseek.components.video.library import Video, VideoLibrary

_FAILED_BATCHES_TO_STOP = 3
logger = logging.getLogger(__name__)


class Candidate:
    """A model under evaluation. It loads only once there is something left to ask it."""

    def __init__(self, reference: str, settings: Settings, name: str) -> None:
        self.reference, self.settings, self.name = reference, settings, name
        self.agent, self.library = build_agent(settings.method), VideoLibrary(settings)

    @cached_property
    def policies(self) -> Policies:
        return load_policies(self.reference, self.settings, self.library, self.name)

    def __reduce__(self) -> tuple[Any, ...]:
        """A Ray worker loads the model for itself."""
        return Candidate, (self.reference, self.settings, self.name)


@dataclass(frozen=True)
class _Batch:
    samples: Sequence[Sample]
    suffix: str
    """Names the sampled attempt. Empty for the greedy one."""
    seed: int | None
    transcript_characters: int


@dataclass(frozen=True)
class TimedEpisode:
    episode: Episode
    seconds: Mapping[str, float]
    """The episode's equal share of its batch's time: "generation", "search" and "total"."""


def answer(candidate: Candidate, questions: Questions, journal: Path) -> list[list[TimedEpisode]]:
    """Each sample's greedy episode, then one such list for each sampled attempt.

    What `journal` holds is not asked again. Failures are not saved, so they are retried.
    """
    settings, saved = candidate.settings, Journal(journal, TimedEpisode)
    sampled = settings.evaluation.attempts if settings.evaluation.attempts > 1 else 0
    draws = [(settings.seed, settings.evaluation.temperature, n) for n in range(sampled)]
    suffixes = ["", *(f"-{digest(draw)}" for draw in draws)]
    _say_what_is_kept(questions, saved)
    works: dict[tuple[str, str], TimedEpisode] = {}
    waiting: list[_Batch] = []
    size = settings.model.batch_size
    shown = settings.evaluation.subtitle_characters * questions.subtitles
    for bundle in questions.bundles:
        for suffix in suffixes:
            for sample in bundle:
                if sample.video in questions.missing:
                    works[sample.id, suffix] = _failed(sample, questions.missing[sample.video])
                elif work := saved.done.get(questions.keys[sample.id] + suffix):
                    works[sample.id, suffix] = work
            left = [sample for sample in bundle if (sample.id, suffix) not in works]
            for part in (left[at : at + size] for at in range(0, len(left), size)):
                keys = [questions.keys[sample.id] + suffix for sample in part]
                seed = int(digest(keys)[:7], 16) if suffix else None
                waiting.append(_Batch(part, suffix, seed, shown))

    total, fruitless = len(questions.samples) * len(suffixes), 0
    compute = cluster_for(candidate.reference, settings)
    results = map_unordered(
        lambda: candidate, _run, waiting, compute, lambda one: one.samples[0].video
    )
    with progress(f"Evaluating {candidate.name}", total, "episodes", len(works)) as bar:
        for batch, (unreadable, asked) in results:
            for work in (*unreadable, *asked):
                works[work.episode.id, batch.suffix] = work
                if not work.episode.error:
                    saved.add(questions.keys[work.episode.id] + batch.suffix, work)
            fruitless += bool(asked)
            if not saved.done and fruitless == _FAILED_BATCHES_TO_STOP:
                raise ReelseekError(
                    f"No question in the first {fruitless} batches could be asked. "
                    f"{asked[0].episode.id}: {asked[0].episode.error}"
                )
            bar.update(len(batch.samples))
    return [[works[sample.id, suffix] for sample in questions.samples] for suffix in suffixes]


def _say_what_is_kept(questions: Questions, saved: Journal[TimedEpisode]) -> None:
    known = {work.episode.id for work in saved.done.values()} & questions.keys.keys()
    kept = sum(questions.keys[name] in saved.done for name in known)
    if kept:
        logger.info("Keeping the saved answers to %d of %d questions.", kept, len(questions.keys))
    if len(known) > kept:
        logger.info(
            "Asking again (%d): the question, options, video or subtitles changed.",
            len(known) - kept,
        )


def _failed(sample: Sample, cause: str) -> TimedEpisode:
    return TimedEpisode(Episode(sample.id, "error", error=cause), {})


def _run(candidate: Candidate, batch: _Batch) -> tuple[list[TimedEpisode], list[TimedEpisode]]:
    """Samples whose video does not open, and those asked. Without a seed, replies are greedy."""
    evaluation, seed, unreadable, asked = candidate.settings.evaluation, batch.seed, [], []
    for sample in batch.samples:
        try:
            duration_s = candidate.library.open(sample.video).duration_s
            asked.append(question_of(sample, duration_s, batch.transcript_characters))
        except VideoError as error:
            unreadable.append(_failed(sample, str(error)))
    if not asked:
        return unreadable, []
    # A fresh policy carries no cached prefix and no random state over from another batch.
    policy = candidate.policies(0.0 if seed is None else evaluation.temperature, seed or 0)
    clock = _Clock()
    tools = {name: clock.tool(tool) for name, tool in candidate.agent.tools.items()}
    agent = replace(candidate.agent, tools=tools)

    def sampling(attempt: int) -> Policy:
        return clock.policy(candidate.policies(RETRY_TEMPERATURE, (seed or 0) + attempt))

    with clock.timing("total"):
        episodes = run_with_retries(asked, agent, clock.policy(policy), sampling, candidate.library)
    if seed is None:
        episodes = add_reanswers(asked, episodes, agent, policy)
    seconds = {name: spent_s / len(asked) for name, spent_s in clock.spent_s.items()}
    return unreadable, [TimedEpisode(episode.without_tokens(), seconds) for episode in episodes]


def latency(works: Sequence[TimedEpisode]) -> dict[str, float | None]:
    """Mean seconds for a question."""
    timed = [work.seconds for work in works if not work.episode.error]
    return {
        f"{name}_s": sum(own.get(name, 0.0) for own in timed) / len(timed) if timed else None
        for name in ("search", "generation", "total")
    }


class _Clock:
    def __init__(self) -> None:
        self.spent_s: dict[str, float] = {}

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        started_s = time.perf_counter()
        yield
        self.spent_s[name] = self.spent_s.get(name, 0.0) + time.perf_counter() - started_s

    def policy(self, policy: Policy) -> Policy:
        return _TimedPolicy(policy.name, policy, self)

    def tool(self, tool: Tool) -> Tool:
        def run(arguments: Arguments, video: Video, most: int) -> Observation:
            with self.timing("search"):
                return tool.run(arguments, video, most)

        return replace(tool, run=run)


@dataclass
class _TimedPolicy:
    name: str
    policy: Policy
    clock: _Clock

    def reply(self, requests: Sequence[Request], max_tokens: int) -> list[Completion | PolicyError]:
        with self.clock.timing("generation"):
            return self.policy.reply(requests, max_tokens)
