"""Searches videos by their text: the captions of their shots, or the lines of their speech."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from reelseek.components.tracks.captions import Captioner
from reelseek.components.tracks.sentences import SentenceEmbedder
from reelseek.components.tracks.speech import Transcriber
from reelseek.components.types import Frame
from reelseek.components.video.library import Video, VideoLibrary
from reelseek.components.video.subtitles import Cue

Queries = Sequence[str]
"""Descriptions, any one of which makes a match."""


@dataclass(frozen=True)
class Match:
    video: Video
    cue: Cue
    frame: Frame
    """A frame from the cue's time, whose `score` is the match's."""


def captions_of(video: Video) -> tuple[Cue, ...]:
    """The captions of the shots in the video's window. They are made now if they are not cached."""
    return _in_window(_models(video.library)[0].captions(video), video)


def matching_shots(videos: Sequence[Video], queries: Queries, count: int) -> list[Match]:
    """The best shots, best first, each with the frame of it that matches best.

    A score is the sum of two standard scores: of the caption's cosine among all the captions, and
    of the frame's among all the frames.
    """
    shots: list[tuple[Video, Cue, int]] = []
    of_captions, of_frames, of_best = [], [], []
    for video in videos:
        cues, scores = _models(video.library)[0].captions(video), video.scores(queries)
        cosines = text_cosines(video, cues, queries)
        shot_of = np.searchsorted([cue.start_s for cue in cues], scores.times_s, "right") - 1
        numbers, firsts = np.unique(shot_of, return_index=True)
        for number, first, stop in zip(numbers, firsts, [*firsts[1:], None], strict=False):
            best = first + scores.cosines[first:stop].argmax()
            shots.append((video, cues[number], int(scores.indices[best])))
            of_captions.append(cosines[number])
            of_best.append(scores.cosines[best])
        of_frames.append(scores.cosines)
    if not shots:
        return []
    total = _standard(of_captions, of_captions) + _standard(of_best, np.concatenate(of_frames))
    order: list[int] = np.argsort(-total, kind="stable")[:count].tolist()
    return [_match(*shots[at], total[at]) for at in order]


def matching_lines(videos: Sequence[Video], queries: Queries, count: int) -> list[Match]:
    """The best lines of the videos' transcripts, best first. A score is a cosine."""
    lines: list[tuple[Video, Cue, float]] = []
    for video in videos:
        cues = _models(video.library)[1].transcript(video.path)
        inside = set(_in_window(cues, video))
        scored = zip(cues, text_cosines(video, cues, queries), strict=True)
        lines += ((video, cue, cosine) for cue, cosine in scored if cue in inside)
    return [
        _match(video, cue, _middle_frame(video, cue).index, cosine)
        for video, cue, cosine in sorted(lines, key=lambda line: -line[2])[:count]
    ]


def text_cosines(video: Video, cues: Sequence[Cue], queries: Queries) -> list[float]:
    """Each cue's highest cosine with any of the queries."""
    if not cues:
        return []
    embedder = _models(video.library)[2]
    vectors = embedder.lines([cue.text for cue in cues], video.id)
    return list(map(float, np.max([vectors @ embedder.query(query) for query in queries], axis=0)))


@lru_cache(maxsize=1)
def _models(library: VideoLibrary) -> tuple[Captioner, Transcriber, SentenceEmbedder]:
    """Searches through one library share them. Each loads its weights when it first needs them."""
    return Captioner(library), Transcriber(library.settings), SentenceEmbedder(library.settings)


def _in_window(cues: Sequence[Cue], video: Video) -> tuple[Cue, ...]:
    start_s, end_s = video.window_s
    return tuple(cue for cue in cues if cue.start_s <= end_s and cue.end_s > start_s)


def _middle_frame(video: Video, cue: Cue) -> Frame:
    return video.frames_at([np.clip((cue.start_s + cue.end_s) / 2, *video.window_s)])[0]


def _match(video: Video, cue: Cue, index: int, score: float) -> Match:
    return Match(video, cue, replace(video.frames([index])[0], score=round(float(score), 4)))


def _standard(values: ArrayLike, among: ArrayLike) -> NDArray[np.float64]:
    sample = np.asarray(among, np.float64)
    mean, spread = float(sample.mean()), max(float(sample.std()), 1e-6)
    return (np.asarray(values, np.float64) - mean) / spread
