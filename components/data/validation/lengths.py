"""Evidence that lies past the end of its video."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from reelseek.components.data.identity import Contents, identify
from reelseek.components.data.rows import Problem, Row
from reelseek.components.data.signature import span_s
from reelseek.components.runtime.progress import counted
from reelseek.components.types import Sample

# Labels are often rounded up to a whole second, or timed on a slightly longer sound track.
SLACK_S = 1.0


def within_video(
    sample: Sample, length_s: float, frame_count: float = float("inf")
) -> tuple[Sample, Problem | None]:
    """The sample with its evidence and key frames cut to the video, and what was cut."""
    last_s = length_s + SLACK_S
    late = [f"{start:g}-{end:g} s" for start, end in sample.evidence_s if end > last_s]
    late += [f"{start:g}-{end:g} s" for start, end in sample.events_s or () if end > last_s]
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
        # An event that starts past the end stays, or a mistyped time would make a negative.
        events_s=sample.events_s
        and tuple((s, length_s if s < length_s and e > last_s else e) for s, e in sample.events_s),
        key_times_s=tuple(time_s for time_s in sample.key_times_s if time_s <= last_s),
        key_frames=tuple(frame for frame in sample.key_frames if frame <= frame_count),
    )
    detail = (
        f"the video ends at {length_s:g} s, before its evidence at {', '.join(late[:3])}; write "
        "times as seconds or [H:]MM:SS, and not as milliseconds or MM:SS:00"
    )
    return cut, Problem("past_the_end", detail)


def video_lengths_s(videos: Iterable[str], contents: Contents | None = None) -> dict[str, float]:
    """By path, the time at which each readable video ends."""
    wanted = set(videos)
    ids = (contents or identify(wanted)).ids
    readable = counted("Measuring videos", sorted(wanted & ids.keys()), "videos")
    return {video: span[1] for video in readable if (span := span_s(video, ids[video]))}


def with_late_evidence(rows: Sequence[Row], contents: Contents) -> list[Row]:
    """Adds a problem to each row whose times run past the end of its video."""
    samples = (row.sample for row in rows)
    timed = (s.video for s in samples if s.evidence_s or s.key_times_s or s.events_s)
    lengths_s = video_lengths_s(timed, contents)
    return [
        row.with_problems(within_video(row.sample, lengths_s[row.sample.video])[1])
        if row.sample.video in lengths_s
        else row
        for row in rows
    ]
