"""Evaluates a study's models, each distinct one once, and keeps a mark for every question.

Run as a module, it does the trials in a file, in order, and stops at the first that fails.
"""

import logging
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from filelock import FileLock

from reelseek.components.config.settings import Settings
from reelseek.components.data.samples import read_samples
from reelseek.components.errors import ReelseekError
from reelseek.components.evaluation import runner
from reelseek.components.evaluation.answering import Candidate
from reelseek.components.evaluation.questions import Questions, prepare
from reelseek.components.methods.method import has_captions, manifest_for
from reelseek.components.metrics.aggregation import groups_of
from reelseek.components.metrics.predictions import prediction_of
from reelseek.components.rewards.consistency import consistent
from reelseek.components.rewards.judge import load_judge
from reelseek.components.rewards.terms import ungated_completeness
from reelseek.components.runtime.files import read_records, write_records
from reelseek.components.runtime.hashing import content_id, digest
from reelseek.components.runtime.logs import set_up_logs
from reelseek.components.runtime.process import tune_process
from reelseek.components.studies.plan import (
    HOME,
    QUESTIONS_STAGE,
    Build,
    Run,
    code_of,
    refuse_changed_code,
)

MARKS = "marks.jsonl"
logger = logging.getLogger("reelseek.study")


@dataclass(frozen=True)
class Mark:
    """How one labelled question went."""

    question: str
    """A hash of its video, its text, its options and its answer."""
    video: str
    tags: tuple[tuple[str, str], ...]
    figures: dict[str, float]
    """Empty if it was left unscored."""


@dataclass(frozen=True)
class Trial:
    label: str
    model: Path
    settings: Settings
    samples: Path
    out: Path
    code: str

    @property
    def finished(self) -> bool:
        return (self.out / MARKS).exists()


def questions_file(build: Build, split: str) -> Path:
    """The split's samples in a finished build. An empty split is refused."""
    path = build.folder / "outputs" / QUESTIONS_STAGE / f"{split}.jsonl"
    if not path.exists() or not path.stat().st_size:
        raise ReelseekError(
            f"The {split} split has no questions. Give it some under `data` in params.yaml, "
            "or choose the other split."
        )
    return path


@cache
def _questions(path: Path, batch_size: int, captions: bool) -> Questions:
    return prepare(read_samples(path), f"The {path.stem} split", batch_size, captions=captions)


def trial_of(run: Run, split: str, root: Path) -> Trial:
    """Call it once the run's model is built. The folder is named for all that decides a mark."""
    settings, model = run.evaluation, run.model
    if run.arm.stage is None:
        manifest_for(settings, "base").write(model)
    samples = questions_file(run.build, split)
    questions = _questions(samples, settings.model.batch_size, has_captions(settings.method))
    answering = runner.provenance(Candidate(str(model), settings, run.label), False).answering
    labels = [(s.label, sorted(s.tags.items())) for s in questions.samples]
    asked = [list(questions.keys.values()), labels]
    code = code_of("evaluate")
    key = digest([answering, settings.judge.model, asked, code])
    return Trial(run.label, model, settings, samples, root / HOME / "evaluations" / key[:16], code)


def _evaluate(trial: Trial) -> None:
    refuse_changed_code("evaluate", trial.code)
    candidate = Candidate(str(trial.model), trial.settings, trial.label)
    questions = _questions(trial.samples, trial.settings.model.batch_size, candidate.agent.captions)
    progress, judge = trial.out / "progress", load_judge(trial.settings)
    result = runner.evaluate(candidate, questions, trial.out, progress, judge)
    result.refuse_unfinished()
    write_records(trial.out / MARKS, marks(questions, result))
    shutil.rmtree(progress)


def marks(questions: Questions, result: runner.Result) -> list[Mark]:
    """Their means are the figures of the same names in the result's metrics."""
    pairs = zip(questions.samples, result.episodes, strict=True)
    runs = [(sample, episode) for sample, episode in pairs if prediction_of(episode).scorable]
    figures = {}
    for (sample, episode), supported in zip(runs, consistent(runs), strict=True):
        every = {
            "accuracy": prediction_of(episode).is_right(sample),
            "search_turns": episode.search_turns,
            "frames": len(episode.preview) + len(episode.searched),
            "completeness": ungated_completeness(sample, episode),
            "consistency": supported,
        }
        figures[sample.id] = {
            name: float(value) for name, value in every.items() if result.metrics[name] is not None
        }
    return [
        Mark(
            digest([questions.keys.get(sample.id, sample.id), sample.label]),
            "" if sample.video in questions.missing else content_id(sample.video),
            tuple(groups_of(sample)),
            figures.get(sample.id, {}),
        )
        for sample in questions.samples
        if sample.label is not None
    ]


def _main(trials: Sequence[Trial]) -> int:
    for trial in trials:
        with FileLock(trial.out / "lock"):  # Another seed or study may have the same model.
            try:
                if not trial.finished:
                    logger.info("Evaluating %s.", trial.label)
                    _evaluate(trial)
            except ReelseekError as error:
                logger.error("%s", error)
                return 1
    return 0


if __name__ == "__main__":
    set_up_logs()
    tune_process()
    sys.exit(_main(read_records(Path(sys.argv[1]), Trial)))
