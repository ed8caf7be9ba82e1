"""The memory that one process needs at the worst case, counted from the model's shape.

benchmarks/memory.py compares these counts with what a run really takes.
"""

from dataclasses import dataclass
from typing import Any

import torch
import transformers

from reelseek.components.config.settings import Settings
from reelseek.components.methods.presets import phases_of
from reelseek.components.models import features
from reelseek.components.models.families import FAMILIES
from reelseek.components.models.logprobs import LOGITS_PER_CHUNK
from reelseek.components.models.vlm import dtype_of
from reelseek.components.training.plan import rollouts_per_pass, rollouts_per_rank
from reelseek.components.training.tokens import WorstCase

Uses = dict[str, float]
"""Bytes, by what they hold."""
LEVERS = {
    "sft": "sft.examples_per_pass, or the number of frames",
    "rl sampling": "rl.rollouts_per_generation",
    "rl update": "rl.rollouts_per_pass",
    "evaluate": "model.batch_size",
}
"""Each phase, and the setting that most lowers its peak."""
_RUNTIME_BYTES = 1.5e9
"""Libraries, and the search encoder's text tower."""
_NF4_BYTES = 0.516
"""Four bits for each weight, and its share of the blocks' scales."""
_LOGIT_COPIES = 5


@dataclass(frozen=True)
class _Parameters:
    tower: int
    language: int
    projections: int
    """The part of `language` that is quantized, or given an adapter."""
    per_lora_rank: int


def _count_parameters(config: Any) -> _Parameters:
    with torch.device("meta"):
        model = transformers.AutoModelForImageTextToText.from_config(config)
    parts = dict(model.base_model.named_children())
    decoder = parts.pop(FAMILIES[config.model_type].language_model)
    tower = sum(weight.numel() for part in parts.values() for weight in part.parameters())
    shapes = [w.shape for name, w in decoder.named_parameters() if name.endswith("_proj.weight")]
    projections, sides = sum(shape.numel() for shape in shapes), sum(map(sum, shapes))
    return _Parameters(tower, model.num_parameters() - tower, projections, sides)


class _Activations:
    """What a pass or a batch of episodes holds besides the weights."""

    def __init__(self, config: Any, settings: Settings) -> None:
        self._text = text = config.get_text_config()
        self._size = dtype_of(settings.compute).itemsize
        self._checkpointed = settings.compute.activation_checkpointing
        head = getattr(text, "head_dim", None) or text.hidden_size // text.num_attention_heads
        self._queries, self._keys = head * text.num_attention_heads, head * text.num_key_value_heads

    def of_update(self, worst: WorstCase, sequences: int, prompts: int) -> Uses:
        """A forward and a backward pass over `sequences`, which share `prompts` between them."""
        text, size, width = self._text, self._size, self._text.hidden_size
        tokens = prompts * worst.prompt + sequences * (worst.episode - worst.prompt)
        # What a layer saves for its backward pass. Its norms save theirs in float32.
        layer = tokens * size * (5 * width + 4 * text.intermediate_size + 4 * self._queries)
        layer += tokens * 4 * (2 * width + self._queries + self._keys)
        # Each later sequence of a prompt has a mask, and a copy of the keys and values it sees.
        seen = (sequences - prompts) * worst.episode
        layer += seen * size * (worst.episode - worst.prompt + 2 * (self._queries + self._keys))
        gradients = tokens * 3 * text.intermediate_size * size
        if self._checkpointed:
            saved = tokens * width * size * text.num_hidden_layers + layer
        else:
            saved = layer * text.num_hidden_layers
        logits = min(sequences * worst.written * text.vocab_size, LOGITS_PER_CHUNK)
        return {"activations": saved + gradients, "logits": logits * 4 * _LOGIT_COPIES}

    def of_sampling(self, worst: WorstCase, episodes: int) -> Uses:
        text, size = self._text, self._size
        states = worst.episode * text.num_hidden_layers * 2 * self._keys * size
        prefill = worst.prompt * (4 + size) * (4 * text.hidden_size + 2 * text.intermediate_size)
        # One copy is kept from turn to turn, and another is laid out as a batch.
        return {"activations": prefill, "attention states": 2 * states * episodes}


def estimate_bytes(
    config: Any, settings: Settings, training: WorstCase, evaluation: WorstCase, ranks: int
) -> dict[str, Uses]:
    """The worst-case memory of each of the method's phases, without vLLM's share of the GPU."""
    compute, rl, size = settings.compute, settings.rl, dtype_of(settings.compute).itemsize
    count, activations = _count_parameters(config), _Activations(config, settings)
    language = count.language * size
    if settings.model.quantization != "none":
        language -= round(count.projections * (size - _NF4_BYTES))
    shards = ranks if compute.deepspeed == "zero3" else 1
    whole = count.tower * size + language
    adapter = settings.model.lora_rank * count.per_lora_rank
    # float32 weights where the model's are narrower, gradients, and Adam's two moments.
    optimizer = (adapter or count.language) * (16 if adapter or size < 4 else 12) / ranks
    trainer = {"weights": count.tower * size + language / shards, "optimizer": optimizer}
    reference = {"KL reference": (4 * adapter or whole / shards) if rl.kl_beta else 0}

    examples, phases = settings.sft.examples_per_pass, {}
    phases["sft"] = trainer | activations.of_update(training, examples, examples)
    if "rl" in phases_of(settings):
        # Under the limit, a shorter prompt leaves more room for what rollouts do not share.
        episode = min(training.episode, rl.max_episode_tokens)
        prompt = max(0, episode - (training.episode - training.prompt))
        capped = WorstCase(prompt, episode, training.written)
        together = min(rollouts_per_rank(rl, ranks), rl.rollouts_per_generation or 1 << 30)
        if compute.engine == "transformers":  # ZeRO-3 gathers the weights to sample.
            sampling = activations.of_sampling(capped, together)
            phases["rl sampling"] = trainer | reference | sampling | {"weights": whole}
        per_pass = rollouts_per_pass(rl, ranks)
        # A pass that is not made of whole groups, or of part of one, straddles one more.
        aligned = not (per_pass % rl.group_size and rl.group_size % per_pass)
        prompts = per_pass if rl.replay != "none" else -(-per_pass // rl.group_size) + (not aligned)
        phases["rl update"] = trainer | reference | activations.of_update(capped, per_pass, prompts)
    if compute.engine == "transformers":
        sampling = activations.of_sampling(evaluation, settings.model.batch_size)
        phases["evaluate"] = {"weights": whole} | sampling
    uses = ("weights", "optimizer", "KL reference", "attention states", "activations", "logits")
    always = {"frame features": features.MEMORY_BYTES, "runtime": _RUNTIME_BYTES}
    return {name: dict.fromkeys(uses, 0.0) | held | always for name, held in phases.items()}
