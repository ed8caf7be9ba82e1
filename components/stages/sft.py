"""Supervised fine-tuning on the teacher's traces."""

import random
from functools import partial

from reelseek.components.context import StageContext
from reelseek.components.data.samples import read_samples
from reelseek.components.files import read_records
from reelseek.components.methods.method import build_agent, manifest_for
from reelseek.components.methods.presets import read_preset
from reelseek.components.stages.training import prepare, report_tokens, run_training
from reelseek.components.stages.validation import validator
from reelseek.components.training.loop import Log
from reelseek.components.training.sft import fine_tune
from reelseek.components.types import Conversation, Episode, Message
from reelseek.components.video.library import VideoLibrary


def run(context: StageContext) -> None:
    if "sft" in read_preset(context.settings.method.name).phases:
        run_training(context, train)
    else:
        manifest_for(context.settings, "base").write(context.out)


def train(context: StageContext, log: Log) -> None:
    settings = context.settings
    agent, library = build_agent(settings.method), VideoLibrary(settings)
    samples = {s.id: s for s in read_samples(context.outputs_of("specs") / "train.jsonl")}
    traces = read_records(context.outputs_of("filter_solvable") / "traces.jsonl", Episode)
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
    vlm, job = prepare(context, settings, settings.model.name, library, log, ids)
    report_tokens(vlm, settings, list(samples.values()))
    validate = validator(context, vlm, agent, library) if settings.sft.keep_best else None
    fine_tune(vlm, examples, settings.sft, job, validate)
