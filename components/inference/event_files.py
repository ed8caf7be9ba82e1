"""What `find` writes: a clip of each occurrence, and samples for a reviewer to confirm."""

import io
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby, repeat
from pathlib import Path

import numpy as np
from PIL import Image

from reelseek.components.archive.searching import Videos, listed
from reelseek.components.data.rows import Row
from reelseek.components.data.samples import write_rows
from reelseek.components.inference.finding import FindResult, Occurrence, described
from reelseek.components.runtime.hashing import content_id, digest
from reelseek.components.runtime.outputs import writing_file, writing_folder
from reelseek.components.runtime.progress import progress
from reelseek.components.synthetic.montage import write_video
from reelseek.components.types import Sample
from reelseek.components.video import timeline, watchdog
from reelseek.components.video.library import EmptyWindow, VideoLibrary

CLIPS, PROPOSALS = "saved clips", "proposed events"
_MARGIN_S = 1.0
_MAX_FPS = 30
_MAX_PIXELS = 1920 * 1080


def save_clips(events: Sequence[Occurrence], folder: Path, timeout_s: float) -> list[Path]:
    """An H.264 clip of each occurrence, without sound, with a second more on either side."""
    names = []
    with writing_folder(folder, CLIPS) as scratch, progress("Saving", len(events), "clips") as bar:
        for video, group in groupby(events, key=lambda event: Path(event.video)):
            scan = watchdog.read_scan(video, timeout_s)
            fps = min(max(round(len(scan.timeline) / scan.duration_s), 1), _MAX_FPS)
            for event in group:
                # Cameras in different folders often give their files the same names.
                stem = f"{video.stem[:60]}-{content_id(video)[:6]}"
                names.append(f"{stem}-{event.start_s:07.1f}s-{event.end_s:07.1f}s.mp4")
                start_s = max(event.start_s - _MARGIN_S, 0)
                end_s = min(event.end_s + _MARGIN_S, scan.duration_s)
                ticks_s = np.arange(start_s, end_s, 1 / fps, np.float64)
                write_video(scratch / names[-1], _pictures(video, scan, ticks_s, timeout_s), fps)
                bar.update()
    return [folder / name for name in names]


def _pictures(
    video: Path, scan: timeline.Scan, ticks_s: timeline.Times, timeout_s: float
) -> Iterator[Image.Image]:
    shown = timeline.on_screen(scan.timeline["time_s"], ticks_s)
    indices, counts = np.unique(shown, return_counts=True)
    jpegs = watchdog.read_jpegs(video, scan.timeline, indices, "pyav", _MAX_PIXELS, timeout_s)
    size = None
    for jpeg, count in zip(jpegs, counts.tolist(), strict=True):
        picture = Image.open(io.BytesIO(jpeg))
        size = size or (2 * math.ceil(picture.width / 2), 2 * math.ceil(picture.height / 2))
        yield from repeat(picture.resize(size), count)


def write_proposals(
    path: Path,
    finding: FindResult,
    library: VideoLibrary,
    videos: Videos,
    event: str,
    start_s: float,
    end_s: float | None,
) -> int:
    """Writes an event question, marked for review, about each video, and returns how many.

    A video that was not scanned in full is left out, since its list could pass for complete.
    """
    spans_s = defaultdict(list)
    for each in finding.events:
        spans_s[each.video].append((each.start_s, each.end_s))
    left_out = {each.video for each in finding.unverified} | {s["video"] for s in finding.skipped}
    event = described(event)
    slug, rows = re.sub(r"\W+", "-", event.lower())[:40], []
    for video in (video for video in listed(videos) if str(video) not in left_out):
        with suppress(EmptyWindow):
            part = library.open(video).within(start_s, end_s)
            window_s = None if part.window_s == (0, part.duration_s) else part.window_s
            name = f"{video.stem}-{slug}-{digest([str(video), event, window_s])[:6]}"
            spans = tuple(spans_s[str(video)])
            sample = Sample(name, str(video.absolute()), event, events_s=spans, window_s=window_s)
            rows.append(Row(sample, "", review=True))
    with writing_file(path, PROPOSALS) as scratch:
        write_rows(scratch, rows, path.absolute().parent)
    return len(rows)
