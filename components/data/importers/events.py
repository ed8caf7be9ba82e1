"""The `events` format: rows of video, event, start and end, made into event questions.

A table vouches for each video that it lists, and for each event that it names: where it has no row,
the event does not happen. Its `watched` column can narrow that to parts of a video.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import combinations, pairwise
from pathlib import Path
from typing import Any

from reelseek.components.data import cells
from reelseek.components.data.fields import is_file, local_path, make_row
from reelseek.components.data.importers.columns import TAG, Columns, Schema
from reelseek.components.data.importers.table import Table, layout_of
from reelseek.components.data.importers.table_files import read_records
from reelseek.components.data.official_splits import side_named
from reelseek.components.data.rows import Problem, Row, WrongFormat
from reelseek.components.data.validation.lengths import SLACK_S, video_lengths_s
from reelseek.components.errors import ReelseekError
from reelseek.components.types import Span

EVENTS = Schema(
    required=("video", "event", "start", "end"),
    names=("video", "event", "start", "end", "watched", "video_duration", "group", "split"),
    synonyms={
        f"{name}{unit}": name
        for name in ("start", "end")
        for unit in ("s", "sec", "seconds", "time")
    },
)
MAX_QUESTIONS = 1_000_000
_MANY_EVENTS = 50
_ALIKE = 0.9
_CONTEXT_S = 10.0
"""Whoever timed an event saw at least this much on either side of it."""
_EMPTY = {"", "-", "none", "na", "n/a", "nan", "null", "no event", "nothing"}
_IN_FULL = {"yes", "y", "true", "1", "x", "all", "full", "whole"}
_IN_PART = {"no", "n", "false", "0", "partly", "partial"}


@dataclass
class _Video:
    """What the rows about one video say. Events are known by their folded names."""

    origin: str
    values: dict[str, Any] = field(default_factory=dict)
    """Its group, split and tags."""
    spans: dict[str, dict[Span, str]] = field(default_factory=dict)
    """By event, its spans and the row of each."""
    origins: dict[str, str] = field(default_factory=dict)
    """Each event's first row, or its first faulty one."""
    faults: defaultdict[str, list[Problem]] = field(default_factory=lambda: defaultdict(list))
    """Those under the empty name spoil every question about the video."""
    watched: list[Span] | None = None
    """None if it was watched in full."""
    length_s: float | None = None


def read_events(
    path: Path,
    videos: Path | None,
    mapping: Mapping[str, str],
    name: str,
    stem: str,
    stretch_s: float,
) -> Table:
    """One question for each event and each watched stretch of each video.

    A row that cannot be read spoils its question, so that it never leaves a false negative.
    """
    columns, folder = Columns(mapping, EVENTS), (videos or path.parent).absolute()
    layouts: dict[tuple[str, ...], dict[str, int]] = {}
    listed: dict[str, _Video] = {}
    events: dict[str, str] = {}
    for record in read_records(path, columns):
        if not any(map(cells.text, record.values)):
            continue
        if record.header not in layouts:
            layouts[record.header] = layout_of(record.header, columns, path)
        places = layouts[record.header].items()
        values = {ours: record.values[at] for ours, at in places if at < len(record.values)}
        values["split"] = cells.text(values.get("split")) or side_named(record.part)
        origin, event = f"{name}, {record.place}", _text(values.get("event"))
        written = values.get("video")
        written = written.strip() if isinstance(written, str) else cells.text(written)
        if not (file := local_path(written.replace("\\", "/"), folder)):
            # As where a spreadsheet's merged cell names the video once for several rows.
            raise ReelseekError(
                f"{path}, {record.place}: no video is named, so its event would be missing from "
                "some video's labels. Name the video in every row."
            )
        if event:
            events.setdefault(cells.folded(event), event)
        video = listed.setdefault(file, _Video(origin))
        _add_row(video, values, cells.folded(event), origin, record.shifted())
    header = list(dict.fromkeys(column for names in layouts for column in names))
    if listed and columns.missing(header):
        raise columns.refusal(path, header)
    if not events:
        raise WrongFormat(f"{path} names no event. Add a row for each time that one happens.")

    unmeasured = (file for file, video in listed.items() if not video.length_s and is_file(file))
    for file, length_s in video_lengths_s(unmeasured).items():
        listed[file].length_s = length_s
    rows: list[Row] = []
    for file, video in listed.items():
        for key, event in events.items():
            for labels, problems in _labels(video, key, stretch_s):
                tags = {k.removeprefix(TAG): v for k, v in video.values.items() if TAG in k}
                tags |= {"event": event} if 1 < len(events) <= _MANY_EVENTS else {}
                asked = {"id": f"{stem}_{len(rows) + 1}", "video": file, "question": event}
                values = video.values | labels | asked | {"tags": tags}
                row = make_row(values, (), "", video.origins.get(key, video.origin), folder)
                rows.append(row.with_problems(*problems))
        if len(rows) > MAX_QUESTIONS:
            raise ReelseekError(
                f"{path} makes over {MAX_QUESTIONS:,} questions, as each of its {len(events):,} "
                "events is asked of every video. Split it, or lengthen the stretches."
            )
    used = {"", *(names[at] for names, layout in layouts.items() for at in layout.values())}
    unused = [column for column in header if column not in used]
    return Table(rows, unused, _notes(list(listed.values()), list(events.values()), stretch_s))


