"""QVHighlights: each query is an event question, labelled with every window in which it holds."""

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
        clip = first(record, "vid")
        values = {
            "id": record.get("qid"),
            "video": download.videos.path(clip),
            "question": record.get("query"),
            "events_s": record.get("relevant_windows"),
            "duration_s": record.get("duration"),
            "source_video": clip.rsplit("_", 2)[0],  # A clip is named YOUTUBEID_START_END.
        }
        yield BenchmarkItem(values, (), "")


QVHIGHLIGHTS = Benchmark(
    "qvhighlights",
    "highlight_train_release.jsonl or highlight_val_release.jsonl",
    ("qid", "query", "vid"),
    _read,
    never=("pred_relevant_windows",),
)
