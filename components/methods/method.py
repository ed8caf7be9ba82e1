"""A preset and the user's settings, made into an agent."""

import re
from dataclasses import replace
from pathlib import Path
from string import Template
from typing import Literal

from reelseek.components.agent.added_tools import added_tool
from reelseek.components.agent.agent import PROMPT_FIELDS, Agent, LongVideo
from reelseek.components.agent.dialects import DIALECTS, SPOKEN
from reelseek.components.agent.preview import Preview
from reelseek.components.agent.tool import Tool
from reelseek.components.agent.tools import CHOOSE_FRAMES, SEARCH_CAPTIONS, TOOLS
from reelseek.components.config import params
from reelseek.components.config.settings import MethodConfig, Settings
from reelseek.components.errors import ReelseekError
from reelseek.components.methods.presets import (
    UNIFORM,
    Preset,
    is_file_name,
    phases_of,
    pinned,
    preset_of,
)
from reelseek.components.methods.rewarding import reward_weights
from reelseek.components.models.manifest import Manifest
from reelseek.components.runtime import plugins

_MUST_SHOW = {"frames", "question", "options", "subtitles", "text", "event"}
_CHOOSES_BY: dict[str, Literal["letter", "text"]] = {"brief": "text", "full": "letter"}
"""A small model learns to name an option far sooner than to turn that into its letter."""


def build_agent(choice: MethodConfig) -> Agent:
    preset = preset_of(choice)
    styled = preset.prompts.get(choice.prompt_style, {})
    for setting, given in ((f"{choice.name}, prompts", styled), ("method.prompts", choice.prompts)):
        for name, text in given.items():
            _check_prompt(name, text, f"{setting}.{name}", preset)
    prompts = preset.prompts_in(choice.prompt_style) | choice.prompts
    needed = ["question", "choices", "label", *(["observation", "error"] if preset.tools else [])]
    if preset.authors_prompts and (missing := [name for name in needed if name not in prompts]):
        raise ReelseekError(
            f"{choice.name} has authors_prompts, so it takes none of ours. Add these to its "
            f"prompts: {', '.join(missing)}."
        )
    if "question" not in prompts:
        raise ReelseekError(f"{choice.name} has no prompt `question`. Add it, or list some tools.")
    if (
        SPOKEN.get(preset.dialect)
        and choice.prompt_style == "full"
        and not ("system" in styled or "system" in choice.prompts)
    ):
        raise ReelseekError(
            f"{choice.name}: the dialect {preset.dialect} needs a `system` prompt that teaches it. "
            "Write one, extend the method that has it, or use `dialect: tagged`."
        )
    if CHOOSE_FRAMES.name in preset.tools:
        prompts.setdefault("label", "frame $number at ${time}s:")
    # Without tools, the whole frame budget goes to the preview.
    unused = 0 if preset.tools else choice.max_searches

    opening = "uniform" if isinstance(preset.preview, bool) else preset.preview
    # A video input has no place for a frame's caption or number.
    labelled = has_captions(choice) or CHOOSE_FRAMES.name in preset.tools
    as_video = choice.preview_as == "video" and opening == "uniform" and not labelled

    def preview(first: int, each: int) -> Preview:
        count = first + unused * each if preset.preview else 0
        budget = choice.preview_fps, choice.preview_tokens, choice.preview_min_tokens
        return Preview(count, *budget, opening, as_video)

    many, small = choice.long_video_frames, choice.long_video_frame_tokens
    after_s = choice.long_video_s
    return Agent(
        prompts=prompts,
        dialect=DIALECTS[preset.dialect],
        tools={name: _tool(name, preset, choice.name) for name in preset.tools},
        preview=preview(choice.preview_frames, choice.frames_per_search),
        max_searches=choice.max_searches - unused,
        frames_per_search=choice.frames_per_search,
        max_turn_tokens=choice.max_turn_tokens,
        long_video=LongVideo(after_s, preview(many, many), many, small) if after_s else None,
        captions=has_captions(choice),
        checks=choice.fidelity if preset.checks else None,
        attempts=preset.attempts,
        answers_from_frames=choice.answer_from_frames and bool(preset.tools),
        observation_role=preset.observation_role,
        chooses_by=_CHOOSES_BY[choice.prompt_style] if preset.dialect == "plain" else None,
    )


def _tool(name: str, preset: Preset, origin: str) -> Tool:
    if name not in TOOLS and name not in (added := plugins.installed(plugins.TOOLS)):
        raise ReelseekError(
            f"{origin}, tools: {name!r} is not a tool, and no installed package adds it. "
            + params.suggestion(name, [*TOOLS, *added])
        )
    if name not in SPOKEN.get(preset.dialect, [name]):
        raise ReelseekError(
            f"{origin}: the dialect {preset.dialect} cannot call {name}. Use `dialect: tagged`."
        )
    return TOOLS.get(name) or added_tool(name)


def has_captions(choice: MethodConfig) -> bool:
    return preset_of(choice).captions if choice.captions is None else choice.captions


