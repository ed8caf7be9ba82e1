"""Scores as plain text, for the end of a run and for the commands that score."""

from collections.abc import Mapping, Sequence
from typing import Any

from tabulate import tabulate

Scores = Mapping[str, Any]
_MISSING = "-"
_LONGEST_NAME = 12
_IDS_SHOWN = 10


def percent(share: float | None) -> str:
    return _MISSING if share is None else f"{100 * share:.1f}%"


def number(value: float | None) -> str:
    return _MISSING if value is None else f"{value:.1f}"


def interval(bounds: Sequence[float] | None) -> str:
    return f"{100 * bounds[0]:.0f}-{100 * bounds[1]:.0f}%" if bounds else _MISSING


def points(share: float) -> str:
    """A difference of shares, in percentage points with its sign."""
    value = round(100 * share, 1)
    return f"{value:+.1f}" if value else "0.0"


def points_interval(bounds: Sequence[float]) -> str:
    return " to ".join(map(points, bounds))


def chance_of(metrics: Mapping[str, Scores]) -> float | None:
    """Chance on the widest set of questions that any of the models was scored on."""
    widest = max(metrics.values(), key=lambda scores: scores.get("total", 0), default={})
    return widest.get("chance")


def results_table(metrics: Mapping[str, Scores]) -> str:
    """One row for each model of outputs/metrics.json, and one for chance."""
    rows = [
        ["", "", "95%", "search", "", "evidence", "temporal", "", ""],
        [
            "model",
            "accuracy",
            "interval",
            "turns",
            "frames",
            "found",
            "F1",
            "complete",
            "consistent",
        ],
    ]
    for name, scores in metrics.items():
        rows.append(
            [
                name if len(name) <= _LONGEST_NAME else f"...{name[3 - _LONGEST_NAME :]}",
                percent(scores.get("accuracy")),
                interval(scores.get("accuracy_interval")),
                number(scores.get("search_turns")),
                number(scores.get("frames")),
                percent(scores.get("evidence_recall")),
                percent(scores.get("temporal", {}).get("f1")),
                percent(scores.get("completeness")),
                percent(scores.get("consistency")),
            ]
        )
    rows.append(["chance", percent(chance_of(metrics))])
    total = max((scores.get("total", 0) for scores in metrics.values()), default=0)
    notes = [f"Questions scored: {total}; {conditions(metrics)}."]
    for name, scores in metrics.items():
        if "macro_accuracy" in scores:
            bounds = interval(scores["macro_accuracy_interval"])
            notes.append(f"{name}: macro accuracy {percent(scores['macro_accuracy'])} ({bounds}).")
        if scores.get("subtitles") is not None:
            notes.append(f"{name}: {scores['subtitles']} questions were asked with subtitles.")
        if scores.get("errors"):
            covered = f"{name}: coverage {percent(scores['coverage'])}"
            notes.append(f"{covered}, with {scores['errors']} left unscored by errors.")
    return "\n".join([*_aligned(rows), *notes])


def conditions(metrics: Mapping[str, Scores]) -> str:
    """How the scores were made, which two of them must share to be compared."""
    parts = []
    for key in ("scorer", "judge", "frame_budget"):
        values = {name: scores.get(key) or "none" for name, scores in metrics.items()}
        distinct = set(values.values())
        each = distinct if len(distinct) == 1 else (f"{v} for {n}" for n, v in values.items())
        parts.append(f"{key.replace('_', ' ')} {', '.join(map(str, each))}")
    return "; ".join(parts)


