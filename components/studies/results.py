"""What became of each run, and the study's figures: the content of results.json."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from reelseek.components.data.fields import within
from reelseek.components.models.manifest import training_history
from reelseek.components.runtime.files import read_records
from reelseek.components.studies.design import Study
from reelseek.components.studies.intervals import DIFFERENCE, SHARE, Scale, estimate
from reelseek.components.studies.plan import Run
from reelseek.components.studies.trials import MARKS, Mark

RESULTS_FORMAT = 1
MOST_TAG_VALUES = 20
FIGURES: dict[str, Scale | None] = {
    "accuracy": SHARE,
    "search_turns": None,
    "frames": None,
    "completeness": SHARE,
    "consistency": SHARE,
}


@dataclass(frozen=True)
class Failure:
    stage: str
    cause: str
    log: Path | None = None


@dataclass(frozen=True)
class Outcome:
    run: Run
    failure: Failure | None = None
    evaluation: Path | None = None
    marks: Sequence[Mark] = ()
    history: Sequence[Mapping[str, float]] = ()
    """Of the stage that made the model, or of RL if RFT followed it. Empty for another arm's."""


def finished(run: Run, evaluation: Path) -> Outcome:
    trained = run.model.with_name("rl") if run.arm.stage == "rft" else run.model
    history = [] if run.arm.like else training_history(trained)
    return Outcome(run, None, evaluation, read_records(evaluation / MARKS, Mark), history)


def summarise(study: Study, outcomes: Sequence[Outcome], root: Path) -> dict[str, Any]:
    """A run that failed or has not ended counts towards no figure."""
    by_run = {(outcome.run.arm.name, outcome.run.seed): outcome for outcome in outcomes}
    marks = {
        arm.name: {
            seed: outcome.marks
            for seed in study.seeds
            if (outcome := by_run.get((arm.name, seed))) and not outcome.failure
        }
        for arm in study.arms
    }
    return {
        "format": RESULTS_FORMAT,
        "study": study.name,
        "split": study.split,
        "seeds": list(study.seeds),
        "arms": {name: _arm(by_seed) for name, by_seed in marks.items()},
        "comparisons": [
            {"arms": [one, other], **_difference(marks[one], marks[other])}
            for one, other in study.compare
        ],
        "runs": [
            {"arm": arm.name, "seed": seed, **_state(by_run.get((arm.name, seed)), root)}
            for arm in study.arms
            for seed in study.seeds
        ],
    }


def _state(outcome: Outcome | None, root: Path) -> dict[str, Any]:
    if outcome is None:
        return {"status": "pending"}
    if failure := outcome.failure:
        log = failure.log and within(str(failure.log), root)
        return {"status": "failed", "stage": failure.stage, "cause": failure.cause, "log": log}
    folders = {"model": outcome.run.model, "evaluation": outcome.evaluation}
    return {"status": "finished", **{key: within(str(at), root) for key, at in folders.items()}}


def _aligned(runs: Iterable[Sequence[Mark]]) -> tuple[list[list[Mark]], int]:
    """Each run's marks for the questions that all of them scored, and how many others there are."""
    lookups = [{mark.question: mark for mark in run} for run in runs]
    asked = dict.fromkeys(question for lookup in lookups for question in lookup)
    kept = [q for q in asked if all(q in lookup and lookup[q].figures for lookup in lookups)]
    return [[lookup[q] for q in kept] for lookup in lookups], len(asked) - len(kept)


def _figure(table: Sequence[Sequence[Mark]], name: str) -> dict[str, Any] | None:
    if not table or not all(row and name in row[0].figures for row in table):
        return None
    values = [[mark.figures[name] for mark in row] for row in table]
    return estimate(values, [mark.video for mark in table[0]], FIGURES[name])


def _arm(marks: Mapping[int, Sequence[Mark]]) -> dict[str, Any]:
    table, left_out = _aligned(marks.values())
    questions = table[0] if table else []
    places: defaultdict[str, defaultdict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for place, mark in enumerate(questions):
        for tag, value in mark.tags:
            places[tag][value].append(place)
    return {
        "seeds": list(marks),
        "total": len(questions),
        "videos": len({mark.video for mark in questions}),
        "left_out": left_out,
        **{name: _figure(table, name) for name in FIGURES},
        "by": {
            tag: {
                value: _group([[row[place] for place in tagged] for row in table])
                for value, tagged in sorted(values.items())
            }
            for tag, values in sorted(places.items())
            if len(values) <= MOST_TAG_VALUES
        },
    }


def _group(table: Sequence[Sequence[Mark]]) -> dict[str, Any]:
    return {
        "total": len(table[0]),
        "accuracy": _figure(table, "accuracy"),
        "frames": fmean(mark.figures["frames"] for row in table for mark in row),
    }


def _difference(
    one: Mapping[int, Sequence[Mark]], other: Mapping[int, Sequence[Mark]]
) -> dict[str, Any]:
    """In accuracy, over the seeds that both finished and the questions that both scored."""
    seeds = [seed for seed in one if seed in other]
    table, left_out = _aligned(arm[seed] for arm in (one, other) for seed in seeds)
    total = len(table[0]) if table else 0
    values = [
        [a.figures["accuracy"] - b.figures["accuracy"] for a, b in zip(*rows, strict=True)]
        for rows in zip(table[: len(seeds)], table[len(seeds) :], strict=True)
    ]
    found = estimate(values, [mark.video for mark in table[0]], DIFFERENCE) if total else None
    return {"seeds": seeds, "total": total, "left_out": left_out, "difference": found}
