"""GRPO, RLOO and GSPO through TRL's loss, over our multi-turn rollouts.

TRL's `rollout_func` hands token ids to the loss but no frames, so on its own it would train
blind. This module is the only one that overrides TRL's private methods to mend that, and the
reason why TRL's version is pinned.
"""

import logging
import math
import random
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer
from trl.models import unwrap_model_for_generation
from trl.trainer.utils import split_tensor_dict

from reelseek.components.config.settings import Rl
from reelseek.components.errors import ReelseekError
from reelseek.components.models.decoder import extend_decoder
from reelseek.components.models.logprobs import token_logprobs
from reelseek.components.models.sampling import TokenGenerator
from reelseek.components.models.vllm_engine import colocated
from reelseek.components.models.vllm_sampling import VllmSampler
from reelseek.components.models.vlm import Vlm
from reelseek.components.policies.api import USAGE, usage
from reelseek.components.policies.local import LocalPolicy
from reelseek.components.training.advantages import ReplayBuffer, advantages
from reelseek.components.training.collapse import collapse_warnings
from reelseek.components.training.loop import Job, last_checkpoint, trainer_arguments
from reelseek.components.training.plan import rollouts_per_pass, rollouts_per_rank, step_count
from reelseek.components.training.rollout_store import RolloutStore
from reelseek.components.training.rollouts import Rollout, RolloutCollector, behaviour
from reelseek.components.training.zero import world_size
from reelseek.components.types import Sample

logger = logging.getLogger(__name__)

_LOSSES = {
    "grpo": {"loss_type": "grpo"},
    "gspo": {"loss_type": "grpo", "importance_sampling_level": "sequence"},
    # REINFORCE sums over a rollout's tokens. This divides that sum by a constant.
    "rloo": {"loss_type": "dr_grpo"},
}
_SCHEDULES = {"constant": "constant_with_warmup", "cosine": "cosine"}


