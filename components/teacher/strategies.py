"""The template teacher's next call, with each tool that it knows.

With a text search, the evidence never says where to look. A tool that only takes times has no
other guide in a user's question, so there it does, as in the traces of LongVT's paper.
"""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from reelseek.components.agent import tools
from reelseek.components.agent.agent import Agent
from reelseek.components.agent.queries import clocks_in
from reelseek.components.synthetic.solutions import SolutionStep
from reelseek.components.types import Episode, Frame, Span, ToolCall
from reelseek.components.video.library import Video

_TWO_CROPS_FROM_S, _TWO_CROPS_ALWAYS_S = 900, 1200
_BESIDE_S = 10
"""How far the first look after or before a frame reaches. Each miss doubles it."""


@dataclass(frozen=True)
class SearchState:
    """The search for one clue, as far as it has come."""

    question: str
    clue: SolutionStep
    uses_gold_span: bool
    """Whether the clue's span may say where to look, as no written solution does."""
    misses: Sequence[Frame]
    """Frames that were returned since this clue became the one to find."""
    episode: Episode
    agent: Agent
    video: Video
    anchor: Frame | None = None
    """The frame that showed the clue before this one."""
    starts_wide: bool = False
    """Whether the episode's first crop is a wide one, with the close one to follow."""

    @property
    def seen(self) -> list[Frame]:
        return [*self.episode.preview, *self.episode.searched]

    @property
    def clock(self) -> tuple[str, int] | None:
        """The time that the question names, until it has been tried."""
        named = [] if self.episode.searched else clocks_in(self.question)
        return next((clock for clock in named if clock[1] < self.video.duration_s), None)

    @property
    def cue(self) -> Frame | None:
        """A frame that shows where to look, until that has been tried."""
        span = None if self.misses else self.clue.cue_s
        return next((f for f in self.seen if span and span[0] <= f.time_s <= span[1]), None)


Move = tuple[str, ToolCall]
"""What the thought adds, and the call."""


def next_window(times_s: Sequence[float], duration_s: float, from_s: float = 0.0) -> Span:
    """The longest stretch with no frame yet, kept a little clear of the misses at its ends."""
    edges_s = sorted([from_s, *(t for t in times_s if from_s <= t <= duration_s), duration_s])
    start_s, end_s = max(pairwise(edges_s), key=lambda gap: gap[1] - gap[0])
    margin_s = (end_s - start_s) / 20
    first = math.ceil(start_s + margin_s) if start_s > from_s else math.floor(from_s)
    last = math.floor(end_s - margin_s) if end_s < duration_s else math.ceil(duration_s)
    return (first, last) if first < last else (round(start_s, 1), round(end_s, 1))


def two_crop_odds(duration_s: float) -> float:
    share = (duration_s - _TWO_CROPS_FROM_S) / (_TWO_CROPS_ALWAYS_S - _TWO_CROPS_FROM_S)
    return min(max(share, 0.0), 1.0)


def starts_wide(tool: str, agent: Agent, episode: Episode, seed: int) -> bool:
    """The longer the video, the likelier a wide crop comes before the close one."""
    draw = random.Random(f"{seed}/{episode.id}").random()
    may = tool == tools.CROP_VIDEO.name and agent.max_searches > 1
    return may and draw < two_crop_odds(episode.duration_s)


def _around(time_s: float) -> Span:
    return max(0, math.floor(time_s) - 1), math.ceil(time_s) + 1


def _told(state: SearchState) -> tuple[str, Span] | None:
    """The window that the question or a frame points to, and the words for why."""
    if clock := state.clock:
        return "{} is {}.".format(*clock), _around(clock[1])
    if (cue := state.cue) and (window_s := state.clue.window_s):
        return f"I see {state.clue.query} at {cue.time_s:.0f}.", _whole(window_s)
    return None


def _whole(span: Span) -> Span:
    return max(0, math.floor(span[0])), max(math.ceil(span[1]), math.floor(span[0]) + 1)


def _bracket(state: SearchState) -> Span:
    """The span from the last frame seen before the evidence to the first one after it."""
    (start_s, end_s), times_s = state.clue.span_s, [frame.time_s for frame in state.seen]
    first_s, last_s = state.video.window_s
    before = max((time_s for time_s in times_s if time_s < start_s), default=first_s)
    return before, min((time_s for time_s in times_s if time_s > end_s), default=last_s)


def _unseen(state: SearchState, frames: Sequence[Frame] | None = None) -> Span:
    """The longest stretch without any of `frames`, which are by default all that were seen."""
    first_s, last_s = state.video.window_s
    return next_window([frame.time_s for frame in frames or state.seen], last_s, first_s)


