"""Haystack-Ego4D. Each question is about a clip of a longer video, and either may be searched."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from reelseek.components.data import cells
from reelseek.components.data.importers.benchmarks import choices
from reelseek.components.data.importers.benchmarks.benchmark import (
    Benchmark,
    BenchmarkItem,
    Download,
    Values,
    first,
)
from reelseek.components.data.rows import Problem


def _read(records: Sequence[Values], download: Download) -> Iterator[BenchmarkItem]:
    def on_disk(key: str) -> bool:
        return any(download.videos.has(first(record, key)) for record in records)

    # Published results search the whole video. One choice for the file keeps its scores comparable.
    clips = on_disk("vclip_id") and not on_disk("video_id")
    if clips:
        download.notes.append("only clips were found, so they are used in place of whole videos")
    for record in records:
        metadata = cells.literal(record.get("video_metadata"))
        metadata = metadata if isinstance(metadata, dict) else {}
        fps = _number(metadata.get("frame_rate"))
        frames, problems = _key_frames(record, metadata, fps, clips)
        options = choices.listed(record.get("options"))
        values = {
            "video": download.videos.path(first(record, "vclip_id" if clips else "video_id")),
            "source_video": record.get("video_id"),
            "question": record.get("question"),
            "key_frames": frames,
            "key_times_s": [round(frame / fps, 6) for frame in frames] if fps > 0 else None,
        }
        yield BenchmarkItem(
            values, options, choices.by_letter(record.get("answer"), options), problems
        )


def _number(value: Any) -> float:
    """NaN where the metadata does not say, which makes every comparison false."""
    try:
        return cells.seconds(value)
    except ValueError:
        return math.nan


def _frames(cell: Any, problems: list[Problem]) -> list[int]:
    frames = []
    for member in cells.items(cell):
        try:
            frames.append(cells.frame_index(member))
        except ValueError as error:
            detail = f"key frame {cells.shown(member)} is ignored: {error}"
            problems.append(Problem("bad_key_frame", detail))
    return frames


def _key_frames(
    record: Values, metadata: Values, fps: float, clips: bool
) -> tuple[list[int], tuple[Problem, ...]]:
    """Counted from the start of the file that is searched."""
    problems: list[Problem] = []
    in_clip = _frames(record.get("frame_indexes_vclip", record.get("frame_indexes")), problems)
    in_video = _frames(record.get("frame_indexes_video"), problems)
    interval_s = cells.items(metadata.get("vclip_interval_in_video"))
    offset = _number(next(iter(interval_s), None)) * fps
    if math.isfinite(offset):
        in_video = in_video or [frame + round(offset) for frame in in_clip]
        in_clip = in_clip or [frame - round(offset) for frame in in_video]
    frames = in_clip if clips else in_video
    if not frames and (in_clip or in_video):
        detail = "the key frames are ignored: video_metadata does not place the clip in its video"
        problems.append(Problem("bad_key_frame", detail))

    def length(part: str) -> float:
        count = _number(metadata.get(f"{part}_frame_count"))
        return count if count > 0 else round(_number(metadata.get(f"{part}_duration")) * fps, 0)

    def past_end(frame: int, part: str, count: float, outcome: str) -> None:
        detail = f"key frame {frame} is past the end of its {part} ({count:.0f} frames){outcome}"
        problems.append(Problem("key_frame_past_end", detail))

    count, clip_count = length("vclip" if clips else "video"), length("vclip")
    kept = [frame for frame in frames if not frame >= count]
    for frame in frames:
        if frame >= count:
            past_end(frame, "clip" if clips else "video", count, ", and is ignored")
    if not clips and kept == frames:
        for frame in in_clip:
            if frame >= clip_count:
                past_end(frame, "clip", clip_count, ", and is kept as a frame of the whole video")
    return [frame for frame in kept if frame >= 0], tuple(problems)


HAYSTACK_EGO4D = Benchmark(
    "haystack-ego4d",
    "one of LongVideoHaystack's parquet files, or LVHaystack_test.json",
    ("video_id", "vclip_id", "question", "options"),
    _read,
    video_folders=("ego4d_data", "v1", "v2", "clips"),
)
