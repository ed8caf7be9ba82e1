"""The frames that open an episode: how they are chosen, how many, and how large."""

import math
from dataclasses import dataclass
from typing import Literal

from reelseek.components.agent.queries import descriptions, named_time_s
from reelseek.components.types import Frame, Question
from reelseek.components.video.library import Video
from reelseek.components.video.timeline import evenly

Opening = Literal["uniform", "retrieved", "located"]
"""Evenly spaced frames; the best matches for the question; or those, unless it names a time."""
FRAME_MARKERS = 3
"""The most control tokens that any model puts around a frame."""
_FEWEST_FRAMES = 4
_AROUND_S = 1.0


def frame_overhead(duration_s: float) -> int:
    """An upper bound on the tokens that a frame's markers and time label take."""
    return FRAME_MARKERS + len(f"{duration_s:.1f}s")


@dataclass(frozen=True)
class Preview:
    """Qwen2.5-VL's video budget. Labelled images are held to it together with their labels."""

    max_frames: int
    fps: float | None = None
    tokens: int | None = None
    min_frame_tokens: int = 1
    opening: Opening = "uniform"
    as_video: bool = False
    """Whether the frames are one video input, in which each pair of them shares its tokens."""

    def count(self, duration_s: float) -> int:
        count = self.max_frames
        if self.fps:
            count = min(count, max(_FEWEST_FRAMES, int(duration_s * self.fps) // 2 * 2))
        if not self.as_video:
            return min(count, self._most_images(duration_s))
        if self.tokens:
            count = min(count, 2 * max(1, int(self.tokens / (1.05 * self.min_frame_tokens))))
        return count // 2 * 2 or count

    def _most_images(self, duration_s: float) -> int:
        smallest = math.ceil(1.05 * self.min_frame_tokens) + frame_overhead(duration_s)
        return max(1, self.tokens // smallest) if self.tokens else self.max_frames

    def stills(self, frames: tuple[Frame, ...], duration_s: float) -> tuple[Frame, ...]:
        """The frames to show as labelled images: a video's are thinned to fit the same budget."""
        if not self.as_video or len(frames) <= (most := self._most_images(duration_s)):
            return frames
        return tuple(frames[at] for at in evenly(len(frames), most))

    def pair_tokens(self, count: int) -> tuple[int, float] | None:
        """Fewest and most tokens for each pair of a video's `count` frames, under a budget."""
        if not self.tokens:
            return None
        most = max(1, self.tokens / math.ceil(count / 2))
        return min(self.min_frame_tokens, int(most)), most

    def frame_tokens(self, duration_s: float, count: int, held: int = 0) -> tuple[int, int] | None:
        """Fewest and most tokens for each of `count` images. None without a budget.

        The labels of `held` of them are ranges, which take a second time.
        """
        if not (self.tokens and count):
            return None
        ranges = held * len(f"-{duration_s:.1f}")
        most = max(1, (self.tokens - ranges) // count - frame_overhead(duration_s))
        return min(self.min_frame_tokens, most), most

    def frames(self, video: Video, question: Question) -> tuple[Frame, ...]:
        count = self.count(video.duration_s)
        if self.opening == "uniform":
            return video.uniform(count)
        time_s = named_time_s(question.text) if self.opening == "located" else None
        if time_s is not None and video.window_s[0] <= time_s <= video.window_s[1]:
            return video.uniform(count, time_s - _AROUND_S, time_s + _AROUND_S)
        return video.search(descriptions(question.text, question.options), count=count)