def _text(cell: Any) -> str:
    """A cell's text, or "" for the words that people and programs put in an empty cell."""
    return "" if (text := cells.text(cell)).casefold() in _EMPTY else " ".join(text.split())


def _add_row(
    video: _Video, values: Mapping[str, Any], event: str, origin: str, shifted: Iterable[Problem]
) -> None:
    def fault(key: str, reason: str, detail: str) -> None:
        if key and not video.faults[key]:
            video.origins[key] = origin
        place = "" if origin == video.origins.get(key) else f"at {origin}, "
        video.faults[key].append(Problem(reason, place + detail))

    if event:
        video.origins.setdefault(event, origin)
    for problem in shifted:
        fault("", problem.reason, problem.detail)
    for key, cell in values.items():
        if (key in ("group", "split") or key.startswith(TAG)) and (text := cells.text(cell)):
            earlier = video.values.setdefault(key, text)
            if TAG not in key and _meaning(key, earlier) != _meaning(key, text):
                both = f"{cells.shown(earlier)} and {cells.shown(text)}"
                fault("", "bad_split", f"the video has the {key}s {both}; give it one")
    try:
        _read_extent(video, values)
    except ValueError as error:
        fault("", "bad_event", str(error))
    start, end = (cells.typed(values.get(key)) for key in ("start", "end"))
    if not (event or _text(start) or _text(end)):
        return
    try:
        if not event:
            raise ValueError("there are times but no event; name it")
        if not _text(start):
            raise ValueError("the event has no start; add it, or leave the event empty if none")
        span = cells.span([start, end if _text(end) else start])
        video.spans.setdefault(event, {})[span] = origin
    except ValueError as error:
        fault(event, "bad_event", str(error))


def _meaning(key: str, text: str) -> str:
    return (key == "split" and side_named(text)) or cells.folded(text)


def _read_extent(video: _Video, values: Mapping[str, Any]) -> None:
    """The `video_duration` and `watched` cells, which any one of a video's rows may fill."""
    key = "video_duration"
    try:
        if _text(cell := cells.typed(values.get(key))):
            video.length_s = cells.seconds(cell)
        word = cells.text(cell := cells.typed(values.get(key := "watched"))).casefold()
        if word and word.removesuffix(".0") not in _IN_FULL:
            nothing = word.removesuffix(".0") in _IN_PART
            parts = [] if nothing else list(map(cells.span, cells.span_items(cell)))
            if any(start == end for start, end in parts):
                raise ValueError("a stretch needs a start and an end")
            video.watched = [*(video.watched or ()), *parts]
    except ValueError as error:
        remedy = "; it takes yes, no, or stretches such as 0:00-30:00" * (key == "watched")
        raise ValueError(f"{key} {cells.shown(values[key])}: {error}{remedy}") from error


