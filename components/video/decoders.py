"""Native frame numbers in, upright RGB pictures out. Runs in the worker.

Both decoders give the pictures that a straight decode from the start of the file gives.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from av.video.stream import VideoStream
from PIL import Image

from reelseek.components.video.container import (
    REENCODE,
    Beat,
    format_of,
    frames_of,
    opened,
    packets_of,
)
from reelseek.components.video.timeline import (
    NO_PTS,
    REORDERED_FRAMES,
    Indices,
    OnDamage,
    Timeline,
    UnusableVideo,
    cached_size,
)

Decoder = Callable[[Path, Timeline, Indices, int, Beat, OnDamage], Iterator[Image.Image]]
"""Takes the file, its timeline, rising frame numbers, the largest area, and two callbacks."""

# A seek empties the decoder's threads, which costs about as much as decoding this many frames.
_FRAMES_WORTH_A_SEEK = 24
_DECORD_FORMATS = {"mov", "matroska", "avi"}
_SKIPPING_CODECS = {"h264", "hevc"}
# Keyed by the signs of the display matrix's entries a, b, c and d.
_TURNS = {
    (-1, 0, 0, 1): Image.Transpose.FLIP_LEFT_RIGHT,
    (1, 0, 0, -1): Image.Transpose.FLIP_TOP_BOTTOM,
    (-1, 0, 0, -1): Image.Transpose.ROTATE_180,
    (0, 1, -1, 0): Image.Transpose.ROTATE_270,
    (0, -1, 1, 0): Image.Transpose.ROTATE_90,
    (0, 1, 1, 0): Image.Transpose.TRANSPOSE,
    (0, -1, -1, 0): Image.Transpose.TRANSVERSE,
}


def pyav(
    path: Path,
    timeline: Timeline,
    indices: Indices,
    max_pixels: int,
    beat: Beat,
    on_damage: OnDamage = lambda index, missing: None,
) -> Iterator[Image.Image]:
    # A frame that a seek does not reach may need earlier key frames, or the start of the file.
    keys_back = (0, 2, len(timeline)) if timeline["pts"][0] != NO_PTS else (None,)
    for back in keys_back:
        with opened(path) as (container, stream):
            reader = _Reader(container, stream, timeline, beat, on_damage)
            frames = reader.by_count(indices) if back is None else reader.by_stamp(indices, back)
            for picture in _pictures(frames, stream, max_pixels):
                yield picture
                indices = indices[1:]
        if not len(indices):
            return
    raise UnusableVideo(f"holds no frame that decodes. {REENCODE}")


@dataclass(frozen=True)
class _Reader:
    """Finds frames in a file just opened. One that does not decode is the picture before it."""

    container: InputContainer
    stream: VideoStream
    timeline: Timeline
    beat: Beat
    on_damage: OnDamage

    def by_stamp(self, indices: Indices, keys_back: int) -> Iterator[av.VideoFrame]:
        """Decodes only what the frames depend on. Stops at one that a seek may have spoilt."""
        keys = np.union1d([0], np.flatnonzero(self.timeline["key"]))
        entries = keys[np.maximum(np.searchsorted(keys, indices, side="right") - 1 - keys_back, 0)]
        jumps = np.flatnonzero(entries[1:] - indices[:-1] > _FRAMES_WORTH_A_SEEK) + 1
        for run, entry in zip(np.split(indices, jumps), entries[[0, *jumps]], strict=True):
            frames = self._decode_from(entry, run)
            before, frame = None, next(frames, None)
            for index, stamp in zip(run.tolist(), self.timeline["pts"][run].tolist(), strict=True):
                while frame is not None and frame.pts is not None and frame.pts < stamp:
                    before, frame = frame, next(frames, None)
                if frame is not None and frame.pts == stamp:
                    if frame.is_corrupt and entry and not keys_back:
                        return
                    yield frame
                elif entry or not (shown := before or frame):
                    return
                else:
                    self.on_damage(index, True)
                    yield shown

    def _decode_from(self, entry: int, wanted: Indices) -> Iterator[av.VideoFrame]:
        """Frames from key frame number `entry` on. Those that nothing needs may be left out."""
        stamps, codec = self.timeline["pts"], self.stream.codec_context
        packets = packets_of(self.container, [self.stream], self.beat)
        if entry:
            # MPEG-TS has no index and seeks by decoding time, which runs ahead of presentation.
            early_s, key_pts = 2 if format_of(self.container) == "mpegts" else 0, int(stamps[entry])
            try:
                early = int(early_s / (self.stream.time_base or 1))
                self.container.seek(key_pts - early, stream=self.stream)
            except av.FFmpegError:
                return
            packets = dropwhile(lambda p: not (p.is_keyframe and (p.pts or 0) >= key_pts), packets)
        # A recording that was stopped ends in part of a frame, which may be any of the last few.
        needed = {*stamps[wanted].tolist(), *stamps[-REORDERED_FRAMES:].tolist()}
        skipping, reached = codec.codec.canonical_name in _SKIPPING_CODECS, None

        def skip_unneeded(packet: "av.Packet[Any]") -> "av.Packet[Any]":
            if skipping:
                codec.skip_frame = "DEFAULT" if packet.pts in needed else "NONREF"
            return packet

        def note_damage() -> None:
            if reached is not None and reached >= stamps[entry]:
                self.on_damage(min(bisect_left(stamps, reached), len(stamps) - 1), False)

        for frame in frames_of(self.stream, map(skip_unneeded, packets), note_damage):
            reached = frame.pts
            if frame.is_corrupt:
                note_damage()
            yield frame

    def by_count(self, indices: Indices) -> Iterator[av.VideoFrame]:
        """Decodes every frame. The scan did the same, and has noted any damage."""
        packets = packets_of(self.container, [self.stream], self.beat)
        frames, position, shown = frames_of(self.stream, packets, lambda: None), 0, None
        for index in indices.tolist():
            if (frame := next(islice(frames, index - position, None), None)) is None:
                self.on_damage(index, True)
            if (shown := frame or shown) is None:
                return
            position = index + 1
            yield shown


def _pictures(
    frames: Iterator[av.VideoFrame], stream: VideoStream, max_pixels: int
) -> Iterator[Image.Image]:
    scaler, turn = VideoReformatter(), None
    for number, frame in enumerate(frames):
        if not number and (matrix := frame.side_data.get("DISPLAYMATRIX")):
            a, b, _, c, d = np.sign((np.frombuffer(bytes(matrix), np.int32)[:5] / 65536).round())
            turn = _TURNS.get((a, b, c, d))
        shown_width = round(frame.width * (stream.sample_aspect_ratio or 1))
        size = cached_size(shown_width, frame.height, max_pixels)
        rgb = scaler.reformat(frame, *size, "rgb24", interpolation="BICUBIC", threads=1).planes[0]
        picture = Image.frombytes("RGB", size, memoryview(rgb), "raw", "RGB", rgb.line_size)
        yield picture if turn is None else picture.transpose(turn)


def decord(
    path: Path, timeline: Timeline, indices: Indices, max_pixels: int, beat: Beat, _: OnDamage
) -> Iterator[Image.Image]:
    """Never seeks or skips, because both can land on the wrong frame without an error."""
    try:
        from decord import DECORDError, VideoReader
    except ImportError:
        raise UnusableVideo(
            "cannot be read: decord is not installed. Set video.decoder to pyav."
        ) from None
    with opened(path) as (container, stream):
        if container.streams.best("video") is not stream:
            raise UnusableVideo(
                "has several video tracks, and decord would read another than a player shows. "
                "Set video.decoder to pyav."
            )
        if format_of(container) not in _DECORD_FORMATS:
            raise UnusableVideo(
                "is not MP4, MOV, Matroska, WebM or AVI, and decord can lose its first frames. "
                "Set video.decoder to pyav."
            )
    try:
        reader, position = VideoReader(str(path)), 0
        for index in indices:
            for _skipped in range(position, index):
                beat()
                reader.next()
            picture = Image.fromarray(reader.next().asnumpy())
            position = index + 1
            yield picture.resize(cached_size(*picture.size, max_pixels), Image.Resampling.BICUBIC)
    except (DECORDError, RuntimeError, StopIteration):
        raise UnusableVideo(
            "cannot be read by decord, which lacks AV1 among others. Set video.decoder to pyav."
        ) from None


DECODERS: dict[str, Decoder] = {"pyav": pyav, "decord": decord}
