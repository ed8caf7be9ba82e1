"""Evaluates one model: saves its episodes, then derives every figure from them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from operator import or_
from pathlib import Path
from typing import Any

from reelseek.components.config import params
from reelseek.components.config.settings import EXHAUSTIVE_SEARCH
from reelseek.components.errors import Failure, ReelseekError
from reelseek.components.evaluation.answering import Candidate, answer, latency
from reelseek.components.evaluation.comparison import OUTCOMES, outcomes
from reelseek.components.evaluation.provenance import SETTINGS, Provenance
from reelseek.components.evaluation.questions import Questions
from reelseek.components.evaluation.visual import score_visual
from reelseek.components.inference.weights import weights_id
from reelseek.components.methods.method import (
    frame_budget,
    has_authors_prompts,
    reads_shot_captions,
)
from reelseek.components.methods.presets import ingredients
from reelseek.components.metrics.attempts import score_attempts
from reelseek.components.metrics.binding import binding
from reelseek.components.metrics.predictions import NO_JUDGE, needs_judge, prediction_of
from reelseek.components.metrics.scores import predictions, score_episodes
from reelseek.components.metrics.submission import submission
from reelseek.components.rewards.background import BackgroundJudge, in_background
from reelseek.components.rewards.judge import Judge
from reelseek.components.rewards.matcher import SCORER
from reelseek.components.runtime import plugins
from reelseek.components.runtime.batching import listed, retryable_failures
from reelseek.components.runtime.files import write_json, write_jsonl, write_records, write_text
from reelseek.components.runtime.hashing import digest
from reelseek.components.runtime.progress import progress as progress_bar
from reelseek.components.types import Episode, Sample
from reelseek.components.video.checkpoints import hub_revision
from reelseek.components.video.library import VideoLibrary

ANSWERS, VISUAL_SCORES = "answers.jsonl", "visual.jsonl"
"""The journals in a progress folder."""
RESULTS = (
    *("episodes.jsonl", "predictions.jsonl", "metrics.json", OUTCOMES, SETTINGS),
    *("attempts.jsonl", "submission.json", "missing_videos.txt", "set_aside.jsonl"),
)
_JUDGED_TOGETHER = 256
_ANSWERING: Any = {
    "model": {"frame_tokens"},
    "video": {"decoder", "fps", "max_frames", "max_pixels"},
    "encoder": {"name", "reuse_duplicates"},
    "search": True,
    "method": True,
    "compute": {"precision", "engine"},
}
_OTHER: Any = {
    "seed": True,
    "judge": True,
    "model": {"batch_size"},
    "evaluation": {"attempts", "temperature"},
}


@dataclass(frozen=True)
class Result:
    episodes: list[Episode]
    metrics: dict[str, Any]
    latency: dict[str, float | None]
    """Apart from `metrics`, which are the same on every run."""
    failures: list[Failure]
    """Those that a rerun may mend, of the sampled attempts too."""

    def refuse_unfinished(self) -> None:
        """Raises if a rerun might score more. Saved as the result, an outage would stay in it."""
        refuse_total_failure(self.episodes)
        if self.failures:
            raise ReelseekError(
                f"{len(self.failures)} episodes have no answer or no verdict, among them:"
                f"{listed(self.failures)}\nThe others are saved. Run again to retry these."
            )


def provenance(candidate: Candidate, subtitles: bool) -> Provenance:
    settings = candidate.settings
    answering = settings.model_dump(mode="json", include=_ANSWERING)
    answering["method"]["prompts"] = digest(candidate.agent.prompts)
    if added := ingredients(settings.method):
        answering["method"]["definition"] = digest(added)
    # Recorded only where they are on, so that earlier evaluations stay comparable.
    answering["encoder"] |= {n: True for n in EXHAUSTIVE_SEARCH if getattr(settings.encoder, n)}
    if settings.model.quantization != "none":
        answering["model"]["quantization"] = settings.model.quantization
    if name := settings.encoder.clip_encoder:
        answering["encoder"]["clip_encoder"] = plugins.identity(plugins.CLIP_ENCODERS, name)
    weights = weights_id(candidate.reference)
    if reads_shot_captions(settings):
        answering["captions"] = settings.captions.model_dump(exclude={"enabled"})
    answering |= {
        "weights": weights,
        "frame_budget": frame_budget(settings.method),
        "subtitles": subtitles,
        "evaluation.subtitle_characters": candidate.transcript_characters(subtitles) or None,
    }
    if candidate.finds:
        answering["find"] = settings.find.model_dump(mode="json")
    if settings.search.selector == "random":
        answering["search"]["seed"] = settings.seed
    other = params.flatten(settings.model_dump(mode="json", include=_OTHER))
    return Provenance(
        answering=params.flatten(answering),
        other={"model": candidate.name, "scorer": SCORER, **other},
        revision=hub_revision(weights.partition(" + ")[0]),
    )


def evaluate(
    candidate: Candidate,
    questions: Questions,
    out: Path,
    progress: Path,
    judge: Judge | None = None,
    guesses: Sequence[str] = (),
) -> Result:
    """Writes `RESULTS` to `out`. Finished work is kept in the folder `progress`."""
    samples = questions.scored
    # A scan checks as many frames as it needs.
    scans = candidate.finds and any(sample.events_s is not None for sample in samples)
    budget = None if scans else frame_budget(candidate.settings.method)
    if not judge:
        refuse_without_judge(samples)
    with in_background(judge) as background:
        timed = answer(candidate, questions, progress / ANSWERS, background)
        episodes, *attempts = ([_portable(one.episode, questions) for one in run] for run in timed)
        episodes = _judged(background, samples, episodes, consistency=True)
        attempts = [_judged(background, samples, each, consistency=False) for each in attempts]
    overlap = candidate.settings.evaluation.event_iou
    metrics = score_episodes(
        samples, episodes, guesses=guesses, frame_budget=budget, event_iou=overlap
    )
    subtitled = sum(bool(episode.subtitle_lines) for episode in episodes)
    metrics |= {
        "judge": judge.name if judge else None,
        "frame_budget": budget,
        "subtitles": subtitled if subtitled or questions.subtitles else None,
        "visual": score_visual(samples, episodes, candidate.library, progress / VISUAL_SCORES),
    }
    if any(sample.benchmark for sample in samples):
        metrics["authors_prompts"] = has_authors_prompts(candidate.settings.method)
    if attempts:
        replies = [list(map(prediction_of, attempt)) for attempt in attempts]
        metrics["attempts"] = score_attempts(samples, replies)
    aside = [replace(one, detail=questions.portable(one.detail)) for one in questions.set_aside]
    metrics["set_aside"] = dict(Counter(one.reason for one in aside))
    if unscored := sum(one.labelled for one in aside):
        metrics["coverage"] = metrics["total"] / (metrics["total"] + metrics["errors"] + unscored)

    for name in RESULTS:
        (out / name).unlink(missing_ok=True)
    greedy = list(map(prediction_of, episodes))
    bindings = (binding(s, questions.contents.get(s.video), bool(judge)) for s in samples)
    write_records(out / "episodes.jsonl", episodes)
    write_jsonl(out / "predictions.jsonl", map(or_, predictions(episodes, budget), bindings))
    write_records(out / OUTCOMES, outcomes(samples, greedy, questions.contents))
    write_json(out / "metrics.json", metrics)
    if attempts:
        write_records(out / "attempts.jsonl", chain(*attempts))
    if aside:
        write_records(out / "set_aside.jsonl", aside)
    if entries := submission(questions.samples, greedy):
        write_json(out / "submission.json", entries)
    list_missing(questions, out)
    made = provenance(candidate, questions.subtitles)
    made.model_copy(update={"data": questions.version}).write(out)
    failures = retryable_failures(chain(episodes, *attempts))
    return Result(episodes, metrics, latency(timed[0]), failures)


def refuse_without_judge(samples: Sequence[Sample]) -> None:
    labelled = [sample for sample in samples if sample.label is not None]
    if labelled and all(map(needs_judge, labelled)):
        raise ReelseekError(
            f"{labelled[0].benchmark}'s open-ended answers cannot be scored by rules. Name a judge "
            "with --judge openai:MODEL or, in a workspace, judge.model."
        )


def _judged(
    judge: BackgroundJudge | None,
    samples: Sequence[Sample],
    episodes: Sequence[Episode],
    consistency: bool,
) -> list[Episode]:
    """The episodes with their verdicts. Without a judge, those that need one are errors."""
    if not judge:
        return [
            replace(episode, judge_error=NO_JUDGE, retryable=False)
            if needs_judge(sample) and not episode.error
            else episode
            for sample, episode in zip(samples, episodes, strict=True)
        ]
    reviewed = []
    with progress_bar(f"Judging with {judge.name}", len(samples), "episodes") as bar:
        for start in range(0, len(samples), _JUDGED_TOGETHER):
            part = slice(start, start + _JUDGED_TOGETHER)
            reviewed += judge.review(samples[part], episodes[part], consistency)
            bar.update(len(samples[part]))
    return reviewed


def _portable(episode: Episode, questions: Questions) -> Episode:
    return replace(episode, error=questions.portable(episode.error)) if episode.error else episode


def list_missing(questions: Questions, out: Path) -> None:
    if questions.missing:
        paths = "".join(f"{path}\n" for path in questions.missing)
        write_text(out / "missing_videos.txt", questions.portable(paths))


def refuse_total_failure(episodes: Sequence[Episode]) -> None:
    """Raises if no episode could be scored, so that an outage is not taken for a result."""
    causes = [episode.error or episode.judge_error for episode in episodes]
    if episodes and all(causes):
        raise ReelseekError(
            f"None of the {len(episodes)} questions could be scored. {episodes[0].id}: {causes[0]}"
            "\nAnswers so far are saved. Run again to retry."
        )


def open_videos(
    library: VideoLibrary, samples: Sequence[Sample], runs: Iterable[Sequence[Episode]]
) -> None:
    """Lets the library serve the frames of saved episodes, as the report needs."""
    seen = (
        sample.video
        for sample, *episodes in zip(samples, *runs, strict=True)
        if any(episode.preview or episode.searched for episode in episodes)
    )
    for video in dict.fromkeys(seen):
        library.open(video)
