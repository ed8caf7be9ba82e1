"""What a score is read against: its confidence interval, chance, and the majority answer."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from math import sqrt
from statistics import NormalDist, fmean
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from reelseek.components.rewards.matcher import is_correct
from reelseek.components.rewards.wording import key_words, words
from reelseek.components.types import Sample

_RESAMPLES = 2000
_Z = NormalDist().inv_cdf(0.975)


def accuracy_interval(verdicts_by_video: Sequence[Sequence[bool]]) -> list[float] | None:
    """A 95% bootstrap interval that resamples whole videos, widened to hold Wilson's interval.

    The bootstrap has too little width with few videos. Wilson's interval is given Korn and
    Graubard's effective sample size, which allows both for that and for questions about one video
    going right or wrong together. If videos do not differ at all, each counts as one trial.
    """
    if not verdicts_by_video:
        return None
    # Sorted, so that the order of a file's rows cannot move the interval.
    counts = sorted((sum(video), len(video)) for video in verdicts_by_video)
    return list(_accuracy_interval(tuple(counts)))


@lru_cache(maxsize=1024)  # A tag with thousands of values has only a few distinct counts.
def _accuracy_interval(counts: tuple[tuple[int, int], ...]) -> tuple[float, float]:
    right, asked = np.array(counts).T
    random = np.random.default_rng(0)
    draws = (random.integers(len(asked), size=len(asked)) for _ in range(_RESAMPLES))
    low, high = np.quantile([right[at].sum() / asked[at].sum() for at in draws], [0.025, 0.975])

    accuracy = right.sum() / asked.sum()
    trials = videos = len(asked)
    if low < high:
        variance = np.square(right - accuracy * asked).sum() / asked.sum() ** 2
        independent = accuracy * (1 - accuracy) / variance * (videos - 1) / videos
        trials = min(independent, asked.sum()) * (_Z / stdtrit(videos - 1, 0.975)) ** 2
    centre = (accuracy * trials + _Z**2 / 2) / (trials + _Z**2)
    margin = _Z * sqrt(accuracy * (1 - accuracy) * trials + _Z**2 / 4) / (trials + _Z**2)
    return float(max(0, min(low, centre - margin))), float(min(1, max(high, centre + margin)))


class Scored(NamedTuple):
    video: str
    value: float
    task: str = ""


def share_interval(rows: Iterable[Scored]) -> list[float] | None:
    """`accuracy_interval`, for values that are 0 or 1."""
    by_video = defaultdict(list)
    for row in rows:
        by_video[row.video].append(bool(row.value))
    return accuracy_interval(list(by_video.values()))


def macro_mean(rows: Iterable[Scored]) -> float | None:
    """The mean of the tasks' means, which for one task is the plain mean."""
    by_task = defaultdict(list)
    for row in rows:
        by_task[row.task].append(row.value)
    return fmean(map(fmean, by_task.values())) if by_task else None


def mean_interval(rows: Sequence[Scored], lowest: float = 0.0) -> list[float] | None:
    """A 95% interval of `macro_mean`, for values from `lowest` to 1, that resamples whole videos.

    The bootstrap is widened to hold Student's interval, which allows for few videos. If videos do
    not differ at all, it allows for as many extreme ones as could have gone unseen.
    """
    mean = macro_mean(rows)
    if mean is None:
        return None
    tasks = {task: place for place, task in enumerate(sorted({row.task for row in rows}))}
    totals: defaultdict[str, list[float]] = defaultdict(lambda: [0.0] * 2 * len(tasks))
    for row in sorted(rows):
        totals[row.video][tasks[row.task]] += row.value
        totals[row.video][tasks[row.task] + len(tasks)] += 1
    table = np.array(sorted(totals.values()))  # (videos, each task's sum and then its count)
    videos, (sums, counts) = len(table), np.hsplit(table, 2)
    residuals = ((sums - counts * sums.sum(0) / counts.sum(0)) / counts.sum(0)).mean(1)
    if np.allclose(residuals, 0, atol=1e-12):
        unseen = 1 - 0.025 ** (1 / videos)
        return [mean + unseen * (lowest - mean), mean + unseen * (1 - mean)]

    random = np.random.default_rng(0)
    draws = (random.integers(videos, size=videos) for _ in range(_RESAMPLES))
    drawn = np.array([np.bincount(at, minlength=videos) @ table for at in draws])
    with np.errstate(invalid="ignore"):  # A draw may hold no question of some task.
        means = np.nanmean(np.divide(*np.hsplit(drawn, 2)), axis=1)
    low, high = np.quantile(means, [0.025, 0.975])
    margin = stdtrit(videos - 1, 0.975) * sqrt(np.square(residuals).sum() * videos / (videos - 1))
    return [float(max(lowest, min(low, mean - margin))), float(min(1, max(high, mean + margin)))]


def chance(samples: Sequence[Sample], guesses: Sequence[str]) -> float | None:
    """The expected accuracy of picking an option, or one of `guesses`, at random."""
    counts = Counter(guesses or [s.answer for s in samples if s.answer and not s.options])
    empty = [not sample.events_s for sample in samples if sample.events_s is not None]
    share_empty = fmean(empty) if empty else 0.0
    # Only a guess that holds every key word can match, which spares trying all pairs.
    holding: defaultdict[str, set[str]] = defaultdict(set)
    for guess in counts:
        for word in words(guess):
            holding[word].add(guess)

    def expected(sample: Sample) -> float:
        if sample.options:
            return 1 / len(sample.options)
        if sample.events_s is not None:  # Another question's spans fit too rarely to count.
            return 0.0 if sample.events_s else share_empty
        holders = [holding[word] for word in key_words(sample.answer or "")]
        candidates = set.intersection(*sorted(holders, key=len)) if holders else ()
        right = sum(counts[guess] for guess in candidates if is_correct(sample, guess))
        return right / counts.total() if right else 0.0

    return fmean(map(expected, samples)) if samples else None


def majority(samples: Sequence[Sample]) -> dict[str, Any]:
    """The best reply to give to every question alike, a text or a letter, and its accuracy."""
    replies: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
    for sample in samples:
        text = sample.answer_text or ""
        replies["text", *(key_words(text) or [text])].append(text)
        if sample.options:
            replies["letter", sample.answer or ""].append(sample.answer or "")
    # Sorted, so that the order of a file's rows cannot break a tie.
    best = max((replies[key] for key in sorted(replies)), key=len, default=[])
    share = len(best) / len(samples) if samples else None
    return {"majority": share, "majority_answer": min(best, default=None)}
