"""Which frames a video has, when each is on screen, which form the grid, and their size."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]
Times = NDArray[np.float64]
Timeline = NDArray[np.void]
"""One `FRAME` record for each native frame, in presentation order."""
OnDamage = Callable[[int, bool], None]
"""Takes the number of a frame near damage, and whether that frame does not decode at all."""

FRAME = np.dtype([("time_s", "<f8"), ("pts", "<i8"), ("key", "?")])
NO_PTS = np.iinfo(np.int64).min
"""The `pts` of every frame of a video whose stamps cannot be trusted to find a frame again."""

TOLERANCE_S = 1e-3
"""Matroska rounds times to milliseconds."""
HELD_S = 1.0
"""A frame that stays on screen for longer than this is held: it stands for all of that time."""
REORDERED_FRAMES = 16
"""The furthest that a codec moves a frame from its place in presentation order."""
AUDIO_RATE = 16_000
"""Samples a second of decoded sound, which is what speech models take."""
MAX_DURATION_S = 26 * 3600
"""A day's recording overruns a little, and by an hour when the clocks go back."""
MAX_NATIVE_FRAMES = 6_000_000
MAX_SIDE = 8192
MAX_ASPECT = 200
_PATCH = 28


class UnusableVideo(Exception):
    """The cause and the remedy, as words that follow the file's name."""


@dataclass(frozen=True, eq=False)
class Scan:
    """A video's frames on a player's clock, which starts with the file's earliest track."""

    timeline: Timeline
    origin_s: float
    """The file's raw timestamp at which that clock reads zero."""
    duration_s: float
    """When the last frame leaves the screen."""
    track: int
    """Which of the file's video tracks was read, counted from zero."""
    decoded: bool
    """Whether every frame was decoded. Otherwise some that are listed may turn out not to."""
    damaged: list[int]
    """The numbers of the frames near which data is missing or wrong."""

    def to_bytes(self) -> bytes:
        facts = {name: value for name, value in vars(self).items() if name != "timeline"}
        return json.dumps(facts).encode() + b"\n" + self.timeline.tobytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Scan":
        facts, _, frames = data.partition(b"\n")
        return cls(np.frombuffer(frames, FRAME), **json.loads(facts))


def usual_gap_s(times_s: Times) -> float:
    """The median gap between the last frames."""
    return float(np.median(np.diff(times_s[-100:]))) if len(times_s) > 1 else TOLERANCE_S


def on_screen(times_s: Times, moments_s: Times) -> Indices:
    """The frame that a player shows at each moment. Before the first appears, it is the first."""
    return np.maximum(np.searchsorted(times_s, moments_s + TOLERANCE_S, side="right") - 1, 0)


def is_even(times_s: Times, duration_s: float) -> bool:
    """Whether spacing these frames by position spaces them in time, as at a constant rate.

    A grid over a constant rate has gaps of n or n + 1 frames, and a last one that may be shorter.
    """
    gaps_s = np.diff(times_s, append=duration_s)
    shortest_s = gaps_s[:-2].min() if len(gaps_s) > 2 else gaps_s.min()
    return bool(gaps_s.max() <= 2 * shortest_s + 4 * TOLERANCE_S)


def evenly_in_time(times_s: Times, start_s: float, end_s: float, count: int) -> Indices:
    """The positions of the frames on screen at `count` evenly spaced moments, in time order.

    Where a held frame covers several moments, the frames farthest in time make up the count.
    """
    start_s = min(max(start_s, times_s[0]), end_s)
    moments_s = np.linspace(start_s, end_s, count) if count > 1 else np.mean([[start_s, end_s]], 1)
    return np.sort(farthest(times_s, np.unique(on_screen(times_s, moments_s)).tolist(), count))


def farthest(times_s: Times, chosen: list[int], count: int) -> Indices:
    """`chosen`, then each position farthest in time from those before it, up to `count` in all."""
    if len(chosen) >= count:
        return np.array(chosen)
    chosen, gaps_s = list(chosen), np.full(len(times_s), np.inf)
    for number in range(min(count, len(times_s))):
        if number == len(chosen):
            chosen.append(int(gaps_s.argmax()))
        np.minimum(gaps_s, np.abs(times_s - times_s[chosen[number]]), out=gaps_s)
    return np.array(chosen)


def evenly(total: int, count: int) -> Indices:
    """Up to `count` distinct positions below `total`: both ends, or the middle if one is asked."""
    if count == 1:
        return np.array([(total - 1) // 2])
    return np.linspace(0, total - 1, min(count, total)).round().astype(np.int64)


def clock_grid(times_s: Times, fps: float, max_frames: int) -> tuple[Indices, bool]:
    """The frames on screen at each tick, and the last one; and whether the cap thinned them."""
    times_s = (times_s - times_s[0]).round(6)
    last_s = float(times_s[-1])
    ticks_s = np.append(np.arange(math.floor(last_s * fps) + 1) / fps, last_s)
    grid = np.unique(on_screen(times_s, ticks_s))
    if len(grid) <= max_frames:
        return grid, False
    return np.unique(on_screen(times_s, np.linspace(0, last_s, max_frames))), True


def published_grid(times_s: Times, fps: float, max_frames: int) -> tuple[Indices, bool]:
    """Qwen2.5-VL's rule, which the papers use: an even count, evenly spaced by frame number."""
    length_s = round(float(times_s[-1] - times_s[0]) + usual_gap_s(times_s), 3)
    wanted = min(max(int(length_s * fps), 4), len(times_s))
    count = max(min(wanted, max_frames) // 2 * 2, 1)
    return evenly(len(times_s), count), wanted // 2 * 2 > max_frames


def cached_size(width: int, height: int, max_pixels: int) -> tuple[int, int]:
    """Shrinks by Qwen2.5-VL's rule, to whole tokens. A frame that fits is left as it is."""
    check_size(width, height)
    if width * height <= max_pixels:
        return width, height
    unit = _PATCH * math.sqrt(width * height / max_pixels)
    most = max_pixels // _PATCH**2
    across, down = (min(max(math.floor(side / unit), 1), most) for side in (width, height))
    return across * _PATCH, down * _PATCH


def check_size(width: int, height: int) -> None:
    if max(width, height) > min(MAX_SIDE, MAX_ASPECT * min(width, height)):
        raise UnusableVideo(
            f"is {width} x {height}; the limits are {MAX_SIDE} pixels a side and an aspect ratio "
            f"of {MAX_ASPECT}. Scale or crop it."
        )


def check_length(seconds: float, frames: int) -> None:
    if seconds > MAX_DURATION_S or frames > MAX_NATIVE_FRAMES:
        raise UnusableVideo(
            f"is over the limit of {MAX_DURATION_S // 3600} hours or {MAX_NATIVE_FRAMES:,} frames. "
            "Split it into parts."
        )
