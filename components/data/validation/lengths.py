"""Evidence that lies past the end of its video."""

from collections.abc import Sequence
from dataclasses import replace

from reelseek.components.data.identity import Contents
from reelseek.components.data.rows import Problem, Row
from reelseek.components.data.signature import span_s
from reelseek.components.runtime.progress import progress
from reelseek.components.types import Sample

# Labels are often rounded up to a whole second, or timed on a slightly longer sound track.
_SLACK_S = 1.0


def within_video(
    sample: Sample, length_s: float, frame_count: float = float("inf")
) -> tuple[Sample, Problem | None]:
    """The sample with its evidence and key frames cut to the video, and what was cut."""
    last_s = length_s + _SLACK_S
    late = [f"{start:g}-{end:g} s" for start, end in sample.evidence_s if end > last_s]
    late += [f"{time_s:g} s" for time_s in sample.key_times_s if time_s > last_s]
    late += [f"frame {frame}" for frame in sample.key_frames if frame > frame_count]
    if not late:
        return sample, None
    cut = replace(
        sample,
        evidence_s=tuple(
            (start, end if end <= last_s else length_s)
            for start, end in sample.evidence_s
            if end <= last_s or start < length_s
        ),
        key_times_s=tuple(time_s for time_s in sample.key_times_s if time_s <= last_s),
        key_frames=tuple(frame for frame in sample.key_frames if frame <= frame_count),
    )
    detail = (
        f"the video ends at {length_s:g} s, before its evidence at {', '.join(late[:3])}; write "
        "times as seconds or [H:]MM:SS, and not as milliseconds or MM:SS:00"
    )
    return cut, Problem("past_the_end", detail)


def with_late_evidence(rows: Sequence[Row], contents: Contents) -> list[Row]:
    """Adds a problem to each row whose times run past the end of its video."""
    timed = {row.sample.video for row in rows if row.sample.evidence_s or row.sample.key_times_s}
    spans_s = {}
    with progress("Measuring videos", len(videos := timed & contents.ids.keys()), "videos") as bar:
        for video in sorted(videos):
            spans_s[video] = span_s(video, contents.ids[video])
            bar.update()
    return [
        row.with_problems(within_video(row.sample, span[1])[1])
        if (span := spans_s.get(row.sample.video))
        else row
        for row in rows
    ]
