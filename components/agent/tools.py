"""Tools: a model's arguments and a video in, frames out."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from reelseek.components.agent.queries import alternatives, seconds_of
from reelseek.components.types import Observation
from reelseek.components.video.clips import search_clips, search_subtitles
from reelseek.components.video.library import EmptyWindow, Video
from reelseek.components.video.timeline import on_screen

Arguments = Mapping[str, Any]
FRAMES_A_CLIP = 4
"""VSeek thins its best 4 clips to 16 frames. Other budgets keep that ratio."""


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: Mapping[str, Mapping[str, Any]]
    """Each argument's JSON schema. In a description, `$most` is the most frames from one call."""
    required: tuple[str, ...]
    run: Callable[[Arguments, Video, int], Observation]
    """Also takes that number. A model's mistake is an observation with an error; others raise."""

    def schema(self, most: int) -> dict[str, Any]:
        properties = {
            name: {k: v.replace("$most", str(most)) if k == "description" else v for k, v in own}
            for name, own in ((name, own.items()) for name, own in self.parameters.items())
        }
        return {
            "name": self.name,
            "description": self.description,
            "parameters": {
                "type": "object",
                "properties": properties,
                "required": list(self.required),
            },
        }


def _typed(**arguments: tuple[str, str]) -> dict[str, dict[str, str]]:
    return {name: {"type": kind, "description": text} for name, (kind, text) in arguments.items()}


def _number(value: Any, default: float = math.nan) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        if math.isfinite(number := float(value)):
            return number
    return default


def _text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def _empty(video: Video) -> Observation:
    runs = f"The video runs from {video.window_s[0]:g} to {video.window_s[1]:.1f} s."
    return Observation(error=f"That window is empty. {runs}")


def _seek(arguments: Arguments, video: Video, most: int) -> Observation:
    """A missing or unreadable argument takes its default."""
    start_s = max(video.window_s[0], _number(arguments.get("start_time"), 0.0))
    end_s = min(video.window_s[1], _number(arguments.get("end_time"), video.duration_s))
    count = min(most, max(1, int(_number(arguments.get("num_frames"), most))))
    if start_s > end_s:
        return _empty(video)
    try:
        frames = video.search(alternatives(_text(arguments.get("query"))), start_s, end_s, count)
    except EmptyWindow:
        return _empty(video)
    return Observation(frames, (start_s, end_s))


def _video_search(arguments: Arguments, video: Video, most: int) -> Observation:
    mode, query = arguments.get("mode", "base"), _text(arguments.get("query")).strip()
    if mode == "summary":
        return Observation(video.uniform(most))
    if mode not in ("base", "subtitle"):
        return Observation(error="The mode must be base, subtitle or summary.")
    if not query:
        return Observation(error="The query is empty.")
    if mode == "subtitle" and not video.cues:
        return Observation(error="This video has no subtitles.")
    search = search_clips if mode == "base" else search_subtitles
    return Observation(search(video, query, max(1, most // FRAMES_A_CLIP), most))


def _choose_frames(arguments: Arguments, video: Video, most: int) -> Observation:
    start, end = (_number(arguments.get(name)) for name in ("start_frame", "end_frame"))
    if not (start >= 0 and end >= 0):
        return Observation(error="Give start_frame and end_frame, as numbers from 0.")
    first, last = int(start), min(int(end), video.frame_count - 1)
    if last - first <= most:
        return Observation(
            error=f"The interval must span more than {most} frames, "
            f"within 0 to {video.frame_count - 1}."
        )
    inner = [first + 1 + (last - first - 2) * n // max(most - 1, 1) for n in range(most)]
    times_s = video.library.grid(video.id).native_times_s
    window_s = float(times_s[first]), float(times_s[last])
    return Observation(video.frames(inner if most > 1 else [(first + last) // 2]), window_s)


def _frame_number(arguments: Arguments, video: Video, most: int) -> Observation:
    """The frame on screen at that time, which at a constant rate is floor(seconds x fps)."""
    clock = _text(arguments.get("time")).strip()
    if (time_s := seconds_of(clock)) is None:
        return Observation(error="Write the time as MM:SS.")
    if time_s > video.duration_s:
        return Observation(error=f"The video ends at {video.duration_s:.1f} s, before {clock}.")
    times_s = video.library.grid(video.id).native_times_s
    number = int(on_screen(times_s, np.array([float(time_s)]))[0])
    return Observation(text=f"The frame number at {clock} is: {number}.", frame_number=number)


def _crop(arguments: Arguments, video: Video, most: int) -> Observation:
    """One frame a second, an even number of them. Any `video_path` is ignored."""
    start_s, end_s = (_number(arguments.get(name)) for name in ("start_time", "end_time"))
    if math.isnan(start_s + end_s):
        return Observation(error="Give start_time and end_time, in seconds.")
    if not 0 <= start_s < (end_s := min(end_s, video.duration_s)):
        return _empty(video)
    count = min(most, max(2, min(int(end_s - start_s), most) // 2 * 2))
    return Observation(video.uniform(count, start_s, end_s), (start_s, end_s))


SEEK = Tool(
    "seek_video_frames",
    "Returns frames from a stretch of the video that match a description.",
    _typed(
        query=("string", "A short description of what the frames should show."),
        start_time=("number", "Where to start, in seconds. Default: the beginning."),
        end_time=("number", "Where to stop, in seconds. Default: the end."),
        num_frames=("integer", "How many frames to return, 1 to $most."),
    ),
    ("query",),
    _seek,
)
VIDEO_SEARCH = Tool(
    "video_search",
    "Returns frames from the 8-second clips that best match a query, or from the whole video.",
    _typed(
        mode=("string", "base: match pictures. subtitle: match speech. summary: no query."),
        query=("string", "What the clips should show, or what is said in them."),
    ),
    ("mode",),
    _video_search,
)
CHOOSE_FRAMES = Tool(
    "choose_frames",
    "Returns evenly spaced frames from between two frame numbers.",
    _typed(
        start_frame=("integer", "A frame number, counted from 0."),
        end_frame=("integer", "A frame number more than $most later."),
    ),
    ("start_frame", "end_frame"),
    _choose_frames,
)
GET_FRAME_NUMBER = Tool(
    "get_frame_number",
    "Returns the number of the frame that is on screen at a time.",
    _typed(time=("string", "The time, as MM:SS.")),
    ("time",),
    _frame_number,
)
CROP_VIDEO = Tool(
    "crop_video",
    "Returns a stretch of the video, at up to one frame a second.",
    _typed(
        start_time=("number", "Where to start, in seconds."),
        end_time=("number", "Where to stop, in seconds."),
    ),
    ("start_time", "end_time"),
    _crop,
)
TOOLS = {t.name: t for t in (SEEK, VIDEO_SEARCH, CHOOSE_FRAMES, GET_FRAME_NUMBER, CROP_VIDEO)}
