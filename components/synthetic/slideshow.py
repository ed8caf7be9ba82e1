"""Encodes still pictures as an H.264 video."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from PIL import Image

from reelseek.components.runtime.files import write_text
from reelseek.components.runtime.progress import progress
from reelseek.components.synthetic.montage import write_video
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
    write_video(path, (still for still, seconds in stills for _ in range(seconds * fps)), fps)
