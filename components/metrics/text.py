"""Scores as plain text, for the end of a run and for the commands that score."""

from collections.abc import Mapping, Sequence
from typing import Any

from tabulate import tabulate

from reelseek.components.errors import first_few

Scores = Mapping[str, Any]
_MISSING = "-"
_LONGEST_NAME = 12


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
    return _widest(metrics).get("chance")


def majority_of(metrics: Mapping[str, Scores]) -> tuple[float, str] | None:
    """On that same set, the accuracy of always giving the commonest answer, and that answer."""
    widest = _widest(metrics)
    return (widest["majority"], widest["majority_answer"]) if widest.get("majority") else None


def _widest(metrics: Mapping[str, Scores]) -> Scores:
    return max(metrics.values(), key=lambda scores: scores.get("total", 0), default={})


def _short(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"...{name[3 - _LONGEST_NAME :]}"


def event_cells(events: Scores) -> dict[str, str]:
    """A model's `events` as text, by the name of each figure."""
    return {
        "found": f"{events['matched']} of {events['true']}",
        "precision": percent(events["precision"]),
        "recall": percent(events["recall"]),
        "95% interval": interval(events["recall_interval"]),
        "F1": percent(events["f1"]),
        "false alarms": str(events["false_alarms"]),
        "an hour": number(events["false_alarms_per_hour"]),
        "rejection": percent(events["rejection"]),
        "R1@0.5": percent(events["r1_at_0.5"]),
        "R1@0.7": percent(events["r1_at_0.7"]),
        "mAP": percent(events["map"]),
    }


def event_basis(events: Scores) -> str:
    """What the figures of `events` rest on, in a sentence."""
    hours = f", over {events['hours']:.2f} hours" if events["hours"] else ""
    return (
        f"True events: {events['true']}, in {events['questions']} questions "
        f"({events['empty_questions']} empty){hours}. "
        f"A match needs an IoU of {events['min_iou']:g}."
    )


def _events_table(metrics: Mapping[str, Scores]) -> list[str]:
    timed = {name: scores for name, scores in metrics.items() if "events" in scores}
    if not timed:
        return []
    shown = ("found", "precision", "recall", "F1", "false alarms", "an hour", "rejection")
    cells = {name: event_cells(scores["events"]) for name, scores in timed.items()}
    rows = [[_short(name), *map(figures.__getitem__, shown)] for name, figures in cells.items()]
    return ["", *_aligned([["events", *shown], *rows]), event_basis(_widest(timed)["events"])]


def results_table(metrics: Mapping[str, Scores]) -> str:
    """One row for each model of outputs/metrics.json, then chance and the majority answer."""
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
                _short(name),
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
    if majority := majority_of(metrics):
        rows.append(["majority", percent(majority[0])])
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
    return "\n".join([*_aligned(rows), *notes, *_events_table(metrics)])


def conditions(metrics: Mapping[str, Scores]) -> str:
    """How the scores were made, which two of them must share to be compared."""
    parts = []
    for key in ("scorer", "judge", "frame_budget"):
        values = {name: scores.get(key) or "none" for name, scores in metrics.items()}
        distinct = set(values.values())
        each = distinct if len(distinct) == 1 else (f"{v} for {n}" for n, v in values.items())
        parts.append(f"{key.replace('_', ' ')} {', '.join(map(str, each))}")
    return "; ".join(dict.fromkeys([*parts, *filter(None, map(prompts_caveat, metrics.values()))]))


def prompts_caveat(scores: Scores) -> str | None:
    """A warning for a benchmark's scores, unless the prompts were those of the method's authors."""
    if scores.get("authors_prompts") is False:
        return "not comparable with published scores, as the prompts are not the authors'"
    return None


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
        ["majority answer", percent(scores.get("majority"))],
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
    caveat = prompts_caveat(scores)
    notes = [f"These are {caveat}."] if caveat else []
    return "\n".join([*_event_lines(scores), *_aligned(rows), *notes])


def _event_lines(scores: Scores) -> list[str]:
    if not (events := scores.get("events")):
        return []
    names = {"found": "events found", "an hour": "false alarms an hour"}
    rows = [[names.get(name, name), text] for name, text in event_cells(events).items()]
    rows += [
        [f"{tag} = {value}", f"{one['matched']} of {one['true']}", f"{one['false_alarms']} false"]
        for tag, values in scores["events_by"].items()
        for value, one in values.items()
    ]
    return [*_aligned(rows), event_basis(events), ""]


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
        lines.append(f"Left out, as the video changed: {first_few(videos)}")
    for name in ("won", "lost"):
        lines.append(f"B {name} {len(result[name])}: {first_few(result[name]) or _MISSING}")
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
