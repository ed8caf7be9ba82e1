"""Checks that the real trainers change a small model. Run as a module, this is one rank."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from reelseek.components.config.overrides import overridden
from reelseek.components.config.settings import Settings
from reelseek.components.doctor.models import question, require_small_gap, small_model
from reelseek.components.errors import PolicyError, ReelseekError
from reelseek.components.methods.method import build_agent
from reelseek.components.models.encoding import ChatEncoder
from reelseek.components.models.vllm_check import Noise
from reelseek.components.models.vlm import Vlm, load_vlm
from reelseek.components.runtime.logs import set_up_logs
from reelseek.components.runtime.process import tune_process
from reelseek.components.training import loop, ranks
from reelseek.components.training.grpo import SearchTrainer
from reelseek.components.training.rollouts import Rollout, RolloutCollector
from reelseek.components.training.sft import fine_tune
from reelseek.components.training.weights import make_trainable
from reelseek.components.training.zero import world_size
from reelseek.components.types import Episode, Message, Policy, Request, Sample, Turn
from reelseek.components.video.library import VideoLibrary

_REMEDY = "Install the releases of torch, peft and trl that reelseek's pyproject.toml names."
_ALONE = {"compute.deepspeed": "none"}


class _OneTurn(RolloutCollector):
    """Episodes of one reply about two pictures. Every second one is rewarded."""

    def roll_out(
        self, samples: Sequence[Sample], policy: Policy, encoder: ChatEncoder
    ) -> list[Rollout]:
        rollouts = []
        replies = policy.reply([Request(sample.id, question()) for sample in samples], 8)
        for number, (sample, reply) in enumerate(zip(samples, replies, strict=True)):
            if isinstance(reply, PolicyError):
                raise reply
            episode = Episode(sample.id, "no_action", turns=(Turn(reply),))
            encoded = encoder.encode((*question(), Message("assistant", (), reply.token_ids)))
            rollouts.append(Rollout(sample, episode, encoded, {"accuracy": number % 2}))
        return rollouts


def _prepare(
    name: str, settings: Settings, folder: Path, changes: dict[str, Any]
) -> tuple[Settings, Vlm, loop.Job, list[dict[str, float]]]:
    """Settings, a model and a job, and the list that will get each update's metrics."""
    small = overridden(small_model(settings, folder), list(changes.items()))
    vlm = load_vlm(small.model.name, small, Noise())
    make_trainable(vlm, small)
    history: list[dict[str, float]] = []
    checkpoints = folder / f"{name}-{small.model.quantization}-{small.compute.deepspeed}"
    job = loop.Job(name, checkpoints, 0, small.compute, lambda *_: None, history.extend)
    return small, vlm, job, history


def _fine_tune(settings: Settings, folder: Path, quantization: str = "none") -> str:
    changes = {"model.quantization": quantization, "sft.min_steps": 4, "sft.learning_rate": 0.01}
    small, vlm, job, history = _prepare("sft", settings, folder, changes | _ALONE)
    fine_tune(vlm, [lambda: (*question(), Message("assistant", ("The colours.",)))], small.sft, job)
    first, last = history[0]["loss"], history[-1]["loss"]
    if not last < first:
        raise ReelseekError(f"SFT took the loss from {first:.2f} to {last:.2f}. {_REMEDY}")
    return f"SFT lowers the loss from {first:.2f} to {last:.2f}"


def _reinforce(settings: Settings, folder: Path, changes: dict[str, Any]) -> str:
    changes = changes | {"rl.steps": 1, "rl.questions_per_step": world_size()}
    small, vlm, job, history = _prepare(
        "rl", settings, folder, changes | {"compute.engine": "transformers"}
    )
    collector = _OneTurn(build_agent(small.method), VideoLibrary(small), {"accuracy": 1.0})
    trainer = SearchTrainer(vlm, [Sample("q", "", "What changed?")], collector, small.rl, job)
    loop.train(trainer, vlm, job, "reward")
    for step in history:  # Only rank 0 has any.
        require_small_gap(step["logprob_gap"], "sampling and GRPO's loss", settings)
        if not step["grad_norm"] > 0:
            raise ReelseekError(f"A GRPO step had no gradient. {_REMEDY}")
    return "a GRPO step has a gradient"


def training(settings: Settings, folder: Path) -> str:
    return f"{_fine_tune(settings, folder)}; {_reinforce(settings, folder, _ALONE)}"


def quantized_training(settings: Settings, folder: Path) -> str:
    return _fine_tune(settings, folder, "nf4")


if __name__ == "__main__":
    set_up_logs()
    tune_process()
    given = Settings.model_validate_json(sys.argv[2]), Path(sys.argv[1])
    ranks.serve(lambda report: report({"found": _reinforce(*given, {})}))
