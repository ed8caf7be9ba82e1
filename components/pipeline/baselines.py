"""Trains a fair rival: the searcher's base model, questions and frame budget, without tools."""

from functools import partial

from reelseek.components.agent.rollout import run_episodes
from reelseek.components.data.samples import read_samples
from reelseek.components.methods.method import build_agent, manifest_for
from reelseek.components.methods.purposes import for_baseline
from reelseek.components.pipeline.context import StageContext
from reelseek.components.pipeline.trainers import prepare, report_tokens, run_training
from reelseek.components.pipeline.validator import validator
from reelseek.components.policies.scripted import ScriptedPolicy
from reelseek.components.runtime.batching import stop_on_failures
from reelseek.components.training.loop import Log
from reelseek.components.training.sft import fine_tune
from reelseek.components.types import Conversation, Sample
from reelseek.components.video.library import VideoLibrary


def run_baseline(method: str, context: StageContext) -> None:
    if context.settings.baseline.train:
        run_training(context, partial(train_baseline, method))
    else:
        manifest_for(for_baseline(context.settings, method), "base").write(context.out)


def train_baseline(method: str, context: StageContext, log: Log) -> None:
    settings = for_baseline(context.settings, method)
    agent, library = build_agent(settings.method), VideoLibrary(settings)

    def example(sample: Sample) -> Conversation:
        question = sample.without_target()
        reply = sample.label if agent.chooses_by == "letter" else sample.answer_text
        label = ScriptedPolicy("label", lambda _: str(reply))
        episodes = run_episodes([question], agent, label, library)
        stop_on_failures(episodes)
        return agent.conversation(question, episodes[0])

    samples = read_samples(context.outputs_of("filter_solvable") / "train.jsonl")
    vlm, job = prepare(
        context, settings, settings.model.name, library, log, [s.id for s in samples]
    )
    report_tokens(vlm, settings, samples)
    validate = validator(context, vlm, agent, library) if settings.baseline.keep_best else None
    examples = [partial(example, sample) for sample in samples]
    fine_tune(vlm, examples, settings.baseline, job, validate)
