"""What a run would ask of the machine and of a hosted teacher, in words."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import indent
from typing import Any

import torch
from tabulate import tabulate

from reelseek.components.agent.agent import Agent
from reelseek.components.config.settings import Compute, Settings
from reelseek.components.errors import ReelseekError
from reelseek.components.methods.method import build_agent
from reelseek.components.methods.presets import phases_of
from reelseek.components.methods.purposes import for_evaluation
from reelseek.components.models.encoding import ChatEncoder
from reelseek.components.models.published import SHAPES
from reelseek.components.models.toy.tiny import build_tiny_qwen
from reelseek.components.models.vlm import load_encoder, weights_of
from reelseek.components.policies import pricing
from reelseek.components.policies.hosted import frame_scale
from reelseek.components.policies.references import HOSTED
from reelseek.components.runtime.devices import has_gpu
from reelseek.components.training.memory import LEVERS, Uses, estimate_bytes
from reelseek.components.training.ranks import rank_count
from reelseek.components.training.tokens import check_room, longest_question, worst_case
from reelseek.components.types import (
    Completion,
    Episode,
    Frame,
    Message,
    Observation,
    Question,
    Sample,
    Turn,
)
from reelseek.components.video.library import VideoLibrary
from reelseek.components.video.timeline import cached_size

_ASSUMED_WORDS = 60
_ASSUMED_DURATION_S = 1800.0
_ASSUMED_SIZE = (1280, 720)


def forecast(settings: Settings, samples: Sequence[Sample]) -> list[str]:
    """Lines on tokens, memory and cost. Without samples, it assumes a long question."""
    question = longest_question(samples) if samples else Question("", "", "word " * _ASSUMED_WORDS)
    costs = _teachers_costs(settings, question, len(samples))
    return [*_tokens_and_memory(settings, question, bool(samples)), *costs]


def _teachers_costs(settings: Settings, question: Question, questions: int) -> list[str]:
    agent = build_agent(settings.method.model_copy(update={"prompt_style": "full"}))
    lines = []
    for teacher in dict.fromkeys((settings.filter.teacher, settings.filter.rl_teacher)):
        if not (agent.tools and teacher and teacher.startswith(HOSTED)):
            continue
        lines += ["", f"Cost of the teacher {teacher}, for 30-minute videos in 16:9:"]
        for searches in dict.fromkeys((1, agent.max_searches)):
            read = teacher_tokens(teacher.removeprefix(HOSTED), agent, settings, question, searches)
            usd = pricing.usd(settings.api, read, (searches + 1) * agent.max_turn_tokens)
            lines.append(
                f"  after {searches} of {agent.max_searches} searches, {read:,} input tokens and "
                f"${usd:.3f} a question" + f", ${usd * questions:,.2f} for all" * bool(questions)
            )
        lines.append(f"  A run stops at api.max_usd, ${settings.api.max_usd:g}.")
    return lines


def teacher_tokens(
    model: str, agent: Agent, settings: Settings, question: Question, searches: int
) -> int:
    """A hosted model's input tokens over one episode. Each turn resends the earlier ones."""
    size = cached_size(*_ASSUMED_SIZE, settings.video.max_pixels)
    frame, duration_s = Frame("", 0, _ASSUMED_DURATION_S / 2), _ASSUMED_DURATION_S
    preview = (frame,) * agent.preview_for(duration_s).count(duration_s)
    found = Observation((frame,) * agent.frames_for(duration_s))
    turns = (Turn(Completion(""), observations=(found,)),) * searches
    episode = Episode("", "answered", duration_s, preview, turns)

    def tokens(message: Message) -> int:
        if message.role == "assistant":
            return agent.max_turn_tokens
        scale = frame_scale(size, message)
        width, height = (max(1, round(side * scale)) for side in size)
        image = pricing.image_tokens(model, width, height, low_detail=scale < 1)
        parts = message.still_parts
        return sum(pricing.text_tokens(part) if isinstance(part, str) else image for part in parts)

    requests = (replace(episode, turns=turns[:done]) for done in range(searches + 1))
    return sum(tokens(message) for r in requests for message in agent.conversation(question, r))


def _tokens_and_memory(settings: Settings, question: Question, is_longest: bool) -> list[str]:
    shape = SHAPES.get(settings.model.name)
    try:
        config, encoder = _config_and_encoder(settings)
    except ReelseekError as error:
        return [f"There is no estimate of tokens or memory. {error}"]
    training, evaluation = (
        worst_case(build_agent(choice), encoder, question)
        for choice in (settings.method, for_evaluation(settings).method)
    )
    lines = [
        "Worst-case tokens per sample, for "
        + ("the longest question" if is_longest else f"a question of {_ASSUMED_WORDS} words")
        + (", at one token a byte of text:" if shape else ":"),
        f"  training    {training.episode:7,} (prompt {training.prompt:,})",
        f"  evaluation  {evaluation.episode:7,} (prompt {evaluation.prompt:,})",
    ]
    if "rl" in phases_of(settings):
        check_room(training, settings)
        if training.episode > (limit := settings.rl.max_episode_tokens):
            lines.append(f"  RL ends an episode early at rl.max_episode_tokens, {limit:,}.")
    ranks = rank_count(settings.compute)
    phases = estimate_bytes(config, settings, training, evaluation, ranks)
    return [*lines, "", *_memory_table(phases, settings.compute, ranks)]


def _config_and_encoder(settings: Settings) -> tuple[Any, ChatEncoder]:
    """For a published shape, a stand-in spends a token on each byte, which is an upper bound."""
    name, frame_tokens = settings.model.name, settings.model.frame_tokens
    if name not in SHAPES:
        encoder = load_encoder(weights_of(name)[0], frame_tokens, VideoLibrary(settings))
        return encoder.config, encoder
    config = SHAPES[name]()
    with TemporaryDirectory() as folder:
        build_tiny_qwen(Path(folder), config.model_type)
        return config, load_encoder(folder, frame_tokens, VideoLibrary(settings))


def _memory_table(phases: Mapping[str, Uses], compute: Compute, ranks: int) -> list[str]:
    totals = {phase: sum(uses.values()) for phase, uses in phases.items()}
    names = dict.fromkeys(use for uses in phases.values() for use in uses)
    rows = [[use, *(uses[use] / 1e9 or None for uses in phases.values())] for use in names]
    rows = [*(row for row in rows if any(row[1:])), ["total", *(n / 1e9 for n in totals.values())]]
    where = f" in each of {ranks} processes" if ranks > 1 else ""
    lines = [f"Worst-case memory{where}, estimated in GB:"]
    lines += indent(tabulate(rows, ["", *phases], "plain", floatfmt=".1f"), "  ").splitlines()
    if compute.engine == "vllm":
        lines.append(f"  In RL, vLLM takes {compute.vllm_memory_fraction:.0%} of each GPU besides.")
    if has_gpu():
        card = torch.cuda.get_device_properties(0)
        lines.append(f"  This machine's {card.name} has {card.total_memory / 1e9:.1f} GB.")
        beside = compute.vllm_memory_fraction * card.total_memory * (compute.engine == "vllm")
        lines += [
            f"  {phase} may not fit. Lower {LEVERS[phase]}."
            for phase, total in totals.items()
            if total + beside * phase.startswith("rl") > card.total_memory
        ]
    return lines
