"""pass@k and majority vote, over several sampled attempts at each question."""

from collections import Counter
from collections.abc import Sequence
from math import comb
from statistics import fmean
from typing import Any

from reelseek.components.metrics.predictions import Prediction
from reelseek.components.metrics.uncertainty import Scored, share_interval
from reelseek.components.rewards.matcher import extract
from reelseek.components.types import Sample


def pass_at_k(attempts: int, right: int, k: int) -> float:
    """The chance that k of the attempts, drawn without replacement, hold a right one."""
    return 1 - comb(attempts - right, k) / comb(attempts, k)


def majority_is_right(sample: Sample, replies: Sequence[Prediction]) -> bool:
    """Unparsed replies have no vote, and the earliest answer wins a tie."""
    answers = [extract(sample, reply.response or "") for reply in replies]
    votes = Counter(answer for answer in answers if answer is not None)
    return bool(votes) and replies[answers.index(votes.most_common(1)[0][0])].is_right(sample)


def score_attempts(
    samples: Sequence[Sample], attempts: Sequence[Sequence[Prediction]]
) -> dict[str, Any]:
    """pass@k and the majority vote.

    Each of `attempts` holds one reply for each sample. A failed one leaves its question out.
    """
    count = len(attempts)
    labelled = [
        (sample, replies)
        for sample, *replies in zip(samples, *attempts, strict=True)
        if sample.label is not None
    ]
    whole = [(s, replies) for s, replies in labelled if all(reply.scorable for reply in replies)]
    right = [sum(reply.is_right(sample) for reply in replies) for sample, replies in whole]
    votes = [Scored(sample.video, majority_is_right(sample, replies)) for sample, replies in whole]
    sizes = sorted({count, *(2**power for power in range(count.bit_length()))})
    return {
        "count": count,
        "total": len(whole),
        "errors": len(labelled) - len(whole),
        "pass_at_k": {
            str(k): fmean(pass_at_k(count, hits, k) for hits in right) if whole else None
            for k in sizes
        },
        "majority_vote": fmean(vote.value for vote in votes) if whole else None,
        "majority_vote_interval": share_interval(votes),
    }
