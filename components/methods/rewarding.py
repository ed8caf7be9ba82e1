"""Which rewards a method earns, at which weights, and the functions that give them."""

import math
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

from reelseek.components.config import params
from reelseek.components.config.settings import Settings
from reelseek.components.errors import ReelseekError
from reelseek.components.methods.presets import phases_of, preset_of
from reelseek.components.rewards.judge import Judge, load_judge
from reelseek.components.rewards.terms import GRADED, REWARDS, SPECIFIED, Reward
from reelseek.components.runtime import plugins
from reelseek.components.types import Episode, Sample

if TYPE_CHECKING:
    from reelseek.components.rewards.specs.evidence import Detector


def _weights(settings: Settings, samples: Iterable[Sample] = ()) -> dict[str, float]:
    preset = preset_of(settings.method)
    paper = settings.rl.reward_weights == "paper" and preset.paper_rewards
    weights = (paper or preset.rewards) | settings.rl.rewards
    if weights and any(sample.events_s is not None for sample in samples):
        weights.setdefault("events", 1.0)
    if not settings.rl.gate_completeness and "completeness" in weights:
        weights.setdefault("ungated_completeness", weights.pop("completeness"))
    return weights


def reward_weights(settings: Settings, samples: Iterable[Sample] = ()) -> dict[str, float]:
    """Each reward term's weight. With event questions among `samples`, `events` is one."""
    weights, method = _weights(settings, samples), settings.method.name
    for name in weights.keys() - REWARDS.keys() - SPECIFIED.keys():
        if name not in (added := plugins.installed(plugins.REWARDS)):
            origin = "rl.rewards" if name in settings.rl.rewards else f"{method}, rewards"
            raise ReelseekError(
                f"{origin}.{name} is not a reward, and no installed package adds it. "
                + params.suggestion(name, [*REWARDS, *SPECIFIED, *added])
            )
    return {name: weight for name, weight in weights.items() if weight or name not in SPECIFIED}


def shown_weights(settings: Settings, samples: Iterable[Sample] = ()) -> dict[str, float]:
    """The weights for a report. Empty unless an episode alone decides every term."""
    weights = {name: weight for name, weight in _weights(settings, samples).items() if weight}
    return weights if weights.keys() <= REWARDS.keys() else {}


def rl_judge(settings: Settings) -> Judge | None:
    return load_judge(settings, brief=True, graded=bool(GRADED & reward_weights(settings).keys()))


def needs_specifications(settings: Settings) -> bool:
    return "rl" in phases_of(settings) and bool(SPECIFIED.keys() & reward_weights(settings))


def reward_terms(settings: Settings, detector: "Detector | None" = None) -> dict[str, Reward]:
    terms = dict(REWARDS)
    if detector:
        terms |= {name: partial(term, detector) for name, term in SPECIFIED.items()}
    for name in reward_weights(settings).keys() - terms.keys() - SPECIFIED.keys():
        terms[name] = partial(_added, name, plugins.load(plugins.REWARDS, name))
    return terms


def _added(name: str, term: Reward, sample: Sample, episode: Episode) -> float:
    try:
        if not math.isfinite(value := float(term(sample, episode))):
            raise ValueError(f"it returned {value}")
    except Exception as error:
        raise ReelseekError(
            f"The reward {name} failed on sample {sample.id}: {type(error).__name__}: {error}. "
            "It must return a finite number. Repair it, and run again."
        ) from error
    return value
