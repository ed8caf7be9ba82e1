"""Two more arguments for a model's language decoder: cached frame features, and a prefix tree.

Both travel among the keyword arguments that transformers hands down through a model, so they work
under PEFT and DeepSpeed, and in every release of transformers that reelseek supports.
"""

from dataclasses import dataclass
from typing import Any

import torch
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from reelseek.components.models.families import Family

_TREE_ATTENTION = "tree_sdpa"


@dataclass(frozen=True)
class FrameFeatures:
    """The argument `frames`: the vision tower's outputs, in place of pixels."""

    where: torch.Tensor
    """(batch, tokens), true at each token that stands for part of a picture."""
    levels: torch.Tensor
    """(levels, those tokens, width). Qwen3-VL adds the levels after the first to early layers."""


@dataclass(frozen=True)
class PrefixTree:
    """The argument `tree`: sequences packed into one row, with each shared prefix held once.

    The row is made of branches. A branch is the end of one sequence, after what earlier ones hold.
    """

    paths: list[torch.Tensor]
    """For each branch, where in the row its whole sequence's tokens are."""
    masks: list[torch.Tensor | None]
    """For each branch, a causal mask shaped (1, 1, its tokens, its sequence's tokens). None for
    a branch that is a whole sequence, which gets the faster causal kernel."""


def _tree_attention(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    tree: PrefixTree | None = None,
    **options: Any,
) -> tuple[torch.Tensor, None]:
    """Branch by branch. One mask over the whole row would cost the square of its length."""
    if tree is None:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)[0], None
    gathered, lengths = torch.cat(tree.paths), list(map(len, tree.paths))
    keys, values = (part.index_select(2, gathered).split(lengths, 2) for part in (key, value))
    sizes = [
        n if mask is None else mask.shape[2] for n, mask in zip(lengths, tree.masks, strict=True)
    ]
    branches = zip(query.split(sizes, 2), keys, values, tree.masks, strict=True)
    return torch.cat([sdpa_attention_forward(module, *b, **options)[0] for b in branches], 1), None


def _insert_frames(_: Any, args: Any, inputs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    if frames := inputs.pop("frames", None):
        embeddings = inputs["inputs_embeds"]
        first, *deeper = frames.levels.to(embeddings.dtype)
        inputs["inputs_embeds"] = embeddings.index_put((frames.where,), first)
        if deeper:
            inputs |= {"visual_pos_masks": frames.where, "deepstack_visual_embeds": deeper}
    return args, inputs


def extend_decoder(model: Any, family: Family) -> None:
    """Makes `model` take `frames` and `tree`, which it would otherwise ignore."""
    # cuDNN's attention, torch's first choice on recent GPUs, builds a plan for each new shape, and
    # nearly every call here has one.
    torch.backends.cuda.enable_cudnn_sdp(False)
    AttentionInterface.register(_TREE_ATTENTION, _tree_attention)
    AttentionMaskInterface.register(_TREE_ATTENTION, sdpa_mask)
    decoder = getattr(model.base_model, family.language_model)
    decoder.set_attn_implementation(_TREE_ATTENTION)
    decoder.register_forward_pre_hook(_insert_frames, with_kwargs=True)
