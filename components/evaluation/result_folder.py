"""The folder that `reelseek eval` writes: its results, and the saved answers it resumes from."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from reelseek.components.errors import ReelseekError
from reelseek.components.evaluation import runner
from reelseek.components.evaluation.answering import TimedEpisode
from reelseek.components.evaluation.provenance import (
    SETTINGS,
    Provenance,
    differences,
    read_provenance,
)
from reelseek.components.evaluation.questions import Questions
from reelseek.components.evaluation.visual import VisualScores
from reelseek.components.runtime import outputs
from reelseek.components.runtime.journal import Journal
from reelseek.components.runtime.locks import try_lock

PROGRESS = "progress"
_KIND = "evaluation results"
_RESULTS = (*runner.RESULTS, "timing.json", "report.html")
_JOURNALS: dict[str, type[Any]] = {runner.ANSWERS: TimedEpisode, runner.VISUAL_SCORES: VisualScores}


class ResultFolder:
    def __init__(self, path: Path) -> None:
        self._path, self._progress = path, path / PROGRESS
        self._restarted = self._progress / "restarted"
        """A restart saves its answers here, so the earlier ones outlive its failure."""

    @property
    def has_results(self) -> bool:
        return (self._path / "metrics.json").exists()

    def is_restart(self, progress: Path) -> bool:
        return progress == self._restarted

    @contextmanager
    def locked(self) -> Iterator[Self]:
        """Refuses a folder that is in use, or in which an evaluation would replace other files."""
        if (self._progress / SETTINGS).exists():
            read_provenance(self._progress)
            outputs.adopt(self._path, _KIND, _RESULTS)
        else:
            outputs.check_folder(self._path, _KIND, [f"{PROGRESS}/{name}" for name in _JOURNALS])
        outputs.check_folder(self._path, _KIND, _RESULTS)
        busy = ReelseekError(
            f"Another evaluation is writing to {self._path}. Give each run, and each shard, its "
            "own --out."
        )
        with try_lock(self._progress / "lock", self._progress, busy):
            yield self

    def resume(self, now: Provenance, restart: bool, shards: Sequence[Path]) -> Path:
        """The folder of the journals to go on with, which has taken over the shards' answers."""
        for shard in shards:
            if not (shard / PROGRESS / SETTINGS).is_file():
                raise ReelseekError(f"--merge {shard}: name the --out folder of a shard.")
            _refuse_changes(shard, now, "Merge with the options that the shards were given.")
        progress = self._progress
        if _has_answers(self._restarted) and not _changes(self._restarted, now):
            progress = self._restarted
        elif restart and _has_answers(progress):
            shutil.rmtree(progress := self._restarted, ignore_errors=True)
        elif _has_answers(progress):
            _refuse_changes(self._path, now, "Choose another --out, or add --restart.")
        now.write(progress)
        for shard in shards:
            for name, kind in _JOURNALS.items():
                _take_over(shard / PROGRESS / name, progress, kind)
        return progress

    def list_missing(self, questions: Questions) -> None:
        with outputs.writing_folder(self._path, _KIND) as scratch:
            runner.list_missing(questions, scratch)

    @contextmanager
    def replacing_results(self, progress: Path) -> Iterator[Path]:
        """Yields a folder for the new results, which were made from the journals in `progress`."""
        with outputs.writing_folder(self._path, _KIND, _RESULTS) as scratch:
            yield scratch
        if self.is_restart(progress):
            # In this order, a kill never leaves answers beside settings that are not theirs.
            for name in _JOURNALS:
                (self._progress / name).unlink(missing_ok=True)
            shutil.copy(progress / SETTINGS, self._progress)
            for name in _JOURNALS:
                if (progress / name).exists():
                    (progress / name).replace(self._progress / name)
            shutil.rmtree(progress)


def _has_answers(progress: Path) -> bool:
    return (answers := progress / runner.ANSWERS).exists() and answers.stat().st_size > 0


def _changes(progress: Path, now: Provenance) -> dict[str, list[Any]]:
    then = read_provenance(progress)
    changes = differences(then.answering, now.answering)
    if then.revision and now.revision and then.revision != now.revision:
        changes["revision"] = [then.revision, now.revision]
    return changes


def _refuse_changes(folder: Path, now: Provenance, remedy: str) -> None:
    if changed := _changes(folder / PROGRESS, now):
        lines = [f"  {name}: {old} there, {new} now" for name, (old, new) in changed.items()]
        raise ReelseekError(
            "\n".join([f"{folder} holds answers given under other settings:", *lines, remedy])
        )


def _take_over(source: Path, progress: Path, kind: type[Any]) -> None:
    if not source.exists():
        return
    ours = Journal(progress / source.name, kind)
    # Opening a journal trims its unfinished last line, which a running shard may be writing.
    with tempfile.TemporaryDirectory(dir=progress) as scratch:
        theirs = Journal(Path(shutil.copyfile(source, Path(scratch, source.name))), kind)
    for key, record in theirs.done.items():
        if key not in ours.done:
            ours.add(key, record)
