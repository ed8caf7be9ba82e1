"""Evaluates one model: saves its episodes, then derives every figure from them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from reelseek.components.config import params
from reelseek.components.config.settings import identifying
from reelseek.components.errors import ReelseekError
from reelseek.components.evaluation.answering import Candidate, answer, latency
from reelseek.components.evaluation.comparison import OUTCOMES, outcomes
from reelseek.components.evaluation.provenance import SETTINGS, Provenance
from reelseek.components.evaluation.questions import Questions
from reelseek.components.evaluation.visual import score_visual
from reelseek.components.methods.method import frame_budget
from reelseek.components.methods.presets import ingredients
from reelseek.components.metrics.attempts import score_attempts
from reelseek.components.metrics.predictions import prediction_of
from reelseek.components.metrics.scores import predictions, score_episodes
from reelseek.components.metrics.submission import submission
from reelseek.components.models.manifest import read_manifest
from reelseek.components.rewards.judge import Judge
from reelseek.components.rewards.matcher import SCORER
from reelseek.components.runtime import plugins
from reelseek.components.runtime.files import write_json, write_jsonl, write_records, write_text
from reelseek.components.runtime.hashing import content_id, digest
from reelseek.components.runtime.progress import progress as progress_bar
from reelseek.components.types import Episode, Sample
from reelseek.components.video.library import VideoLibrary

ANSWERS, LIKENESSES = "answers.jsonl", "visual.jsonl"
"""The journals in a progress folder."""
RESULTS = (
    *("episodes.jsonl", "predictions.jsonl", "metrics.json", OUTCOMES, SETTINGS),
    *("attempts.jsonl", "submission.json", "missing_videos.txt"),
)
_JUDGED_TOGETHER = 256
_ANSWERING: Any = {
    "model": {"frame_tokens"},
    "video": {"decoder", "fps", "max_frames", "max_pixels"},
    "encoder": {"name", "reuse_duplicates"},
    "search": True,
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
    judge_outages: list[str]
    """The judge's retryable errors, those of the sampled attempts too."""


def provenance(candidate: Candidate, subtitles: bool) -> Provenance:
    settings = candidate.settings
    answering = settings.model_dump(mode="json", include=_ANSWERING)
    answering["method"] = identifying(settings.method)
    answering["method"]["prompts"] = digest(candidate.agent.prompts)
    if added := ingredients(settings.method):
        answering["method"]["definition"] = digest(added)
    if name := settings.encoder.clip_encoder:
        answering["encoder"]["clip_encoder"] = plugins.identity(plugins.CLIP_ENCODERS, name)
    answering |= {
        "weights": _weights(candidate.reference),
        "frame_budget": frame_budget(settings.method),
        "subtitles": subtitles,
        "evaluation.subtitle_characters": (
            settings.evaluation.subtitle_characters if subtitles else None
        ),
    }
    if settings.search.selector == "random":
        answering["search"]["seed"] = settings.seed
    other = params.flatten(settings.model_dump(mode="json", include=_OTHER))
    return Provenance(
        answering=params.flatten(answering),
        other={"model": candidate.name, "scorer": SCORER, **other},
    )


def _weights(reference: str) -> str:
    """A folder is known by its weights, so it may move, and may not be retrained unnoticed."""
    folder = Path(reference)
    if not folder.is_dir():
        return reference
    manifest = read_manifest(folder)
    files = sorted((folder / (manifest.location if manifest else ".")).glob("*.safetensors"))
    parts = [digest(list(map(content_id, files)))[:16]] if files else []
    if manifest and manifest.weights != "full":
        parts.insert(0, _weights(manifest.model.name))
    return " + ".join(parts)


def evaluate(
    candidate: Candidate,
    questions: Questions,
    out: Path,
    progress: Path,
    judge: Judge | None = None,
    guesses: Sequence[str] = (),
) -> Result:
    """Writes `RESULTS` to `out`. Finished work is kept in the folder `progress`."""
    samples, budget = questions.samples, frame_budget(candidate.settings.method)
    works = answer(candidate, questions, progress / ANSWERS)
    episodes, *attempts = ([_portable(work.episode, questions) for work in own] for own in works)
    if judge:
        episodes = _reviewed(judge, samples, episodes, consistency=True)
        attempts = [_reviewed(judge, samples, own, consistency=False) for own in attempts]
    metrics = score_episodes(samples, episodes, guesses=guesses, frame_budget=budget)
    subtitled = sum(bool(episode.subtitle_lines) for episode in episodes)
    metrics |= {
        "judge": judge.name if judge else None,
        "frame_budget": budget,
        "subtitles": subtitled if subtitled or questions.subtitles else None,
        "visual": score_visual(samples, episodes, candidate.library, progress / LIKENESSES),
    }
    if attempts:
        replies = [list(map(prediction_of, own)) for own in attempts]
        metrics["attempts"] = score_attempts(samples, replies)

    for name in RESULTS:
        (out / name).unlink(missing_ok=True)
    greedy = list(map(prediction_of, episodes))
    write_records(out / "episodes.jsonl", episodes)
    write_jsonl(out / "predictions.jsonl", predictions(episodes, budget))
    write_records(out / OUTCOMES, outcomes(samples, greedy))
    write_json(out / "metrics.json", metrics)
    if attempts:
        write_records(out / "attempts.jsonl", (episode for own in attempts for episode in own))
    if entries := submission(samples, greedy):
        write_json(out / "submission.json", entries)
    list_missing(questions, out)
    made = provenance(candidate, questions.subtitles)
    made.model_copy(update={"data": questions.version}).write(out)
    causes = [e.judge_error for e in chain(episodes, *attempts) if e.judge_error and e.retryable]
    return Result(episodes, metrics, latency(works[0]), causes)


def _reviewed(
    judge: Judge, samples: Sequence[Sample], episodes: Sequence[Episode], consistency: bool
) -> list[Episode]:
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
    """An outage must not pass for a finished evaluation."""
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
