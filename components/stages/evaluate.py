"""Scores the baseline and each trained model on held-out videos and on the named sets."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from reelseek.components.config.workspace import LOCAL_FOLDER
from reelseek.components.data.funnel import funnel_counts, read_funnel
from reelseek.components.data.samples import read_samples
from reelseek.components.evaluation import suites
from reelseek.components.methods.presets import evaluated_models
from reelseek.components.metrics.scores import flatten
from reelseek.components.models.manifest import training_history
from reelseek.components.pipeline.context import StageContext, track
from reelseek.components.policies.api import usage
from reelseek.components.report.notes import run_notes, verification_notes
from reelseek.components.rewards.judge import load_judge
from reelseek.components.runtime.files import read_records, write_json
from reelseek.components.types import Episode


def run(context: StageContext) -> None:
    settings, root, out = context.settings, context.root, context.out
    held_out = suites.held_out(context.outputs_of("index"), settings, root)
    sets, judge = suites.named_sets(settings, root), load_judge(settings)
    models = evaluated_models(settings)
    for name, stage in models.items():
        candidate = suites.candidate_in(context.outputs_of(stage), settings, name)
        suites.evaluate_on([held_out, *sets], candidate, out, context.progress, judge)

    by_set = {suite.name: suite.metrics for suite in sets}
    funnel, report = read_funnel(root), root / "outputs" / "report.html"
    curves = {name: training_history(context.outputs_of(stage)) for name, stage in models.items()}
    paired = {suite.name: suite.paired for suite in sets}
    traces = read_records(context.outputs_of("filter_solvable") / "traces.jsonl", Episode)
    notes = verification_notes(read_samples(context.outputs_of("index") / "test.jsonl"))
    notes += run_notes(held_out.paired, paired, curves, traces)
    write_json(out / "notes.json", notes)
    write_json(out / "sets.json", by_set)
    _write_plots(out / "plots", held_out.metrics, context)
    held_out.write_report(report, settings, funnel=funnel, curves=curves, notes=notes, sets=paired)
    pages = [suites.folder_of(suite.name) / "report.html" for suite in sets]
    for suite, page in zip(sets, pages, strict=True):
        suite.write_report(out / page, settings)
    write_json(root / "outputs" / "metrics.json", held_out.metrics)
    # Outside outputs/, whose bytes are the same on every run.
    timing = held_out.timing | {"sets": {suite.name: suite.timing for suite in sets}}
    write_json(timing_file := root / LOCAL_FOLDER / "timing.json", timing)
    with track(context) as tracked:
        figures = {**held_out.metrics, "sets": by_set, "funnel": funnel_counts(funnel)}
        tracked.log_metrics(flatten(figures) | flatten(timing) | usage())
        tracked.log_artifact(report)
        tracked.log_artifact(timing_file)
        for page in pages:
            tracked.store.log_artifact(tracked.id, str(out / page), page.parent.as_posix())


def _write_plots(folder: Path, metrics: Mapping[str, Any], context: StageContext) -> None:
    """The tables that the `plots` of dvc.yaml draw."""
    rows = [{"model": name, "accuracy": scores["accuracy"]} for name, scores in metrics.items()]
    write_json(folder / "models.json", rows)
    for stage in ("sft", "rl"):
        write_json(folder / f"{stage}.json", training_history(context.outputs_of(stage)))