class SearchTrainer(GRPOTrainer):
    def __init__(
        self,
        vlm: Vlm,
        samples: Sequence[Sample],
        collector: RolloutCollector,
        settings: Rl,
        job: Job,
        store: RolloutStore | None = None,
    ) -> None:
        self._store = store
        self._vlm = vlm
        self._samples = samples
        self._collector = collector
        self._settings = settings
        self._rollouts: list[Rollout] = []  # The rows that TRL is asking about at the moment.
        self._replay = ReplayBuffer(settings)
        self._warned: set[str] = set()
        steps = step_count(settings, len(samples))
        order = job.order(len(samples), steps * settings.questions_per_step)
        engine = colocated(vlm.encoder, collector.library.settings)
        with engine if job.compute.engine == "vllm" else nullcontext():
            super().__init__(
                model=vlm.model,
                args=_arguments(settings, job, steps, collector.agent.max_turn_tokens),
                processing_class=vlm.processor,
                # TRL passes `rollout_func` only the prompt, so the prompt names the sample.
                train_dataset=Dataset.from_dict({"prompt": list(map(str, order))}),
                rollout_func=lambda prompts, _: self._roll_out(prompts),
                reward_funcs=self._total_reward,
            )
        if self.ref_model is not None:
            extend_decoder(self.accelerator.unwrap_model(self.ref_model), vlm.family)
        if (last := last_checkpoint(job)) and settings.replay != "none":
            self._replay.kept += collector.load(self._replay_file(last), samples, vlm.encoder)

    def _sample(self, samples: Sequence[Sample], seed: int) -> list[Rollout]:
        encoder, limit = self._vlm.encoder, self._settings.max_episode_tokens
        if self.use_vllm:  # TRL has just sent it the current weights.
            engine = VllmSampler(self.vllm_generation.llm, encoder, self.temperature, seed)
            policy = LocalPolicy("rl", encoder, engine, limit)
            return self._collector.roll_out(samples, policy, encoder)
        # With its weights gathered, each rank takes as many turns as it likes.
        with unwrap_model_for_generation(self.model_wrapped, self.accelerator):
            self.model.eval()
            size, rollouts = self._settings.rollouts_per_generation or len(samples), []
            for start in range(0, len(samples), size):
                generator = TokenGenerator(self._vlm, self.temperature, seed + start)
                policy = LocalPolicy("rl", encoder, generator, limit)
                rollouts += self._collector.roll_out(samples[start : start + size], policy, encoder)
            self.model.train()
        return rollouts

    def _roll_out(self, prompts: list[str]) -> dict[str, Any]:
        # Seeded by step, so that a resumed run samples what an unbroken one would.
        rank = self.args.process_index
        rng = random.Random(f"{self.args.seed}/{self.state.global_step}/{rank}")
        spent = usage()
        try:
            fresh = self._sample([self._samples[int(p)] for p in prompts], rng.getrandbits(63))
        except torch.OutOfMemoryError as error:
            lever = (
                "compute.vllm_memory_fraction" if self.use_vllm else "rl.rollouts_per_generation"
            )
            raise ReelseekError(
                f"rl ran out of GPU memory as it sampled. Lower {lever}."
            ) from error
        for name in USAGE if self._collector.judge else ():
            # TRL averages a metric over ranks.
            self._log_metric(name, (usage().get(name, 0) - spent.get(name, 0)) * world_size())
        if self._store:
            self._store.add(self.state.global_step, rank, fresh)
        self._rewards = [self._collector.total(rollout) for rollout in fresh]
        # A group may span ranks.
        rewards = self.accelerator.gather(torch.tensor(self._rewards).to(self.accelerator.device))
        values = advantages(rewards.tolist(), self._settings)[rank * len(fresh) :]
        fresh = [replace(r, advantage=value) for r, value in zip(fresh, values, strict=False)]
        self._rollouts = self._replay.refill(fresh, rng)
        replayed = sum(rollout.replayed for rollout in self._rollouts) / len(fresh)
        for name, value in (behaviour(fresh) | {"replay_rate": replayed}).items():
            self._log_metric(name, value)
        starts = [(rollout.encoded, rollout.prompt_length) for rollout in self._rollouts]
        return {
            "prompt_ids": [encoded.ids[:start] for encoded, start in starts],
            "completion_ids": [encoded.ids[start:] for encoded, start in starts],
            "env_mask": [list(map(int, encoded.loss_mask[start:])) for encoded, start in starts],
            "logprobs": None,
        }

    def _total_reward(self, **_: Any) -> list[float]:
        return self._rewards

    def _prepare_inputs(self, generation_batch: list[dict[str, Any]]) -> dict[str, Any]:
        """Like TRL's, but a group's rollouts stay together, so that they share their prefix."""
        passes = self.args.gradient_accumulation_steps
        self._first_update = self._step % (passes * self.num_iterations) < passes
        if self._first_update and self._step % passes == 0:
            batch = self._generate_and_score_completions(generation_batch)
            values = [rollout.advantage for rollout in self._rollouts]
            batch["advantages"] = batch["advantages"].new_tensor(values)
            batch["tool_mask"][[not self.has_gradient(rollout) for rollout in self._rollouts]] = 0
            self._passes = split_tensor_dict({**batch, "rollouts": self._rollouts}, passes)
        inputs: dict[str, Any] = self._passes[self._step % passes]
        self._rollouts = inputs["rollouts"]
        return inputs

    def has_gradient(self, rollout: Rollout) -> bool:
        return bool(rollout.advantage or self.beta or self._settings.entropy_weight)

    def _get_per_token_logps_and_entropies(
        self,
        model: Any,
        input_ids: torch.Tensor,
        attention_mask: torch.Tensor,
        logits_to_keep: int,
        batch_size: int | None = None,
        **_: Any,
    ) -> tuple[torch.Tensor, torch.Tensor, None]:
        """Scores the rollouts with their frames, for the policy and for the KL reference."""
        size = batch_size or len(self._rollouts)
        trained = torch.zeros(len(input_ids), logits_to_keep, dtype=torch.bool)
        scores = []
        for start in range(0, len(self._rollouts), size):
            rows = [r for r in range(start, start + size) if self.has_gradient(self._rollouts[r])]
            if self.is_deepspeed_enabled:  # Every rank must take part in every pass.
                rows = rows or [start]
            rollouts = [self._rollouts[row] for row in rows]
            for row, rollout in zip(rows, rollouts, strict=True):
                mask = rollout.encoded.loss_mask[rollout.prompt_length :]
                trained[row, : len(mask)] = torch.tensor(mask)
            if rollouts:
                scores += self._score(model, rollouts)
        trained = trained.to(input_ids.device)
        blank = torch.zeros_like(trained, dtype=torch.float32)
        if not scores:
            # Zero gradients rather than none, so that Adam's momentum moves as it would have.
            weights = [weight for weight in model.parameters() if weight.requires_grad]
            return blank + 0 * sum(weight.view(-1)[0] for weight in weights), blank + math.nan, None
        logprobs, entropies = (
            blank.masked_scatter(trained, torch.cat(parts)) for parts in zip(*scores, strict=True)
        )
        return logprobs, entropies, None

    def _score(
        self, model: Any, rollouts: Sequence[Rollout]
    ) -> list[tuple[torch.Tensor, torch.Tensor]]:
        sequences = [rollout.encoded for rollout in rollouts]
        with self.accelerator.autocast():
            bonus = bool(self._settings.entropy_weight)
            scores = token_logprobs(self._vlm, model, sequences, self.temperature, bonus)
        if torch.is_grad_enabled() and self._first_update:
            # Near zero unless the loss sees other tokens or frames than the sampler did.
            self._metrics["train"]["logprob_gap"] += [
                (logprobs.detach().cpu() - torch.tensor(rollout.logprobs)).abs().mean().item()
                for rollout, (logprobs, _) in zip(rollouts, scores, strict=True)
                if not rollout.replayed
            ]
        return scores

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        super().log(logs, start_time)
        found = collapse_warnings(self.state.log_history)
        for name in found.keys() - self._warned:
            logger.warning("RL step %d: %s", self.state.global_step, found[name])
        self._warned = set(found)

    def _replay_file(self, checkpoint: Path) -> Path:
        return checkpoint / f"replay-{self.args.process_index}.jsonl"

    def _save_checkpoint(self, model: Any, trial: Any) -> None:
        super()._save_checkpoint(model, trial)
        folder = Path(self.args.output_dir) / f"checkpoint-{self.state.global_step}"
        self._collector.save(self._replay_file(folder), self._replay.kept)


