"""Every imported question, accounted for by stage, source and reason."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from reelseek.components.config.workspace import usage_file
from reelseek.components.data.samples import read_rows
from reelseek.components.runtime.files import read_records
from reelseek.components.types import Dropped

HELD_OUT = "held_out"
COST = "cost.json"
_LABELS = {
    "curate": "Curated, for training",
    "index": "Video readable",
    "filter_guessable": "Not guessable",
    "filter_solvable": "Solved by the teacher",
}


@dataclass(frozen=True)
class Step:
    stage: str
    label: str
    kept: dict[str, int]
    """By source. With `dropped`, it adds up to what the step before kept."""
    dropped: dict[str, dict[str, int]] = field(default_factory=dict)
    """By source, then reason. Test and validation questions leave as "held_out"."""
    examples: tuple[Dropped, ...] = ()
    """The stage's own records of what it set aside."""
    seconds: float | None = None
    tokens: int | None = None


def sources_by_id(outputs: Path) -> dict[str, str]:
    """For the samples that passed curation. Two sources may have offered the same id."""
    rows = read_rows(outputs / "ingest" / "samples.jsonl")
    offered = Counter((row.sample.id, row.source) for row in rows)
    dropped = read_records(outputs / "curate" / "dropped.jsonl", Dropped)
    return dict(list(offered - Counter((record.id, record.source) for record in dropped)))


def read_funnel(root: Path) -> list[Step]:
    outputs = root / "outputs"
    rows = read_rows(outputs / "ingest" / "samples.jsonl")
    steps = [Step("ingest", "Imported", dict(Counter(row.source for row in rows)))]
    sources = sources_by_id(outputs)
    training: set[str] = set()
    for stage, label in _LABELS.items():
        kept = [row.sample.id for row in read_rows(outputs / stage / "train.jsonl")]
        records = read_records(outputs / stage / "dropped.jsonl", Dropped)
        dropped: dict[str, Counter[str]] = defaultdict(Counter)
        for record in records:
            if stage == "curate" or record.id in training:
                dropped[sources[record.id] if stage != "curate" else record.source][
                    record.reason
                ] += 1
        if stage == "curate":
            files = (outputs / stage / f"{name}.jsonl" for name in ("validation", "test"))
            for row in (row for file in files if file.exists() for row in read_rows(file)):
                dropped[sources[row.sample.id]][HELD_OUT] += 1
        training, counts = set(kept), Counter(sources[name] for name in kept)
        steps.append(
            Step(
                stage,
                label,
                {source: counts[source] for source in steps[0].kept},
                {source: dict(reasons) for source, reasons in dropped.items()},
                tuple(records),
                _figure(usage_file(root, stage), "wall_s"),
                _figure(outputs / stage / COST, "tokens"),
            )
        )
    return steps


def _figure(path: Path, name: str) -> int | None:
    """Timings stay on the machine that ran the stage, and only filters count tokens."""
    return json.loads(path.read_bytes())[name] if path.exists() else None


def funnel_counts(steps: list[Step]) -> dict[str, dict[str, object]]:
    """The funnel as nested numbers, for MLflow."""
    return {
        step.stage: {
            "kept": sum(step.kept.values()),
            "kept_by_source": step.kept,
            "dropped": step.dropped,
            "seconds": step.seconds,
            "tokens": step.tokens,
        }
        for step in steps
    }
