"""A clip encoder simple enough to check by hand, and a video for it."""

from reelseek.components.runtime import plugins
from tests.clips import Event, write_clip
from tests.packages import install

SOURCE = """
import numpy as np

class Colours:
    def clips(self, clips):
        return [np.mean([np.mean(frame, (0, 1)) for frame in clip], 0) + 1e-3 for clip in clips]

    def texts(self, texts):
        words = [text.split() for text in texts]
        return [[w.count(c) + 1e-3 for c in ("red", "green", "blue")] for w in words]
"""
ENCODER = {"clip_encoder": "colours"}


def install_colours(folder, monkeypatch, source=SOURCE, **how):
    install(folder, monkeypatch, plugins.CLIP_ENCODERS, "colours", "hues:Colours", source, **how)


def write_colours(path, clips):
    """One clip for each letter: red, green, blue, or yellow, which is red and green."""
    rgb = {"r": (255, 0, 0), "g": (0, 255, 0), "b": (0, 0, 255), "y": (255, 255, 0)}
    events = [Event(8 * at, 8 * at + 8, rgb[c], (0, 0, 1, 1)) for at, c in enumerate(clips)]
    return str(write_clip(path, 8 * len(clips), events, fps=2, size=(32, 32)))


def write_srt(path, *cues):
    def clock(time_s):
        return f"00:{int(time_s // 60):02}:{time_s % 60:06.3f}"

    path.write_text("".join(f"1\n{clock(a)} --> {clock(b)}\n{text}\n\n" for a, b, text in cues))
    return str(path)
