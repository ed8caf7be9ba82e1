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
from reelseek.components.agent.tool import Arguments, Tool
from reelseek.components.config.settings import Settings
from reelseek.components.errors import Failure, PolicyError, VideoError
from reelseek.components.evaluation.questions import Questions
from reelseek.components.inference.event_questions import Asked, episode_by_finding
from reelseek.components.inference.loading import LoadedAgent
from reelseek.components.inference.transcript import question_of
from reelseek.components.methods.method import build_agent
from reelseek.components.policies.references import (
    HOSTED,
    Policies,
    cluster_for,
    load_policies,
    threads_for,
)
from reelseek.components.rewards.background import BackgroundJudge
from reelseek.components.runtime.batching import listed, run_journalled
from reelseek.components.runtime.hashing import content_id, digest
from reelseek.components.runtime.journal import Journal
from reelseek.components.types import (
    Completion,
    Episode,
    Observation,
    Policy,
    Question,
    Request,
    Sample,
)
from reelseek.components.video.library import Video, VideoLibrary

logger = logging.getLogger(__name__)


class Candidate:
    """A model under evaluation. It loads only once there is something left to ask it."""

    def __init__(self, reference: str, settings: Settings, name: str, finds: bool = False) -> None:
        """If it `finds`, event questions go to `find`, and not to the method."""
        self.reference, self.settings, self.name = reference, settings, name
        self.agent, self.library = build_agent(settings.method), VideoLibrary(settings)
        self.finds = finds

    @cached_property
    def policies(self) -> Policies:
        return load_policies(self.reference, self.settings, self.library, self.name)

    def transcript_characters(self, subtitles: bool) -> int:
        """A method with captions reads subtitles its own way, and is shown no transcript."""
        shown = subtitles and not self.agent.captions
        return self.settings.evaluation.subtitle_characters if shown else 0

    def __reduce__(self) -> tuple[Any, ...]:
        """A Ray worker loads the model for itself."""
        return Candidate, (self.reference, self.settings, self.name, self.finds)


@dataclass(frozen=True)
class _Job:
    """One episode to run."""

    sample: Sample
    draw: str | None
    """The journal's key for a sampled attempt, which also seeds it. None for the greedy one."""
    contents: Mapping[str, str]
    """By path, the hashes of the files that the answer will be saved under."""
    transcript_characters: int

    @property
    def video(self) -> str:
        return self.sample.video


@dataclass(frozen=True)
class TimedEpisode:
    episode: Episode
    seconds: Mapping[str, float]
    """Its "generation", "search" and "total" time. Episodes of one batch share theirs equally."""

    @property
    def failure(self) -> Failure | None:
        return self.episode.failure


def answer(
    candidate: Candidate, questions: Questions, journal: Path, judge: BackgroundJudge | None = None
) -> list[list[TimedEpisode]]:
    """Each sample's greedy episode, then one such list for each sampled attempt.

    What `journal` holds is not asked again. Failures are not saved, so they are retried.
    The `judge` is started on each new episode as it finishes.
    """
    settings, saved = candidate.settings, Journal(journal, TimedEpisode)
    sampled = settings.evaluation.attempts if settings.evaluation.attempts > 1 else 0
    draws = [(settings.seed, settings.evaluation.temperature, n) for n in range(sampled)]
    suffixes = ["", *(f"-{digest(draw)}" for draw in draws)]
    if candidate.reference.startswith(HOSTED):
        # An empty turn may be a server's failure. If it was the model's own, it is in the cache.
        saved.done = {
            key: timed
            for key, timed in saved.done.items()
            if all(turn.completion.text for turn in timed.episode.turns)
        }
    _say_what_is_kept(questions, saved)
    shown = candidate.transcript_characters(questions.subtitles)

    def jobs(bundle: Sequence[Sample], suffix: str) -> Iterator[tuple[str, _Job]]:
        for sample in (sample for sample in bundle if sample.video not in questions.missing):
            key, paths = questions.keys[sample.id] + suffix, (sample.video, sample.subtitles)
            contents = {path: questions.contents[path] for path in paths if path}
            yield key, _Job(sample, key if suffix else None, contents, shown)

    threads = threads_for(candidate.reference, settings)
    scored = {sample.id: sample for sample in questions.scored}

    def load() -> Candidate:
        if threads:
            _ = candidate.policies  # Before the threads, which share one client and its limits.
        return candidate

    def start_judging(
        batch: Sequence[_Job], timed: Sequence[TimedEpisode]
    ) -> Sequence[TimedEpisode]:
        if judge:
            samples = [scored[job.sample.id] for job in batch]
            judge.start(samples, [each.episode for each in timed], consistency=not batch[0].draw)
        return timed

    done = run_journalled(
        f"Evaluating {candidate.name}",
        [dict(jobs(bundle, suffix)) for bundle in questions.bundles for suffix in suffixes],
        saved,
        load,
        _run,
        batch_size=settings.model.batch_size,
        compute=cluster_for(candidate.reference, settings),
        threads=threads,
        finish=start_judging,
        unit="episodes",
    )

    def result(sample: Sample, suffix: str) -> TimedEpisode:
        if cause := questions.missing.get(sample.video):
            return _failed(sample, cause, retryable=False)
        return done[questions.keys[sample.id] + suffix]

    results = [[result(sample, suffix) for sample in questions.samples] for suffix in suffixes]
    _warn_of_failed_attempts(*results)
    return results