def has_authors_prompts(choice: MethodConfig) -> bool:
    """Whether a method's file says that its prompts are its authors', and none is replaced."""
    preset = preset_of(choice)
    unchanged = choice.prompts.items() <= preset.prompts_in(choice.prompt_style).items()
    return preset.authors_prompts and unchanged


def reads_shot_captions(settings: Settings) -> bool:
    """Whether its tools are known to use them. `captions.enabled` says so for a package's tool."""
    tools = preset_of(settings.method).tools
    return SEARCH_CAPTIONS.name in tools or (settings.captions.enabled and bool(tools))


def frame_budget(choice: MethodConfig) -> int:
    """The most frames that one attempt can see."""
    sizes = [(choice.preview_frames, choice.frames_per_search)]
    sizes += [(choice.long_video_frames,) * 2] if choice.long_video_s else []
    preset = preset_of(choice)
    previews, searches = bool(preset.preview), bool(preset.tools or preset.preview)
    return max(first * previews + searches * choice.max_searches * each for first, each in sizes)


def switch_method(choice: MethodConfig, name: str) -> MethodConfig:
    """The same budgets under another method, which does not inherit this one's prompts."""
    if name == choice.name and not (is_file_name(name) and Path(name).is_file()):
        return choice
    if not is_file_name(name) and not preset_of(MethodConfig(name=name)).tools:
        return baseline_choice(choice, name)
    other = pinned(choice.model_copy(update={"name": name, "prompts": {}, "definition": None}))
    return choice if (name, other.definition) == (choice.name, choice.definition) else other


def baseline_choice(choice: MethodConfig, name: str = UNIFORM) -> MethodConfig:
    """A method without tools, given as many frames as `choice` could ever see, and its captions."""
    if choice.name == name:
        return choice
    same: dict[str, object] = {
        "name": name,
        "prompts": {},
        "definition": None,
        "captions": has_captions(choice) or choice.captions,
        "preview_frames": choice.preview_frames * bool(preset_of(choice).preview),
    }
    return choice.model_copy(update=same)


def guessing_agent(frames: int) -> Agent:
    """Filter 1's question: a brief answer from a few evenly spaced frames."""
    agent = build_agent(MethodConfig(name=UNIFORM, prompt_style="brief"))
    return replace(agent, preview=Preview(frames), max_turn_tokens=24, chooses_by=None)


def manifest_for(settings: Settings, weights: Literal["base", "adapter", "full"]) -> Manifest:
    prompts = dict(build_agent(settings.method).prompts)
    return Manifest(
        weights=weights,
        model=settings.model,
        method=pinned(settings.method).model_copy(update={"prompts": prompts}),
        video=settings.video,
        encoder=settings.encoder,
        search=settings.search,
        sample_set=weights != "base" and not settings.data.sources,
    )


def check_method(settings: Settings) -> None:
    """Refuses an unknown method, prompt or reward, or settings at odds, before any stage starts."""
    name, phases = settings.method.name, phases_of(settings)
    agent, weights = build_agent(settings.method), reward_weights(settings)
    problems: dict[str, object] = {
        f"{name} has phases and no tools. List some, or set `phases: []`.": (
            phases and not agent.tools
        ),
        f"{name} has the phase rl, and no reward with a weight. Give it one.": (
            "rl" in phases and not any(weights.values())
        ),
        f"{name} has the phase rft, which learns from the rollouts of rl. Add that phase.": (
            "rft" in phases and "rl" not in phases
        ),
        "Without filter.teacher there are no traces. Set it, or set sft.train to false.": (
            "sft" in phases and settings.filter.teacher is None
        ),
        "sft.merged_lora_rank gives whole weights, so set model.lora_rank to 0.": (
            settings.sft.merged_lora_rank and settings.model.lora_rank
        ),
        "4-bit weights can only train an adapter, in one process and without vLLM. Set "
        "model.quantization to none, or change model.lora_rank, compute.deepspeed or "
        "compute.engine.": settings.model.quantization != "none"
        and not (
            settings.model.lora_rank
            and settings.compute.deepspeed == "none"
            and settings.compute.engine == "transformers"
        ),
    }
    if found := [problem for problem, holds in problems.items() if holds]:
        raise ReelseekError(found[0])


def _check_prompt(name: str, text: str, setting: str, preset: Preset) -> None:
    if name not in PROMPT_FIELDS:
        raise ReelseekError(f"{setting}: the prompts are {', '.join(PROMPT_FIELDS)}.")
    template, allowed = Template(text), PROMPT_FIELDS[name]
    used = set(template.get_identifiers())
    if not template.is_valid() or used - allowed:
        fields = ", ".join(f"${field}" for field in sorted(allowed)) or "no fields"
        raise ReelseekError(f"{setting} may use {fields}. Write a dollar sign as $$.")
    if len(re.findall(r"(?<!\$)\$\{?frames\b", text)) > 1:
        raise ReelseekError(f"{setting} may use $frames only once.")
    if "duration" in allowed and not preset.preview:
        used.add("frames")
    if (missing := (allowed & _MUST_SHOW) - used) and (text or name != "fallback"):
        raise ReelseekError(f"{setting} must contain ${min(missing)}, or the model never sees it.")
