"""VideoSIAH-Eval, LongVT's open-ended benchmark."""

from collections.abc import Iterator, Sequence

from reelseek.components.data.importers.benchmarks.benchmark import (
    Benchmark,
    BenchmarkItem,
    Download,
    Values,
    first,
)


def _read(records: Sequence[Values], download: Download) -> Iterator[BenchmarkItem]:
    for record in records:
        video = download.videos.path(first(record, "video_path"))
        values = {"video": video, "question": record.get("question")}
        yield BenchmarkItem(values, (), first(record, "answer"))


VIDEOSIAH = Benchmark(
    "videosiah",
    "VideoSIAH-Eval's test-00000-of-00001.parquet",
    ("video_path", "question", "answer"),
    _read,
    never=("options", "candidates", "option0", "uid", "time_reference"),
)