def _times(window_s: Span) -> dict[str, float]:
    return {"start_time": window_s[0], "end_time": window_s[1]}


def _seek(state: SearchState) -> Move:
    reason, window = "", {}
    if state.clue.beside and state.anchor:
        at_s = round(state.anchor.time_s)
        reach_s = _BESIDE_S * 2 ** (
            len(state.misses) // state.agent.frames_for(state.video.duration_s)
        )
        after = state.clue.beside == "after"
        window = _times((at_s, at_s + reach_s) if after else (max(0, at_s - reach_s), at_s))
        reason = f"It is at {at_s}, so I look {state.clue.beside} that."
    elif told := _told(state):
        reason, window = told[0], _times(told[1])
    elif state.misses:
        window = _times(_unseen(state, state.misses))
    return reason, ToolCall(tools.SEEK.name, {"query": state.clue.query, **window})


def _video_search(state: SearchState) -> Move | None:
    """Each kind of search once, the most promising first."""
    modes = ["subtitle", "base"] if state.clue.spoken else ["base", "subtitle"]
    modes = [mode for mode in modes if mode == "base" or state.video.cues]
    calls = [{"mode": mode, "query": state.clue.query} for mode in modes]
    calls.insert(0 if state.clock or lacks_overview(state) else len(calls), {"mode": "summary"})
    made = [call.arguments for turn in state.episode.turns for call in turn.calls]
    fresh = [ToolCall(tools.VIDEO_SEARCH.name, call) for call in calls if call not in made]
    return ("", fresh[0]) if fresh else None


def lacks_overview(state: SearchState) -> bool:
    return bool(state.clue.premise) and not state.seen


def _choose_frames(state: SearchState) -> Move | None:
    """Looks a named time up first. Otherwise each choice narrows the one before."""
    episode, video = state.episode, state.video
    most, last = state.agent.frames_for(video.duration_s), video.frame_count - 1
    found = episode.observations[-1].frame_number if episode.observations else None
    if (
        state.clock
        and not episode.observations
        and tools.GET_FRAME_NUMBER.name in state.agent.tools
    ):
        return "", ToolCall(tools.GET_FRAME_NUMBER.name, {"time": state.clock[0]})
    reason = ""
    if found is not None:
        reach = max(most // 2 + 1, round(video.frame_count / video.duration_s))
        reason, start, end = f"It is frame {found}.", found - reach, found + reach
    else:
        told = _told(state)
        window_s = told[1] if told else _bracket(state) if state.uses_gold_span else _unseen(state)
        start, end = (f.index for f in video.frames_at(min(t, video.duration_s) for t in window_s))
        if told:  # The tool leaves out both ends.
            start, end = start - 1, end + 1
            reason = f"I see {state.clue.query} at {state.cue.index}." if state.cue else told[0]
    start = max(0, min(start, last - most - 1))
    end = min(last, max(end, start + most + 1))
    call = ToolCall(tools.CHOOSE_FRAMES.name, {"start_frame": start, "end_frame": end})
    if end - start <= most or any(call in turn.calls for turn in episode.turns):
        return None
    return f"{reason} I choose {start} to {end}.".strip(), call


def _crop(state: SearchState) -> Move:
    clue, turns = state.clue, len(state.episode.turns)
    glimpse = next((frame for frame in state.episode.preview if clue.is_in([frame])), None)
    if told := _told(state):
        reason, window_s = told
    elif state.uses_gold_span:
        reason, window_s = "", _whole(clue.span_s)
    elif glimpse and not state.misses:
        reason, window_s = f"I see {clue.query} at {glimpse.time_s:.0f}.", _around(glimpse.time_s)
    else:
        reason, window_s = "", _unseen(state)
    if state.starts_wide and not turns:
        margin_s = 2 * (window_s[1] - window_s[0])
        end_s = min(window_s[1] + margin_s, state.video.duration_s)
        reason = "The video is long, so I look widely first."
        window_s = _whole((window_s[0] - margin_s, end_s))
    elif state.starts_wide and turns == 1:
        reason = "Now I look closer."
    return reason, ToolCall(tools.CROP_VIDEO.name, _times(window_s))


STRATEGIES: dict[str, Callable[[SearchState], Move | None]] = {
    tools.SEEK.name: _seek,
    tools.VIDEO_SEARCH.name: _video_search,
    tools.CHOOSE_FRAMES.name: _choose_frames,
    tools.CROP_VIDEO.name: _crop,
}
"""Each gives None if it has nothing left to try."""
TRUSTS_PREVIEW = {tools.CHOOSE_FRAMES.name}
"""With these, evidence in the preview is answered at once, as in FrameThinker's first template."""
