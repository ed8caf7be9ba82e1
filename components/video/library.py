"""Opens videos, searches them, and serves the pixels of their frames."""

import copy
import io
import logging
import math
import os
import random
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from cachetools import LRUCache, TTLCache, cached
from PIL import Image

from reelseek.components.config.settings import Settings
from reelseek.components.errors import ReelseekError, VideoError
from reelseek.components.runtime.cache import cache_root
from reelseek.components.runtime.hashing import content_id
from reelseek.components.types import Frame
from reelseek.components.video.clip_encoders import ClipEmbedder
from reelseek.components.video.clip_index import ClipIndex, cut, mean_vectors
from reelseek.components.video.embeddings import Embedder, Embeddings
from reelseek.components.video.grid import Grid
from reelseek.components.video.selection import Candidates, Vectors, select
from reelseek.components.video.subtitles import Cue, read_subtitles
from reelseek.components.video.timeline import (
    MAX_SIDE,
    TOLERANCE_S,
    Indices,
    Times,
    evenly,
    evenly_in_time,
    is_even,
    on_screen,
)

logger = logging.getLogger(__name__)
MAX_COUNT = 4096
_VIDEOS_IN_MEMORY = 64
_FRAMES_WEIGHING_A_VIDEO = 100_000
"""A long video's list of frames takes memory, so it counts as several."""
_MAX_FINE_RUNS = 32
"""A window with no more distinct pictures than this has them all embedded."""


class EmptyWindow(ReelseekError):
    """The times asked for lie outside the video, or end before they start."""


@dataclass(frozen=True)
class Scores:
    """How well each grid frame of a window matches a query, in time order."""

    indices: Indices
    """Native frame numbers."""
    times_s: Times
    cosines: Vectors
    rows: Indices
    """Each frame's row of `vectors`. They start at 0, and like frames in a row share one."""
    vectors: Vectors
    embedded: Indices
    """For each row, the place in these arrays of the frame that was embedded, or the nearest."""


def _memoized(load: Any, weigh: Callable[[Any], int] | None = None) -> Any:
    """Threads that ask for the same value wait for one load, and hold up no others."""
    return cached(LRUCache(_VIDEOS_IN_MEMORY, weigh), condition=threading.Condition())(load)


