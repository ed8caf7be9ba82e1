"""Decodes a video's sound as mono samples on a player's clock. Runs in the worker."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import av
from av.audio.stream import AudioStream
from av.container import InputContainer
from av.stream import Disposition

from reelseek.components.video.container import (
    BROADCAST_FORMATS,
    REENCODE,
    Beat,
    format_of,
    open_container,
    packets_of,
    video_tracks,
)
from reelseek.components.video.scanning import clock_restarts
from reelseek.components.video.timeline import AUDIO_RATE, UnusableVideo, check_length

_BYTES_A_SECOND = 2 * AUDIO_RATE
_DRIFT_S = 0.1
"""Sound that strays further from its timestamps is padded or cut to meet them."""


def sound(path: Path, beat: Beat) -> Iterator[bytes]:
    """The stated length in seconds, as text; then 16-bit samples at `AUDIO_RATE`, if it has any."""
    with open_container(path) as container:
        yield str((container.duration or 0) / av.time_base).encode()
        if not (tracks := container.streams.audio):
            return
        if not (decodable := [track for track in tracks if track.codec_context is not None]):
            raise UnusableVideo(f"has sound that FFmpeg cannot decode. {REENCODE}")
        stream = min(decodable, key=lambda track: not track.disposition & Disposition.default)
        pending = bytearray()
        for samples in _on_the_clock(container, stream, beat):
            pending += samples
            if len(pending) >= _BYTES_A_SECOND:
                yield bytes(pending)
                pending.clear()
        yield bytes(pending)


def _on_the_clock(container: InputContainer, stream: AudioStream, beat: Beat) -> Iterator[bytes]:
    """Gaps become silence, so that a sample's position is its time, however long the file."""
    origin_s, written, form = max(container.start_time or 0, 0) / av.time_base, 0, None
    picture_origins_s, restarts = [origin_s], 0
    for frame in _frames(container, stream, beat, picture_origins_s):
        if form != (form := (frame.format.name, frame.layout.name, frame.rate)):
            resampler = av.AudioResampler("s16", "mono", AUDIO_RATE)  # Broadcasts change form.
        if restarts < len(picture_origins_s):
            origin_s = picture_origins_s[restarts]
        ahead_s = 0.0 if frame.time is None else frame.time - origin_s - written / AUDIO_RATE
        if clock_restarts(ahead_s, format_of(container)):
            origin_s, restarts = origin_s + ahead_s, restarts + 1
        elif ahead_s < -_DRIFT_S:
            continue
        elif ahead_s > _DRIFT_S:
            check_length(written / AUDIO_RATE + ahead_s, 0)
            seconds, rest = divmod(gap := round(ahead_s * AUDIO_RATE), AUDIO_RATE)
            yield from (bytes(_BYTES_A_SECOND) for _ in range(seconds))
            yield bytes(2 * rest)
            written += gap
        frame.pts = None
        for mono in resampler.resample(frame):
            yield mono.to_ndarray().tobytes()
            written += mono.samples
        check_length(written / AUDIO_RATE, 0)


def _frames(
    container: InputContainer, stream: AudioStream, beat: Beat, origins_s: list[float]
) -> Iterator[av.AudioFrame]:
    """The sound that decodes. When the picture's clock restarts, `origins_s` gains its new zero.

    In joined recordings, each part's sound must start with its picture, which need not be as long.
    """
    kind, next_s = format_of(container), None
    pictures = video_tracks(container)[:1] if kind in BROADCAST_FORMATS else []
    for packet in packets_of(container, [stream, *pictures], beat):
        if packet.stream_index == stream.index:
            with suppress(av.FFmpegError):
                yield from stream.decode(packet)
        elif packet.dts is not None:
            time_s = float(packet.dts * packet.time_base)
            if next_s is not None and clock_restarts(time_s - next_s, kind):
                origins_s.append(origins_s[-1] + time_s - next_s)
            next_s = time_s + float((packet.duration or 0) * packet.time_base)
