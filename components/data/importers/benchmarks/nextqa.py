"""NExT-QA, and NExT-GQA, which adds evidence and writes its answers as text."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from reelseek.components.data.importers.benchmarks import choices
from reelseek.components.data.importers.benchmarks.benchmark import (
    Benchmark,
    BenchmarkItem,
    Download,
    Side,
    Values,
    first,
    tags,
)

_MAP = Side("map_vid_vidorID.json", lambda entry: isinstance(entry, str) and "/" in entry)
_SPANS = Side(
    "gsub*.json", lambda entry: isinstance(entry, dict) and isinstance(entry.get("location"), dict)
)
_FOLDERS = ("NExTVideo", "nextqa_videos")


def _digits(record: Values, key: str) -> str:
    """An id that is a number, which pandas may save as `12.0` and a spreadsheet as `1,234`."""
    written = first(record, key)
    if re.fullmatch(r"\d{1,3}(?:[,. ]\d{3})+", written):
        return re.sub(r"\D", "", written)
    return written.removesuffix(".0")


def _values(record: Values, video: str, download: Download) -> dict[str, Any]:
    number = _digits(record, "qid")
    return {
        "id": f"{video}_{number}" if video and number else "",
        "video": download.videos.path(download.sides["map"].get(video, video)),
        "question": record.get("question"),
        "tags": tags(record, "type"),
    }


def _read(records: Sequence[Values], download: Download) -> Iterator[BenchmarkItem]:
    for record in records:
        options = choices.numbered(record, "a")
        values = _values(record, _digits(record, "video"), download)
        yield BenchmarkItem(values, options, choices.by_index(record.get("answer"), options))


def _read_grounded(records: Sequence[Values], download: Download) -> Iterator[BenchmarkItem]:
    ungrounded = 0
    for record in records:
        video, options = _digits(record, "video_id"), choices.numbered(record, "a")
        located = download.sides["spans"].get(video, {}).get("location", {})
        spans = located.get(_digits(record, "qid"))
        ungrounded += not spans
        values = _values(record, video, download) | {"evidence_s": spans}
        yield BenchmarkItem(values, options, choices.by_text(record.get("answer"), options))
    if ungrounded:
        download.notes.append(
            f"{ungrounded} of {len(records)} questions have no evidence; it comes from "
            "gsub_val.json or gsub_test.json, beside this file"
        )


NEXTQA = Benchmark(
    "nextqa",
    "NExT-QA's multiple-choice train.csv, val.csv or test.csv",
    ("video", "question", "qid", "a0"),
    _read,
    video_folders=_FOLDERS,
    sides={"map": _MAP},
)
NEXTGQA = Benchmark(
    "nextgqa",
    "NExT-GQA's train.csv, val.csv or test.csv",
    ("video_id", "question", "qid", "a0"),
    _read_grounded,
    video_folders=_FOLDERS,
    sides={"map": _MAP, "spans": _SPANS},
)
