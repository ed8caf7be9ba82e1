"""A workspace's evaluation sets, and trained models' results on them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from reelseek.components.config.settings import Settings
from reelseek.components.data.samples import read_samples
from reelseek.components.data.sources import read_annotations
from reelseek.components.errors import ReelseekError
from reelseek.components.evaluation import runner
from reelseek.components.evaluation.answering import Candidate
from reelseek.components.evaluation.questions import Questions, prepare
from reelseek.components.evaluation.screening import screen
from reelseek.components.methods.method import has_captions
from reelseek.components.methods.purposes import for_evaluation
from reelseek.components.methods.rewarding import shown_weights
from reelseek.components.metrics.paired import PairedResults
from reelseek.components.models.manifest import own_manifest
from reelseek.components.report.page import write_report
from reelseek.components.rewards.judge import Judge
from reelseek.components.video.library import VideoLibrary

HELD_OUT = "held out"
"""No entry of evaluation.sets can have this name."""
logger = logging.getLogger(__name__)


def folder_of(name: str) -> Path:
    """Where a set's results go, within an evaluation's outputs and within its progress."""
    return Path() if name == HELD_OUT else Path("sets", name)


@dataclass(frozen=True)
class Suite:
    name: str
    questions: Questions
    guesses: Sequence[str] = ()
    results: dict[str, runner.Result] = field(default_factory=dict)

    @property
    def metrics(self) -> dict[str, dict[str, Any]]:
        return {model: result.metrics for model, result in self.results.items()}

    @property
    def timing(self) -> dict[str, Any]:
        return {model: {"latency": result.latency} for model, result in self.results.items()}

    @property
    def paired(self) -> PairedResults:
        episodes = {model: result.episodes for model, result in self.results.items()}
        return PairedResults(self.metrics, self.questions.samples, episodes)

    def write_report(self, path: Path, settings: Settings, **sections: Any) -> None:
        episodes, library = self.paired.episodes, VideoLibrary(settings)
        runner.open_videos(library, self.questions.samples, episodes.values())
        write_report(
            path,
            metrics=self.metrics,
            samples=self.questions.samples,
            episodes=episodes,
            frames=library,
            rewards=shown_weights(settings, self.questions.samples),
            **sections,
        )


def held_out(folder: Path, settings: Settings, root: Path) -> Suite:
    """The held-out questions, from a folder that holds train.jsonl and test.jsonl."""
    guesses = [s.answer for s in read_samples(folder / "train.jsonl") if s.answer and not s.options]
    samples, size = read_samples(folder / "test.jsonl"), settings.model.batch_size
    captions = has_captions(settings.method)
    questions = prepare(
        samples, "the held-out set", size, captions=captions, root=root, settings=settings
    )
    return Suite(HELD_OUT, questions, guesses)


def named_sets(settings: Settings, root: Path) -> list[Suite]:
    suites: list[Suite] = []
    for entry in settings.evaluation.sets:
        if any(suite.name.lower() == entry.name.lower() for suite in suites):
            raise ReelseekError(f"evaluation.sets: two are named {entry.name}. Rename one.")
        origin, size = f"evaluation.sets.{entry.name}", settings.model.batch_size
        samples, aside = screen(read_annotations(entry, root), origin)
        shown = entry.subtitles
        questions = prepare(
            samples, origin, size, subtitles=shown, root=root, set_aside=aside, settings=settings
        )
        suites.append(Suite(entry.name, questions))
    return suites


def candidate_in(model: Path, settings: Settings, name: str) -> Candidate:
    """The model in a folder, with its own prompts and tools, under `evaluation`'s budgets."""
    return Candidate(str(model), for_evaluation(settings, own_manifest(model).method), name)


def evaluate_on(
    suites: Sequence[Suite], candidate: Candidate, out: Path, progress: Path, judge: Judge | None
) -> None:
    """Fills in each suite's results. The model loads once for all of them."""
    name = candidate.name
    for suite in suites:
        logger.info("Evaluating %s: %s.", name, suite.name)
        folder, saved = (root / folder_of(suite.name) / name for root in (out, progress))
        result = runner.evaluate(candidate, suite.questions, folder, saved, judge, suite.guesses)
        result.refuse_unfinished()
        suite.results[name] = result
