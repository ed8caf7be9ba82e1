"""FrameThinker's cognitive consistency verification. Training and inference both use this."""

import re
from collections.abc import Sequence

from reelseek.components.agent.tools import CHOOSE_FRAMES
from reelseek.components.config.settings import Fidelity
from reelseek.components.types import Turn

_INTEGER = re.compile(r"(?<![\w:])(?<!\d\.)\d{1,9}(?![\w:]|\.\d)", re.ASCII)
_SENTENCE_END = re.compile(r"[.!?](?!\d)|\n")


def violation(turns: Sequence[Turn], frame_count: int, fidelity: Fidelity) -> str | None:
    """Which check the last turn fails, and how. Its call has run, so a wrong one has its error."""
    *earlier, turn = turns
    chosen = _interval(turn)
    if not turn.well_formed:
        return "form: a turn must be one thought and one action"
    if error := next((seen.error for seen in turn.observations if seen.error), None):
        return f"form: {error}"
    if turn.calls and any(turn.calls == before.calls for before in earlier):
        return "redundancy: it repeats an earlier action"
    if chosen and _seen_already(chosen, earlier, frame_count - 1):
        return f"redundancy: it has already seen frames {chosen[0]} to {chosen[1]}"
    for seen in earlier[-1].observations if earlier else ():
        if (at := seen.frame_number) is not None and not (chosen and chosen[0] <= at <= chosen[1]):
            return f"logical flow: it looked up frame {at}, and did not then choose it"
    if chosen and not _faithful(turn.thought, chosen, fidelity):
        return f"fidelity: its thought does not lead to frames {chosen[0]} to {chosen[1]}"
    return None


def _interval(turn: Turn) -> tuple[int, int] | None:
    """The first and last frame numbers that the turn chose, before clipping to the video."""
    for call, seen in zip(turn.calls, turn.observations, strict=False):
        if call.name == CHOOSE_FRAMES.name and not seen.error:
            start, end = (int(float(call.arguments[name])) for name in CHOOSE_FRAMES.required)
            return start, end
    return None


def _seen_already(chosen: tuple[int, int], earlier: Sequence[Turn], last: int) -> bool:
    """Whether it is the whole video, an earlier interval, or the frames that one returned."""
    before = [(start, min(end, last)) for start, end in filter(None, map(_interval, earlier))]
    seen = {(0, last), *before, *((start + 1, end - 1) for start, end in before)}
    return (chosen[0], min(chosen[1], last)) in seen


def _faithful(thought: str, chosen: tuple[int, int], fidelity: Fidelity) -> bool:
    if fidelity == "exact":
        return tuple(map(int, _INTEGER.findall(thought)[-2:])) == chosen
    about_frames = [text for text in _SENTENCE_END.split(thought) if "frame" in text.lower()]
    named = [int(number) for text in about_frames for number in _INTEGER.findall(text)]
    return not named or any(chosen[0] <= number <= chosen[1] for number in named)
