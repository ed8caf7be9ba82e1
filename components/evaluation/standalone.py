"""`reelseek eval`: one model on one samples file, into a folder that it can resume in."""

import shutil
import tempfile
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reelseek.components.config import params
from reelseek.components.config.settings import Settings
from reelseek.components.data.samples import read_samples
from reelseek.components.errors import ReelseekError
from reelseek.components.evaluation import runner
from reelseek.components.evaluation.answering import Candidate, TimedEpisode
from reelseek.components.evaluation.provenance import (
    SETTINGS,
    Provenance,
    differences,
    read_provenance,
)
from reelseek.components.evaluation.questions import prepare
from reelseek.components.evaluation.visual import Likeness
from reelseek.components.inference.asking import choose_model
from reelseek.components.methods.method import evaluation_choice
from reelseek.components.methods.rewarding import shown_weights
from reelseek.components.report.page import write_report
from reelseek.components.rewards.judge import load_judge
from reelseek.components.runtime.files import write_json
from reelseek.components.runtime.journal import Journal
from reelseek.components.runtime.locks import try_lock

PROGRESS = "progress"
_RESULTS = (*runner.RESULTS, "timing.json", "report.html")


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
    samples = read_samples(path)
    reference, settings = choose_model(options.model, options.method)
    settings = _overridden(settings, options.overrides)
    candidate = Candidate(reference, settings, options.model or _short(reference))
    judge, size = load_judge(settings), settings.model.batch_size
    shown, captions, shard = options.subtitles, candidate.agent.captions, options.shard
    questions = prepare(samples, str(path), size, subtitles=shown, captions=captions, shard=shard)
    samples = list(questions.samples)
    with _claimed(out):
        _resume(out, runner.provenance(candidate, options.subtitles), options)
        runner.list_missing(questions, out)
        result = runner.evaluate(candidate, questions, out, out / PROGRESS, judge)
        metrics = result.metrics | {"latency": result.latency}
        write_json(out / "metrics.json", metrics)
        write_json(out / "timing.json", result.latency)
        runner.open_videos(candidate.library, samples, [result.episodes])
        write_report(
            out / "report.html",
            metrics={candidate.name: metrics},
            samples=samples,
            episodes={candidate.name: result.episodes},
            frames=candidate.library,
            rewards=shown_weights(settings),
        )
    runner.refuse_total_failure(result.episodes)
    return metrics


def _short(reference: str) -> str:
    """The workspace's own model goes by its stage's name, as in the pipeline."""
    return Path(reference).name if Path(reference).is_absolute() else reference


def _overridden(settings: Settings, overrides: Sequence[str]) -> Settings:
    """A setting given here wins over the model's own and over `evaluation`'s budgets."""
    choice = evaluation_choice(settings.method, settings.evaluation)
    values = settings.model_copy(update={"method": choice}).model_dump(mode="json")
    for override in overrides:
        key, equals, text = (part.strip() for part in override.partition("="))
        *sections, name = key.split(".")
        node: Any = values
        for section in sections:
            node = node.setdefault(section, {}) if isinstance(node, dict) else None
        if not equals or not isinstance(node, dict) or isinstance(node.get(name), dict):
            raise ReelseekError(
                f"--set {override}: write KEY=VALUE for one setting, as in "
                "--set method.preview_frames=32."
            )
        if key in ("model.name", "method.name"):
            raise ReelseekError(f"--set {override}: use --{sections[0]} {text} instead.")
        node[name] = params.parse(text, f"The value of {key}")
        if sections == ["evaluation"] and name in values["method"] and node[name] is not None:
            values["method"][name] = node[name]
    return params.validate(values, "The command line")


def _claimed(out: Path) -> AbstractContextManager[object]:
    progress = out / PROGRESS
    taken = [name for name in _RESULTS if (out / name).exists()]
    if taken and not (progress / SETTINGS).exists():
        raise ReelseekError(
            f"{out} holds {taken[0]}, but no evaluation that can be resumed. Choose another --out."
        )
    busy = ReelseekError(
        f"Another evaluation is writing to {out}. Give each run, and each shard, its own --out."
    )
    return try_lock(progress / "lock", progress, busy)


def _resume(out: Path, now: Provenance, options: Options) -> None:
    progress, answers = out / PROGRESS, out / PROGRESS / runner.ANSWERS
    for folder in options.merge:
        if not (folder / PROGRESS / SETTINGS).is_file():
            raise ReelseekError(f"--merge {folder}: name the --out folder of a shard.")
        _refuse_changes(folder, now, "Merge with the options that the shards were given.")
    if options.restart:
        journals = (answers, progress / runner.LIKENESSES)
        for path in (*journals, *(out / name for name in _RESULTS)):
            path.unlink(missing_ok=True)
    elif answers.exists() and answers.stat().st_size:
        _refuse_changes(out, now, "Choose another --out, or add --restart to discard them.")
    now.write(progress)
    for folder in options.merge:
        _take_over(folder / PROGRESS / runner.ANSWERS, progress, TimedEpisode)
        _take_over(folder / PROGRESS / runner.LIKENESSES, progress, Likeness)


def _refuse_changes(folder: Path, now: Provenance, remedy: str) -> None:
    if changed := differences(read_provenance(folder / PROGRESS).answering, now.answering):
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
