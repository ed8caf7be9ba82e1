"""Samples, episodes and frames to make reports from."""

import io
from dataclasses import replace

import numpy as np
from PIL import Image

from reelseek.components.errors import VideoError
from reelseek.components.types import (
    Completion,
    Episode,
    Frame,
    Observation,
    Sample,
    ToolCall,
    Turn,
)
from tests.browser import words

MARKUP = '"><marquee onclick="x()">{{ 7 * 7 }}</marquee></style></script><!--<script>'
SAMPLE = Sample("q", "/private/v.mp4", "What colour?", answer="red", evidence_s=((50, 60),))


class Noise:
    """Stands in for a video that compresses badly, and is corrupt after 190 s."""

    def jpeg(self, frame):
        if frame.time_s > 190:
            raise VideoError("v.mp4 ends early")
        pixels = np.random.default_rng(frame.index).integers(256, size=(90, 120), dtype=np.uint8)
        Image.fromarray(pixels).save(jpeg := io.BytesIO(), "JPEG")
        return jpeg.getvalue()


def episode(answer="red", found_s=(55,), text="border", **changes):
    seen = Observation(tuple(Frame("v", int(at), at) for at in found_s), (40, 140))
    search = Turn(Completion(""), text, (ToolCall("seek", {"query": text}),), None, True, (seen,))
    last = Turn(Completion(""), f"It is {answer}.", answer=answer, well_formed=True)
    turns = (search, last) if found_s else (last,)
    reanswer = answer if found_s else None
    whole = Episode("q", "answered", 200, (Frame("v", 100, 100),), turns, reanswer)
    return replace(whole, **changes)


def numbered(*episodes):
    return [replace(one, id=f"q{at}") for at, one in enumerate(episodes)]


def questions(count):
    return [replace(SAMPLE, id=f"q{at}", video=f"{at}.mp4") for at in range(count)]


def listed(page):
    return [facts.split()[0] for facts in words(page, ".question header .quiet")]


RIGHT, WRONG, FAILED = episode(), episode("blue"), Episode("q", "error", error="dead")
RIVALS = {
    "uniform": numbered(WRONG, WRONG, RIGHT, RIGHT, WRONG),
    "retrieve": numbered(RIGHT, WRONG, WRONG, WRONG, WRONG),
    "sft": numbered(RIGHT, RIGHT, RIGHT, RIGHT, RIGHT),
    "rl": numbered(RIGHT, RIGHT, WRONG, RIGHT, FAILED),
}
