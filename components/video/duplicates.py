"""Tells when a frame is so like an earlier one that they can share an embedding."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Thumbnail = NDArray[np.int16]
"""A picture's mean colour in each of 56 x 56 cells."""

# A cell covers 4 x 4 pixels of a 224-pixel encoder's input: wide enough to average compression
# noise away, and narrow enough that any object the encoder could see fills much of one.
_CELLS = (56, 56)
_MAX_CELL_CHANGE = 14
_MAX_MEAN_CHANGE = 2.5
_MAX_FLICKER_AREA = 0.01
_FLICKER_BURST = 16
_FLICKER_PERIOD_S = 30.0


def thumbnail(picture: Image.Image) -> Thumbnail:
    return np.asarray(picture.resize(_CELLS, Image.Resampling.BOX), np.int16)


class ChangeDetector:
    """Compares each frame with the last one that counted as new, so slow changes add up.

    With `ignore_flicker`, a spot of under 1% of the picture that never rests, such as a camera's
    clock, counts 16 times and then once in 30 s. Only new frames alter the detector's state, so
    replaying them restores it.
    """

    def __init__(self, ignore_flicker: bool = False) -> None:
        self._anchor: Thumbnail | None = None
        self._ignore_flicker = ignore_flicker
        self._busy_until_s = np.zeros(_CELLS)
        """A leaky bucket for each cell: the time at which its recent changes are paid off."""

    def is_new(self, picture: Image.Image, time_s: float = 0.0) -> bool:
        return self.has_changed(thumbnail(picture), time_s)

    def has_changed(self, cells: Thumbnail, time_s: float) -> bool:
        if self._anchor is not None:
            change = np.abs(cells - self._anchor)
            if change.mean() <= _MAX_MEAN_CHANGE and not self._counts(change, time_s):
                return False
        self._anchor = cells
        return True

    def _counts(self, change: Thumbnail, time_s: float) -> bool:
        if change.max() <= _MAX_CELL_CHANGE:
            return False
        changed = change.max(axis=2) > _MAX_CELL_CHANGE
        if not self._ignore_flicker or changed.mean() > _MAX_FLICKER_AREA:
            return True
        owed_s = np.maximum(self._busy_until_s[changed] - time_s, 0) + _FLICKER_PERIOD_S
        most_s = _FLICKER_BURST * _FLICKER_PERIOD_S
        if owed_s.min() > most_s:
            return False
        self._busy_until_s[changed] = time_s + np.minimum(owed_s, most_s)
        return True
