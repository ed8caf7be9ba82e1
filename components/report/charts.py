"""Geometry of the report's charts. Positions are percentages, so that a chart fits any width."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil, isfinite
from statistics import fmean
from typing import Any, NamedTuple

from matplotlib.ticker import MaxNLocator

MOST_POINTS = 100
_MOST_INTERVALS = 5
_FRAME_GROUPS = 6
_SMALLEST_GROUP = 10
_LABEL_WIDTH, _LABEL_HEIGHT = 15, 8
_PANELS = {
    "Reward": ("reward",),
    "Reward terms": ("reward/",),
    "Search turns": ("search_turns",),
    "Share of rollouts": ("search_rate", "completeness"),
    "KL divergence": ("kl",),
    "Loss": ("loss",),
}
"""A name that ends in a slash stands for every metric under it."""


@dataclass(frozen=True)
class Axis:
    ticks: tuple[float, ...]

    def place(self, value: float) -> float:
        return round(100 * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 2)

    def down(self, value: float) -> float:
        return round(100 - self.place(value), 2)


class Point(NamedTuple):
    x: float
    y: float
    low: float
    high: float


SHARES = Axis((0, 0.25, 0.5, 0.75, 1))


def axis(values: Sequence[float], *, whole: bool = False) -> Axis:
    """Round ticks that enclose zero and the values."""
    low, high = min(0, *values), max(0, *values)
    if high - low < 1e-12:
        low, high = 0, 1
    locator = MaxNLocator(_MOST_INTERVALS, steps=[1, 2, 5, 10], integer=whole)
    return Axis(tuple(map(float, locator.tick_values(low, max(high, 1) if whole else high))))


def short(value: float) -> str:
    """Three significant figures: 0.0412, 12.5, 50k, 1.2M."""
    for unit, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if abs(value) >= 0.9995 * size:
            return f"{value / size:.3g}{unit}"
    return f"{value:.3g}"


def thinned(pairs: Sequence[tuple[float, float]]) -> list[Point]:
    """Means of neighbouring steps, with their range so that a spike still shows."""
    size = ceil(len(pairs) / MOST_POINTS)
    runs = (zip(*pairs[at : at + size], strict=True) for at in range(0, len(pairs), size))
    return [Point(fmean(xs), fmean(ys), min(ys), max(ys)) for xs, ys in runs]


def training_charts(curves: Mapping[str, Sequence[Mapping[str, float]]]) -> list[dict[str, Any]]:
    charts = []
    for model, history in curves.items():
        logged = dict.fromkeys(key for row in history for key in row)
        for title, names in _PANELS.items():
            keys = [k for k in logged if k in names or k[: k.find("/") + 1] in names]
            series = {key: pairs for key in keys if (pairs := _series(history, key))}
            if not series:
                continue
            charts.append(
                {
                    "model": model,
                    "title": title,
                    "x": axis([pairs[-1][0] for pairs in series.values()], whole=True),
                    "y": axis([y for pairs in series.values() for _, y in pairs]),
                    "lines": {key: thinned(pairs) for key, pairs in series.items()},
                    "last": {key: pairs[-1] for key, pairs in series.items()},
                    "averaged": any(len(pairs) > MOST_POINTS for pairs in series.values()),
                }
            )
    return charts


def _series(history: Sequence[Mapping[str, float]], key: str) -> list[tuple[float, float]]:
    pairs = ((row["step"], row.get(key)) for row in history)
    # Rounded, or the floating-point noise of a KL that is really 0 would fill its chart.
    return sorted((step, round(y, 7) + 0.0) for step, y in pairs if y is not None and isfinite(y))


def by_frames(outcomes: Sequence[tuple[int, bool]]) -> list[tuple[float, float, int]]:
    """Mean frames, accuracy and size of groups of episodes that used about as many frames."""
    size = max(_SMALLEST_GROUP, ceil(len(outcomes) / _FRAME_GROUPS))
    groups: list[list[tuple[int, bool]]] = [[]]
    for frames, right in sorted(outcomes):
        # Equal counts stay together: splitting them would sort the wrong from the right.
        if len(groups[-1]) >= size and groups[-1][-1][0] != frames:
            groups.append([])
        groups[-1].append((frames, right))
    if len(groups) > 1 and len(groups[-1]) < _SMALLEST_GROUP:
        groups[-2:] = [groups[-2] + groups[-1]]
    if len(groups) == 1:
        return []
    return [(fmean(f for f, _ in g), fmean(right for _, right in g), len(g)) for g in groups]


def frames_chart(
    metrics: Mapping[str, Mapping[str, Any]], outcomes: Mapping[str, Sequence[tuple[int, bool]]]
) -> dict[str, Any] | None:
    models = {
        name: {"scores": scores, "groups": by_frames(outcomes.get(name, ()))}
        for name, scores in metrics.items()
        if scores.get("accuracy") is not None and scores.get("frames") is not None
    }
    if not models:
        return None
    means = [metrics[name]["frames"] for name in models]
    grouped = [group[0] for model in models.values() for group in model["groups"]]
    # The margin leaves room for the last point's label.
    x = axis([1.15 * max(means + grouped)], whole=True)
    labels: dict[str, tuple[float, float]] = {}
    for name in sorted(models, key=lambda name: -metrics[name]["accuracy"]):
        left, top = x.place(metrics[name]["frames"]), SHARES.down(metrics[name]["accuracy"])
        below = [y + _LABEL_HEIGHT for at, y in labels.values() if abs(at - left) < _LABEL_WIDTH]
        labels[name] = left, max([top, *below])
    stacked = labels.copy()
    for name, (left, top) in stacked.items():
        lowest = max(y for at, y in stacked.values() if abs(at - left) < _LABEL_WIDTH)
        labels[name] = left, top - max(0, lowest - 100)  # A stack near 0% stays above the axis.
    return {"x": x, "y": SHARES, "models": models, "labels": labels}
