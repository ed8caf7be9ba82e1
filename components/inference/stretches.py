"""A window of a video, with each grid frame's embedding and its score for an event."""

import io
import math
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from reelseek.components.inference.event_scan import scale_odds
from reelseek.components.types import Frame, Span
from reelseek.components.video.cuts import SIZE, CutDetector
from reelseek.components.video.library import Video

_AROUND_S = 1.0
"""Half of the time that one embedding of the first pass may stand for, where the picture moves."""
_BARE = "an empty background"
_LEAST_BARENESS, _BARE_MARGIN = 0.045, 0.015
"""A frame is bare if its cosine with those words is this high, and this near its event score."""
_BARE_ODDS = 1 / 20
_MATCH, _STEP, _UNMATCHED_ODDS = 0.07, 0.012, 1 / 10
"""SigLIP's score for a plain match. Each `_STEP` below it divides a frame's odds by e."""


class VideoStretch:
    """It starts from the first pass of embeddings, and adds finer ones where a scan looks."""

    def __init__(self, video: Video, event: str, window_s: Span) -> None:
        self._video, self._event, self.window_s = video, event, window_s
        first_pass = video.scores(event, *window_s)
        self._indices, self.times_s = first_pass.indices, first_pass.times_s
        rows = first_pass.rows
        self.vectors, self.embedded = first_pass.vectors[rows], first_pass.embedded[rows]
        self.scores = first_pass.cosines.copy()
        self._refined = np.zeros(len(rows), bool)

    @cached_property
    def cuts(self) -> NDArray[np.bool_]:
        """Only stored frames are compared. The others repeat them, and would need decoding."""
        grid, detector = self._video.library.grid(self._video.id), CutDetector()
        stored = np.flatnonzero(np.isin(self._indices, grid.indices[grid.distinct]))
        for index in self._indices[stored].tolist():
            picture = Image.open(io.BytesIO(grid.jpeg(index)))
            picture.draft("RGB", SIZE)
            detector.add(picture.convert("RGB"))
        return np.isin(np.arange(len(self._indices)), stored[detector.cuts])

    def refine(self, position: int) -> bool:
        if self._refined[position]:
            return False
        time_s = float(self.times_s[position])
        around_s = (
            max(time_s - _AROUND_S, self.window_s[0]),
            min(time_s + _AROUND_S, self.window_s[1]),
        )
        self._refined[position] = True
        if around_s[0] > around_s[1]:  # A frame that has been held since before the window.
            return False
        fine = self._video.scores(self._event, *around_s, fine=True)
        known = np.isin(fine.indices, self._indices)
        places = np.searchsorted(self._indices, fine.indices).clip(max=len(self._indices) - 1)
        rows, at = fine.rows[known], places[known]
        self.vectors[at], self.embedded[at] = fine.vectors[rows], places[fine.embedded[rows]]
        self.scores[at], self._refined[at] = fine.cosines[known], True
        return True

    def discounted(self, position: int, probability: float) -> float:
        """The model's probability, at lower odds if the frame is bare or hardly matches the words.

        A small model sees whatever it is asked about in an empty road, and takes one thing for a
        similar one. Certainty is left as it is.
        """
        score = float(self.scores[position])
        bareness = float(self.vectors[position] @ self._video.library.embedder.query(_BARE))
        if bareness >= max(_LEAST_BARENESS, score - _BARE_MARGIN):
            odds = _BARE_ODDS
        else:
            odds = max(_UNMATCHED_ODDS, math.exp(min(score - _MATCH, 0) / _STEP))
        return scale_odds(probability, odds)

    def frames(self, positions: list[int]) -> tuple[Frame, ...]:
        return self._video.frames(self._indices[positions].tolist())

    def span_s(self, first: int, last: int) -> Span:
        """From halfway to the grid frame before these to halfway to the one after."""
        half_s = 0.5 / self._video.library.settings.video.fps
        start_s = self.times_s[first] - half_s if first else self.window_s[0]
        more = last + 1 < len(self.times_s)
        end_s = self.times_s[last + 1] - half_s if more else self.window_s[1]
        return round(max(float(start_s), self.window_s[0]), 3), round(float(end_s), 3)
