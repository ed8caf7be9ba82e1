"""A timed transcript of a video's speech. Only the passages with a voice in them reach a model."""

import html
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Protocol

import numpy as np

from reelseek.components.config.settings import Settings
from reelseek.components.policies.references import HOSTED
from reelseek.components.runtime.cache import cache_key
from reelseek.components.runtime.hashing import content_id
from reelseek.components.runtime.journal import Journal
from reelseek.components.runtime.progress import progress
from reelseek.components.tracks.store import cached_track, model_key
from reelseek.components.tracks.voice import Passage, Samples, find_passages
from reelseek.components.video.subtitles import Cue

_LONGEST_CUE_S = 10
_BETWEEN_SENTENCES = re.compile(r"(?<=\w\w\w[.!?]) |(?<=\u3002) ?(?=.)")


class Recognizer(Protocol):
    batch_size: int

    def language_of(self, clip: Samples) -> str | None:
        """What to pass to `recognize` for the recording that this clip is from."""

    def recognize(self, clips: Sequence[Samples], language: str | None) -> list[list[Cue]]:
        """Each clip's cues, timed from its start."""


@dataclass(frozen=True)
class _Transcribed:
    cues: tuple[Cue, ...]


class Transcriber:
    """Loads `speech.model` only when it meets speech that the cache lacks."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def transcript(self, path: str | Path) -> tuple[Cue, ...]:
        """Cues on a player's clock. There are none for a video without sound or speech."""
        video, speech = Path(path), self._settings.speech
        name = f"speech-{cache_key(model_key(speech.model), speech.language)}"
        return cached_track(video, content_id(video), name, Cue, partial(self._transcribe, video))

    @cached_property
    def _recognizer(self) -> Recognizer:
        if self._settings.speech.model.startswith(HOSTED):
            from reelseek.components.tracks.endpoint import HostedRecognizer

            return HostedRecognizer(self._settings)
        from reelseek.components.tracks.whisper import LocalWhisper

        return LocalWhisper(self._settings)

    def _transcribe(self, video: Path, journal_file: Path) -> list[Cue]:
        journal = Journal(journal_file, _Transcribed)
        with tempfile.TemporaryFile(dir=journal_file.parent) as spool:
            if not (passages := find_passages(video, spool, self._settings.video.timeout_s)):
                return []
            left = [each for each in passages if str(each.start_s) not in journal.done]
            # A passage of a word or two is too short to tell its language by.
            longest = max(passages, key=lambda passage: passage.end_s - passage.start_s)
            language = self._recognizer.language_of(longest.samples(spool))
            size, label = self._recognizer.batch_size, f"Transcribing {video.name}"
            with progress(label, len(passages), "passages", len(passages) - len(left)) as bar:
                for batch in (left[at : at + size] for at in range(0, len(left), size)):
                    heard = self._recognizer.recognize([p.samples(spool) for p in batch], language)
                    for passage, cues in zip(batch, heard, strict=True):
                        journal.add(str(passage.start_s), _Transcribed(placed(cues, passage)))
                    bar.update(len(batch))
        return [cue for passage in passages for cue in journal.done[str(passage.start_s)].cues]


def placed(cues: Iterable[Cue], passage: Passage) -> tuple[Cue, ...]:
    """A passage's cues on the video's clock, each starting where the detector heard speech."""
    kept = []
    for cue in cues:
        start_s = passage.start_s + max(cue.start_s, 0)
        end_s = min(passage.start_s + cue.end_s, passage.end_s)
        # What a model places after the passage's end, it invented from the padding.
        if start_s < passage.end_s and re.search(r"\w", cue.text):
            whole = Cue(start_s, end_s if end_s > start_s else passage.end_s, cue.text)
            for part in _sentences(whole):
                spoken_s = passage.speech_from_s(part.start_s)
                start_s = spoken_s if spoken_s < part.end_s else part.start_s
                kept.append(Cue(round(start_s, 3), round(part.end_s, 3), part.text))
    return tuple(kept)


def _sentences(cue: Cue) -> Iterator[Cue]:
    """A long cue's sentences, which share its time by their lengths."""
    text = " ".join(cue.text.split())
    parts = _BETWEEN_SENTENCES.split(text) if cue.end_s - cue.start_s > _LONGEST_CUE_S else [text]
    written = np.cumsum([0, *map(len, parts)])
    times_s = np.interp(written, [0, written[-1]], [cue.start_s, cue.end_s]).tolist()
    return map(Cue, times_s, times_s[1:], parts)


def webvtt(cues: Iterable[Cue]) -> str:
    blocks = (
        f"\n{_stamp(cue.start_s)} --> {_stamp(cue.end_s)}\n{html.escape(cue.text, quote=False)}\n"
        for cue in cues
        if cue.text
    )
    return "WEBVTT\n" + "".join(blocks)


def _stamp(time_s: float) -> str:
    minutes, ms = divmod(round(time_s * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{ms / 1000:06.3f}"
