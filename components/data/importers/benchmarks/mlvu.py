"""MLVU: a JSON file for each task, or lmms-eval's single table."""

from collections.abc import Iterator, Sequence

from reelseek.components.data.importers.benchmarks import choices
from reelseek.components.data.importers.benchmarks.benchmark import (
    Benchmark,
    BenchmarkItem,
    Download,
    Values,
    first,
)

# Tasks reuse file names, so each looks in its own folder first.
_FOLDERS = {
    "plotQA": "1_plotQA",
    "findNeedle": "2_needle",
    "ego": "3_ego",
    "count": "4_count",
    "order": "5_order",
    "anomaly_reco": "6_anomaly_reco",
    "topic_reasoning": "7_topic_reasoning",
    "subPlot": "8_sub_scene",
    "summary": "9_summary",
}


def _read(records: Sequence[Values], download: Download) -> Iterator[BenchmarkItem]:
    for record in records:
        task = first(record, "question_type", "task_type")
        task = "findNeedle" if task == "needle" else task
        question, options = first(record, "question"), choices.listed(record.get("candidates"))
        answer: choices.Label = first(record, "answer")
        if "video_name" in record:  # This copy has its options in the question, and letters.
            question, written = choices.inline(question)
            options = options or written
            answer = choices.by_letter(answer, options) if options else answer
        elif options:
            answer = choices.by_text(answer, options)
        video = first(record, "video", "video_name")
        if video and task in _FOLDERS and "/" not in video:
            video = f"{_FOLDERS[task]}/{video}"
        values = {
            "id": record.get("question_id"),
            "video": download.videos.path(video),
            "question": question,
            "tags": {"task": task},
        }
        yield BenchmarkItem(values, options, answer)


MLVU = Benchmark(
    "mlvu",
    "MLVU's task files, such as 1_plotQA.json, or their folder, or lmms-eval's parquet file",
    ("video or video_name", "question", "question_type or task_type"),
    _read,
    ids_restart=True,
)
