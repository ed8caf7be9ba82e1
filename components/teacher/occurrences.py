"""The template teacher's turns on questions of whether and when something happens.

It searches alike whether or not the event is there, so only its frames tell a student the answer.
"""

import math
from collections.abc import Sequence

from reelseek.components.agent.agent import Agent
from reelseek.components.agent.queries import keywords
from reelseek.components.agent.tools import SEEK
from reelseek.components.synthetic.solutions import SolutionStep
from reelseek.components.teacher.strategies import STRATEGIES, SearchState
from reelseek.components.types import Episode, Frame, Sample, Span, ToolCall, write_spans
from reelseek.components.video.library import Video

_FRUITLESS_CALLS = 2
"""It answers once this many calls in a row have shown nothing new."""
_AROUND_S = 5
_ROUNDED_FROM_S = 3
_NOWHERE = (-1.0, -1.0)


def occurrence_turn(
    sample: Sample, episode: Episode, agent: Agent, video: Video, tool: str
) -> tuple[str, ToolCall | str]:
    """The thought and the action for an event question, or an ordinary one whose answer is no."""
    query = keywords(sample.question) if sample.events_s is None else sample.question
    events = [SolutionStep(query, "", _visible(span)) for span in sorted(sample.events_s or ())]
    batches = [seen.frames for seen in episode.observations]
    shown_by = {
        event: next((n for n, frames in enumerate(batches, 1) if event.is_in(frames)), 0)
        for event in events
    }
    missing = [event for event, call in shown_by.items() if not call]
    fruitless = len(batches) - max(shown_by.values(), default=0)
    left, seen = agent.max_searches - len(batches), _sightings(events, episode.searched)
    thought = f"I see it at {seen}." if seen else "I do not see it."

    if tool == SEEK.name and batches and not fruitless and left > len(missing):
        newest = next(event for event, call in shown_by.items() if call == len(batches))
        at_s = round(next(frame for frame in batches[-1] if newest.is_in([frame])).time_s)
        window = {"start_time": max(0, at_s - _AROUND_S), "end_time": at_s + _AROUND_S}
        return f"{thought} I look closer.", ToolCall(tool, {"query": query, **window})
    if left and (missing or fruitless < _FRUITLESS_CALLS):
        wanted = missing[0] if missing else SolutionStep(query, "", _NOWHERE)
        state = SearchState("", wanted, bool(missing), episode.searched, episode, agent, video)
        if move := STRATEGIES[tool](state):
            opening = f"{thought} I look elsewhere." if batches else "I will search."
            return f"{opening} {move[0]}".strip(), move[1]
    if missing:
        return "I have not found it.", "I don't know"
    if sample.events_s is None:
        return f"{thought} So {sample.answer_text}.", str(sample.answer_text)
    return thought, write_spans(map(_rounded, sorted(sample.events_s)))


def _visible(span: Span) -> Span:
    """The span in which a frame shows the event. A moment is widened by a second each way."""
    return span if span[0] < span[1] else (span[0] - 1, span[1] + 1)


def _rounded(span: Span) -> Span:
    """Whole seconds, which is as much as a few frames can tell, unless the event is too brief."""
    if span[1] - span[0] < _ROUNDED_FROM_S:
        return round(span[0], 1), round(span[1], 1)
    return math.floor(span[0] + 0.5), math.floor(span[1] + 0.5)


def _sightings(events: Sequence[SolutionStep], frames: Sequence[Frame]) -> str:
    """The times of the first and last frames that show each event, as their labels give them."""
    times_s = []
    for event in events:
        inside = sorted({frame.time_s for frame in frames if event.is_in([frame])})
        times_s += sorted({*inside[:1], *inside[-1:]})
    return ", ".join(f"{time_s:.1f}s" for time_s in times_s)
