"""Writes small test videos with planted events."""

from contextlib import ExitStack
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

BITS = 16


@dataclass(frozen=True)
class Event:
    """A rectangle on screen from `start_s` until just before `end_s`."""

    start_s: float
    end_s: float
    colour: tuple = (255, 0, 0)
    box: tuple = (0.25, 0.25, 0.75, 0.75)
    """Left, top, right and bottom, as shares of the picture."""


def write_clip(
    path, duration_s=4.0, events=(), fps=10, size=(96, 64), background=(90, 90, 90), **how
):
    """A plain background with events on it. `how` goes to `write_pictures`."""
    width, height = size

    def picture(time_s):
        pixels = np.full((height, width, 3), background, np.uint8)
        for event in events:
            if event.start_s <= time_s < event.end_s:
                left, top, right, bottom = (np.array(event.box) * (size * 2)).round().astype(int)
                pixels[top:bottom, left:right] = event.colour
        return pixels

    pictures = (picture(index / fps) for index in range(round(duration_s * fps)))
    return write_pictures(path, pictures, fps, **how)


def write_numbered(path, count=100, fps=25, **how):
    """Each frame shows its own number as a bar code, which `number_of` reads."""

    def picture(number):
        bars = np.repeat([255 * (number >> bit & 1) for bit in range(BITS)], 8)
        # Mostly slow motion, so that encoders choose B-frames rather than scene cuts.
        pixels = np.tile(128 + 100 * np.sin((np.arange(128) + number) / 9), (96, 1))
        pixels[:16] = bars
        return np.repeat(pixels[..., None], 3, axis=2).astype(np.uint8)

    return write_pictures(path, map(picture, range(count)), fps, **how)


def number_of(image):
    bars = np.asarray(image.convert("L").resize((128, 96)))[8, 4::8]
    return sum(1 << bit for bit in range(BITS) if bars[bit] > 127)


def write_pictures(
    path, pictures, fps=10, codec="libx264", options=None, muxer=None, times_ms=None, prepare=None
):
    """Encodes RGB arrays. `times_ms` gives a variable rate; `prepare` may alter the stream."""
    path = Path(path).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", container_options=muxer or {}) as container:
        stream = container.add_stream(codec, rate=fps, options=options or {})
        stream.codec_context.thread_count = 1
        stream.codec_context.time_base = Fraction(1, 1000) if times_ms else 1 / Fraction(fps)
        for index, pixels in enumerate(pictures):
            if not index:
                stream.height, stream.width = pixels.shape[:2]
                if prepare:
                    prepare(stream)
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts = times_ms[index] if times_ms else index
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def remux(path, sources, audio_s=0, subtitles=(), defaults=(), alter=None):
    """Copies each source's video into a track, beside silence and (start, end, text) cues.

    `defaults` are the tracks to mark as default. `alter` may change each packet, given its number.
    """
    with av.open(str(path), "w") as out, ExitStack() as stack:
        inputs = [stack.enter_context(av.open(str(source))) for source in sources]
        tracks = [out.add_stream_from_template(each.streams.video[0]) for each in inputs]
        for number, track in enumerate(tracks):
            track.disposition = av.stream.Disposition.default.value * (number in defaults)
        sound = audio_s and out.add_stream("aac", rate=8000, layout="mono")
        words = subtitles and out.add_mux_stream("mov_text" if path.suffix == ".mp4" else "subrip")
        for source, track in zip(inputs, tracks, strict=True):
            for number, packet in enumerate(list(source.demux(video=0))[:-1]):
                if alter:
                    alter(packet, number)
                packet.stream = track
                out.mux(packet)
        if sound:
            samples = np.zeros((1, round(8000 * audio_s)), np.float32)
            silence = av.AudioFrame.from_ndarray(samples, "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            out.mux([*sound.encode(silence), *sound.encode()])
        for start_s, end_s, text in subtitles:
            data = text.encode()
            packet = av.Packet(len(data).to_bytes(2) + data if path.suffix == ".mp4" else data)
            packet.stream, packet.time_base = words, Fraction(1, 1000)
            packet.pts = packet.dts = round(1000 * start_s)
            packet.duration = round(1000 * (end_s - start_s))
            out.mux(packet)
    return path
