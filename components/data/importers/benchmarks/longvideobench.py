"""LongVideoBench, and the part of its validation set that LV-Haystack calls Haystack-LVBench."""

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


def _item(record: Values, download: Download) -> BenchmarkItem:
    packed = record.get("candidates") or record.get("options")
    options = choices.listed(packed) or choices.numbered(record, "option", padding="N/A")
    values = {
        "id": record.get("id"),
        "video": download.videos.path(first(record, "video_path", "video_id")),
        "subtitles": download.subtitles.path(first(record, "subtitle_path")),
        "subtitle_offset_s": record.get("starting_timestamp_for_subtitles"),
        "question": record.get("question"),
        "key_frames": record.get("position", record.get("gt_frame_index")),
        "tags": tags(record, "duration_group", "question_category"),
    }
    if "correct_choice" in record:
        return BenchmarkItem(values, options, choices.by_index(record["correct_choice"], options))
    return BenchmarkItem(values, options, choices.by_letter(record.get("answer"), options))


def _read(records: Sequence[Values], download: Download) -> Iterator[BenchmarkItem]:
    return (_item(record, download) for record in records)


def _in_haystack(record: Values) -> bool:
    """Hour-long videos and no reference to subtitles. Files of the subset may omit both fields."""
    validation = first(record, "correct_choice", "answer") not in ("", "-1")
    return (
        (validation or "position" in record or "gt_frame_index" in record)
        and first(record, "duration_group") in ("3600", "")
        and "T" not in first(record, "question_category")
    )


def _read_haystack(records: Sequence[Values], download: Download) -> list[BenchmarkItem | None]:
    items = [_item(record, download) if _in_haystack(record) else None for record in records]
    if not any(item and item.values["key_frames"] for item in items):
        download.notes.append(
            "it has no key frames (`position`), so there will be no temporal scores; "
            "lvb_val.json has them"
        )
    return items


LONGVIDEOBENCH = Benchmark(
    "longvideobench",
    "LongVideoBench's lvb_val.json or lvb_test_wo_gt.json, or one of its parquet files",
    ("video_path", "question", "candidates or option0"),
    _read,
)
HAYSTACK_LVBENCH = Benchmark(
    "haystack-lvbench",
    "LongVideoBench's lvb_val.json, or a file of its Haystack subset",
    (
        "video_path",
        "question",
        "candidates or option0 or options",
        "duration_group or position or gt_frame_index",
    ),
    _read_haystack,
)