def _arguments(settings: Rl, job: Job, steps: int, turn_tokens: int) -> GRPOConfig:
    rollouts, updates = rollouts_per_rank(settings, world_size()), settings.updates_per_step
    per_pass = rollouts_per_pass(settings, world_size())
    rises = settings.schedule == "cosine" or bool(settings.warmup_steps)
    return GRPOConfig(
        **trainer_arguments(job, settings.checkpoint_steps * updates),
        **_LOSSES[settings.algorithm],
        max_steps=steps * updates,
        num_iterations=updates,
        shuffle_dataset=False,
        learning_rate=settings.learning_rate,
        lr_scheduler_type=_SCHEDULES[settings.schedule] if rises else "constant",
        warmup_steps=0.1 * rises if settings.warmup_steps is None else settings.warmup_steps,
        num_generations=settings.group_size,
        per_device_train_batch_size=per_pass,
        gradient_accumulation_steps=rollouts // per_pass,
        max_completion_length=turn_tokens,
        pad_to_multiple_of=None,
        temperature=settings.temperature,
        epsilon=settings.clip,
        epsilon_high=settings.clip_high,
        entropy_coef=settings.entropy_weight,
        beta=settings.kl_beta,
        use_bias_correction_kl=False,
        disable_dropout=True,
        use_vllm=job.compute.engine == "vllm",
        vllm_mode="colocate",
        vllm_gpu_memory_utilization=job.compute.vllm_memory_fraction,
        vllm_max_model_length=settings.max_episode_tokens,
        vllm_importance_sampling_correction=False,
    )
