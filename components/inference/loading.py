"""From a model reference to something that answers questions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from reelseek.components.agent.agent import Agent
from reelseek.components.agent.rollout import RETRY_TEMPERATURE
from reelseek.components.config.settings import Settings
from reelseek.components.methods.method import build_agent, switch_method
from reelseek.components.methods.presets import pinned
from reelseek.components.methods.purposes import with_method
from reelseek.components.models.manifest import read_manifest
from reelseek.components.policies.references import load_policies
from reelseek.components.types import Policy
from reelseek.components.video.library import VideoLibrary

UNTRAINED_TURN_TOKENS = 512
"""TimeSearch-R's limit at inference. A model that we did not train thinks at greater length."""


@dataclass(frozen=True)
class LoadedAgent:
    settings: Settings
    agent: Agent
    new_policy: Callable[[], Policy]
    """A fresh policy carries no cached prefix over from another batch."""
    library: VideoLibrary
    sampling: Callable[[int], Policy] | None = None
    """The policy that samples a further attempt, given the attempt's number."""


def settings_for(reference: str, settings: Settings, method: str | None = None) -> Settings:
    """A model trained here brings its own settings. Any other is told the protocol in full."""
    if manifest := read_manifest(Path(reference)):
        settings = manifest.apply_to(settings)
    else:
        tokens = max(settings.method.max_turn_tokens, UNTRAINED_TURN_TOKENS)
        settings = with_method(
            settings, settings.method, prompt_style="full", max_turn_tokens=tokens
        )
    choice = switch_method(settings.method, method) if method else pinned(settings.method)
    return with_method(settings, choice)


def load_agent(reference: str, settings: Settings, agent: Agent | None = None) -> LoadedAgent:
    """Loads a Hugging Face name, a folder or `openai:MODEL`, which then decodes greedily."""
    agent, library = agent or build_agent(settings.method), VideoLibrary(settings)
    policies = load_policies(reference, settings, library)
    greedy, sampling = partial(policies, 0.0, 0), partial(policies, RETRY_TEMPERATURE)
    return LoadedAgent(settings, agent, greedy, library, sampling)


def load_teacher(reference: str, settings: Settings) -> LoadedAgent:
    """The teacher keeps its own prompts, but searches as its student will, with the same frames."""
    teacher = settings_for(reference, settings, settings.method.name)
    kept = {
        name: getattr(teacher.method, name)
        for name in ("prompt_style", "prompts", "max_turn_tokens")
    }
    update = {"model": teacher.model, "method": settings.method.model_copy(update=kept)}
    return load_agent(reference, settings.model_copy(update=update))