def _labels(
    video: _Video, event: str, stretch_s: float
) -> Iterator[tuple[dict[str, Any], Sequence[Problem]]]:
    """The labels of each question about this event in this video, or what is wrong with them."""
    spans, end_s = sorted(video.spans.get(event, ())), video.length_s or math.inf
    faults = [*video.faults.get("", ()), *video.faults.get(event, ())]
    if spans and spans[-1][0] >= end_s:
        detail = (
            f"the video ends at {end_s:g} s, before the event at {spans[-1][0]:g} s "
            f"({video.spans[event][spans[-1]]}); write times as seconds or [H:]MM:SS from the "
            "start of the file"
        )
        faults.append(Problem("bad_event", detail))
    if faults:
        yield {}, faults
        return
    known = [(0.0, end_s)]
    if video.watched is not None:
        outside = [s for s in spans if not any(a <= s[0] <= s[1] < b for a, b in video.watched)]
        around = [(max(0.0, start - _CONTEXT_S), end + _CONTEXT_S) for start, end in outside]
        known = [(a, min(b, end_s)) for a, b in _merged([*video.watched, *around]) if a < end_s]
    for part in known:
        for first_s, last_s in _stretches(part, spans, stretch_s):
            inside = [span for span in spans if first_s <= span[0] < last_s]
            labels: dict[str, Any] = {"events_s": inside, "duration_s": video.length_s}
            if (first_s, last_s) != (0, end_s):
                labels["window_s"] = [first_s, max([last_s, *(end for _, end in inside)])]
            yield labels, ()


def _merged(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def _stretches(part: Span, spans: Iterable[Span], stretch_s: float) -> Iterable[Span]:
    """`part` in even stretches of at most about `stretch_s`. No cut falls inside an event."""
    if (length_s := part[1] - part[0]) == math.inf:
        return [part]
    count = math.ceil(max(length_s - SLACK_S, 1) / stretch_s)
    cuts = {float(round(part[0] + length_s * number / count)) for number in range(1, count)}
    for start, end in _merged(spans):
        if inside := {cut for cut in cuts if start <= cut <= end}:
            cuts = cuts - inside | {math.floor(end) + 1.0}
    return pairwise([part[0], *sorted(c for c in cuts if part[0] < c < part[1] - SLACK_S), part[1]])


def _notes(videos: Sequence[_Video], events: Sequence[str], stretch_s: float) -> list[str]:
    notes = []
    uncut = [
        video
        for video in videos
        if not video.length_s and video.watched is None
        if any(end > stretch_s for spans in video.spans.values() for _, end in spans)
    ]
    if uncut:
        notes.append(
            f"{len(uncut)} long videos are asked about whole, as their length is unknown. To cut "
            "them into stretches, name the videos' folder or add a `video_duration` column"
        )
    if unused := [v for v in videos if v.watched == [] and not (v.spans or v.faults)]:
        notes.append(
            f"{len(unused)} videos have no event and were not watched in full, so they make no "
            f"question. The first is at {unused[0].origin}"
        )
    if len(events) > _MANY_EVENTS:
        notes.append(
            f"it names {len(events)} different events, and each counts as absent from every video "
            "that has no row for it. If they are captions, add a `watched` column that says no"
        )
    else:
        notes += [
            f"{cells.shown(one)} and {cells.shown(other)} count as two events, each absent where "
            "only the other is listed. If they are one, spell them alike"
            for one, other in combinations(events, 2)
            if SequenceMatcher(None, one[:200], other[:200]).ratio() >= _ALIKE
        ]
    return notes
