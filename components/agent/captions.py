"""Gives frames the subtitles that are up while they are on screen, as if it were burned in."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from reelseek.components.types import Frame
from reelseek.components.video.subtitles import Cue

MAX_CHARACTERS = 160


def captioned(frames: Sequence[Frame], cues: Sequence[Cue]) -> tuple[Frame, ...]:
    if not cues:
        return tuple(frames)
    starts_s, ends_s = np.array([(cue.start_s, cue.end_s) for cue in cues]).T

    def caption(first_s: float, last_s: float) -> str:
        up = np.flatnonzero((starts_s <= last_s) & (first_s < ends_s))
        return " ".join(cues[at].text for at in up[:MAX_CHARACTERS])[:MAX_CHARACTERS]

    return tuple(replace(frame, caption=caption(*frame.span_s)) for frame in frames)
