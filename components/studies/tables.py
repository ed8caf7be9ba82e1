"""A study's results as Markdown, aligned so that it also reads well in a terminal."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tabulate import tabulate

Results = Mapping[str, Any]
_MISSING = "-"
_COLUMNS = {
    "accuracy": ("Accuracy, %", 100),
    "search_turns": ("Search turns", 1),
    "frames": ("Frames", 1),
    "completeness": ("Completeness, %", 100),
    "consistency": ("Consistency, %", 100),
}


def markdown(results: Results, plots: Mapping[str, str]) -> str:
    """`plots` gives each image's description by its file name."""
    seeds = ", ".join(map(str, results["seeds"]))
    total, videos = max((arm["total"], arm["videos"]) for arm in results["arms"].values())
    blocks = [
        f"# {_text(results['study'])}",
        f"The {results['split']} split: {total} questions about {videos} videos. Seeds: {seeds}.\n"
        "Each figure is a mean over seeds, with a 95% interval over videos and seeds.",
        _arms(results),
        *_comparisons(results),
        *_breakdowns(results["arms"]),
        *_gaps(results),
        *(f"![{description}]({name})" for name, description in plots.items()),
    ]
    return "\n\n".join(blocks) + "\n"


def _arms(results: Results) -> str:
    rows = [["Arm", *(title for title, _ in _COLUMNS.values()), "Accuracy by seed"]]
    for name, arm in results["arms"].items():
        cells = [_cell(arm[key], factor) for key, (_, factor) in _COLUMNS.items()]
        rows.append([_text(name), *cells, _by_seed(arm["accuracy"], arm["seeds"], results, "")])
    return _table(rows)


def _comparisons(results: Results) -> Iterator[str]:
    rows = [["Comparison", "Points", "95% interval", "Over videos only", "By seed"]]
    for pair in results["comparisons"]:
        cells, found = [_MISSING] * 3, pair["difference"]
        if found:
            spans = (found["interval"], found["questions_interval"])
            cells = [f"{100 * found['mean']:+.1f}", *(_span(span, 100, "+") for span in spans)]
        name = " minus ".join(map(_text, pair["arms"]))
        rows.append([name, *cells, _by_seed(found, pair["seeds"], results, "+")])
    if results["comparisons"]:
        yield "## Paired differences in accuracy"
        yield _table(rows)
        yield "The interval over videos only is about these trained models, not the next seed's."


def _breakdowns(arms: Results) -> Iterator[str]:
    for tag in sorted({tag for arm in arms.values() for tag in arm["by"]}):
        groups = {name: arm["by"].get(tag, {}) for name, arm in arms.items()}
        values = sorted({value for by_value in groups.values() for value in by_value})
        if len(values) < 2:
            continue
        sizes = [
            max(by_value[v]["total"] for by_value in groups.values() if v in by_value)
            for v in values
        ]
        rows = [["Arm", *(f"{_text(v)} ({n})" for v, n in zip(values, sizes, strict=True))]]
        frames = rows.copy()
        for name, by_value in groups.items():
            cells = (_cell(by_value.get(value, {}).get("accuracy"), 100) for value in values)
            rows.append([_text(name), *cells])
            used = (
                f"{by_value[value]['frames']:.1f}" if value in by_value else _MISSING
                for value in values
            )
            frames.append([_text(name), *used])
        yield from (f"## Accuracy by {_text(tag)}, %", _table(rows))
        yield from (f"## Frames used by {_text(tag)}", _table(frames))


def _gaps(results: Results) -> Iterator[str]:
    lines = [
        f"{_text(run['arm'])}, seed {run['seed']} failed in {run['stage']}: {_text(run['cause'])}"
        for run in results["runs"]
        if run["status"] == "failed"
    ]
    if pending := sum(run["status"] == "pending" for run in results["runs"]):
        lines.append(f"{pending} of {len(results['runs'])} runs have not ended.")
    pairs = {" minus ".join(pair["arms"]): pair for pair in results["comparisons"]}
    for name, figures in (results["arms"] | pairs).items():
        if len(figures["seeds"]) == 1:
            lines.append(f"{_text(name)} has one seed, so its interval is over videos only.")
        if count := figures["left_out"]:
            lines.append(
                f"Questions left out of {_text(name)}, as some run lacks a score: {count}."
            )
    if lines:
        yield "## What is missing"
        yield "\n".join(f"- {line}" for line in lines)


def _cell(figure: Results | None, factor: int) -> str:
    if figure is None:
        return _MISSING
    digits = 1 if factor > 1 else 2
    return f"{factor * figure['mean']:.{digits}f} ({_span(figure['interval'], factor, '', digits)})"


def _span(bounds: Sequence[float], factor: int, sign: str, digits: int = 1) -> str:
    return " to ".join(f"{factor * bound:{sign}.{digits}f}" for bound in bounds)


def _by_seed(figure: Results | None, seeds: Sequence[int], results: Results, sign: str) -> str:
    by_seed = dict(zip(seeds, figure["seeds"], strict=True)) if figure else {}
    return ", ".join(
        f"{100 * by_seed[seed]:{sign}.1f}" if seed in by_seed else _MISSING
        for seed in results["seeds"]
    )


def _text(text: str) -> str:
    """Tags and causes hold users' text, which must not become markup or a terminal's codes."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    return re.sub(r"[\\`*\[\]<>|&$~#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)", r"\\\g<0>", printable)


def _table(rows: Sequence[Sequence[str]]) -> str:
    sides = ["left", *["right"] * (len(rows[0]) - 1)]
    table: str = tabulate(rows, "firstrow", "pipe", disable_numparse=True, colalign=sides)
    return table
