"""Reinforcement learning from the SFT model."""

import logging
from collections.abc import Mapping, Sequence

from reelseek.components.data.samples import read_samples
from reelseek.components.methods.method import build_agent
from reelseek.components.methods.presets import phases_of, preset_of
from reelseek.components.methods.purposes import for_rollouts
from reelseek.components.methods.rewarding import (
    needs_specifications,
    reward_terms,
    reward_weights,
    rl_judge,
)
from reelseek.components.models.manifest import pass_through
from reelseek.components.pipeline import pass_counts
from reelseek.components.pipeline.context import StageContext
from reelseek.components.pipeline.trainers import prepare, report_tokens, run_training
from reelseek.components.pipeline.validator import validator
from reelseek.components.rewards.specs.evidence import Detector
from reelseek.components.rewards.terms import WINDOWED
from reelseek.components.stages.specs import read_threshold
from reelseek.components.training import loop
from reelseek.components.training.grpo import SearchTrainer
from reelseek.components.training.rollout_store import ROLLOUTS_FILE, RolloutStore
from reelseek.components.training.rollouts import RolloutCollector
from reelseek.components.training.tokens import check_room
from reelseek.components.types import Sample
from reelseek.components.video.library import VideoLibrary

logger = logging.getLogger(__name__)


def run(context: StageContext) -> None:
    settings = context.settings
    if "rl" not in phases_of(settings):
        pass_through(context.outputs_of("sft"), context.out)
        return
    chosen = settings.rl.drop_agreed
    if preset_of(settings.method).drop_agreed if chosen is None else chosen:
        pass_counts.drop_agreed(context)
    _warn_of_unearnable(_questions(context), reward_weights(settings))
    run_training(context, train)
    if store := _rollout_store(context):
        store.collect(context.out / ROLLOUTS_FILE)


def _questions(context: StageContext) -> list[Sample]:
    dropped = pass_counts.dropped_ids(context)
    samples = read_samples(context.outputs_of("specs") / "rl.jsonl")
    return [sample for sample in samples if sample.id not in dropped]


def _rollout_store(context: StageContext) -> RolloutStore | None:
    return (
        RolloutStore(context.progress / "rollouts")
        if "rft" in phases_of(context.settings)
        else None
    )


def _warn_of_unearnable(samples: Sequence[Sample], weights: Mapping[str, float]) -> None:
    names = sorted(name for name in WINDOWED if weights.get(name))
    ordinary = (sample for sample in samples if sample.events_s is None)
    spanless = [s.id for s in ordinary if not any(start < end for start, end in s.evidence_s)]
    if names and spanless:
        logger.warning(
            "%d of %d questions, such as %s, have no span in evidence_s, so no rollout of them can "
            "earn %s. Add their spans.",
            *(len(spanless), len(samples), spanless[0], " or ".join(names)),
        )


def train(context: StageContext, log: loop.Log) -> None:
    settings, library = context.settings, VideoLibrary(context.settings)
    samples = _questions(context)
    weights, detector = reward_weights(settings, samples), None
    if needs_specifications(settings):
        detector = Detector(library, read_threshold(context.outputs_of("specs")))
    judge = rl_judge(settings)
    agent, terms = build_agent(for_rollouts(settings).method), reward_terms(settings, detector)
    collector = RolloutCollector(agent, library, weights, judge, terms)
    start, ids = str(context.outputs_of("sft")), [sample.id for sample in samples]
    vlm, job = prepare(context, settings, start, library, log, ids)
    check_room(report_tokens(vlm, settings, samples), settings)
    deployed = build_agent(settings.method)
    validate = validator(context, vlm, deployed, library) if settings.rl.keep_best else None
    store = _rollout_store(context)
    trainer = SearchTrainer(vlm, samples, collector, settings.rl, job, store, validate)
    loop.train(trainer, vlm, job, shown="reward")
