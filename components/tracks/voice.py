"""Finds the passages of a recording in which someone speaks, with Silero's detector."""

import math
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from reelseek.components.runtime import telemetry
from reelseek.components.runtime.progress import progress
from reelseek.components.types import Span
from reelseek.components.video import watchdog
from reelseek.components.video.timeline import AUDIO_RATE

Samples = NDArray[np.int16]
MAX_PASSAGE_S = 30
"""What Whisper hears at a time."""
_MAX_PAUSE_S = 3.0
"""A longer pause ends a passage, so that no cue spans it and no model is given silence."""
_PADDING_S = 0.2
_FRAME_SAMPLES = 512
_BLOCK_BYTES = 60 * 2 * AUDIO_RATE
"""A whole number of the detector's frames."""


@dataclass(frozen=True)
class Passage:
    speech_s: tuple[Span, ...]
    """The stretches of speech in it, with short pauses between them."""

    @property
    def start_s(self) -> float:
        return self.speech_s[0][0]

    @property
    def end_s(self) -> float:
        return self.speech_s[-1][1]

    def samples(self, spool: IO[bytes]) -> Samples:
        first, stop = round(self.start_s * AUDIO_RATE), round(self.end_s * AUDIO_RATE)
        spool.seek(2 * first)
        return np.frombuffer(spool.read(2 * (stop - first)), np.int16)

    def speech_from_s(self, time_s: float) -> float:
        """The first moment of speech at or after `time_s`."""
        starts_s = (start_s for start_s, end_s in self.speech_s if time_s < end_s - 2 * _PADDING_S)
        return max(time_s, next(starts_s, time_s))


def find_passages(video: Path, spool: IO[bytes], timeout_s: float) -> list[Passage]:
    """Also writes the video's sound to the empty file `spool`, so that it need not be in memory."""
    with closing(watchdog.read_sound(video, timeout_s)) as sound:
        stated_s = math.ceil(float(next(sound)))
        with progress(f"Reading the sound of {video.name}", stated_s, "s") as bar:
            for data in sound:
                spool.write(data)
                bar.update(min(spool.tell() // (2 * AUDIO_RATE), stated_s) - bar.n)
    if not (count := spool.tell() // 2):
        return []
    spool.seek(0)
    detector, to_spans = _silero()
    probabilities = []
    with progress(f"Finding speech in {video.name}", math.ceil(count / AUDIO_RATE), "s") as bar:
        while block := spool.read(_BLOCK_BYTES):
            samples = np.frombuffer(block, np.int16)
            silent = np.zeros(math.ceil(len(samples) / _FRAME_SAMPLES), np.float32)
            probabilities.append(
                detector.audio_forward(as_floats(samples)) if samples.any() else silent
            )
            bar.update(math.ceil(len(block) / 2 / AUDIO_RATE))
    found = to_spans(
        np.concatenate(probabilities),
        max_speech_duration_s=MAX_PASSAGE_S,
        min_silence_duration_ms=300,
        speech_pad_ms=round(1000 * _PADDING_S),
        audio_length_samples=count,
    )
    return list(passages((span["start"] / AUDIO_RATE, span["end"] / AUDIO_RATE) for span in found))


def passages(speech_s: Iterable[Span]) -> Iterator[Passage]:
    joined: list[Span] = []
    for start_s, end_s in speech_s:
        if joined and (
            start_s - joined[-1][1] > _MAX_PAUSE_S or end_s - joined[0][0] > MAX_PASSAGE_S
        ):
            yield Passage(tuple(joined))
            joined = []
        joined.append((start_s, end_s))
    if joined:
        yield Passage(tuple(joined))


def as_floats(samples: Samples) -> NDArray[np.float32]:
    return samples.astype(np.float32) / np.float32(2**15)


@cache
def _silero() -> tuple[Any, Any]:
    """The detector, and the function that turns its probabilities into spans."""
    import torch

    telemetry.switch_off()
    threads = torch.get_num_threads()
    from silero_vad import get_speech_timestamps_from_probs, load_silero_vad

    torch.set_num_threads(threads)  # Importing it leaves the whole process with one.
    return load_silero_vad(sequence=True), get_speech_timestamps_from_probs
