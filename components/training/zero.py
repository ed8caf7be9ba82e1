"""DeepSpeed's side of training: its configuration, and what ZeRO may and may not shard."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from transformers import TrainingArguments
from transformers.integrations.deepspeed import set_hf_deepspeed_config, unset_hf_deepspeed_config

from reelseek.components.config.settings import Compute
from reelseek.components.models.vlm import Vlm

_STAGES = {"zero2": 2, "zero3": 3}
_BUCKET = 50_000_000


def world_size() -> int:
    return torch.distributed.get_world_size() if torch.distributed.is_initialized() else 1


def config(compute: Compute) -> dict[str, Any] | None:
    if compute.deepspeed not in _STAGES:
        return None
    return {
        "zero_optimization": {
            "stage": _STAGES[compute.deepspeed],
            "reduce_bucket_size": _BUCKET,
            "allgather_bucket_size": _BUCKET,
            "stage3_gather_16bit_weights_on_model_save": True,
        },
        "bf16": {"enabled": "auto"},
        "gradient_clipping": "auto",
        "gradient_accumulation_steps": "auto",
        "train_micro_batch_size_per_gpu": "auto",
        "train_batch_size": "auto",
    }


@contextmanager
def tower_left_whole(vlm: Vlm, compute: Compute) -> Iterator[None]:
    """Hides the frozen vision tower from DeepSpeed, though the model can still call it.

    Each rank runs the tower only for frames that its cache lacks. Were the tower sharded, a rank
    would wait for ever on others that have nothing to compute.
    """
    owner = vlm.features.model.base_model
    children = dict(owner.named_children()) if compute.deepspeed in _STAGES else {}
    tower = {name: part for name, part in children.items() if name != vlm.family.language_model}
    for name, part in tower.items():
        delattr(owner, name)
        vars(owner)[name] = part
    try:
        yield
    finally:
        for name, part in tower.items():
            setattr(owner, name, part)


@contextmanager
def others_left_whole(args: TrainingArguments) -> Iterator[None]:
    """Within it, a model that a tool loads is not sharded, as transformers would under ZeRO-3.

    A rank loads one only when it needs it, and would wait for ever on those that do not.
    """
    unset_hf_deepspeed_config()
    try:
        yield
    finally:
        if args.deepspeed:
            set_hf_deepspeed_config(args.hf_deepspeed_config)


def gathered(vlm: Vlm, compute: Compute) -> AbstractContextManager[Any]:
    """Within it, ZeRO-3's sharded weights are whole. Every rank must enter it."""
    if compute.deepspeed != "zero3":
        return nullcontext()
    from deepspeed import zero

    sharded = [weight for weight in vlm.model.parameters() if hasattr(weight, "ds_id")]
    context: AbstractContextManager[Any] = zero.GatheredParameters(sharded)
    return context
