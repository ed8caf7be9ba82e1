"""Fine-tunes the RL model on its own rollouts that were right and looked in the right place."""

import logging
from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING

from reelseek.components.agent.rollout import open_for, with_opening
from reelseek.components.config.settings import Rft
from reelseek.components.data.samples import read_samples
from reelseek.components.methods.method import build_agent
from reelseek.components.methods.presets import phases_of
from reelseek.components.models.manifest import pass_through
from reelseek.components.pipeline.context import StageContext
from reelseek.components.rewards.terms import graded_accuracy, iou
from reelseek.components.runtime.files import read_records, write_records
from reelseek.components.teacher.template import normalize_trace
from reelseek.components.training.rollout_store import ROLLOUTS_FILE
from reelseek.components.types import Conversation, Episode, Sample
from reelseek.components.video.library import VideoLibrary

if TYPE_CHECKING:
    from reelseek.components.training.loop import Log

logger = logging.getLogger(__name__)
_TRACES = "traces.jsonl"


def select(
    rollouts: Iterable[Episode], samples: Mapping[str, Sample], settings: Rft
) -> list[Episode]:
    """Earliest first, and a question's identical rollouts once."""
    kept: dict[tuple[str, ...], Episode] = {}
    for episode in rollouts:
        sample = samples[episode.id]
        # The right answer to an event question is already in the right place.
        placed = sample.events_s is not None or iou(sample, episode) >= settings.min_iou
        if placed and graded_accuracy(sample, episode) == 1:
            kept.setdefault((episode.id, *(t.completion.text for t in episode.turns)), episode)
    return list(kept.values())[: settings.max_traces]


def _samples(context: StageContext) -> dict[str, Sample]:
    return {sample.id: sample for sample in read_samples(context.outputs_of("specs") / "rl.jsonl")}


def run(context: StageContext) -> None:
    settings, reinforced = context.settings, context.outputs_of("rl")
    if "rft" in phases_of(settings):
        right = read_records(reinforced / ROLLOUTS_FILE, Episode)
        traces = select(right, _samples(context), settings.rft)
        write_records(context.out / _TRACES, traces)
        if traces:
            # Most methods only pass through, and need not wait for the trainers' imports.
            from reelseek.components.pipeline.trainers import run_training

            logger.info("RFT learns from %d of RL's %d right rollouts.", len(traces), len(right))
            run_training(context, train)
            return
        logger.warning(
            "None of RL's %d right rollouts has an IoU of %g, so rft is the RL model unchanged. "
            "Give the questions evidence_s, raise rl.steps, or lower rft.min_iou.",
            *(len(right), settings.rft.min_iou),
        )
    else:
        logger.info("This method has no RFT, so its RL model is the last.")
    pass_through(reinforced, context.out)


def train(context: StageContext, log: "Log") -> None:
    from reelseek.components.pipeline.trainers import prepare
    from reelseek.components.pipeline.validator import validator
    from reelseek.components.training.sft import fine_tune

    settings, samples = context.settings, _samples(context)
    agent, library = build_agent(settings.method), VideoLibrary(settings)
    traces = read_records(context.out / _TRACES, Episode)

    def example(trace: Episode) -> Conversation:
        question = samples[trace.id].without_target()
        whole = with_opening(trace, question, open_for(question, agent, library), agent)
        return agent.conversation(question, normalize_trace(whole, agent.dialect))

    start, ids = str(context.outputs_of("rl")), [trace.id for trace in traces]
    vlm, job = prepare(context, settings, start, library, log, ids)
    validate = validator(context, vlm, agent, library) if settings.rft.keep_best else None
    fine_tune(vlm, [partial(example, trace) for trace in traces], settings.rft, job, validate)
