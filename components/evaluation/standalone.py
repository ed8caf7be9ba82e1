"""`reelseek eval`: one model on one samples file, into a folder that it can resume in."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reelseek.components.data.rows import Row
from reelseek.components.data.samples import warn_of_problems
from reelseek.components.data.sources import read_questions
from reelseek.components.evaluation import runner
from reelseek.components.evaluation.answering import Candidate
from reelseek.components.evaluation.questions import Questions, prepare
from reelseek.components.evaluation.result_folder import ResultFolder
from reelseek.components.evaluation.screening import screen
from reelseek.components.inference.configuration import resolve
from reelseek.components.methods.rewarding import shown_weights
from reelseek.components.models.manifest import read_manifest
from reelseek.components.report.page import write_report
from reelseek.components.rewards.judge import load_judge
from reelseek.components.runtime.files import write_json
from reelseek.components.tracking.training_videos import training_videos

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options:
    model: str | None = None
    method: str | None = None
    subtitles: bool = False
    overrides: Sequence[str] = ()
    """`KEY=VALUE` settings, for this evaluation only."""
    shard: tuple[int, int] = (1, 1)
    merge: Sequence[Path] = ()
    restart: bool = False


def evaluate_file(path: Path, out: Path, options: Options) -> dict[str, Any]:
    warn_of_problems(rows := read_questions(path))
    given, videos = (
        (options.model, options.method, options.overrides),
        {r.sample.video for r in rows},
    )
    reference, settings = resolve(*given, videos, evaluating=True)
    untrained = not (options.method or read_manifest(Path(reference)))
    if finds := untrained and any(row.sample.events_s is not None for row in rows):
        logger.info("The model is untrained, so `find` answers the event questions with it.")
    candidate = Candidate(reference, settings, options.model or _short(reference), finds)
    judge, questions = load_judge(settings), _questions(rows, str(path), candidate, options)
    samples = questions.scored
    if not judge:
        runner.refuse_without_judge(samples)
    now = runner.provenance(candidate, questions.subtitles)
    with ResultFolder(out).locked() as folder:
        progress = folder.resume(now, options.restart, options.merge)
        folder.list_missing(questions)
        with folder.replacing_results(progress) as scratch:
            result = runner.evaluate(candidate, questions, scratch, progress, judge)
            if folder.is_restart(progress):
                result.refuse_unfinished()
            elif folder.has_results:
                runner.refuse_total_failure(result.episodes)
            metrics = result.metrics | {"latency": result.latency}
            write_json(scratch / "metrics.json", metrics)
            write_json(scratch / "timing.json", result.latency)
            runner.open_videos(candidate.library, samples, [result.episodes])
            write_report(
                scratch / "report.html",
                metrics={candidate.name: metrics},
                samples=samples,
                episodes={candidate.name: result.episodes},
                frames=candidate.library,
                rewards=shown_weights(settings, samples),
                notes=[f"Set aside: {n} {why}." for why, n in metrics["set_aside"].items()],
            )
    runner.refuse_total_failure(result.episodes)
    return metrics


def _questions(rows: list[Row], origin: str, candidate: Candidate, options: Options) -> Questions:
    settings, named = candidate.settings, options.model or candidate.reference
    seen = {} if settings.data.allow_overlap else training_videos(named)
    samples, aside = screen(rows, origin, seen)
    size, shown = settings.model.batch_size, options.subtitles or settings.speech.transcribe
    if candidate.agent.captions and not shown and any(s.subtitles for s in samples):
        logger.info("%s is shown no subtitles. --subtitles shows them.", settings.method.name)
    return prepare(
        samples,
        origin,
        size,
        subtitles=shown,
        shard=options.shard,
        set_aside=aside,
        settings=settings,
    )


def _short(reference: str) -> str:
    """The workspace's own model goes by its stage's name, as in the pipeline."""
    return Path(reference).name if Path(reference).is_absolute() else reference
