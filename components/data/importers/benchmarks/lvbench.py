"""LVBench: a record to a video, or lmms-eval's record to a question."""

from collections.abc import Iterator, Sequence

from reelseek.components.data import cells
from reelseek.components.data.importers.benchmarks import choices
from reelseek.components.data.importers.benchmarks.benchmark import (
    Benchmark,
    BenchmarkItem,
    Download,
    Values,
    first,
)


def _read(records: Sequence[Values], download: Download) -> Iterator[BenchmarkItem]:
    for record in records:
        question, options = choices.inline(record.get("question"))
        types = "|".join(map(cells.text, cells.items(record.get("question_type"))))
        values = {
            "id": record.get("uid"),
            "video": download.videos.path(first(record, "video_path", "key")),
            "question": question,
            "evidence_s": record.get("time_reference"),
            "tags": {"question_type": types, "type": record.get("type")},
        }
        yield BenchmarkItem(values, options, choices.by_letter(record.get("answer"), options))


LVBENCH = Benchmark(
    "lvbench",
    "LVBench's video_info.meta.jsonl, the same as JSON, or lmms-eval's parquet file",
    ("key or video_path", "question", "uid or question_type or time_reference"),
    _read,
    nested="qa",
    video_folders=("all_videos",),
)
