"""Supervised fine-tuning on the teacher's traces."""

import random
from functools import partial

from reelseek.components.data.samples import read_samples
from reelseek.components.methods.method import build_agent, manifest_for
from reelseek.components.methods.presets import phases_of
from reelseek.components.pipeline.context import StageContext
from reelseek.components.pipeline.trainers import prepare, report_tokens, run_training
from reelseek.components.pipeline.validator import validator
from reelseek.components.runtime.files import read_records
from reelseek.components.training.loop import Log
from reelseek.components.training.sft import fine_tune
from reelseek.components.types import Conversation, Episode, Message
from reelseek.components.video.library import VideoLibrary


def run(context: StageContext) -> None:
    if "sft" in phases_of(context.settings):
        run_training(context, train)
    else:
        manifest_for(context.settings, "base").write(context.out)


def train(context: StageContext, log: Log) -> None:
    settings = context.settings
    agent, library = build_agent(settings.method), VideoLibrary(settings)
    solved = context.outputs_of("filter_solvable")
    samples = {sample.id: sample for sample in read_samples(solved / "train.jsonl")}
    traces = read_records(solved / "traces.jsonl", Episode)
    if (limit := settings.sft.max_traces) and limit < len(traces):
        traces = random.Random(settings.seed).sample(traces, limit)

    def search(trace: Episode) -> Conversation:
        library.open(samples[trace.id].video)
        return agent.conversation(samples[trace.id].without_target(), trace)

    def direct_answer(trace: Episode) -> Conversation:
        library.open(samples[trace.id].video)
        asked = agent.reanswer_conversation(samples[trace.id].without_target(), trace)
        return (*asked, Message("assistant", (str(trace.answer),)))

    direct = [trace for trace in traces if trace.searched and settings.sft.direct_answers]
    examples = [partial(search, t) for t in traces] + [partial(direct_answer, t) for t in direct]
    ids = [trace.id for trace in (*traces, *direct)]
    start, rank = settings.model.name, settings.sft.merged_lora_rank
    vlm, job = prepare(context, settings, start, library, log, ids, rank)
    report_tokens(vlm, settings, list(samples.values()))
    validate = validator(context, vlm, agent, library) if settings.sft.keep_best else None
    fine_tune(vlm, examples, settings.sft, job, validate)
