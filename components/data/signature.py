"""A small description of a video's pictures that survives remuxing, re-encoding and rescaling."""

import base64
import io
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import xxhash
from numpy.typing import NDArray
from PIL import Image

from reelseek.components.config.settings import Video
from reelseek.components.errors import VideoError
from reelseek.components.runtime.cache import cache_root
from reelseek.components.runtime.files import write_text
from reelseek.components.types import Span
from reelseek.components.video.timeline import Scan, on_screen
from reelseek.components.video.watchdog import read_jpegs, read_scan

MOMENTS = 32
_SIDES = (16, 4, 4)
CELLS = sum(side * side for side in _SIDES)
"""A thumbnail's mean brightness in 16 x 16 cells, then its two colour channels in 4 x 4."""
LENGTH_TOLERANCE_S = 1.0
_VERSION = "1"
_DECODED_PIXELS = 160 * 160
# Another frame rate shows a slightly earlier or later picture at the same moment.
_JITTER_S = 0.15
_FLICKER_LEVELS = 2
_NOISE_LEVELS = 8
_COLOUR_SHIFT = 0.15
_MAX_SCENE_CHANGE = 24
_MIN_CORRELATION = 0.7


@dataclass(frozen=True, eq=False)
class Signature:
    duration_s: float
    exact: str
    """A hash of the decoded pictures, which only a remuxed copy shares."""
    thumbnails: NDArray[np.uint8]
    """[MOMENTS, CELLS], at evenly spaced times."""
    motion: NDArray[np.uint8]
    """[MOMENTS], the most that any cell differs in the frames just before and after."""

    @cached_property
    def scene(self) -> NDArray[np.float32]:
        """[CELLS], the usual picture."""
        return np.asarray(np.median(self.thumbnails, axis=0), np.float32)

    @property
    def changes(self) -> NDArray[np.float32]:
        """[MOMENTS, CELLS], what happens in the scene. This tells one camera's recordings apart."""
        changes = self.thumbnails.astype(np.float32) - self.scene
        return np.asarray(changes - changes.clip(-_FLICKER_LEVELS, _FLICKER_LEVELS))

    def matches(self, other: "Signature") -> bool:
        """Whether the same things happen at the same times, and no moment says otherwise."""
        if abs(self.duration_s - other.duration_s) > LENGTH_TOLERANCE_S:
            return False
        if self.exact == other.exact:
            return True
        ours, theirs = self.changes, other.changes
        allowed = _NOISE_LEVELS + _COLOUR_SHIFT * np.abs(ours).max(axis=1)
        allowed += np.maximum(self.motion, other.motion)
        # Brightness and colour may shift as a whole, as when a copy has another colour range.
        shift = np.median(self.thumbnails.astype(np.float32) - other.thumbnails, axis=0)
        differences = np.abs(self.thumbnails - shift - other.thumbnails).max(axis=1)
        agreement = np.vdot(ours, theirs)
        return bool(
            np.abs(shift).max() <= _MAX_SCENE_CHANGE
            and (differences <= allowed).all()
            and agreement > _MIN_CORRELATION * np.linalg.norm(ours) * np.linalg.norm(theirs)
        )

    def to_text(self) -> str:
        packed = base64.b64encode(self.thumbnails.tobytes() + self.motion.tobytes()).decode()
        return f"{_VERSION} {self.duration_s} {self.exact} {packed}"

    @classmethod
    def from_text(cls, text: str) -> "Signature | None":
        """The signature that `to_text` wrote, or None for any other text."""
        with suppress(ValueError):
            version, duration_s, exact, packed = text.split()
            values = np.frombuffer(base64.b64decode(packed), np.uint8)
            if version == _VERSION:
                thumbnails = values[:-MOMENTS].reshape(MOMENTS, CELLS)
                return cls(float(duration_s), exact, thumbnails, values[-MOMENTS:])
        return None


def span_s(path: str, content: str) -> Span | None:
    """When the video with this content hash starts and ends, or None if it cannot be read."""
    text = _cached(content, "span", lambda: " ".join(map(str, _span_s(_scan(path))))).split()
    return (float(text[0]), float(text[1])) if text else None


def duration_s(path: str, content: str) -> float | None:
    """How long its pictures last, which a copy keeps even if it loses an earlier sound track."""
    span = span_s(path, content)
    return span[1] - span[0] if span else None


def signature(path: str, content: str) -> Signature | None:
    """The signature of the video with this content hash, or None if it cannot be decoded."""
    return Signature.from_text(_cached(content, "signature", lambda: _decode(path).to_text()))


def _cached(content: str, kind: str, compute: Callable[[], str]) -> str:
    """What `compute` returns, remembered by content hash. Empty for an unusable video."""
    memo = cache_root() / "ids" / "pictures" / content[:2] / f"{content}.{kind}{_VERSION}"
    with suppress(OSError):
        return memo.read_text("ascii")
    try:
        text = compute()
    except VideoError:
        return ""
    with suppress(OSError):  # The memo only saves time.
        write_text(memo, text)
    return text


def _scan(path: str) -> Scan:
    return read_scan(Path(path), Video().timeout_s)


def _span_s(scan: Scan) -> Span:
    return float(scan.timeline["time_s"][0]), scan.duration_s


def _decode(path: str) -> Signature:
    frames, (start_s, end_s) = (scan := _scan(path)).timeline, _span_s(scan)
    times_s, length_s = frames["time_s"], round(end_s - start_s, 3)
    # An odd phase keeps the moments off the round times at which frames and scenes change.
    moments_s = start_s + (np.arange(MOMENTS) + 0.437) / MOMENTS * length_s
    shown = on_screen(times_s, moments_s)
    before = np.minimum(on_screen(times_s, moments_s - _JITTER_S), shown - 1)
    after = np.maximum(on_screen(times_s, moments_s + _JITTER_S), shown + 1)
    wanted = np.stack([shown, before, after]).clip(0, len(frames) - 1)
    indices = np.unique(wanted)
    jpegs = list(
        read_jpegs(Path(path), frames, indices, "pyav", _DECODED_PIXELS, Video().timeout_s)
    )
    positions = np.searchsorted(indices, wanted)
    thumbnails = np.stack([_thumbnail(jpeg) for jpeg in jpegs])[positions]  # [3, MOMENTS, CELLS]
    motion = np.abs(thumbnails[1:].astype(np.int16) - thumbnails[0]).max(axis=(0, 2))
    exact = xxhash.xxh3_128_hexdigest(b"".join(jpegs[at] for at in positions[0]))
    return Signature(length_s, exact, thumbnails[0], motion.astype(np.uint8))


def _thumbnail(jpeg: bytes) -> NDArray[np.uint8]:
    channels = Image.open(io.BytesIO(jpeg)).convert("YCbCr").split()
    # The triangle filter hides the half-pixel shifts that rescaling makes at sharp edges.
    small = (
        channel.resize((side, side), Image.Resampling.BILINEAR)
        for channel, side in zip(channels, _SIDES, strict=True)
    )
    return np.concatenate([np.asarray(channel).ravel() for channel in small])
