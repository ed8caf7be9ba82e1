"""A study's plots, as PNG files."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import ceil, isfinite
from pathlib import Path
from statistics import fmean
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from reelseek.components.report.charts import Point
from reelseek.components.runtime.files import atomic

History = Sequence[Mapping[str, float]]
MOST_POINTS = 30
_CURVES = {
    "reward": "Reward, under each arm's own weights",
    "signal_rate": "Rollouts with a gradient",
    "search_rate": "Search rate",
    "search_turns": "Search turns",
    "completeness": "Completeness",
    "consistency": "Consistency",
}
_SHARES = ("signal_rate", "search_rate", "completeness", "consistency")
# Okabe and Ito's colours, which stay apart for colour-blind readers.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_DASHES = ("-", "--", ":", "-.")
_MARKERS = "osD^v+xp<"
_LONGEST_TITLE = 36


def draw(
    folder: Path, results: Mapping[str, Any], histories: Mapping[str, Sequence[History]]
) -> dict[str, str]:
    """By file name, a description of each plot that had anything to show."""
    plots = {
        "accuracy.png": (_accuracy(results), "Each arm's accuracy"),
        "frames.png": (_frames(results), "Accuracy against frames used"),
        "curves.png": (_curves(histories), "RL's figures at each step"),
    }
    for name, (figure, _) in plots.items():
        if figure is None:
            (folder / name).unlink(missing_ok=True)
            continue
        with atomic(folder / name) as scratch:
            figure.savefig(scratch, dpi=120, metadata={"Software": None})
    return {name: description for name, (figure, description) in plots.items() if figure}


def across_seeds(histories: Sequence[History], name: str, window: int) -> list[Point]:
    """For each `window` steps, the mean, least and greatest of the seeds' means."""
    bins: defaultdict[int, list[tuple[float, float]]] = defaultdict(list)
    for history in histories:
        by_step = defaultdict(list)
        for row in history:
            if name in row and isfinite(row[name]):
                by_step[int(row["step"] - 1) // window].append(row)
        for place, rows in by_step.items():
            bins[place].append((fmean(r["step"] for r in rows), fmean(r[name] for r in rows)))
    columns = (zip(*pairs, strict=True) for _, pairs in sorted(bins.items()))
    return [Point(fmean(xs), fmean(ys), min(ys), max(ys)) for xs, ys in columns]


def _curves(histories: Mapping[str, Sequence[History]]) -> Figure | None:
    steps = {
        arm: [row["step"] for history in runs for row in history if "reward" in row]
        for arm, runs in histories.items()
    }
    arms = [arm for arm in histories if steps[arm]]
    if not arms:
        return None
    window = ceil(max(max(steps[arm]) for arm in arms) / MOST_POINTS)
    figure = Figure(figsize=(9, 8.4 + 0.25 * ceil(len(arms) / 4)), layout="constrained")
    panels, lines = figure.subplots(3, 2, sharex=True).flat, {}
    for axes, (name, title) in zip(panels, _CURVES.items(), strict=True):
        for place, arm in enumerate(histories):  # An arm has one colour in every plot.
            if not (steps[arm] and (points := across_seeds(histories[arm], name, window))):
                continue
            x, y, low, high = zip(*points, strict=True)
            turn, colour = divmod(place, len(_COLOURS))
            style = {"color": _COLOURS[colour], "linestyle": _DASHES[turn % len(_DASHES)]}
            axes.fill_between(x, low, high, color=_COLOURS[colour], alpha=0.15, linewidth=0)
            (lines[arm],) = axes.plot(x, y, marker=".", markersize=4, **style)
        if not axes.lines:
            axes.text(0.5, 0.5, "Not recorded", ha="center", transform=axes.transAxes)
        if name in _SHARES:
            axes.set_ylim(-0.02, 1.02)
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        elif name == "search_turns":
            top = max(1.0, 1.05 * axes.get_ylim()[1])
            axes.set_ylim(-0.02 * top, top)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        _dress(axes, title)
    figure.legend(lines.values(), lines, loc="outside upper center", ncols=4, frameon=False)
    averaged = f" Each point averages {window} steps." if window > 1 else ""
    caption = f"Training step. Lines are means over seeds, and bands their range.{averaged}"
    figure.supxlabel(caption, fontsize="medium")
    return figure


def _accuracy(results: Mapping[str, Any]) -> Figure | None:
    arms = {name: arm["accuracy"] for name, arm in results["arms"].items()}
    if not any(arms.values()):
        return None
    figure = Figure(figsize=(9, 1.2 + 0.38 * len(arms)), layout="constrained")
    axes = figure.subplots()
    for place, accuracy in enumerate(arms.values()):
        if accuracy is None:
            axes.text(0.01, place, "No result", va="center", color="#555555")
            continue
        axes.hlines(place, *accuracy["interval"], color=_COLOURS[0], linewidth=2)
        seeds = accuracy["seeds"]
        axes.plot(seeds, [place] * len(seeds), "|", color="black", markersize=13, clip_on=False)
        axes.plot(accuracy["mean"], place, "o", color=_COLOURS[0], clip_on=False)
    axes.set_yticks(range(len(arms)), list(arms))
    axes.set(xlim=(0, 1), ylim=(len(arms) - 0.5, -0.5))
    axes.set_xlabel("Dots are means, lines 95% intervals, and ticks single seeds.")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    _dress(axes, f"Accuracy on the {results['split']} split")
    return figure


def _frames(results: Mapping[str, Any]) -> Figure | None:
    """A panel for all questions, and one for each value of the tag `kind`, or of the first tag."""
    arms = {name: arm for name, arm in results["arms"].items() if arm["accuracy"]}
    if not arms:
        return None
    panels = {"All questions": {n: (a["frames"]["mean"], a["accuracy"]) for n, a in arms.items()}}
    tags = sorted({tag for arm in arms.values() for tag in arm["by"] if len(arm["by"][tag]) > 1})
    for tag in ["kind"] if "kind" in tags else tags[:1]:
        for name, arm in arms.items():
            for value, figures in arm["by"].get(tag, {}).items():
                title = f"{tag}: {value}"[:_LONGEST_TITLE]
                panels.setdefault(title, {})[name] = figures["frames"], figures["accuracy"]
    across = min(3, len(panels))
    down, legend_rows = ceil(len(panels) / across), ceil(len(arms) / 4)
    figure = Figure(figsize=(10, 3 * down + 0.6 + 0.25 * legend_rows), layout="constrained")
    grid = figure.subplots(down, across, sharex=True, sharey=True, squeeze=False).flatten()
    most, dots = max(frames for panel in panels.values() for frames, _ in panel.values()), {}
    for axes, (title, points) in zip(grid, panels.items(), strict=False):
        for name, (frames, accuracy) in points.items():
            place = list(results["arms"]).index(name)
            colour, marker = _COLOURS[place % len(_COLOURS)], _MARKERS[place % len(_MARKERS)]
            axes.vlines(frames, *accuracy["interval"], color=colour, linewidth=1.2, alpha=0.7)
            # Hollow, so that arms with the same result all show.
            style = {"color": colour, "fillstyle": "none", "markeredgewidth": 1.5, "markersize": 8}
            (dots[name],) = axes.plot(frames, accuracy["mean"], marker, clip_on=False, **style)
        axes.set(xlim=(0, 1.08 * most or 1), ylim=(0, 1.05))
        axes.tick_params(labelbottom=True)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        _dress(axes, title)
    for axes in grid[len(panels) :]:
        axes.set_visible(False)
    figure.legend(dots.values(), dots, loc="outside upper center", ncols=4, frameon=False)
    figure.supxlabel("Frames used, preview included. Lines are 95% intervals.", fontsize="medium")
    figure.supylabel("Accuracy", fontsize="medium")
    return figure


def _dress(axes: Axes, title: str) -> None:
    axes.set_title(title, loc="left", fontsize="medium", fontweight="bold", parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e8e8e8")
    axes.set_axisbelow(True)
