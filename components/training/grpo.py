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
from statistics import fmean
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
from reelseek.components.policies.local import LocalPolicy, Sampler
from reelseek.components.training.advantages import ReplayBuffer, advantages, group_rewards
from reelseek.components.training.collapse import collapse_warnings
from reelseek.components.training.curriculum import Curriculum
from reelseek.components.training.loop import Job, last_checkpoint, trainer_arguments
from reelseek.components.training.plan import rollouts_per_pass, rollouts_per_rank, step_count
from reelseek.components.training.rollout_store import RolloutStore
from reelseek.components.training.rollouts import Outcome, Rollout, RolloutCollector, behaviour
from reelseek.components.training.validation import Validate, evaluate, validation_arguments
from reelseek.components.training.zero import others_left_whole, world_size
from reelseek.components.types import Sample

logger = logging.getLogger(__name__)

_LOSSES = {
    "grpo": {"loss_type": "grpo"},
    "gspo": {"loss_type": "grpo", "importance_sampling_level": "sequence"},
    "rejection": {"loss_type": "grpo"},
    # REINFORCE sums over a rollout's tokens. This divides that sum by a constant.
    "rloo": {"loss_type": "dr_grpo"},
}
_SCHEDULES = {"constant": "constant_with_warmup", "cosine": "cosine"}
_PASS_RATES = "pass-rates.json"


class SearchTrainer(GRPOTrainer):
    def __init__(
        self,
        vlm: Vlm,
        samples: Sequence[Sample],
        collector: RolloutCollector,
        settings: Rl,
        job: Job,
        store: RolloutStore | None = None,
        validate: Validate | None = None,
    ) -> None:
        self._store = store
        self._vlm = vlm
        self._samples = samples
        self._collector = collector
        self._settings = settings
        self._rollouts: list[Rollout] = []  # The rows that TRL is asking about at the moment.
        self._replay = ReplayBuffer(settings)
        self._warned: set[str] = set()
        self._validate = validate
        self._curriculum = Curriculum(settings, job.shares or [1] * len(samples), job.seed)
        steps = step_count(settings, len(samples))
        # The curriculum chooses the questions. TRL only counts these, and needs some to evaluate.
        blanks = Dataset.from_dict({"prompt": [""] * steps * settings.questions_per_step})
        engine = colocated(vlm.encoder, collector.library.settings)
        with engine if job.compute.engine == "vllm" else nullcontext():
            super().__init__(
                model=vlm.model,
                args=_arguments(settings, job, steps, collector.agent.max_turn_tokens, validate),
                processing_class=vlm.processor,
                train_dataset=blanks,
                eval_dataset=blanks,
                rollout_func=lambda *_: self._roll_out(),
                reward_funcs=self._total_reward,
            )
        if self.ref_model is not None:
            extend_decoder(self.accelerator.unwrap_model(self.ref_model), vlm.family)
        if (last := last_checkpoint(job)) and settings.replay != "none":
            self._replay.kept += collector.load(self._replay_file(last), samples, vlm.encoder)
        if last and settings.revisit:
            self._curriculum.load(last / _PASS_RATES)

    def _sample(self, samples: Sequence[Sample], seed: int) -> list[Rollout]:
        encoder, limit = self._vlm.encoder, self._settings.max_episode_tokens

        def roll_out(some: Sequence[Sample], sampler: Sampler) -> list[Rollout]:
            policy = LocalPolicy("rl", encoder, sampler, limit)
            with others_left_whole(self.args):
                return self._collector.roll_out(some, policy, encoder)

        if self.use_vllm:  # TRL has just sent it the current weights.
            engine = VllmSampler(self.vllm_generation.llm, encoder, self.temperature, seed)
            return roll_out(samples, engine)
        # With its weights gathered, each rank takes as many turns as it likes.
        with unwrap_model_for_generation(self.model_wrapped, self.accelerator):
            self.model.eval()
            size, rollouts = self._settings.rollouts_per_generation or len(samples), []
            for at in range(0, len(samples), size):
                generator = TokenGenerator(self._vlm, self.temperature, seed + at)
                rollouts += roll_out(samples[at : at + size], generator)
            self.model.train()
        return rollouts

    def _sample_batch(self, step: int, seed: int) -> list[Rollout]:
        """This rank's rollouts, with their advantages. A group may span several ranks."""
        size, count = self._settings.group_size, rollouts_per_rank(self._settings, world_size())
        questions, first = self._curriculum.draw(step), self.args.process_index * count
        mine = range(first, first + count)
        rollouts = self._sample([self._samples[questions[at // size]] for at in mine], seed)
        own = torch.tensor(list(map(self._collector.outcome, rollouts)))
        every = self.accelerator.gather(own.to(self.accelerator.device)).tolist()
        values: list[float] = []
        for number, question in enumerate(questions):
            group = [Outcome(*row) for row in every[number * size : (number + 1) * size]]
            values += advantages(group_rewards(group, self._settings), self._settings)
            self._curriculum.record(question, [e.right for e in group if not math.isnan(e.reward)])
        return [replace(r, advantage=values[at]) for at, r in zip(mine, rollouts, strict=True)]

    def _roll_out(self) -> dict[str, Any]:
        # Seeded by step, so that a resumed run samples what an unbroken one would.
        rank, step = self.args.process_index, self.state.global_step
        rng, spent = random.Random(f"{self.args.seed}/{step}/{rank}"), usage()
        try:
            batch = self._sample_batch(step // self._settings.updates_per_step, rng.getrandbits(63))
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
            self._store.add(step, rank, batch)
        self._rewards = [self._collector.total(rollout) for rollout in batch]
        self._rollouts = self._replay.refill(batch, rng)
        rates = {
            "signal_rate": fmean(bool(rollout.advantage) for rollout in batch),
            "replay_rate": fmean(rollout.replayed for rollout in self._rollouts),
        }
        for name, value in (behaviour(batch) | rates).items():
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

    def evaluate(self, *_: Any, **__: Any) -> dict[str, float]:
        return evaluate(self, self._validate)

    def _replay_file(self, checkpoint: Path) -> Path:
        return checkpoint / f"replay-{self.args.process_index}.jsonl"

    def _save_checkpoint(self, model: Any, trial: Any) -> None:
        super()._save_checkpoint(model, trial)
        folder = Path(self.args.output_dir) / f"checkpoint-{self.state.global_step}"
        self._collector.save(self._replay_file(folder), self._replay.kept)
        if self.is_world_process_zero():
            self._curriculum.save(folder / _PASS_RATES)


def _arguments(
    settings: Rl, job: Job, steps: int, turn_tokens: int, validate: Validate | None
) -> GRPOConfig:
    rollouts, updates = rollouts_per_rank(settings, world_size()), settings.updates_per_step
    per_pass = rollouts_per_pass(settings, world_size())
    rises = settings.schedule == "cosine" or bool(settings.warmup_steps)
    return GRPOConfig(
        **trainer_arguments(job, settings.checkpoint_steps * updates),
        **validation_arguments(validate, settings.checkpoint_steps * updates),
        **_LOSSES[settings.algorithm],
        max_steps=steps * updates,
        num_iterations=updates,
        shuffle_dataset=False,
        learning_rate=settings.learning_rate,
        lr_scheduler_type=_SCHEDULES[settings.schedule] if rises else "constant",
        warmup_steps=0.1 * rises if settings.warmup_steps is None else settings.warmup_steps,
        num_generations=settings.group_size,
        num_generations_eval=1,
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
