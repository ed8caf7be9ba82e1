"""Log-probabilities of the assistant's tokens, with every frame visible to attention."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch.utils.checkpoint import checkpoint

from reelseek.components.models.decoder import PrefixTree
from reelseek.components.models.encoding import Encoded, Picture
from reelseek.components.models.vlm import Vlm

LOGITS_PER_CHUNK = 1 << 25
"""The most logits that the loss holds at once: 220 tokens' worth, with Qwen's vocabulary."""


def policy_logprobs(vlm: Vlm, logits: torch.Tensor, temperature: float) -> torch.Tensor:
    """The distribution that is both sampled from and trained: no picture tokens, tempered."""
    banned = torch.tensor(vlm.family.placeholders, device=logits.device)
    return (logits.float() / temperature).index_fill_(-1, banned, -1e9).log_softmax(-1)


def token_logprobs(
    vlm: Vlm,
    model: Any,
    sequences: Sequence[Encoded],
    temperature: float = 1.0,
    entropy_gradient: bool = False,
) -> list[tuple[torch.Tensor, torch.Tensor]]:
    """For each sequence, the log-probability and the entropy at each of its trained tokens.

    The sequences go through `model` in one pass as a prefix tree, so what they have in common
    (a group's prompt, and often its first search) is computed once. Each token attends to its
    own ancestors only, which makes the result that of separate passes. Logits are computed only
    where there is loss, a chunk at a time.
    """
    device = vlm.model.device
    row = _pack(sequences, device)
    trained = [
        path[torch.tensor(s.loss_mask)] for path, s in zip(row.paths, sequences, strict=True)
    ]
    distinct, repeated = torch.cat(trained).unique(return_inverse=True)

    def score(head: Any, hidden: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        logprobs = policy_logprobs(vlm, head(hidden), temperature)
        chosen = logprobs.gather(1, targets[:, None])[:, 0]
        with torch.set_grad_enabled(entropy_gradient and torch.is_grad_enabled()):
            entropies = -(logprobs.exp() * logprobs).sum(-1)
        return torch.stack([chosen, entropies])

    with _scoring_head(model.get_output_embeddings(), score, row.ids[distinct].to(device)):
        scores = vlm.logits(
            row.ids[None],
            row.positions[:, None],
            row.pictures,
            # Without a mask, transformers would build one from the jumps in the positions.
            mask=torch.ones(1, len(row.ids), dtype=torch.bool, device=device),
            keep=row.parents[distinct].to(device),
            tree=row.tree,
            model=model,
        )
    logprobs, entropies = scores[:, repeated.to(device)]
    entropies, sizes = (
        entropies if entropy_gradient else entropies.detach(),
        list(map(len, trained)),
    )
    return list(zip(logprobs.split(sizes), entropies.split(sizes), strict=True))


@dataclass(frozen=True)
class _Row:
    """Sequences packed as a prefix tree."""

    ids: torch.Tensor
    parents: torch.Tensor
    """Where the token before each one is, which is where it is predicted."""
    positions: torch.Tensor
    pictures: list[Picture]
    paths: list[torch.Tensor]
    """Where each sequence's tokens are."""
    tree: PrefixTree | None
    """None if the row is one sequence."""


def _pack(sequences: Sequence[Encoded], device: torch.device) -> _Row:
    nodes: dict[tuple[int, int | str], int] = {}
    ids: list[int] = []
    pictures, positions, paths, tree = [], [], [], PrefixTree([], [])
    for sequence in sequences:
        path, node, known = [], -1, len(nodes)
        for key in sequence.keys:
            path.append(node := nodes.setdefault((node, key), len(nodes)))
        paths.append(torch.tensor(path))
        if (shared := len(path) - (len(nodes) - known)) == len(path):
            continue
        ids += sequence.ids[shared:]
        positions.append(sequence.positions[:, shared:])
        pictures += [picture for start, picture in sequence.pictures.items() if start >= shared]
        tree.paths.append(paths[-1].to(device))
        offsets = torch.arange(len(path), device=device)
        tree.masks.append((offsets[shared:, None] >= offsets)[None, None] if shared else None)
    parents = torch.tensor([parent for parent, _ in nodes])
    branched = tree if len(tree.paths) > 1 else None
    return _Row(torch.tensor(ids), parents, torch.cat(positions, 1), pictures, paths, branched)


def _scoring_head(
    head: Any, score: Callable[..., torch.Tensor], targets: torch.Tensor
) -> AbstractContextManager[Any]:
    """Has `head` return (2, tokens), the scores of `targets`, in place of logits.

    The backward pass computes each chunk's logits again. All this happens within one call of the
    head, as ZeRO-3 gathers its weights for each call, and ranks have unequal numbers of chunks.
    """
    logits_of, size = head.forward, max(1, LOGITS_PER_CHUNK // head.out_features)

    def forward(hidden: torch.Tensor) -> torch.Tensor:
        if len(targets) <= size:
            return score(logits_of, hidden[0], targets)
        chunks = zip(hidden[0].split(size), targets.split(size), strict=True)
        recomputed = partial(checkpoint, score, logits_of, use_reentrant=False)
        return torch.cat([recomputed(*chunk) for chunk in chunks], 1)

    return patch.object(head, "forward", forward)
