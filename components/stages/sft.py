"""Supervised fine-tuning on the teacher's traces."""

import random
from collections.abc import Sequence
from functools import partial

from reelseek.components.agent.agent import Agent
from reelseek.components.config.settings import Settings
from reelseek.components.data.samples import read_samples
from reelseek.components.methods.method import build_agent, manifest_for
from reelseek.components.methods.presets import phases_of
from reelseek.components.models.sampling import TokenGenerator
from reelseek.components.models.vlm import load_vlm
from reelseek.components.pipeline.context import StageContext
from reelseek.components.pipeline.trainers import prepare, report_tokens, run_training
from reelseek.components.pipeline.validator import validator
from reelseek.components.policies.local import LocalPolicy
from reelseek.components.runtime.files import read_records
from reelseek.components.teacher.rehearsal import Rehearsed, general_questions, rehearse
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

    owners = {trace.id: trace.id for trace in traces}
    rehearsed = _rehearsed(settings, [samples[trace.id].video for trace in traces], agent, library)
    # A general question counts towards the source of the video that it asks about.
    about = {samples[trace.id].video: trace.id for trace in traces}
    for each in rehearsed:
        samples[each.sample.id], owners[each.sample.id] = each.sample, about[each.sample.video]
        traces.append(each.trace)

    def search(trace: Episode) -> Conversation:
        library.open(samples[trace.id].video)
        return agent.conversation(samples[trace.id].without_target(), trace)

    def direct_answer(trace: Episode) -> Conversation:
        library.open(samples[trace.id].video)
        asked = agent.reanswer_conversation(samples[trace.id].without_target(), trace)
        return (*asked, Message("assistant", (str(trace.answer),)))

    def base_reply(each: Rehearsed) -> Conversation:
        library.open(each.sample.video)
        return each.reply

    direct = [trace for trace in traces if trace.searched and settings.sft.direct_answers]
    examples = [partial(search, t) for t in traces] + [partial(direct_answer, t) for t in direct]
    examples += [partial(base_reply, each) for each in rehearsed]
    ids = [owners[trace.id] for trace in (*traces, *direct, *(each.trace for each in rehearsed))]
    start, rank = settings.model.name, settings.sft.merged_lora_rank
    vlm, job = prepare(context, settings, start, library, log, ids, rank)
    report_tokens(vlm, settings, list(samples.values()))
    validate = validator(context, vlm, agent, library) if settings.sft.keep_best else None
    fine_tune(vlm, examples, settings.sft, job, validate)


def _rehearsed(
    settings: Settings, videos: Sequence[str], agent: Agent, library: VideoLibrary
) -> list[Rehearsed]:
    if not settings.sft.rehearsal:
        return []
    vlm = load_vlm(settings.model.name, settings, library)
    base = LocalPolicy(settings.model.name, vlm.encoder, TokenGenerator(vlm, 0.0, settings.seed))
    asked = general_questions(sorted(set(videos)), settings.sft.rehearsal, library, settings.seed)
    return rehearse(asked, agent, base, library)
