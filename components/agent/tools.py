"""The built-in tools. Trained models know their docstrings and arguments word for word."""

import math
from typing import Annotated

import numpy as np

from reelseek.components.agent.queries import alternatives, seconds_of
from reelseek.components.agent.tool import declare_tool
from reelseek.components.tracks.search import matching_shots
from reelseek.components.types import Argument, Frame, Observation
from reelseek.components.video.clips import search_clips, search_subtitles
from reelseek.components.video.library import EmptyWindow, Video
from reelseek.components.video.timeline import on_screen

FRAMES_A_CLIP = 4
"""VSeek thins its best 4 clips to 16 frames. Other budgets keep that ratio."""
_MOST_SHOTS, _LONGEST_CAPTION = 8, 480


def seek_video_frames(
    video: Video,
    max_frames: int,
    query: Annotated[
        str, Argument("A short description of what the frames should show.", required=True)
    ] = "",
    start_time: Annotated[
        float, Argument("Where to start, in seconds. Default: the beginning.")
    ] = 0.0,
    end_time: Annotated[float, Argument("Where to stop, in seconds. Default: the end.")] = math.inf,
    num_frames: Annotated[
        float, Argument("How many frames to return, 1 to $most.", "integer")
    ] = math.inf,
) -> Observation:
    """Returns frames from a stretch of the video that match a description."""
    start_s, end_s = max(video.window_s[0], start_time), min(video.window_s[1], end_time)
    count = int(min(max_frames, max(1, num_frames)))
    if start_s > end_s:
        return _empty(video)
    try:
        frames = video.search(alternatives(query), start_s, end_s, count)
    except EmptyWindow:
        return _empty(video)
    return Observation(frames, (start_s, end_s))


def video_search(
    video: Video,
    max_frames: int,
    mode: Annotated[
        object,
        Argument(
            "base: match pictures. subtitle: match speech. summary: no query.",
            "string",
            required=True,
        ),
    ] = "base",
    query: Annotated[str, Argument("What the clips should show, or what is said in them.")] = "",
) -> Observation | tuple[Frame, ...]:
    """Returns frames from the 8-second clips that best match a query, or from the whole video."""
    if mode == "summary":
        return video.uniform(max_frames)
    if mode not in ("base", "subtitle"):
        return Observation(error="The mode must be base, subtitle or summary.")
    if not query.strip():
        return Observation(error="The query is empty.")
    if mode == "subtitle" and not video.cues:
        return Observation(error="This video has no subtitles.")
    search = search_clips if mode == "base" else search_subtitles
    return search(video, query.strip(), max(1, max_frames // FRAMES_A_CLIP), max_frames)


def choose_frames(
    video: Video,
    max_frames: int,
    start_frame: Annotated[
        float, Argument("A frame number, counted from 0.", "integer", required=True)
    ] = math.nan,
    end_frame: Annotated[
        float, Argument("A frame number more than $most later.", "integer", required=True)
    ] = math.nan,
) -> Observation:
    """Returns evenly spaced frames from between two frame numbers."""
    if not (start_frame >= 0 and end_frame >= 0):
        return Observation(error="Give start_frame and end_frame, as numbers from 0.")
    first, last = int(start_frame), min(int(end_frame), video.frame_count - 1)
    if last - first <= max_frames:
        return Observation(
            error=f"The interval must span more than {max_frames} frames, "
            f"within 0 to {video.frame_count - 1}."
        )
    steps = max(max_frames - 1, 1)
    inner = [first + 1 + (last - first - 2) * n // steps for n in range(max_frames)]
    times_s = video.library.grid(video.id).native_times_s
    window_s = float(times_s[first]), float(times_s[last])
    return Observation(video.frames(inner if max_frames > 1 else [(first + last) // 2]), window_s)


def get_frame_number(
    video: Video,
    max_frames: int,
    time: Annotated[str, Argument("The time, as MM:SS.", required=True)] = "",
) -> Observation:
    """Returns the number of the frame that is on screen at a time."""
    if (time_s := seconds_of(clock := time.strip())) is None:
        return Observation(error="Write the time as MM:SS.")
    if time_s > video.duration_s:
        return Observation(error=f"The video ends at {video.duration_s:.1f} s, before {clock}.")
    times_s = video.library.grid(video.id).native_times_s
    number = int(on_screen(times_s, np.array([float(time_s)]))[0])
    return Observation(text=f"The frame number at {clock} is: {number}.", frame_number=number)


def crop_video(
    video: Video,
    max_frames: int,
    start_time: Annotated[float, Argument("Where to start, in seconds.", required=True)] = math.nan,
    end_time: Annotated[float, Argument("Where to stop, in seconds.", required=True)] = math.nan,
) -> Observation:
    """Returns a stretch of the video, at up to one frame a second."""
    if math.isnan(start_time + end_time):
        return Observation(error="Give start_time and end_time, in seconds.")
    if not 0 <= start_time < (end_s := min(end_time, video.duration_s)):
        return _empty(video)
    even = min(int(end_s - start_time), max_frames) // 2 * 2
    frames = video.uniform(min(max_frames, max(2, even)), start_time, end_s)
    return Observation(frames, (start_time, end_s))


def search_captions(
    video: Video,
    max_frames: int,
    query: Annotated[str, Argument("What the shots should show.", required=True)] = "",
) -> Observation:
    """Returns the descriptions of the shots that best match a query, and a frame from each."""
    if not query.strip():
        return Observation(error="The query is empty.")
    if not (best := matching_shots([video], alternatives(query), min(max_frames, _MOST_SHOTS))):
        return _empty(video)
    in_order = sorted(best, key=lambda match: match.cue.start_s)
    lines = (
        f"{m.cue.start_s:.1f}-{m.cue.end_s:.1f}s: {m.cue.text[:_LONGEST_CAPTION]}" for m in in_order
    )
    window_s = best[0].cue.start_s, best[0].cue.end_s
    return Observation(tuple(match.frame for match in in_order), window_s, text="\n".join(lines))


def _empty(video: Video) -> Observation:
    runs = f"The video runs from {video.window_s[0]:g} to {video.window_s[1]:.1f} s."
    return Observation(error=f"That window is empty. {runs}")


SEEK = declare_tool(seek_video_frames)
VIDEO_SEARCH = declare_tool(video_search)
CHOOSE_FRAMES = declare_tool(choose_frames)
GET_FRAME_NUMBER = declare_tool(get_frame_number)
CROP_VIDEO = declare_tool(crop_video)
SEARCH_CAPTIONS = declare_tool(search_captions)
TOOLS = {
    tool.name: tool
    for tool in (SEEK, VIDEO_SEARCH, CHOOSE_FRAMES, GET_FRAME_NUMBER, CROP_VIDEO, SEARCH_CAPTIONS)
}
