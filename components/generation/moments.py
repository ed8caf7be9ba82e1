"""The stretches of a video that questions are written about."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from reelseek.components.runtime.cache import cache_key
from reelseek.components.runtime.progress import progress
from reelseek.components.tracks.shots import Shot, find_shots
from reelseek.components.types import Frame, Span
from reelseek.components.video.grid import load_array, save_array
from reelseek.components.video.library import Video
from reelseek.components.video.selection import Vectors
from reelseek.components.video.subtitles import Cue

MAX_EVIDENCE_S = 60.0
"""What is on screen for longer is no moment: any frame would answer for it."""
_MIN_EVIDENCE_S = 1.0
_SAME_SCENE = 0.93
"""The cosine from which two shots count as one scene."""
_SAME_SETTING = 0.8
"""Scenes of one room have a cosine of 0.84 or more, and unrelated scenes up to 0.76."""
_PASSAGE_S = 12.0
_PAUSE_S = 2.0
_MIN_PASSAGE_CHARACTERS = 24


@dataclass(frozen=True, eq=False)
class Moment:
    """A scene, with every span in which it is on screen, or a passage of speech."""

    spans: tuple[Span, ...]
    frame: Frame | None = None
    vector: Vectors | None = None
    """The embedding of `frame`. Only a scene has the two."""
    speech: str = ""

    @property
    def start_s(self) -> float:
        return self.spans[0][0]

    def frames(self, video: Video, count: int) -> tuple[tuple[Frame, ...], tuple[Frame, ...]]:
        """Up to `count` frames to write from, and as many others to check against."""
        start_s, end_s = max(self.spans, key=lambda span: span[1] - span[0])
        spread = video.uniform(2 * count + 2, start_s, end_s)
        spread = spread[1:-1] or spread[:1]  # A frame at the edge may belong to the next shot.
        if count == 1 and (key := self.frame):
            return (key,), (max(spread, key=lambda frame: abs(frame.time_s - key.time_s)),)
        return spread[::2], spread[1::2] or spread

    def resembles(self, other: "Moment") -> bool:
        """Whether the two are one moment, or scenes in the same setting."""
        if self.vector is None or other.vector is None:
            return self is other
        return bool(self.vector @ other.vector >= _SAME_SETTING)


def joined(spans: Iterable[Span]) -> tuple[Span, ...]:
    """In time order, with those that touch or overlap as one."""
    merged: list[Span] = []
    for start_s, end_s in sorted(spans):
        if merged and start_s <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end_s)
        else:
            merged.append((start_s, end_s))
    return tuple(merged)


def length_s(spans: Iterable[Span]) -> float:
    return sum(end_s - start_s for start_s, end_s in spans)


def scenes(video: Video, cache: Path) -> list[Moment]:
    """The shots, with those that look alike as one. `cache` is a folder for this video."""
    shots = find_shots(video)
    vectors = _embedded(video, shots, cache)
    groups: dict[int, list[Span]] = {}
    for at in sorted(range(len(shots)), key=lambda at: shots[at].start_s - shots[at].end_s):
        leaders = list(groups)
        cosines = vectors[leaders] @ vectors[at]
        leader = leaders[cosines.argmax()] if leaders and cosines.max() >= _SAME_SCENE else at
        groups.setdefault(leader, []).append((shots[at].start_s, shots[at].end_s))
    found = (Moment(joined(spans), shots[at].frame, vectors[at]) for at, spans in groups.items())
    return sorted(found, key=lambda moment: moment.start_s)


def _embedded(video: Video, shots: Sequence[Shot], cache: Path) -> Vectors:
    embedder, size = video.library.embedder, video.library.settings.encoder.batch_size
    batches = []
    with progress(f"Comparing the shots of {video.path.name}", len(shots), "shots") as bar:
        for at in range(0, len(shots), size):
            frames = [shot.frame for shot in shots[at : at + size]]
            path = cache / f"{cache_key(embedder.key, [frame.index for frame in frames])}.npy"
            if (vectors := load_array(path)) is None:
                save_array(path, vectors := embedder.encoder.images(list(map(video.image, frames))))
            batches.append(vectors)
            bar.update(len(frames))
    return np.concatenate(batches)


def passages(cues: Sequence[Cue], duration_s: float) -> list[Moment]:
    """Runs of speech of a few seconds each. A cue is never split."""
    runs: list[list[Cue]] = []
    for cue in (cue for cue in cues if cue.start_s < min(cue.end_s, duration_s)):
        run = runs[-1] if runs else []
        if (
            run
            and cue.end_s - run[0].start_s <= _PASSAGE_S
            and cue.start_s - run[-1].end_s <= _PAUSE_S
        ):
            run.append(cue)
        else:
            runs.append([cue])
    return [
        Moment(
            ((run[0].start_s, min(max(cue.end_s for cue in run), duration_s)),),
            speech=" ".join(cue.text for cue in run),
        )
        for run in runs
    ]


def chosen(moments: Sequence[Moment], count: int) -> list[Moment]:
    """Up to `count`, in time order. Where there are enough, a third of them are speech.

    Scenes are picked to look as different as they can, and passages to lie far apart. A larger
    count keeps what a smaller one chose.
    """
    usable = [m for m in moments if _MIN_EVIDENCE_S <= length_s(m.spans) <= MAX_EVIDENCE_S]
    seen = [moment for moment in usable if not moment.speech]
    heard = [moment for moment in usable if len(moment.speech) >= _MIN_PASSAGE_CHARACTERS]
    of_speech = min(len(heard), max(count // 3, count - len(seen)))
    picked = [seen[at] for at in _spread([m.vector for m in seen], count - of_speech)]
    picked += [heard[at] for at in _spread([[m.start_s] for m in heard], of_speech)]
    return sorted(picked, key=lambda moment: moment.start_s)


def _spread(points: Sequence[object], count: int) -> list[int]:
    """Farthest-point sampling, from the first point."""
    places, picked = np.array(points, np.float32), list[int]()
    distances = np.full(len(places), np.inf)
    for _ in range(min(count, len(places))):
        picked.append(at := int(distances.argmax()))
        distances = np.minimum(distances, np.linalg.norm(places - places[at], axis=1))
        distances[at] = -1
    return picked
