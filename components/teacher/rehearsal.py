"""Rehearsal: general questions about the training videos, answered by the base model itself.

A small model that is fine-tuned on one narrow task forgets how to answer anything else. Training
it on its own earlier answers as well (self-distillation) limits that, and needs no labels.
"""

import logging
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from reelseek.components.agent.agent import Agent
from reelseek.components.agent.rollout import run_episodes
from reelseek.components.config import params
from reelseek.components.config.settings import MethodConfig
from reelseek.components.errors import PolicyError
from reelseek.components.methods.method import build_agent
from reelseek.components.runtime.batching import stop_on_failures
from reelseek.components.runtime.progress import progress
from reelseek.components.teacher.template import template_teacher
from reelseek.components.types import (
    LETTERS,
    Conversation,
    Episode,
    Message,
    Policy,
    Request,
    Sample,
)
from reelseek.components.video.library import VideoLibrary

logger = logging.getLogger(__name__)
_OPTIONS, _BATCH = 4, 8


@dataclass(frozen=True)
class Rehearsed:
    sample: Sample
    """A general question, with the base model's choice as its answer."""
    trace: Episode
    """The template teacher's search, which ends in that answer."""
    reply: Conversation
    """The base model's own exchange: the trace's frames and the question, then a letter."""


def general_questions(
    videos: Sequence[str], count: int, library: VideoLibrary, seed: int
) -> list[Sample]:
    """`count` unanswered multiple-choice questions. Any frame of the video counts as evidence."""
    groups = params.read(Path(__file__).with_name("general_questions.yaml"))["groups"]
    bank = [(text, group["options"]) for group in groups for text in group["questions"]]
    rng, samples = random.Random(seed), []
    for number in range(count):
        (text, pool), video = bank[number % len(bank)], rng.choice(videos)
        case = rng.choice([str.lower, str.capitalize])
        options = tuple(map(case, rng.sample(pool, _OPTIONS)))
        whole = ((0.0, library.open(video).duration_s),)
        samples.append(Sample(f"rehearsal-{number}", video, text, options, evidence_s=whole))
    return samples


def rehearse(
    samples: Sequence[Sample], agent: Agent, base: Policy, library: VideoLibrary
) -> list[Rehearsed]:
    """The questions that `base` answers alike with their options in two orders, so not by luck."""
    reader = build_agent(MethodConfig(name="retrieve", prompt_style="full"))
    kept = []
    with progress("Asking the base model general questions", len(samples), "questions") as bar:
        for start in range(0, len(samples), _BATCH):
            batch = samples[start : start + _BATCH]
            searches = _traces(batch, agent, library)
            turned = [replace(s, options=(*s.options[1:], s.options[0])) for s in batch]
            asked = list(map(_request, [*batch, *turned], searches * 2, [reader] * 2 * len(batch)))
            letters = _letters(base, asked)
            for at, sample in enumerate(batch):
                answered = replace(sample, answer=letters[at])
                again = replace(turned[at], answer=letters[len(batch) + at])
                if answered.answer_text in sample.options and (
                    answered.answer_text == again.answer_text
                ):
                    reply = (*asked[at].conversation, Message("assistant", (letters[at],)))
                    (trace,) = _traces([answered], agent, library)
                    kept.append(Rehearsed(answered, trace, reply))
            bar.update(len(batch))
    logger.info(
        "Rehearsing %d of %d general questions. The base model's answer to the others "
        "depends on the order of the options.",
        *(len(kept), len(samples)),
    )
    return kept


def _traces(samples: Sequence[Sample], agent: Agent, library: VideoLibrary) -> list[Episode]:
    teacher = template_teacher({sample.id: sample for sample in samples}, agent, library)
    traces = run_episodes([s.without_target() for s in samples], agent, teacher, library)
    stop_on_failures(traces)
    return traces


def _request(sample: Sample, trace: Episode, reader: Agent) -> Request:
    frames = trace.searched or trace.preview
    shown = Episode(trace.id, "turn_limit", trace.duration_s, retrieved=frames)
    question = sample.without_target()
    return Request(
        trace.id, reader.conversation(question, shown), choices=tuple(LETTERS[:_OPTIONS])
    )


def _letters(base: Policy, requests: Sequence[Request]) -> list[str]:
    letters = []
    for reply in base.reply(requests, max_tokens=4):
        if isinstance(reply, PolicyError):
            raise reply
        letters.append(reply.text)
    return letters
