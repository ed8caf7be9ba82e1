"""Which questions are trained on in which step, and how a step divides among processes."""

import heapq
import math
import random
from collections.abc import Sequence

from reelseek.components.config.settings import Rl
from reelseek.components.errors import ReelseekError


def schedule(shares: Sequence[float], length: int, seed: int) -> list[int]:
    """Items in proportion to their shares. With equal shares, shuffled passes end to end.

    A trainer reads this in order as a single epoch. TRL's own sampler forgets, on resuming, how
    many epochs it had shuffled, and drops each epoch's last partial batch.
    """
    rng, order = random.Random(seed), []
    # An item's nth draw falls at a random moment of its nth period.
    due = sorted((rng.random() / share, item, 1) for item, share in enumerate(shares))
    for _ in range(length):
        _, item, draws = due[0]
        heapq.heapreplace(due, ((draws + rng.random()) / shares[item], item, draws + 1))
        order.append(item)
    return order


def step_count(settings: Rl, questions: int) -> int:
    if settings.epochs is None:
        return settings.steps
    return math.ceil(settings.epochs * questions / settings.questions_per_step)


def rollouts_per_rank(settings: Rl, ranks: int) -> int:
    rollouts = settings.questions_per_step * settings.group_size
    if rollouts % ranks:
        raise ReelseekError(
            f"rl.questions_per_step x rl.group_size is {rollouts}, which {ranks} processes "
            "cannot share evenly. Change one of them, or compute.processes."
        )
    return rollouts // ranks


def rollouts_per_pass(settings: Rl, ranks: int) -> int:
    return even_share(rollouts_per_rank(settings, ranks), settings.rollouts_per_pass)


def even_share(total: int, most: int) -> int:
    """The largest divisor of `total` that is no more than `most`."""
    return max(n for n in range(1, min(total, most) + 1) if not total % n)
