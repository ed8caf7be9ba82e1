"""Filter 2: keeps the questions that a teacher solves by searching, and its episodes as traces."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from reelseek.components.config.settings import Settings
from reelseek.components.data.authorship import needs_speech
from reelseek.components.data.balance import is_negative, kept_negatives
from reelseek.components.data.samples import read_samples
from reelseek.components.inference.loading import LoadedAgent, load_teacher
from reelseek.components.methods.method import build_agent
from reelseek.components.methods.purposes import for_rollouts
from reelseek.components.models.toy.catalog import TINY_REVISIONS
from reelseek.components.pipeline.context import StageContext
from reelseek.components.pipeline.filtering import NO_VERDICT, FilterRun, filtering
from reelseek.components.rewards.judge import load_judge
from reelseek.components.rewards.terms import accuracy
from reelseek.components.runtime.files import write_records
from reelseek.components.synthetic.solutions import read_solutions
from reelseek.components.teacher.template import (
    TEMPLATE,
    can_teach,
    normalize_trace,
    template_teacher,
)
from reelseek.components.tracking.registry import local_reference
from reelseek.components.types import Dropped, Episode, Sample
from reelseek.components.video.library import VideoLibrary

logger = logging.getLogger(__name__)

_REMEDIES = {
    "no_evidence": "without evidence_s, a question needs a model as teacher. "
    "Set filter.teacher, for example to openai:gpt-4o.",
    "needs_speech": "the method is not shown the speech, so it would learn to guess. "
    "Set method.captions=true.",
    "unsolved": "the teacher did not find the answer. "
    "Raise method.max_searches or method.frames_per_search, or change filter.teacher.",
    "turn_too_long": "the teacher wrote more in one turn than the student may, and a student that "
    "learns to do so is cut off. Raise method.max_turn_tokens.",
    "class_balance": "nothing happens in them, and as large a share of those in which something "
    "does was set aside. They come back with those.",
}


def run(context: StageContext) -> None:
    choice = context.settings.filter
    samples = read_samples(context.outputs_of("filter_guessable") / "train.jsonl")
    with filtering(context, _REMEDIES) as step:
        traces, dropped = _solve(step, choice.teacher, samples, "sft")
        if choice.rl_teacher not in (None, choice.teacher):
            _, unsolved = _solve(step, str(choice.rl_teacher), samples, "rl")
            step.keep(samples, dropped, "sft")
            step.keep(samples, unsolved, "rl")
            also = {drop.id for drop in unsolved}
            dropped = [drop for drop in dropped if drop.id in also]
        step.keep(samples, dropped)
    write_records(context.out / "traces.jsonl", traces)


def _solve(
    step: FilterRun, teacher: str | None, samples: Sequence[Sample], purpose: str
) -> tuple[list[Episode], list[Dropped]]:
    settings, stage = for_rollouts(step.context.settings), step.context.name
    agent = build_agent(settings.method)
    if not (agent.tools and teacher):
        return [], []
    offered, dropped, judge = samples, [], None
    if teacher == TEMPLATE:
        remedy = _REMEDIES["no_evidence"]
        dropped = [Dropped(s.id, stage, "no_evidence", remedy) for s in samples if not can_teach(s)]
        if dropped:
            logger.warning("Setting %d questions aside: %s", len(dropped), remedy)
        samples = list(filter(can_teach, samples))
        if not agent.captions:
            unheard = filter(needs_speech, samples)
            dropped += [
                Dropped(s.id, stage, "needs_speech", _REMEDIES["needs_speech"]) for s in unheard
            ]
            samples = [sample for sample in samples if not needs_speech(sample)]
        load = partial(_template, step.context, samples)
    else:
        judge = load_judge(settings)
        load = partial(load_teacher, local_reference(teacher), settings)
    label = f"Searching as the teacher ({teacher})"
    episodes = step.attempt(label, purpose, teacher, load, samples, judge)
    traces = []
    for sample, episode in zip(samples, episodes, strict=True):
        if failure := episode.failure:
            dropped.append(Dropped(sample.id, stage, NO_VERDICT, failure.cause))
        elif accuracy(sample, episode):
            traces.append(replace(normalize_trace(episode, agent.dialect), policy=teacher))
        else:
            dropped.append(Dropped(sample.id, stage, "unsolved", _miss(episode)))
    # The test model spends a token on each byte, so the template's plainest turn may not fit it.
    exempt = teacher == TEMPLATE and settings.model.name in TINY_REVISIONS
    if traces and purpose == "sft" and not exempt:
        too_long = _too_long(traces, settings, stage)
        traces = [trace for trace in traces if trace.id not in too_long]
        dropped += too_long.values()
    dropped = _balanced(offered, dropped, stage)
    gone = {drop.id for drop in dropped}
    return [trace for trace in traces if trace.id not in gone], dropped


def _balanced(samples: Sequence[Sample], dropped: Sequence[Dropped], stage: str) -> list[Dropped]:
    """The drops, with the negatives in their former proportion to the positives.

    A negative that the teacher got wrong may stay without a trace, as RL needs none.
    """
    lost = {drop.id for drop in dropped}
    kept = kept_negatives(samples, lost)
    surplus = (s.id for s in samples if is_negative(s) and s.id not in kept and s.id not in lost)
    return [
        *(drop for drop in dropped if drop.id not in kept),
        *(Dropped(name, stage, "class_balance", _REMEDIES["class_balance"]) for name in surplus),
    ]


def _too_long(traces: Sequence[Episode], settings: Settings, stage: str) -> dict[str, Dropped]:
    """By id, the traces with a turn over `method.max_turn_tokens`, in the student's tokens."""
    from reelseek.components.models.vlm import load_encoder, weights_of

    student, limit = settings.model, settings.method.max_turn_tokens
    encoder = load_encoder(
        weights_of(student.name)[0], student.frame_tokens, VideoLibrary(settings)
    )
    longest = {
        trace.id: 1 + max(len(encoder.text_ids(turn.completion.text)) for turn in trace.turns)
        for trace in traces
    }  # With the token that ends the turn.
    detail = "The teacher wrote {} tokens in one turn, and method.max_turn_tokens is {}."
    too_long = {
        name: Dropped(name, stage, "turn_too_long", detail.format(tokens, limit))
        for name, tokens in longest.items()
        if tokens > limit
    }
    if too_long:
        logger.warning(
            "Setting aside %d of %d traces, in which the teacher wrote more than the student may. "
            "Raise method.max_turn_tokens from %d to %d to keep them all.",
            *(len(too_long), len(traces), limit, max(longest.values())),
        )
    return too_long


def _template(context: StageContext, samples: Sequence[Sample]) -> LoadedAgent:
    settings, known = for_rollouts(context.settings), read_solutions(context.outputs_of("ingest"))
    agent, library = build_agent(settings.method), VideoLibrary(settings)
    policy = template_teacher({s.id: s for s in samples}, agent, library, known, settings.seed)
    return LoadedAgent(settings, agent, lambda: policy, library)


def _miss(episode: Episode) -> str:
    times = ", ".join(f"{frame.time_s:.1f} s" for frame in episode.searched) or "no frames"
    ending = repr(episode.answer) if episode.answer is not None else episode.stop_reason
    ending += f" ({episode.violation})" if episode.violation else ""
    return f"The teacher's searches returned {times}, and it ended with {ending}."
