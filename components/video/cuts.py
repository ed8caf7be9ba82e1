"""Finds the cuts between consecutive frames of the grid, with PySceneDetect."""

import numpy as np
from PIL import Image

SIZE = (128, 72)
_RATIO = 2.0
"""PySceneDetect's default of 3 suits native frames. The grid's differ more within a shot."""


class CutDetector:
    def __init__(self) -> None:
        from scenedetect import AdaptiveDetector

        self._detector = AdaptiveDetector(_RATIO, min_scene_len=2, window_width=1)
        self._seen = 0
        self.cuts: list[int] = []
        """Which of the pictures, counted from zero, follow a cut."""

    def add(self, picture: Image.Image) -> None:
        from scenedetect import FrameTimecode

        bgr = np.asarray(picture.resize(SIZE, Image.Resampling.BOX))[..., ::-1].copy()
        found = self._detector.process_frame(FrameTimecode(self._seen, 1.0), bgr)
        self.cuts += (cut.frame_num for cut in found)
        self._seen += 1
