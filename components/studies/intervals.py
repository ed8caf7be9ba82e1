"""A mean over seeds and questions, with a 95% interval that allows for the luck of both."""

from collections.abc import Sequence
from math import sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from reelseek.components.metrics.uncertainty import Scored, mean_interval

Scale = tuple[float, float]
SHARE: Scale = (0.0, 1.0)
DIFFERENCE: Scale = (-1.0, 1.0)


def estimate(
    values: Sequence[Sequence[float]], videos: Sequence[str], scale: Scale | None
) -> dict[str, Any]:
    """`values` has a row for each seed and a column for each question, which `videos` places.

    `scale` bounds the values. A count has none, and is bounded by the largest one seen.
    """
    table = np.array(values, dtype=float)
    mean = float(table.mean())
    lowest, highest = scale or (0.0, float(table.max()))
    low = high = mean
    if scale or table.min() < highest:
        rows = list(map(Scored, videos, (table.mean(axis=0) / highest).tolist()))
        low, high = (highest * bound for bound in mean_interval(rows, lowest / highest) or ())
    extra = _seed_term(table, videos)
    return {
        "mean": mean,
        "interval": [
            max(lowest, mean - sqrt((mean - low) ** 2 + extra)),
            min(highest, mean + sqrt((high - mean) ** 2 + extra)),
        ],
        "questions_interval": [low, high],
        "seeds": table.mean(axis=1).tolist(),
    }


def _seed_term(table: NDArray[np.float64], videos: Sequence[str]) -> float:
    """The square of Student's margin over seeds, less what the questions' interval already holds.

    That is the noise of one seed on one video, which moves both the seeds' and the videos' means.
    """
    seeds, questions = table.shape
    if seeds == 1:
        return 0.0
    means = table.mean(axis=1)
    term = stdtrit(seeds - 1, 0.975) ** 2 * means.var(ddof=1) / seeds
    names, places = np.unique(videos, return_inverse=True)
    if (count := len(names)) > 1:
        residuals = table - table.mean(axis=0) - (means - means.mean())[:, None]
        sums = np.array([np.bincount(places, row) for row in residuals]) / questions
        noise = np.square(sums).sum() * count / (count - 1) / (seeds * (seeds - 1))
        term -= stdtrit(count - 1, 0.975) ** 2 * noise
    return max(0.0, float(term))
