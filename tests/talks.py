"""Writes videos with sound in them.

The sentence is from LibriVox's recording of "Sense and Sensibility", which is in the public domain,
as CMU's PocketSphinx cuts it for its tests.
"""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np

RATE = 16_000
WORDS = "he might even have been made amiable himself"


def read_sound(path):
    resampler = av.AudioResampler("flt", "mono", RATE)
    with av.open(str(path)) as file:
        frames = [part for frame in file.decode(audio=0) for part in resampler.resample(frame)]
    return np.concatenate([frame.to_ndarray()[0] for frame in frames])


def sentence():
    """3.3 s long."""
    return read_sound(Path(__file__).parent / "unit" / "tracks" / "sentence.ogg")


def write_talk(path, duration_s, sounds, codec="pcm_s16le"):
    """A still picture. `sounds` maps start times to samples, and the track has gaps between."""
    with av.open(str(path), "w") as file:
        video, audio = file.add_stream("mpeg4", rate=1), file.add_stream(codec, rate=RATE)
        video.width, video.height, audio.layout = 64, 48, "mono"
        for second in sorted({0, duration_s - 1, *map(int, sounds)}):
            frame = av.VideoFrame.from_ndarray(np.full((48, 64, 3), 90, np.uint8), "rgb24")
            frame.pts, frame.time_base = second, Fraction(1)
            file.mux(video.encode(frame))
        for start_s, samples in sounds.items():
            for at in range(0, len(samples), 1024):
                part = samples[None, at : at + 1024].astype(np.float32)
                frame = av.AudioFrame.from_ndarray(part, "flt", "mono")
                frame.rate, frame.time_base = RATE, Fraction(1, RATE)
                frame.pts = round(start_s * RATE) + at
                file.mux(audio.encode(frame))
        file.mux([*video.encode(), *audio.encode()])
    return path
