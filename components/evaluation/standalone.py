"""`reelseek eval`: one model on one samples file, into a folder that it can resume in."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reelseek.components.config import params
from reelseek.components.config.settings import Settings
from reelseek.components.data.samples import read_samples
from reelseek.components.errors import ReelseekError
from reelseek.components.evaluation import runner
from reelseek.components.evaluation.answering import Candidate
from reelseek.components.evaluation.questions import prepare
from reelseek.components.evaluation.result_folder import ResultFolder
from reelseek.components.inference.asking import choose_model
from reelseek.components.methods.method import evaluation_choice
from reelseek.components.methods.rewarding import shown_weights
from reelseek.components.report.page import write_report
from reelseek.components.rewards.judge import load_judge
from reelseek.components.runtime.files import write_json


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
    now = runner.provenance(candidate, options.subtitles)
    with ResultFolder(out).claimed() as folder:
        progress = folder.resume(now, options.restart, options.merge)
        folder.list_missing(questions)
        with folder.replacing_results(progress) as scratch:
            result = runner.evaluate(candidate, questions, scratch, progress, judge)
            if folder.has_results:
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
