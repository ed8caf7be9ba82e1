"""Opens videos, searches them, and serves the pixels of their frames."""

import copy
import io
import logging
import math
import random
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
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
from reelseek.components.video.selection import Candidates, select
from reelseek.components.video.subtitles import Cue, read_subtitles
from reelseek.components.video.timeline import (
    MAX_SIDE,
    TOLERANCE_S,
    evenly,
    evenly_in_time,
    is_even,
    on_screen,
)

logger = logging.getLogger(__name__)
MAX_COUNT = 4096
_VIDEOS_IN_MEMORY = 64


class EmptyWindow(ReelseekError):
    """The times asked for lie outside the video, or end before they start."""


class VideoLibrary:
    """A `FrameSource` for every video that it has opened."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._root = cache_root()
        self.embedder = Embedder(self._root, settings.encoder)
        name = settings.encoder.clip_encoder
        self._plugin = ClipEmbedder(self._root, settings.encoder, name) if name else None
        self.clip_texts = self._plugin or self.embedder
        """Embeds text in the space of the clips."""
        self._paths: dict[str, Path] = {}
        self._failures: dict[tuple[str, Path], str] = {}
        self._grids = lru_cache(_VIDEOS_IN_MEMORY)(self._load_grid)
        self._embeddings = lru_cache(_VIDEOS_IN_MEMORY)(self._load_embeddings)
        self._clips = lru_cache(_VIDEOS_IN_MEMORY)(self._load_clips)
        self._cues = lru_cache(_VIDEOS_IN_MEMORY)(self._load_cues)
        self._unreadable: set[str] = set()

    def open(
        self, path: str | Path, subtitles: str | None = None, subtitle_offset_s: float = 0.0
    ) -> "Video":
        """Builds the video's grid, or finds it in the cache. A bad video raises `VideoError`."""
        video_id, path = content_id(path), Path(path).absolute()
        # Each question about a video that stalls the decoder would otherwise wait out the limit.
        if failure := self._failures.get((video_id, path)):
            raise VideoError(failure)
        try:
            grid = self._grids(video_id, path)
        except VideoError as error:
            self._failures[video_id, path] = str(error)
            raise
        if video_id not in self._paths:
            grid.warn_if_damaged()
            grid.warn_if_thinned()
        self._paths[video_id] = path
        video = Video(self, video_id, path, grid.duration_s, len(grid.native_times_s))
        if subtitles and subtitles not in self._unreadable:
            video.cues = self._cues(subtitles, subtitle_offset_s, grid.duration_s)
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
        return self._embeddings(video_id)

    def clips(self, video_id: str) -> ClipIndex:
        return self._clips(video_id)

    def _load_grid(self, video_id: str, path: Path) -> Grid:
        return Grid(self._root, video_id, path, self.settings.video)

    def _load_embeddings(self, video_id: str) -> Embeddings:
        # Read afresh, which rebuilds the grid in one pass if it was pruned since it was opened.
        return self.embedder.frames(self._load_grid(video_id, self._paths[video_id]))

    def _load_clips(self, video_id: str) -> ClipIndex:
        clips = cut(self.grid(video_id))
        if self._plugin:
            vectors = self._plugin.clips(self._load_grid(video_id, self._paths[video_id]))
        else:
            vectors = mean_vectors(clips, self.embeddings(video_id))
        return ClipIndex(np.array(list(clips)), vectors)

    def _load_cues(self, path: str, offset_s: float, duration_s: float) -> tuple[Cue, ...]:
        try:
            return tuple(cue for cue in read_subtitles(path, offset_s) if cue.start_s < duration_s)
        except ReelseekError as error:
            self._unreadable.add(path)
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
        return grid.frames(chosen) if on_grid else self.frames(chosen)

    def search(
        self,
        query: str | Sequence[str],
        start_s: float = 0.0,
        end_s: float | None = None,
        count: int = 8,
    ) -> tuple[Frame, ...]:
        """Up to `count` distinct grid frames that match the query, in time order.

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
            window = slice(max(window.start - 1, 0), window.stop + 1)
        if selector == "random":
            # Seeded by the request, so that no result depends on the order of the searches.
            rng = random.Random(f"{self.library.settings.seed} {self.id} {query} {window}")
            indices = grid.indices[window].tolist()
            return grid.frames(np.sort(rng.sample(indices, min(count, len(indices)))))
        embeddings = self.library.embeddings(self.id)
        rows = embeddings.rows[window]
        vectors = embeddings.vectors[rows[0] : rows[-1] + 1]
        candidates = Candidates(grid.times_s[window], vectors, rows - rows[0])
        best = max(map(self.library.embedder.query, queries), key=lambda q: (vectors @ q).max())
        chosen = select(selector, candidates, best, count)
        return grid.frames(grid.indices[window][chosen])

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


def _check_index(grid: Grid, index: int) -> None:
    if not 0 <= index < len(grid.native_times_s):
        last = len(grid.native_times_s) - 1
        raise EmptyWindow(f"There is no frame {index}: the video has frames 0 to {last}.")
