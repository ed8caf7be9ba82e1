"""Log-probabilities of the assistant's tokens, with every frame visible to attention."""

from collections.abc import Sequence
from typing import Any

import torch

from reelseek.components.models.encoding import Encoded, Picture
from reelseek.components.models.vlm import Vlm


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
    where there is loss.
    """
    nodes: dict[tuple[int, int | str], int] = {}
    ids: list[int] = []
    pictures: list[Picture] = []
    positions, paths = [], []
    for sequence in sequences:
        path, node, known = [], -1, len(ids)
        for offset, key in enumerate(sequence.keys):
            node = nodes.setdefault((node, key), len(ids))
            if node == len(ids):
                ids.append(sequence.ids[offset])
                if offset in sequence.pictures:
                    pictures.append(sequence.pictures[offset])
            path.append(node)
        positions.append(sequence.positions[:, len(path) - (len(ids) - known) :])
        paths.append(torch.tensor(path))

    device = vlm.model.device
    mask = None
    if len(ids) > max(map(len, paths)):
        mask = torch.zeros(len(ids), len(ids), dtype=torch.bool)
        for route in paths:
            mask[route[:, None], route[None, :]] = True
        mask = mask.tril()[None, None].to(device)

    # The token at offset i is predicted at offset i - 1.
    trained = [torch.tensor(sequence.loss_mask).nonzero()[:, 0] for sequence in sequences]
    predictors = torch.cat([route[at - 1] for route, at in zip(paths, trained, strict=True)])
    targets = torch.cat([torch.tensor(s.ids)[at] for s, at in zip(sequences, trained, strict=True)])
    needed, rows = (part.to(device) for part in predictors.unique(return_inverse=True))
    logits = model(
        input_ids=torch.tensor([ids], device=device),
        attention_mask=mask,
        position_ids=vlm.position_ids(torch.cat(positions, dim=1)[:, None]),
        logits_to_keep=needed,
        use_cache=False,
        **vlm.features.inputs(pictures),
    ).logits[0]
    logprobs = policy_logprobs(vlm, logits, temperature)
    with torch.set_grad_enabled(entropy_gradient and torch.is_grad_enabled()):
        entropies = -(logprobs.exp() * logprobs).sum(-1)
    sizes = [len(at) for at in trained]
    chosen = logprobs[rows, targets.to(device)]
    return list(zip(chosen.split(sizes), entropies[rows].split(sizes), strict=True))
