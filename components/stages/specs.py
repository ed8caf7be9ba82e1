"""Gives RL's questions their specifications, and calibrates the detection of propositions.

rl.jsonl                RL's questions
specifications.jsonl    each compiled specification, with its attempts and their scores
threshold.json          the threshold, and how well it separates
"""

import json
import logging
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from reelseek.components.data.samples import read_samples, write_samples
from reelseek.components.errors import ReelseekError
from reelseek.components.methods.rewarding import needs_specifications
from reelseek.components.pipeline.context import StageContext
from reelseek.components.pipeline.filtering import Filter, filtering
from reelseek.components.policies.api import LASTING, Client
from reelseek.components.rewards.specs.calibration import Calibration, calibrate
from reelseek.components.runtime.cache import cache_key
from reelseek.components.runtime.files import from_row, to_row, write_json, write_records
from reelseek.components.runtime.journal import Journal
from reelseek.components.runtime.progress import progress
from reelseek.components.teacher.vetl import Compiled, compile_question, record_of
from reelseek.components.types import Sample
from reelseek.components.video.library import VideoLibrary

THRESHOLD = "threshold.json"
COMPILED = "specifications.jsonl"
_FAILURES_SHOWN = 3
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
    shutil.copy(solved / "train.jsonl", context.out)  # An older dvc.yaml's baseline follows this.
    own_set, for_rl = solved / "rl.jsonl", context.out / "rl.jsonl"
    shutil.copy(own_set if own_set.exists() else solved / "train.jsonl", for_rl)
    if not needs_specifications(settings):
        return
    with filtering(context, {}) as own:
        samples = _specified(own, read_samples(for_rl))
        write_samples(for_rl, samples, context.root)
        known = {s.id: s for s in (*read_samples(solved / "train.jsonl"), *samples)}
        found = calibrate(VideoLibrary(settings), list(known.values()), settings.specs.threshold)
        write_json(context.out / THRESHOLD, to_row(found) | vars(found))
        figures = {k: v for k, v in vars(found).items() if isinstance(v, int | float)}
        own.run.log_metrics({f"calibration/{name}": value for name, value in figures.items()})


def _specified(own: Filter, samples: Sequence[Sample]) -> list[Sample]:
    context, config = own.context, own.context.settings.specs
    lacking = [sample for sample in samples if not sample.specification]
    compiled = _compile(own, lacking, config.model) if lacking and config.model else []
    write_records(context.out / COMPILED, compiled)
    written = {each.id: each.specification for each in compiled if each.specification}
    scores = [each.score for each in compiled if each.score is not None]
    counts = {
        "supplied": len(samples) - len(lacking),
        "compiled": len(written),
        "below_min_score": sum(score < config.min_score for score in scores),
        "missing": len(lacking) - len(written),
    }
    own.run.log_metrics(counts | ({"score": sum(scores) / len(scores)} if scores else {}))
    logger.info("Specifications: %s.", ", ".join(f"{n} {name}" for name, n in counts.items()))
    if failed := [each for each in compiled if each.error]:
        logger.warning("%sEach is in outputs/%s/%s.", _listed(failed), context.name, COMPILED)
    if counts["missing"]:
        logger.warning(
            "%d of %d questions for RL have no specification, so they earn exact match alone. "
            "Fill in their `specification` column, or set specs.model to %s.",
            *(counts["missing"], len(samples)),
            "another model" if config.model else "openai:MODEL",
        )
    return [replace(s, specification=s.specification or written.get(s.id)) for s in samples]


def _compile(own: Filter, samples: Sequence[Sample], model: str) -> list[Compiled]:
    settings = own.context.settings
    names = model, settings.specs.judge or model
    generator, judge = (Client(name.partition(":")[2], settings.api) for name in names)
    one = partial(compile_question, generator=generator, judge=judge, config=settings.specs)
    journal = Journal(own.context.progress / COMPILED, Compiled)
    keys, done = [cache_key(record_of(sample)) for sample in samples], dict(journal.done)
    waiting = {key: sample for key, sample in zip(keys, samples, strict=True) if key not in done}
    pool = ThreadPoolExecutor(settings.api.concurrency)
    try:
        with progress("Specifying", len(done) + len(waiting), "questions", len(done)) as bar:
            for key, result in zip(waiting, pool.map(one, waiting.values()), strict=True):
                done[key] = result
                if not result.error:
                    journal.add(key, result)
                bar.update()
    finally:
        pool.shutdown(cancel_futures=True)
    own.tokens += (result.tokens for result in done.values())
    compiled = [replace(done[key], id=s.id) for key, s in zip(keys, samples, strict=True)]
    if passing := [each for each in compiled if each.error and not each.error.endswith(LASTING)]:
        raise ReelseekError(f"{_listed(passing)}The others are saved. Run again to retry these.")
    if len(compiled) >= _TOO_MANY_TO_BE_CHANCE and not any(each.specification for each in compiled):
        raise ReelseekError(f"{_listed(compiled)}None succeeded. Change specs.model, or unset it.")
    return compiled


def _listed(failed: Sequence[Compiled]) -> str:
    lines = "".join(f"  {each.id}: {each.error}\n" for each in failed[:_FAILURES_SHOWN])
    return f"Writing the specification failed for {len(failed)} questions, among them:\n{lines}"