def _warn_of_failed_attempts(
    greedy: Sequence[TimedEpisode], *attempts: Sequence[TimedEpisode]
) -> None:
    """A question whose greedy episode failed has a warning already."""
    failures = {
        other.failure.id: other.failure
        for first, *others in zip(greedy, *attempts, strict=True)
        for other in others
        if other.failure and not first.failure
    }
    if failures:
        logger.warning(
            "A sampled attempt failed at %d of %d questions, which pass@k and the majority vote "
            "leave out. Among them:%s",
            *(len(failures), len(greedy), listed(list(failures.values()))),
        )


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


def _failed(sample: Sample, cause: str, retryable: bool) -> TimedEpisode:
    return TimedEpisode(Episode(sample.id, "error", error=cause, retryable=retryable), {})


def _run(candidate: Candidate, jobs: Sequence[_Job]) -> list[TimedEpisode]:
    """One result for each job. The jobs are all greedy, or all of one sampled attempt."""
    results, asked = {}, []
    for job in jobs:
        if replaced := _replaced(job):
            results[job.sample.id] = replaced
            continue
        try:
            duration_s = candidate.library.open(job.video).duration_s
            asked.append(question_of(job.sample, duration_s, job.transcript_characters))
        except VideoError as error:
            results[job.sample.id] = _failed(job.sample, str(error), retryable=False)
    if candidate.finds:
        results |= {each.id: _found(candidate, each) for each in asked if each.asks_when}
        asked = [each for each in asked if not each.asks_when]
    if asked:
        seed = int(digest([job.draw for job in jobs])[:7], 16) if jobs[0].draw else None
        results |= {timed.episode.id: timed for timed in _ask(candidate, asked, seed)}
    return [
        _replaced(job, results[job.sample.id].episode) or results[job.sample.id] for job in jobs
    ]


def _found(candidate: Candidate, question: Question) -> TimedEpisode:
    clock = _Clock()

    def policy() -> Policy:
        # Saved verdicts go by the policy's name, which must therefore lead to the weights.
        return _TimedPolicy(candidate.reference, candidate.policies(0.0, 0), clock)

    loaded = LoadedAgent(candidate.settings, candidate.agent, policy, candidate.library)
    with clock.timing("total"):
        episode = episode_by_finding(loaded, question, Asked("spans", question.text))
    return TimedEpisode(replace(episode, policy=candidate.name), clock.spent_s)


def _replaced(job: _Job, episode: Episode | None = None) -> TimedEpisode | None:
    """A failure, if a file is no longer the one that the evaluation began with.

    The episode's frames also give away a video that was replaced and then restored.
    """
    frames = (*episode.preview, *episode.searched) if episode else ()
    changed = [job.video] if any(f.video_id != job.contents[job.video] for f in frames) else []
    try:
        changed += (path for path, known in job.contents.items() if content_id(path) != known)
    except VideoError as error:
        return _failed(job.sample, str(error), retryable=True)
    if not changed:
        return None
    cause = f"{changed[0]} changed during the evaluation. Run it again."
    return _failed(job.sample, cause, retryable=True)


def _ask(candidate: Candidate, asked: Sequence[Question], seed: int | None) -> list[TimedEpisode]:
    """One timed episode for each question. Without a seed, replies are greedy."""
    evaluation = candidate.settings.evaluation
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
    return [TimedEpisode(episode.without_tokens(), seconds) for episode in episodes]


def latency(works: Sequence[TimedEpisode]) -> dict[str, float | None]:
    """Mean seconds for a question."""
    timed = [work.seconds for work in works if not work.episode.error]
    return {
        f"{name}_s": sum(seconds.get(name, 0.0) for seconds in timed) / len(timed)
        if timed
        else None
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
        def run(arguments: Arguments, video: Video, max_frames: int) -> Observation:
            with self.timing("search"):
                return tool.run(arguments, video, max_frames)

        return replace(tool, run=run)


@dataclass
class _TimedPolicy:
    name: str
    policy: Policy
    clock: _Clock

    def reply(self, requests: Sequence[Request], max_tokens: int) -> list[Completion | PolicyError]:
        with self.clock.timing("generation"):
            return self.policy.reply(requests, max_tokens)