def _weight(grid: Grid) -> int:
    return min(1 + len(grid.native_times_s) // _FRAMES_WEIGHING_A_VIDEO, _VIDEOS_IN_MEMORY)


class VideoLibrary:
    """A `FrameSource` for every video that it has opened. Threads may share it, and its videos."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._root = cache_root()
        self.embedder = Embedder(self._root, settings.encoder)
        name = settings.encoder.clip_encoder
        self._plugin = ClipEmbedder(self._root, settings.encoder, name) if name else None
        self.clip_texts = self._plugin or self.embedder
        """Embeds text in the space of the clips."""
        self._paths: dict[str, Path] = {}
        self._failures: TTLCache[tuple[str, Path], str] = TTLCache(
            4096, ttl=2 * settings.video.timeout_s
        )
        self._failures_lock = threading.Lock()
        self._grids: Callable[[str, Path], Grid] = _memoized(self._load_grid, _weight)
        self._embeddings: Callable[[str], Embeddings] = _memoized(self._load_embeddings)
        self._clips: Callable[[str], ClipIndex] = _memoized(self._load_clips)
        self._cues: Callable[[str, int, float, float], tuple[Cue, ...]] = _memoized(self._load_cues)
        self._unreadable: set[tuple[str, int]] = set()

    def open(
        self, path: str | Path, subtitles: str | None = None, subtitle_offset_s: float = 0.0
    ) -> "Video":
        """Builds the video's grid, or finds it in the cache. A bad video raises `VideoError`."""
        video_id, path = content_id(path), Path(path).absolute()
        grid = self._grids(video_id, path)
        grid.note_use()
        if video_id not in self._paths:
            grid.warn_if_damaged()
            grid.warn_if_thinned()
        self._paths[video_id] = path
        video = Video(self, video_id, path, grid.duration_s, len(grid.native_times_s))
        if subtitles:
            changed = Path(subtitles).stat().st_ctime_ns if os.access(subtitles, os.F_OK) else 0
            if (subtitles, changed) not in self._unreadable:
                video.cues = self._cues(subtitles, changed, subtitle_offset_s, grid.duration_s)
        return video

    def jpeg(self, frame: Frame, full_size: bool = False) -> bytes:
        grid = self.grid(frame.video_id)
        _check_index(grid, frame.index)
        return grid.jpeg(frame.index, MAX_SIDE**2 if full_size else None)

    def image(self, frame: Frame, full_size: bool = False) -> Image.Image:
        return Image.open(io.BytesIO(self.jpeg(frame, full_size))).convert("RGB")

    def grid(self, video_id: str) -> Grid:
        if video_id not in self._paths:
            raise ReelseekError(f"The video with content hash {video_id} has not been opened.")
        return self._grids(video_id, self._paths[video_id])

    def embeddings(self, video_id: str) -> Embeddings:
        """The first pass over the whole video, which no search alters."""
        return self._embeddings(video_id)

    def clips(self, video_id: str) -> ClipIndex:
        return self._clips(video_id)

    def _load_grid(self, video_id: str, path: Path) -> Grid:
        # Each question about a video that stalls the decoder would otherwise wait out the limit.
        # A stall may be the disk's fault, so the video is tried again after a while.
        with self._failures_lock:
            if failure := self._failures.get((video_id, path)):
                raise VideoError(failure)
        encoder = self.settings.encoder
        keep_all = not encoder.reuse_duplicates or bool(encoder.clip_encoder)
        try:
            return Grid(self._root, video_id, path, self.settings.video, keep_all)
        except VideoError as error:
            with self._failures_lock:
                self._failures[video_id, path] = str(error)
            raise

    def _cached_grid(self, video_id: str) -> Grid:
        """Rebuilds the grid, in one pass, if it was pruned since it was opened."""
        grid = self.grid(video_id)
        return grid if grid.is_cached else self._load_grid(video_id, grid.path)

    def _load_embeddings(self, video_id: str) -> Embeddings:
        return self.embedder.frames(self._cached_grid(video_id))

    def _load_clips(self, video_id: str) -> ClipIndex:
        clips = cut(self.grid(video_id))
        if self._plugin:
            vectors = self._plugin.clips(self._cached_grid(video_id))
        else:
            vectors = mean_vectors(clips, self.embeddings(video_id))
        return ClipIndex(np.array(list(clips)), vectors)

    def _load_cues(
        self, path: str, changed: int, offset_s: float, duration_s: float
    ) -> tuple[Cue, ...]:
        try:
            return tuple(cue for cue in read_subtitles(path, offset_s) if cue.start_s < duration_s)
        except ReelseekError as error:
            self._unreadable.add((path, changed))
            logger.warning("%s Going on without them.", error)
            return ()


class Video:
    """A handle that holds no file open. Times are those on a player's clock."""

    def __init__(
        self, library: VideoLibrary, video_id: str, path: Path, duration_s: float, frame_count: int
    ) -> None:
        self.library = library
        self.id, self.path = video_id, path
        self.duration_s, self.frame_count = duration_s, frame_count
        self.cues: tuple[Cue, ...] = ()
        """Its subtitles, if it was opened with any."""
        self.window_s = 0.0, duration_s
        """The times that its searches keep to."""

    def __repr__(self) -> str:
        return f"Video({str(self.path)!r}, duration_s={self.duration_s})"

    def within(self, start_s: float, end_s: float | None) -> "Video":
        """A handle whose searches and subtitles keep to a window. Times are unchanged."""
        part = copy.copy(self)
        part.window_s = start_s, end_s = self._checked(start_s, end_s, 0)
        part.cues = tuple(c for c in self.cues if c.start_s <= end_s and c.end_s >= start_s)
        return part

    def grid_window(self) -> slice:
        """The grid positions of the frames that are on screen in `window_s`."""
        grid = self.library.grid(self.id)
        whole = self.window_s == (0.0, self.duration_s)
        return slice(0, len(grid.times_s)) if whole else _shown(grid, *self.window_s)

    def in_window(self, frame: Frame) -> bool:
        """Whether the frame is on screen at some time in `window_s`."""
        if self.window_s == (0.0, self.duration_s):
            return True
        first, last = on_screen(self.library.grid(self.id).native_times_s, np.array(self.window_s))
        return bool(first <= frame.index <= last)

    def embed(self) -> None:
        """Embeds the grid, and clips that have their own encoder, ahead of the first search."""
        self.library.embeddings(self.id)
        if self.library.settings.encoder.clip_encoder:
            self.library.clips(self.id)

    def uniform(
        self, count: int, start_s: float = 0.0, end_s: float | None = None
    ) -> tuple[Frame, ...]:
        """Frames evenly spaced in time, from the grid unless it has too few in the window."""
        grid = self.library.grid(self.id)
        start_s, end_s = self._checked(start_s, end_s, count)
        if not count:
            return ()
        indices = grid.indices[_shown(grid, start_s, end_s)]
        on_grid, even = len(indices) >= count, grid.is_even
        if not on_grid:
            native = _shown(grid, start_s, end_s, native=True)
            indices = np.arange(native.start, native.stop)
            even = is_even(grid.native_times_s, self.duration_s)
        if not len(indices):
            return self.frames_at([start_s])
        if even:
            chosen = indices[evenly(len(indices), count)]
        else:
            chosen = indices[evenly_in_time(grid.native_times_s[indices], start_s, end_s, count)]
        return (
            grid.frames_on_grid(grid.indices.searchsorted(chosen))
            if on_grid
            else self.frames(chosen)
        )

    def search(
        self,
        query: str | Sequence[str],
        start_s: float = 0.0,
        end_s: float | None = None,
        count: int = 8,
    ) -> tuple[Frame, ...]:
        """Up to `count` distinct grid frames that match the query, in time order, with scores.

        Of several queries, it takes the one that some frame in the window matches best.
        """
        queries = [query] if isinstance(query, str) else list(query)
        query = " | ".join(queries)
        selector = self.library.settings.search.selector
        if not query.strip() or selector == "uniform" or not count:
            return self.uniform(count, start_s, end_s)
        grid = self.library.grid(self.id)
        start_s, end_s = self._checked(start_s, end_s, count)
        window = _shown(grid, start_s, end_s)
        if window.start == window.stop:
            # A thinned grid can lack a held frame, and its neighbours may be minutes away.
            if grid.frames(on_screen(grid.native_times_s, np.array([start_s])))[0].until_s:
                return self.uniform(count, start_s, end_s)
            window = _widened(window)
        if selector == "random":
            # Seeded by the request, so that no result depends on the order of the searches.
            rng = random.Random(f"{self.library.settings.seed} {self.id} {query} {window}")
            positions = range(len(grid.indices))[window]
            return grid.frames_on_grid(np.sort(rng.sample(positions, min(count, len(positions)))))
        embeddings = self._embeddings(window, at_least=count)
        vectors, exact = embeddings.vectors, np.flatnonzero(embeddings.is_exact)
        # A frame at the window's edge may take its vector from one outside it.
        rows = embeddings.rows[exact]
        vectors, rows = vectors[rows[0] : rows[-1] + 1], rows - rows[0]
        candidates = Candidates(grid.times_s[window][exact], vectors, rows)
        best = max(map(self.library.embedder.query, queries), key=lambda q: (vectors @ q).max())
        chosen = select(selector, candidates, best, count)
        frames = grid.frames_on_grid(window.start + exact[chosen])
        cosines = _cosines(vectors[rows[chosen]], best).tolist()
        return tuple(replace(f, score=round(c, 6)) for f, c in zip(frames, cosines, strict=True))

    def scores(
        self,
        query: str | Sequence[str],
        start_s: float = 0.0,
        end_s: float | None = None,
        fine: bool = False,
    ) -> Scores:
        """Every grid frame's cosine with the query, or the highest with any of several.

        A frame that the first pass skipped has the score of a neighbour under 2 s away, unless
        the window is narrow or `fine` is set, in which case it is embedded.
        """
        grid = self.library.grid(self.id)
        window = _shown(grid, *self._checked(start_s, end_s, 0))
        window = _widened(window) if window.start == window.stop else window
        embeddings = self._embeddings(window, at_least=len(grid.indices) if fine else 0)
        rows, queries = embeddings.rows, [query] if isinstance(query, str) else query
        texts = map(self.library.embedder.query, queries)
        cosines = np.max([_cosines(embeddings.vectors, text) for text in texts], axis=0)[rows]
        embedded = np.clip(embeddings.positions - window.start, 0, len(rows) - 1)
        indices, times_s = grid.indices[window], grid.times_s[window]
        return Scores(indices, times_s, cosines, rows, embeddings.vectors, embedded)

    def _embeddings(self, window: slice, at_least: int) -> Embeddings:
        """The window's, with every run embedded if they are few or too few frames are exact.

        The choice rests on the first pass alone, so no result depends on earlier searches.
        """
        coarse = self.library.embeddings(self.id).within(window)
        exact = np.count_nonzero(coarse.is_exact)
        runs = 1 + np.count_nonzero(np.diff(coarse.runs))
        if exact < len(coarse.rows) and (runs <= _MAX_FINE_RUNS or exact < at_least):
            return self.library.embedder.refined(self.library.grid(self.id), coarse)
        return coarse

    def frames(self, indices: Iterable[int]) -> tuple[Frame, ...]:
        """The frames with these native numbers, on the grid or off it, in the order given."""
        grid, numbers = self.library.grid(self.id), list(indices)
        for number in numbers:
            _check_index(grid, number)
        wanted = np.array(numbers, np.int64)
        grid.fetch(wanted)
        return grid.frames(wanted)

    def frames_at(self, times_s: Iterable[float]) -> tuple[Frame, ...]:
        """The frame on screen at each of these times."""
        moments_s = np.array(list(times_s), np.float64)
        for moment_s in moments_s:
            if not 0 <= moment_s <= self.duration_s:
                raise EmptyWindow(f"{moment_s:g} s is outside the video's {self.duration_s:g} s.")
        return self.frames(on_screen(self.library.grid(self.id).native_times_s, moments_s))

    def image(self, frame: Frame, full_size: bool = False) -> Image.Image:
        """The frame's pixels: upright, RGB, and within video.max_pixels unless `full_size`."""
        return self.library.image(frame, full_size)

    def _checked(self, start_s: float, end_s: float | None, count: int) -> tuple[float, float]:
        if not 0 <= count <= MAX_COUNT:
            raise ReelseekError(f"Ask for at most {MAX_COUNT} frames at a time, not {count}.")
        end_s = self.duration_s if end_s is None else end_s
        first_s, last_s = self.window_s
        clipped = max(start_s, first_s), min(end_s, last_s)
        if math.isnan(start_s) or math.isnan(end_s) or clipped[0] > clipped[1]:
            raise EmptyWindow(
                f"There are no frames from {start_s:g} s to {end_s:g} s. Give a start and then an "
                f"end between {first_s:g} and {last_s:g} s."
            )
        return clipped


def _shown(grid: Grid, start_s: float, end_s: float, native: bool = False) -> slice:
    """The grid positions, or `native` numbers, of the frames that start or are held in a window."""
    times_s = grid.native_times_s if native else grid.times_s
    first, stop = np.searchsorted(times_s, [start_s - TOLERANCE_S, end_s + TOLERANCE_S]).tolist()
    if first:
        before = np.array([first - 1]) if native else grid.indices[first - 1 : first]
        first -= bool(grid.held_until_s(before)[0] > start_s + TOLERANCE_S)
    return slice(first, stop)


def _widened(empty: slice) -> slice:
    """The grid positions on either side of a window that holds none."""
    return slice(max(empty.start - 1, 0), empty.stop + 1)


def _cosines(vectors: Vectors, query: Vectors) -> Vectors:
    """Under `einsum`, unlike BLAS, a row's product does not depend on the rows beside it."""
    cosines: Vectors = np.einsum("ij,j->i", vectors, query)
    return cosines


def _check_index(grid: Grid, index: int) -> None:
    if not 0 <= index < len(grid.native_times_s):
        last = len(grid.native_times_s) - 1
        raise EmptyWindow(f"There is no frame {index}: the video has frames 0 to {last}.")
