"""Joins photographs and stretches of real footage into one H.264 video."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import repeat
from pathlib import Path
from typing import Any

import av
from PIL import Image, ImageOps

from reelseek.components.errors import VideoError
from reelseek.components.runtime.files import atomic


def write_video(path: Path, pictures: Iterable[Image.Image], fps: int) -> None:
    """One frame for each picture. They must all have the same size, with even sides."""
    with atomic(path) as scratch, av.open(str(scratch), "w") as container:
        # One thread makes the file's bytes the same on every machine.
        options = {"preset": "veryfast", "qp": "22", "threads": "1"}
        stream = container.add_stream("libx264", rate=fps, options=options)
        stream.pix_fmt, last = "yuv420p", None
        for number, picture in enumerate(pictures):
            if last is None:
                stream.width, stream.height = picture.size
            if picture is not last:
                frame, last = av.VideoFrame.from_image(picture).reformat(format="yuv420p"), picture
            frame.pts = number
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


def fitted(picture: Image.Image, size: tuple[int, int]) -> Image.Image:
    """The whole picture, between black bars where its shape differs."""
    return ImageOps.pad(picture.convert("RGB"), size)


def photograph(path: Path) -> Image.Image:
    """As a viewer shows it: upright, and white where it is transparent."""
    try:
        with Image.open(path) as picture:
            upright = ImageOps.exif_transpose(picture)
            if upright.mode.startswith("I;16"):  # Converting would clip it to white.
                upright = upright.convert("I").point(lambda value: value / 256)
            white = Image.new("RGBA", upright.size, "white")
            return Image.alpha_composite(white, upright.convert("RGBA")).convert("RGB")
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise VideoError(f"{path} cannot be read as a picture: {error}.") from error


def duration_s(path: Path) -> float:
    """A recording's length, once its first frame has been decoded."""
    with _opened(path) as container:
        next(container.decode(container.streams.best("video")))
        return (container.duration or 0) / av.time_base


def footage(path: Path, start_s: float, fps: int, size: tuple[int, int]) -> Iterator[Image.Image]:
    """The recording from `start_s` to its end, upright, at `fps` pictures a second."""
    with _opened(path) as container:
        stream, origin_s = (
            container.streams.best("video"),
            (container.start_time or 0) / av.time_base,
        )
        if start_s:
            container.seek(int((origin_s + start_s) * av.time_base))
        shown = 0
        for frame in container.decode(stream):
            due = math.floor(((frame.time or 0) - origin_s - start_s) * fps + 1e-6) + 1
            if due > shown:
                picture = fitted(frame.to_image().rotate(frame.rotation, expand=True), size)
                yield from repeat(picture, due - shown)
                shown = due


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with av.open(str(path.absolute())) as container:
            if not container.streams.video:
                raise VideoError(f"{path} has no video track.")
            yield container
    except (av.FFmpegError, StopIteration) as error:
        cause = getattr(error, "strerror", "it has no frames")
        raise VideoError(f"{path} cannot be read as a video: {cause}.") from error
