"""Encodes still pictures as an H.264 video."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import av
from PIL import Image

from reelseek.components.runtime.files import atomic, write_text
from reelseek.components.runtime.progress import progress
from reelseek.components.synthetic.pictures import CREDITS

T = TypeVar("T")


def write_videos(folder: Path, count: int, one: Callable[[int], list[T]]) -> list[T]:
    """`one` writes the video with a number, and returns its questions. Credits go beside them."""
    write_text(folder / "CREDITS.txt", CREDITS)
    questions = []
    with progress("Generating the sample set", count, "videos") as bar:
        for number in range(count):
            questions += one(number)
            bar.update()
    return questions


def write_slideshow(path: Path, stills: Sequence[tuple[Image.Image, int]], fps: int) -> None:
    """Shows each picture for its number of seconds."""
    with atomic(path) as scratch, av.open(str(scratch), "w") as container:
        # One thread makes the file's bytes the same on every machine.
        options = {"preset": "veryfast", "qp": "22", "threads": "1"}
        stream = container.add_stream("libx264", rate=fps, options=options)
        stream.width, stream.height = stills[0][0].size
        stream.pix_fmt = "yuv420p"
        shown = 0
        for still, seconds in stills:
            frame = av.VideoFrame.from_image(still).reformat(format="yuv420p")
            for _ in range(seconds * fps):
                frame.pts = shown
                container.mux(stream.encode(frame))
                shown += 1
        container.mux(stream.encode(None))
