"""The report's pictures, within a limit on their number and their bytes."""

import base64
import io
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from math import sqrt
from typing import TypeVar

from PIL import Image

from reelseek.components.errors import ReelseekError
from reelseek.components.types import Frame, FrameSource

MOST_THUMBNAILS = 10_000
MOST_BYTES = 32_000_000
"""As they are stored in the page, in base64."""
UNREADABLE = -1
_LONGEST_SIDE_PX = 288
_BYTES_PER_PIXEL = 0.2  # A first guess, from photographs at this quality.
_QUALITY = 60
T = TypeVar("T")
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Thumbnails:
    pictures: list[str]
    """WebP in base64. Frames that look exactly alike share one."""
    numbers: dict[Frame, int]
    """Each chosen frame's place in `pictures`, or UNREADABLE."""
    wanted: int


def in_turn(queues: Iterable[Sequence[T]]) -> list[T]:
    """Every queue's first item, then every queue's second, and so on, without repeats."""
    turns = zip_longest(*queues)
    return list(dict.fromkeys(item for turn in turns for item in turn if item is not None))


def make_thumbnails(source: FrameSource, wishes: Iterable[Sequence[Frame]]) -> Thumbnails:
    """Thumbnails of as many of the episodes' frames as the limits allow.

    Each of `wishes` is one episode's frames, most telling first. Episodes share the limit.
    """
    wanted = in_turn(wishes)
    # A library keeps only a few videos open, so each is visited once.
    chosen = sorted(wanted[:MOST_THUMBNAILS], key=lambda frame: (frame.video_id, frame.index))
    pictures: dict[str, int] = {}
    numbers: dict[Frame, int] = {}
    failures = []
    for frame in chosen:
        try:
            picture = _shrunk(source.jpeg(frame), MOST_BYTES // len(chosen))
            numbers[frame] = pictures.setdefault(picture, len(pictures))
        except (ReelseekError, OSError) as error:
            # A lost picture must not cost the results of a finished evaluation.
            numbers[frame] = UNREADABLE
            failures.append(f"at {frame.time_s:.1f} s: {error}")
    if failures:
        logger.warning(
            "The report marks %d of its thumbnails unreadable. The first is %s",
            *(len(failures), failures[0]),
        )
    return Thumbnails(list(pictures), numbers, len(wanted))


def _shrunk(jpeg: bytes, most_bytes: int) -> str:
    image = Image.open(io.BytesIO(jpeg))
    shape = max(image.size) / min(image.size)
    side = min(_LONGEST_SIDE_PX, int(sqrt(most_bytes / _BYTES_PER_PIXEL * shape)))
    while True:
        image.thumbnail((side, side), Image.Resampling.BILINEAR, reducing_gap=1.0)
        buffer = io.BytesIO()
        image.save(buffer, "WEBP", quality=_QUALITY, method=2)
        picture = base64.b64encode(buffer.getvalue()).decode()
        if len(picture) <= most_bytes or side == 1:
            return picture
        side = max(1, int(0.9 * max(image.size) * sqrt(most_bytes / len(picture))))
