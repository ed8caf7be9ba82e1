"""Video-MME: a record to a question, or the submission layout with a record to a video."""

import re
from collections.abc import Iterator, Sequence

from reelseek.components.data.importers.benchmarks import choices
from reelseek.components.data.importers.benchmarks.benchmark import (
    Benchmark,
    BenchmarkItem,
    Download,
    Values,
    first,
    optional_subtitles,
    tags,
)

_YOUTUBE = re.compile(r"(?:[?&]v=|youtu\.be/|/shorts/)([\w-]+)")


def _read(records: Sequence[Values], download: Download) -> Iterator[BenchmarkItem]:
    for record in records:
        video = first(record, "videoid", "url", "video_id")
        video = link[1] if (link := _YOUTUBE.search(video)) else video
        options = choices.unprefixed(choices.listed(record.get("options")))
        values = {
            "id": record.get("question_id"),
            "video": download.videos.path(video),
            "subtitles": optional_subtitles(download, video),
            "question": record.get("question"),
            "tags": tags(record, "duration", "domain", "sub_category", "task_type"),
        }
        yield BenchmarkItem(values, options, choices.by_letter(record.get("answer"), options))


VIDEOMME = Benchmark(
    "videomme",
    "Video-MME's test-00000-of-00001.parquet, or its questions as JSON",
    ("videoID or url or video_id", "question_id", "task_type", "question", "options"),
    _read,
    nested="questions",
    video_folders=("data",),
)
