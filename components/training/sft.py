"""Supervised fine-tuning, with loss on the assistant's tokens only."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from datasets import Dataset
from trl import SFTConfig, SFTTrainer

from reelseek.components.config.settings import FineTuning
from reelseek.components.models.logprobs import token_logprobs
from reelseek.components.models.vlm import Vlm
from reelseek.components.training.loop import Job, train, trainer_arguments
from reelseek.components.training.plan import even_share
from reelseek.components.training.validation import Validate, evaluate, validation_arguments
from reelseek.components.training.zero import world_size
from reelseek.components.types import Conversation

Example = Callable[[], Conversation]
"""Made on demand, so that only the videos in use are open."""


class _Trainer(SFTTrainer):
    """TRL's loss, but from cached frame features and with logits at trained tokens only."""

    loss_is_scaled_for_ga = False

    def __init__(
        self,
        vlm: Vlm,
        examples: Sequence[Example],
        order: list[int],
        args: SFTConfig,
        validate: Validate | None,
    ) -> None:
        self._vlm = vlm
        self._examples = examples
        self._validate = validate
        numbers = Dataset.from_dict({"number": order})
        super().__init__(
            model=vlm.model,
            args=args,
            processing_class=vlm.processor,
            train_dataset=numbers,
            eval_dataset=numbers,  # The Trainer insists on one, and `evaluate` ignores it.
            data_collator=lambda rows: {"numbers": torch.tensor([row["number"] for row in rows])},
        )

    def compute_loss(self, model: Any, inputs: dict[str, torch.Tensor], **_: Any) -> torch.Tensor:
        conversations = [self._examples[number]() for number in inputs["numbers"].tolist()]
        scores = token_logprobs(
            self._vlm, model, list(map(self._vlm.encoder.encode, conversations))
        )
        return -torch.stack([logprobs.mean() for logprobs, _ in scores]).mean()

    def evaluate(self, *_: Any, **__: Any) -> dict[str, float]:
        return evaluate(self, self._validate)


def fine_tune(
    vlm: Vlm,
    examples: Sequence[Example],
    settings: FineTuning,
    job: Job,
    validate: Validate | None = None,
) -> None:
    """Trains on the examples. With `validate`, it keeps the earliest of the best checkpoints."""
    per_rank = math.ceil(settings.batch_size / world_size())
    batch = per_rank * world_size()
    per_pass = even_share(per_rank, settings.examples_per_pass)
    steps = max(settings.min_steps, math.ceil(settings.epochs * len(examples) / batch))
    args = SFTConfig(
        **trainer_arguments(job, settings.checkpoint_steps),
        **validation_arguments(validate, settings.checkpoint_steps),
        max_steps=steps,
        train_sampling_strategy="sequential",
        learning_rate=settings.learning_rate,
        lr_scheduler_type="cosine",
        warmup_steps=0.1,
        per_device_train_batch_size=per_pass,
        gradient_accumulation_steps=per_rank // per_pass,
        max_length=None,
        dataset_kwargs={"skip_prepare_dataset": True},
    )
    order = job.order(len(examples), steps * batch)
    train(_Trainer(vlm, examples, order, args, validate), vlm, job, shown="loss")
