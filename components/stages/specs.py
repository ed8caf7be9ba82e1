"""Gives RL's questions their specifications, and calibrates the detection of propositions.

rl.jsonl                RL's questions
specifications.jsonl    each compiled specification, with its attempts and their scores
threshold.json          the threshold, and how well it separates
"""

import json
import logging
import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from reelseek.components.data.samples import read_samples, write_samples
from reelseek.components.errors import ReelseekError
from reelseek.components.methods.rewarding import needs_specifications, reward_weights
from reelseek.components.pipeline.context import StageContext
from reelseek.components.pipeline.filtering import FilterRun, filtering
from reelseek.components.policies.api import Client, together
from reelseek.components.rewards.specs.calibration import (
    Calibration,
    calibrate,
    refuse_blind_threshold,
)
from reelseek.components.rewards.terms import SPECIFIED
from reelseek.components.runtime.batching import listed, run_journalled, stop_on_failures
from reelseek.components.runtime.cache import cache_key
from reelseek.components.runtime.files import from_row, to_row, write_json, write_records
from reelseek.components.runtime.journal import Journal
from reelseek.components.teacher.vetl import Compiled, compile_question, record_of
from reelseek.components.types import Sample
from reelseek.components.video.library import VideoLibrary

THRESHOLD = "threshold.json"
COMPILED = "specifications.jsonl"
_TOO_MANY_TO_BE_CHANCE = 4
logger = logging.getLogger(__name__)


def read_threshold(folder: Path) -> float:
    path = folder / THRESHOLD
    try:
        return from_row(Calibration, dict(json.loads(path.read_bytes()))).threshold
    except (OSError, TypeError, ValueError) as error:
        raise ReelseekError(
            f"{path} is missing or damaged. The specs stage writes it when a reward uses "
            "specifications: `reelseek run` makes it again."
        ) from error


def run(context: StageContext) -> None:
    settings, solved = context.settings, context.outputs_of("filter_solvable")
    chosen, for_rl = solved / "rl.jsonl", context.out / "rl.jsonl"
    shutil.copy(chosen if chosen.exists() else solved / "train.jsonl", for_rl)
    if not needs_specifications(settings):
        return
    with filtering(context, {}) as step:
        samples = _specified(step, read_samples(for_rl))
        write_samples(for_rl, samples, context.root)
        known = {s.id: s for s in (*read_samples(solved / "train.jsonl"), *samples)}
        found = calibrate(VideoLibrary(settings), list(known.values()), settings.specs.threshold)
        write_json(context.out / THRESHOLD, to_row(found) | vars(found))
        figures = {k: v for k, v in vars(found).items() if isinstance(v, int | float)}
        step.run.log_metrics({f"calibration/{name}": value for name, value in figures.items()})
        refuse_blind_threshold(found, samples)


def _specified(step: FilterRun, samples: Sequence[Sample]) -> list[Sample]:
    context, config = step.context, step.context.settings.specs
    # An event question needs none: its spans are rewarded.
    lacking = [s for s in samples if not s.specification and s.events_s is None]
    compiled = _compile(step, lacking, config.model) if lacking and config.model else []
    write_records(context.out / COMPILED, compiled)
    written = {each.id: each.specification for each in compiled if each.specification}
    scores = [each.score for each in compiled if each.score is not None]
    counts = {
        "supplied": sum(bool(sample.specification) for sample in samples),
        "compiled": len(written),
        "below_min_score": sum(score < config.min_score for score in scores),
        "missing": len(lacking) - len(written),
    }
    step.run.log_metrics(counts | ({"score": sum(scores) / len(scores)} if scores else {}))
    logger.info("Specifications: %s.", ", ".join(f"{n} {name}" for name, n in counts.items()))
    if failed := [each.failure for each in compiled if each.failure]:
        logger.warning(
            "Writing the specification failed for %d questions, among them:%s\n"
            "Each is in outputs/%s/%s.",
            *(len(failed), listed(failed), context.name, COMPILED),
        )
    if counts["missing"] == len(samples):
        rewards = SPECIFIED.keys() & reward_weights(context.settings).keys()
        unweighted = " and ".join(f"rl.rewards.{name}=0" for name in sorted(rewards))
        raise ReelseekError(
            "No question for RL has a specification, so no rollout could be rewarded for finding "
            "evidence. Fill in the `specification` column, or set specs.model to a hosted model "
            f"that writes them. To train without them, set {unweighted}."
        )
    if counts["missing"]:
        logger.warning(
            "%d of %d questions for RL have no specification, so they earn exact match alone. "
            "Fill in their `specification` column, or set specs.model to %s.",
            *(counts["missing"], len(samples)),
            "another model" if config.model else "openai:MODEL",
        )
    return [replace(s, specification=s.specification or written.get(s.id)) for s in samples]


def _compile(step: FilterRun, samples: Sequence[Sample], model: str) -> list[Compiled]:
    settings = step.context.settings
    names = model, settings.specs.judge or model
    generator, judge = (Client(name.partition(":")[2], settings.api) for name in names)
    one = partial(compile_question, generator=generator, judge=judge, config=settings.specs)
    keys = [cache_key(record_of(sample)) for sample in samples]
    done = run_journalled(
        "Specifying",
        [dict(zip(keys, samples, strict=True))],
        Journal(step.context.progress / COMPILED, Compiled),
        lambda: one,
        lambda one, batch: together(map(one, batch)),
        batch_size=4 * settings.api.concurrency,  # So that few wait on a batch's slowest.
    )
    step.tokens += (result.tokens for result in done.values())
    compiled = [replace(done[key], id=s.id) for key, s in zip(keys, samples, strict=True)]
    stop_on_failures(compiled)
    if len(compiled) >= _TOO_MANY_TO_BE_CHANCE and not any(each.specification for each in compiled):
        raise ReelseekError(
            f"Writing the specification failed for all {len(compiled)} questions, among them:"
            f"{listed([each.failure for each in compiled if each.failure])}\n"
            "Change specs.model, or unset it."
        )
    return compiled