def scores_text(scores: Scores) -> str:
    """The figures of one set of replies or episodes, one to a line."""
    attempts, visual = scores.get("attempts", {}), scores.get("visual") or {}
    shares = {
        **{f"pass@{k}": value for k, value in attempts.get("pass_at_k", {}).items()},
        "majority vote": attempts.get("majority_vote"),
        **{f"temporal {name}": value for name, value in scores["temporal"].items()},
        **{
            f"visual {name} ({form})": value
            for form in ("official", "corrected")
            for name, value in visual.get(form, {}).items()
        },
        "evidence recall": scores["evidence_recall"],
        "evidence IoU": scores["evidence_iou"],
        **{
            f"{benchmark} {name}": value
            for benchmark, figures in scores.get("grounding", {}).items()
            for name, value in figures.items()
        },
        "completeness": scores.get("completeness"),
        "consistency": scores.get("consistency"),
    }
    means = {
        "search turns": scores.get("search_turns"),
        "frames": scores.get("frames"),
        **{f"{name} tokens": value for name, value in scores.get("tokens", {}).items()},
    }
    rows = [["accuracy", percent(scores["accuracy"])]]
    rows.append(["95% interval", interval(scores["accuracy_interval"])])
    if "macro_accuracy" in scores:
        rows.append(["macro accuracy", percent(scores["macro_accuracy"])])
        rows.append(["95% interval", interval(scores["macro_accuracy_interval"])])
    rows += [
        ["chance", percent(scores["chance"])],
        *([name, str(scores[name])] for name in ("total", "unparsed", "errors")),
        *([f"set aside: {why}", str(n)] for why, n in scores.get("set_aside", {}).items()),
        ["coverage", percent(scores["coverage"])],
        *([name, percent(value)] for name, value in shares.items() if value is not None),
        *([name, number(value)] for name, value in means.items() if value is not None),
        *(
            [f"{name.removesuffix('_s')} time", f"{value:.2f} s"]
            for name, value in scores.get("latency", {}).items()
            if value is not None
        ),
        *(
            [
                f"{tag} = {value}",
                percent(accuracy),
                interval(scores["by_interval"][tag][value]),
                f"n = {scores['by_total'][tag][value]}",
            ]
            for tag, values in scores["by"].items()
            for value, accuracy in values.items()
        ),
        *([["with subtitles", str(n)]] if (n := scores.get("subtitles")) is not None else []),
        ["scorer", scores["scorer"]],
        ["judge", scores["judge"] or "none"],
        ["frame budget", str(scores["frame_budget"] or "not stated")],
    ]
    return "\n".join(_aligned(rows))


def comparison_text(result: Scores) -> str:
    rows = [["", "A", "B", "B - A", "95% interval"]]
    for name, figures in (("accuracy", result), ("macro accuracy", result.get("macro"))):
        if figures:
            change = points(figures["difference"]), points_interval(figures["difference_interval"])
            rows.append([name, *map(percent, figures["accuracy"]), *change])
    lines = [
        *_aligned(rows),
        f"Questions scored in both: {result['total']}. Left out: {result['left_out']}.",
    ]
    if videos := result["changed_videos"]:
        more = ", ..." if len(videos) > _IDS_SHOWN else ""
        lines.append(f"Left out, as the video changed: {', '.join(videos[:_IDS_SHOWN])}{more}")
    for name in ("won", "lost"):
        ids = result[name]
        more = ", ..." if len(ids) > _IDS_SHOWN else ""
        lines.append(f"B {name} {len(ids)}: {', '.join(ids[:_IDS_SHOWN]) or '-'}{more}")
    settings = {name: result[name] for name in ("scorer", "judge", "frame_budget")}
    differing = {k: pair for k, pair in result["settings"].items() if k != "judge.model"}
    rows = [["setting", "A", "B", ""]] + [
        [name, *("none" if v is None else str(v) for v in pair), "differs" * (pair[0] != pair[1])]
        for name, pair in (settings | differing).items()
    ]
    return "\n".join([*map(_printable, lines), "", *_aligned(rows)])


def _printable(text: str) -> str:
    """Tags and ids are users' text, which must not carry escape codes to the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    cells = [list(map(_printable, row)) for row in rows]
    sides = ["left", *["right"] * (max(map(len, rows)) - 1)]
    table: str = tabulate(cells, tablefmt="plain", disable_numparse=True, colalign=sides)
    return table.splitlines()
