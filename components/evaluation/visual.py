"""How much the searched frames look like the true key frames, by SSIM at native resolution.

The official scorer passes (height, width, colour) to a convolution that expects (colour, height,
width), so its window slides over width and colour. `corrected` slides over height and width.
"""

import logging
import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

from reelseek.components.errors import VideoError, first_few
from reelseek.components.runtime.hashing import digest
from reelseek.components.runtime.journal import Journal
from reelseek.components.runtime.progress import counted
from reelseek.components.types import Episode, Frame, Sample
from reelseek.components.video.library import EmptyWindow, Video, VideoLibrary

Pixels = NDArray[np.float32]
FORMS = ("official", "corrected")
_C1, _C2 = 1e-4, 9e-4
_MOST_THREADS = 8  # Each holds about a dozen float copies of a frame.
logger = logging.getLogger(__name__)


def _blur(values: Pixels, axis: int) -> Pixels:
    blurred: Pixels = gaussian_filter1d(values, 1.5, axis, mode="constant", radius=5)
    return blurred


_ACROSS_COLOURS = _blur(np.eye(3, dtype=np.float32), 1)


def _local_means(values: Pixels) -> tuple[Pixels, Pixels]:
    """Gaussian local means of [H, W, 3] values, under the official and the corrected window."""
    across = _blur(values, 1)
    return (across.reshape(-1, 3) @ _ACROSS_COLOURS).reshape(across.shape), _blur(across, 0)


class SsimImage:
    """An RGB image, with the statistics that every comparison of it needs."""

    def __init__(self, image: Any) -> None:
        self.pixels: Pixels = np.asarray(image, np.float32) / np.float32(255)
        self.means = _local_means(self.pixels)
        squares = _local_means(self.pixels**2)
        self.variances = [
            square - mean**2 for square, mean in zip(squares, self.means, strict=True)
        ]


def ssim(one: SsimImage, other: SsimImage) -> list[float]:
    """The official and the corrected SSIM."""
    scores = []
    for form, product in enumerate(_local_means(one.pixels * other.pixels)):
        first, second = one.means[form], other.means[form]
        joint = first * second
        above = (2 * joint + _C1) * (2 * (product - joint) + _C2)
        below = (first**2 + second**2 + _C1) * (one.variances[form] + other.variances[form] + _C2)
        scores.append(float((above / below).mean(dtype=np.float64)))
    return scores


@dataclass(frozen=True)
class VisualScores:
    """One question's scores, in each of `FORMS`."""

    precision: tuple[float, ...]
    recall: tuple[float, ...]


def visual_scores(searched: Iterable[Any], truth: Iterable[Any]) -> VisualScores:
    """SSIM precision and recall of the searched RGB images against the true key frames."""

    def row(image: Any) -> list[list[float]]:
        picture = SsimImage(image)
        return [ssim(picture, true) for true in pictures]

    with ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1)) as pool:
        pictures = list(pool.map(SsimImage, truth))
        scores = np.array(list(pool.map(row, searched)))
    return VisualScores(
        tuple(scores.max(1).mean(0).tolist()), tuple(scores.max(0).mean(0).tolist())
    )


def score_visual(
    samples: Sequence[Sample], episodes: Sequence[Episode], library: VideoLibrary, journal: Path
) -> dict[str, Any] | None:
    """Visual precision, recall and F1 of the questions with key frames and a search, if any."""
    runs = [
        (sample, sorted(set(episode.searched), key=lambda frame: frame.index))
        for sample, episode in zip(samples, episodes, strict=True)
        if (sample.key_frames or sample.key_times_s) and episode.searched and not episode.error
    ]
    saved, rows, failed = Journal(journal, VisualScores), [], []
    for sample, searched in counted("Comparing frames", runs, "questions"):
        key = digest([sample.key_frames, sample.key_times_s, list(map(vars, searched))])
        try:
            if key not in saved.done:
                saved.add(key, _compare(library.open(sample.video), sample, searched))
            rows.append(saved.done[key])
        except (VideoError, EmptyWindow) as error:
            failed.append(f"{sample.id} ({error})")
    if failed:
        logger.warning(
            "Left out of the visual scores; correct the key frames: %s.", first_few(failed)
        )
    if not rows:
        return None
    figures: dict[str, Any] = {"total": len(rows)}
    for place, form in enumerate(FORMS):
        precision = fmean(row.precision[place] for row in rows)
        recall = fmean(row.recall[place] for row in rows)
        f1 = 2 * precision * recall / (precision + recall) if min(precision, recall) > 0 else 0.0
        figures[form] = {"precision": precision, "recall": recall, "f1": f1}
    return figures


def _compare(video: Video, sample: Sample, searched: Sequence[Frame]) -> VisualScores:
    times_s = sample.key_times_s
    truth = video.frames_at(times_s) if times_s else video.frames(sample.key_frames)
    return visual_scores(
        (video.image(frame, full_size=True) for frame in searched),
        (video.image(frame, full_size=True) for frame in dict.fromkeys(truth)),
    )
