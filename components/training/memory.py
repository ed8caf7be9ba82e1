"""A rough count of the memory that one RL process needs. RL is the hungriest stage."""

from typing import Any

import torch
import transformers

from reelseek.components.config.settings import Settings
from reelseek.components.models.families import FAMILIES
from reelseek.components.models.vlm import dtype_of
from reelseek.components.training.plan import rollouts_per_pass, rollouts_per_rank
from reelseek.components.training.tokens import WorstCase

_RUNTIME_BYTES = 1.5e9
"""Libraries, and the search encoder's text tower."""
_LOGIT_COPIES = 4


def _parameter_counts(config: Any, lora_rank: int) -> tuple[int, int, int]:
    """Of the vision tower, of the language model, and of what is trained."""
    with torch.device("meta"):
        model = transformers.AutoModelForImageTextToText.from_config(config)
    parts = dict(model.base_model.named_children())
    language = parts.pop(FAMILIES[config.model_type].language_model)
    tower = sum(weight.numel() for part in parts.values() for weight in part.parameters())
    rest = model.num_parameters() - tower
    sides = sum(sum(w.shape) for n, w in language.named_parameters() if n.endswith("_proj.weight"))
    return tower, rest, lora_rank * sides or rest


def estimate_bytes(
    config: Any, settings: Settings, worst: WorstCase, ranks: int
) -> dict[str, float]:
    """By use, at the worst case. vLLM's share of the GPU comes on top."""
    compute, rl, text = settings.compute, settings.rl, config.get_text_config()
    size = dtype_of(compute).itemsize
    tower, language, trained = _parameter_counts(config, settings.model.lora_rank)
    shards = ranks if compute.deepspeed == "zero3" else 1
    full = trained == language

    episode = min(worst.episode, rl.max_episode_tokens)
    per_pass = rollouts_per_pass(rl, ranks)
    # A group's rollouts share their prompt.
    prompts = -(-per_pass // rl.group_size)
    tokens = prompts * worst.prompt + per_pass * (episode - worst.prompt)
    one_layer = tokens * (10 * text.hidden_size + 4 * text.intermediate_size) * size
    kept = tokens * text.hidden_size * size if compute.activation_checkpointing else one_layer
    head = getattr(text, "head_dim", None) or text.hidden_size // text.num_attention_heads
    states = episode * text.num_hidden_layers * 2 * text.num_key_value_heads * head * size
    generation = 2 * states * rollouts_per_rank(rl, ranks) + (shards > 1) * language * size
    uses = {
        "weights": (tower + language / shards) * size,
        # float32 weights where the model's are narrower, gradients, and Adam's two moments.
        "optimizer": trained * (16 if size < 4 else 12) / ranks,
        "KL reference": (tower + language) * size / shards if full and rl.kl_beta else 0,
        "activations": kept * text.num_hidden_layers + one_layer,
        "attention mask": (1 + size) * tokens**2 if per_pass > 1 else 0,
        "logits": per_pass * worst.written * text.vocab_size * 4 * _LOGIT_COPIES,
        "generation": generation if compute.engine == "transformers" else 0,
        "runtime": _RUNTIME_BYTES,
    }
    return {use: amount for use, amount in uses.items() if amount}
