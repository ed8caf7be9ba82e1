"""Runs a study: for each seed, its models one by one, and then their evaluations in one process."""

import logging
import re
import subprocess
import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import suppress
from pathlib import Path
from typing import Any

from reelseek.components.errors import ReelseekError
from reelseek.components.runtime.files import write_json, write_records, write_text
from reelseek.components.runtime.locks import try_lock
from reelseek.components.runtime.outputs import adopt, check_folder, writing_folder
from reelseek.components.studies import plots, tables, trials
from reelseek.components.studies.design import Study
from reelseek.components.studies.plan import HOME, QUESTIONS_STAGE, Build, Run
from reelseek.components.studies.results import Failure, Outcome, finished, summarise
from reelseek.components.studies.tracker import StudyTracker
from reelseek.tasks.processes import child_module

_POLL_S = 0.2
_KIND = "study results"
_RESULTS = ("results.json", "results.md", "accuracy.png", "frames.png", "curves.png")
_LONGEST_CAUSE = 600
_BEFORE_A_CAUSE = re.compile(r"^(?:error: |Traceback \(most recent call last\):\n(?: .*\n)*)", re.M)
logger = logging.getLogger(__name__)


def results_folder(root: Path, study: Study) -> Path:
    return root / "studies" / study.name / study.split


def run_study(
    root: Path, study: Study, runs: Sequence[Run], experiment: str, jobs: int
) -> dict[str, Any]:
    """The results, which are also saved as each seed ends."""
    outcomes: list[Outcome] = []
    name = f"{study.name}.{study.split}"
    busy = ReelseekError(
        f"The study {study.name} is already running here. Wait for it, or stop it."
    )
    folder, scratch = results_folder(root, study), root / HOME / "logs" / name
    with try_lock(root / HOME / "locks" / name, folder, busy):
        if (folder / "results.json").exists():
            adopt(folder, _KIND, _RESULTS)
        check_folder(folder, _KIND, _RESULTS)
        tracker, bench = StudyTracker(root, experiment, study, runs), _Bench(root, study, scratch)
        running = tracker.parent.running(lambda: any(outcome.failure for outcome in outcomes))
        with running, ThreadPoolExecutor(jobs) as pool:
            seeds = [[run for run in runs if run.seed == seed] for seed in study.seeds]
            try:
                for future in as_completed([pool.submit(bench.run_seed, each) for each in seeds]):
                    outcomes += (ended := future.result())
                    for outcome in ended:
                        tracker.log_run(outcome)
                    if ended[0].run.seed in bench.worked_on or len(outcomes) == len(runs):
                        results, files = _report(root, study, outcomes)
            finally:
                bench.stop.set()
            tracker.log_results(results, files)
    return results


def _report(
    root: Path, study: Study, outcomes: Sequence[Outcome]
) -> tuple[dict[str, Any], list[Path]]:
    folder, results = results_folder(root, study), summarise(study, outcomes, root)
    histories = {
        arm.name: [outcome.history for outcome in outcomes if outcome.run.arm.name == arm.name]
        for arm in study.arms
    }
    with writing_folder(folder, _KIND, _RESULTS) as scratch:
        drawn = plots.draw(scratch, results, histories)
        write_json(scratch / "results.json", results)
        write_text(scratch / "results.md", tables.markdown(results, drawn))
    return results, [folder / name for name in ("results.json", "results.md", *drawn)]


