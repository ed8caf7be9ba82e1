"""Which weights are trained, and how they are stored."""

import re
from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model

from reelseek.components.config.settings import Compute, Settings
from reelseek.components.methods.method import manifest_for
from reelseek.components.models.lora import fuse_lora
from reelseek.components.models.manifest import TRAINING_SUMMARY
from reelseek.components.models.vlm import Vlm
from reelseek.components.runtime.files import write_json


def make_trainable(vlm: Vlm, settings: Settings, merged_rank: int | None = None) -> None:
    """Continues the model's adapter, starts one, or with rank 0 frees the language model."""
    language_model, lora_rank = vlm.family.language_model, merged_rank or settings.model.lora_rank
    if lora_rank and not vlm.has_adapter:
        torch.manual_seed(settings.seed)
        targets = rf".*\.{language_model}\..*_proj"
        config = LoraConfig(r=lora_rank, lora_alpha=2 * lora_rank, target_modules=targets)
        vlm.model = get_peft_model(vlm.model, config)
    fuse_lora(vlm.model)
    trained = ("lora_",) if vlm.has_adapter else (f".{language_model}.", "lm_head")
    for name, weight in vlm.model.named_parameters():
        weight.requires_grad_(any(mark in name for mark in trained))
    widen_trained(vlm, settings.compute)


def widen_trained(vlm: Vlm, compute: Compute) -> None:
    """Makes the trained weights float32, as bfloat16 would round small updates away.

    DeepSpeed keeps float32 copies itself.
    """
    for weight in vlm.model.parameters() if compute.deepspeed == "none" else ():
        if weight.requires_grad:
            weight.data = weight.data.float()


def save_trained(
    vlm: Vlm, settings: Settings, folder: Path, history: list[dict[str, float]]
) -> None:
    if not settings.model.lora_rank:
        vlm.merge_adapter()
    if vlm.has_adapter:
        # The manifest names the base. A path here would differ from one machine to the next.
        vlm.model.peft_config["default"].base_model_name_or_path = settings.model.name
        vlm.model.save_pretrained(
            folder, selected_adapters=["default"], save_embedding_layers=False
        )
        (folder / "README.md").unlink(missing_ok=True)
    else:
        vlm.model.save_pretrained(folder)
        vlm.processor.save_pretrained(folder)
    manifest_for(settings, "adapter" if vlm.has_adapter else "full").write(folder)
    # Without timings and spending, the same run writes the same bytes. Checkpoints sort the keys.
    curves = [
        {k: step[k] for k in sorted(step) if step[k] is not None and not re.search("time|^api/", k)}
        for step in history
    ]
    write_json(folder / TRAINING_SUMMARY, {"format": 1, "history": curves})
