"""Every imported question, accounted for by stage, source and reason."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from reelseek.components.config.workspace import usage_file
from reelseek.components.data.samples import read_rows
from reelseek.components.runtime.files import read_records
from reelseek.components.types import Dropped

COST = "cost.json"
DROPPED = "dropped.jsonl"
_APART = {"test": "held_out", "validation": "for_validation"}


@dataclass(frozen=True)
class FunnelStep:
    stage: str
    label: str
    kept: dict[str, int]
    """By source. With `dropped`, it adds up to what the last step that is no `branch` kept."""
    dropped: dict[str, dict[str, int]] = field(default_factory=dict)
    """By source, then reason."""
    examples: tuple[Dropped, ...] = ()
    """The stage's records of what it set aside."""
    seconds: float | None = None
    tokens: int | None = None
    branch: str = ""
    """The training phase that alone gets these questions, where phases have their own teachers."""

    @property
    def records(self) -> str:
        """The file that lists what was set aside, within the workspace."""
        name = f"dropped-{self.branch}.jsonl" if self.branch else DROPPED
        return f"outputs/{self.stage}/{name}"


def sources_by_id(outputs: Path) -> dict[str, str]:
    """The source of each sample that passed curation. Two sources may have offered the same id."""
    rows = read_rows(outputs / "ingest" / "samples.jsonl")
    offered = Counter((row.sample.id, row.source) for row in rows)
    dropped = read_records(outputs / "curate" / DROPPED, Dropped)
    return dict(list(offered - Counter((record.id, record.source) for record in dropped)))


def read_funnel(root: Path) -> list[FunnelStep]:
    """The funnel of a finished run. A filter that is switched off has no step."""
    outputs = root / "outputs"
    rows = read_rows(outputs / "ingest" / "samples.jsonl")
    imported, sources = Counter(row.source for row in rows), sources_by_id(outputs)

    def ids(stage: str, *names: str) -> list[str]:
        return [r.sample.id for n in names for r in read_rows(outputs / stage / f"{n}.jsonl")]

    def step(stage: str, label: str, kept: Iterable[str], drops: Sequence[Dropped]) -> FunnelStep:
        counts = Counter(sources[name] for name in kept)
        dropped: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for drop in drops:
            dropped[drop.source if stage == "curate" else sources[drop.id]][drop.reason] += 1
        by_source = {source: dict(reasons) for source, reasons in dropped.items()}
        return FunnelStep(stage, label, {source: counts[source] for source in imported}, by_source)

    def stage_step(stage: str, label: str, *kept_in: str) -> FunnelStep:
        drops = read_records(outputs / stage / DROPPED, Dropped)
        return replace(
            step(stage, label, ids(stage, *kept_in), drops),
            examples=tuple(drops),
            seconds=_figure(usage_file(root, stage), "wall_s"),
            tokens=_figure(outputs / stage / COST, "tokens"),
        )

    apart = [
        Dropped(name, "split", reason, "")
        for side, reason in _APART.items()
        for name in ids("index", side)
    ]
    steps = [
        *_intake(outputs, imported),
        stage_step("curate", "Curated", "train", *_APART),
        stage_step("index", "Video readable", "train", *_APART),
        step("split", "For training", ids("index", "train"), apart),
    ]
    guessing = stage_step("filter_guessable", "Not guessable", "train")
    if guessing.dropped or guessing.tokens:
        steps.append(guessing)

    solvable = outputs / (stage := "filter_solvable")
    branches = [phase for phase in ("sft", "rl") if (solvable / f"{phase}.jsonl").exists()]
    solving = stage_step(stage, f"Solved by {'either' if branches else 'the'} teacher", "train")
    if solving.dropped or solving.tokens or (solvable / "traces.jsonl").stat().st_size:
        steps.append(solving)
    by_neither = {drop.id for drop in solving.examples}
    for phase in branches:
        every = read_records(solvable / f"dropped-{phase}.jsonl", Dropped)
        drops = tuple(drop for drop in every if drop.id not in by_neither)
        branch = step(stage, f"Of those, for {phase.upper()}", ids(stage, phase), drops)
        steps.append(replace(branch, examples=drops, branch=phase))
    return steps


def _intake(outputs: Path, imported: Counter[str]) -> list[FunnelStep]:
    """Where questions were written, the drafts and what their checks left."""
    if not (path := outputs / "ingest" / DROPPED).exists():
        return [FunnelStep("ingest", "Imported", dict(imported))]
    drops = tuple(read_records(path, Dropped))
    lost = Counter(drop.source for drop in drops)
    reasons = {s: dict(Counter(d.reason for d in drops if d.source == s)) for s in lost}
    return [
        FunnelStep("generate", "Written or imported", dict(imported + lost)),
        FunnelStep("ingest", "Passed the writer's checks", dict(imported), reasons, drops),
    ]


def _figure(path: Path, name: str) -> int | None:
    """A number from a JSON file, or None: timings stay local, and only filters count tokens."""
    return json.loads(path.read_bytes())[name] if path.exists() else None


def funnel_counts(steps: list[FunnelStep]) -> dict[str, dict[str, object]]:
    """The funnel as nested numbers, for MLflow."""
    return {
        f"{step.stage}_{step.branch}" if step.branch else step.stage: {
            "kept": sum(step.kept.values()),
            "kept_by_source": step.kept,
            "dropped": step.dropped,
            "seconds": step.seconds,
            "tokens": step.tokens,
        }
        for step in steps
    }