class _Bench:
    """Seeds may run side by side. The work is done in child processes, which free their memory."""

    def __init__(self, root: Path, study: Study, scratch: Path) -> None:
        self.stop, self.worked_on = threading.Event(), set[int]()
        self._root, self._split, self._scratch = root, study.split, scratch
        self._failed: dict[str, Failure] = {}
        """By a step's key, so that runs which share a failing stage try it once."""

    def run_seed(self, runs: Sequence[Run]) -> list[Outcome]:
        ready = {
            run.label: self._check_split(run) or self._build(run, run.build) or self._trial(run)
            for run in runs
        }
        failures = self._evaluate(
            [trial for trial in ready.values() if isinstance(trial, trials.Trial)], runs[0].seed
        )
        outcomes = []
        for run, trial in zip(runs, ready.values(), strict=True):
            if isinstance(trial, Failure):
                outcomes.append(Outcome(run, trial))
            elif trial.out in failures:
                outcomes.append(Outcome(run, failures[trial.out]))
            else:
                outcomes.append(finished(run, trial.out))
        return outcomes

    def _check_split(self, run: Run) -> Failure | None:
        """Finds out, before any training, whether the sources mark questions for validation."""
        if self._split != "validation" or run.evaluation.data.validation_fraction:
            return None
        if failure := self._build(run, run.indexing):
            return failure
        try:
            trials.questions_file(run.indexing, self._split)
        except ReelseekError as error:
            return Failure(QUESTIONS_STAGE, str(error))
        return None

    def _build(self, run: Run, build: Build) -> Failure | None:
        if not (pending := build.pending()):
            return None
        if known := [self._failed[step.key] for step in pending if step.key in self._failed]:
            return known[0]
        logger.info("%s: building up to %s", run.label, build.steps[-1].stage)
        self.worked_on.add(run.seed)
        log = self._scratch / f"{run.arm.name}.{run.seed}.log"
        cause = self._call("reelseek.tasks.study.private_workspace", [build], log, run.label)
        if not (pending := build.pending()):
            return None
        self._failed[pending[0].key] = Failure(pending[0].stage, cause, log)
        return self._failed[pending[0].key]

    def _trial(self, run: Run) -> trials.Trial | Failure:
        try:
            return trials.trial_of(run, self._split, self._root)
        except ReelseekError as error:
            logger.error("%s: %s", run.label, error)
            return Failure("evaluation", str(error))

    def _evaluate(self, wanted: Sequence[trials.Trial], seed: int) -> dict[Path, Failure]:
        """By folder. The process stops at a failure, and another one takes up the rest."""
        distinct: dict[Path, trials.Trial] = {}
        for trial in wanted:
            distinct.setdefault(trial.out, trial)
        left = [trial for trial in distinct.values() if not trial.finished]
        failures: dict[Path, Failure] = {}
        while left:
            self.worked_on.add(seed)
            log = self._scratch / f"seed-{seed}.evaluation-{len(failures) + 1}.log"
            cause = self._call(trials.__name__, left, log, f"seed {seed}")
            if left := [trial for trial in left if not trial.finished]:
                failures[left.pop(0).out] = Failure("evaluation", cause, log)
        return failures

    def _call(self, module: str, records: Sequence[Any], log: Path, label: str) -> str:
        """Relays what the module prints, and returns why it failed, if it did."""
        if self.stop.is_set():
            raise CancelledError
        write_records(job := log.with_suffix(".jsonl"), records)
        with (
            log.open("wb") as sink,
            log.open(encoding="utf-8", errors="replace") as source,
            child_module(module, str(job), self._root, sink) as child,
        ):
            status, unfinished = None, ""
            while status is None:
                if self.stop.is_set():
                    raise CancelledError
                with suppress(subprocess.TimeoutExpired):
                    status = child.wait(_POLL_S)
                *lines, unfinished = (unfinished + source.read()).split("\n")
                for line in filter(None, lines):
                    logger.info("%s: %s", label, line)
        return cause_of(log.read_text(encoding="utf-8", errors="replace"), status)


def cause_of(output: str, status: int) -> str:
    """The last error message, or the exception at the end of the last traceback."""
    if status < 0:
        return f"It was killed by signal {-status}. If memory ran out, lower model.batch_size."
    ends = _BEFORE_A_CAUSE.split(output)
    cause = ends[-1] if len(ends) > 1 else f"It ended with status {status} and no message."
    return " ".join(cause.split())[:_LONGEST_CAUSE]
