"""Divides a video into shots: at its cuts, and where a fixed camera's picture starts to change."""

import io
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np
from PIL import Image

from reelseek.components.runtime.cache import cache_key
from reelseek.components.runtime.progress import progress
from reelseek.components.tracks.store import cached_track
from reelseek.components.types import Frame, Span
from reelseek.components.video.cuts import CutDetector
from reelseek.components.video.duplicates import ChangeDetector, Thumbnail, thumbnail
from reelseek.components.video.grid import Grid
from reelseek.components.video.library import Video
from reelseek.components.video.timeline import on_screen

STILL_S = 4.0
"""A picture that stays the same for this long is a shot, however long it lasts."""
_VISIBLE_CHANGE, _SMALL_AREA = 10, 0.01


@dataclass(frozen=True)
class Shot:
    start_s: float
    end_s: float
    frame: Frame
    """The grid's frame at the middle of the shot, which stands for it."""


def find_shots(video: Video) -> tuple[Shot, ...]:
    """Shots that cover the whole video, in time order. They are found on the cached grid."""
    grid, longest_s = video.library.grid(video.id), video.library.settings.captions.max_shot_s

    def build(_: object) -> Iterator[Shot]:
        spans_s = shot_spans(*_cuts_and_changes_s(grid), grid.duration_s, longest_s)
        middles = grid.distinct[on_screen(grid.times_s[grid.distinct], np.mean(spans_s, axis=1))]
        return map(Shot, *zip(*spans_s, strict=True), grid.frames(grid.indices[middles]))

    name = f"shots-{cache_key(grid.indices.tolist(), longest_s)}"
    return cached_track(video.path, video.id, name, Shot, build)


def shot_spans(
    cuts_s: Sequence[float], changes_s: Sequence[float], duration_s: float, longest_s: float
) -> list[Span]:
    """Each still picture is one span. What lies between two is cut into `longest_s` or less."""
    starts_s: list[float] = []
    moments_s = np.unique([0.0, *cuts_s, *changes_s, duration_s])
    for cut_s, next_s in pairwise(sorted({0.0, *cuts_s, duration_s})):
        first, last = np.searchsorted(moments_s, [cut_s, next_s])
        pictures = pairwise(moments_s[first : last + 1].tolist())
        for still, group in groupby(pictures, lambda span: span[1] - span[0] >= STILL_S):
            run = list(group)
            if still:
                starts_s += (start_s for start_s, _ in run)
            else:
                start_s, end_s = run[0][0], run[-1][1]
                parts = math.ceil((end_s - start_s) / longest_s)
                starts_s += np.linspace(start_s, end_s, parts, endpoint=False).tolist()
    return list(pairwise([*starts_s, duration_s]))


def _cuts_and_changes_s(grid: Grid) -> tuple[list[float], list[float]]:
    """The times of the frames that follow a cut, and of those that differ from the one before."""
    cut_detector = CutDetector()
    change_detector, times_s = ChangeDetector(ignore_flicker=True), grid.times_s[grid.distinct]
    areas, last = np.zeros(len(times_s)), None
    with progress(f"Finding shots in {grid.path.name}", len(times_s), "frames") as bar:
        for at, index in enumerate(grid.indices[grid.distinct].tolist()):
            picture = Image.open(io.BytesIO(grid.jpeg(index))).convert("RGB")
            if change_detector.has_changed(cells := thumbnail(picture), times_s[at]):
                areas[at], last = 0 if last is None else _changed_area(last, cells), cells
            cut_detector.add(picture)
            bar.update()
    changes_s, areas = times_s[areas > 0], areas[areas > 0]
    near = np.diff(np.searchsorted(changes_s, changes_s[:, None] + [-STILL_S, STILL_S]))[:, 0]
    # A small spot counts only while it keeps moving. A clock gets through now and then.
    counted = (areas > _SMALL_AREA) | (near > 2)
    return times_s[cut_detector.cuts].tolist(), changes_s[counted].tolist()


def _changed_area(before: Thumbnail, after: Thumbnail) -> float:
    """The share of the picture that differs visibly."""
    return float((np.abs(after - before).max(axis=2) > _VISIBLE_CHANGE).mean())
