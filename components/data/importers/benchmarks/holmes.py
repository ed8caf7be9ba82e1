"""Video-Holmes: the benchmark's files, or its pipeline's file of questions for each film."""

from collections.abc import Iterator, Sequence

from reelseek.components.data.importers.benchmarks import choices
from reelseek.components.data.importers.benchmarks.benchmark import (
    Benchmark,
    BenchmarkItem,
    Download,
    Values,
    first,
    tags,
)


def _read(records: Sequence[Values], download: Download) -> Iterator[BenchmarkItem]:
    for record in records:
        options = choices.listed(record.get("options"))
        values = {
            "id": record.get("question_id"),
            "video": download.videos.path(first(record, "video_id")),
            "question": record.get("question"),
            "tags": tags(record, "question_type"),
        }
        yield BenchmarkItem(values, options, choices.by_letter(record.get("answer"), options))


VIDEO_HOLMES = Benchmark(
    "video-holmes",
    "test_Video-Holmes.json or train_Video-Holmes.json, or one film's questions",
    ("video ID", "Question Type", "Question", "Options"),
    _read,
    video_folders=("videos_cropped",),
    ids_restart=True,
)
