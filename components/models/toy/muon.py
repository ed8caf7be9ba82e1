"""Muon (Jordan et al., 2024), which takes a small transformer off its plateaus sooner than Adam.

torch's own works in bfloat16, which is very slow on a CPU without it.
"""

from collections import defaultdict
from collections.abc import Iterable

import torch


class Muon:
    def __init__(self, matrices: Iterable[torch.Tensor]) -> None:
        self._alike: dict[torch.Size, list[torch.Tensor]] = defaultdict(list)
        for matrix in matrices:
            self._alike[matrix.shape].append(matrix)
        self._momenta = {s: torch.zeros(len(group), *s) for s, group in self._alike.items()}

    @torch.no_grad()
    def step(self, rate: float, decay: float) -> None:
        for shape, matrices in self._alike.items():
            gradients = torch.stack([m.grad for m in matrices if m.grad is not None])
            momentum = self._momenta[shape].lerp_(gradients, 0.1)
            updates = _orthogonal(gradients.lerp(momentum, 0.9))
            for matrix, update in zip(matrices, updates, strict=True):
                matrix.mul_(1 - rate * decay)
                matrix.sub_(update, alpha=rate * max(1.0, shape[0] / shape[1]) ** 0.5)


def _orthogonal(matrices: torch.Tensor) -> torch.Tensor:
    """Five Newton-Schulz steps towards the nearest orthogonal matrices."""
    tall = matrices.shape[1] > matrices.shape[2]
    x: torch.Tensor = matrices.mT if tall else matrices
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(5):
        gram = x @ x.mT
        x = 3.4445 * x + (-4.775 * gram + 2.0315 * gram @ gram) @ x
    return x.mT if tall else x
