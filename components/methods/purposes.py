"""An agent's settings for each purpose in the pipeline.

A stage is given params.yaml `with_method_file`, and then applies at most one purpose's changes.
`inference/configuration.py` resolves the settings of `ask`, `eval`, `find` and `deploy`.
"""

from pathlib import Path

from reelseek.components.config.settings import MethodConfig, Settings
from reelseek.components.methods.method import baseline_choice
from reelseek.components.methods.presets import UNIFORM, is_blind, pinned

_EVALUATION_BUDGETS = {"preview_tokens", "preview_min_tokens", "max_turn_tokens"}


def with_method(settings: Settings, choice: MethodConfig, **changes: object) -> Settings:
    return settings.model_copy(update={"method": choice.model_copy(update=changes)})


def with_method_file(settings: Settings, root: Path) -> Settings:
    """The settings with the method file's content, which other processes then need not find."""
    return with_method(settings, pinned(settings.method, root))


def for_rollouts(settings: Settings) -> Settings:
    """The settings of the teacher and of RL, whose thoughts are held to a stricter check."""
    return with_method(settings, settings.method, fidelity=settings.rl.fidelity)


def for_baseline(settings: Settings, name: str) -> Settings:
    """The settings of the rival `name`, which gets the searcher's frame budget and no tools."""
    if name == UNIFORM and is_blind(settings.method):
        return settings
    return with_method(settings, baseline_choice(settings.method, name))


def for_evaluation(settings: Settings, trained: MethodConfig | None = None) -> Settings:
    """The settings with `evaluation`'s budgets, which may be larger, as nothing is trained.

    `trained` is the method in a model's manifest, whose prompts and tools are then used.
    """
    budgets = settings.evaluation.model_dump(include=_EVALUATION_BUDGETS, exclude_none=True)
    return with_method(settings, trained or settings.method, **budgets)
