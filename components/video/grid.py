"""One video's cached frames: the search grid, and exact frames off it.

timeline.npy    every native frame's time
frames.bin      the grid's JPEGs, as records
grid.npy        their frame numbers and offsets; written last, so it marks a finished grid
exact/          JPEGs decoded on demand
"""

import json
import logging
import os
from collections.abc import Generator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reelseek.components.config import settings
from reelseek.components.errors import VideoError
from reelseek.components.runtime import files
from reelseek.components.runtime.cache import cache_key, locked, writing
from reelseek.components.runtime.hashing import content_id
from reelseek.components.runtime.progress import progress
from reelseek.components.video import record_files, timeline, watchdog
from reelseek.components.video.timeline import Indices, Times

logger = logging.getLogger(__name__)
_GRID_RULES = {"pyav": timeline.clock_grid, "decord": timeline.published_grid}
_FRAMES_A_FETCH = 512


def save_array(path: Path, array: NDArray[Any]) -> None:
    with files.atomic(path) as scratch:
        np.save(scratch, array)


def load_array(path: Path, mapped: bool = False) -> NDArray[Any] | None:
    """None if the file is missing or cut short, in which case it is built again."""
    try:
        return np.asarray(np.load(path, mmap_mode="r" if mapped else None))
    except (FileNotFoundError, NotADirectoryError, ValueError, EOFError):
        return None


class Grid:
    """Builds the grid unless the cache has it. It holds arrays, and no open file."""

    def __init__(self, root: Path, video_id: str, path: Path, config: settings.Video) -> None:
        self.root, self.video_id, self.path, self._config = root, video_id, path, config
        key = cache_key(config.decoder, config.fps, config.max_frames, config.max_pixels)
        self.folder = root / "videos" / video_id / key
        self._frames = self.folder / "frames.bin"
        self._source = self.folder.parent / "source.json"
        if not self._load():
            with writing(root), locked(root, video_id):
                if not self._load():
                    self._build()
        with suppress(OSError):
            os.utime(self._source)
        self.native_times_s: Times = np.ascontiguousarray(self._timeline["time_s"])
        self.times_s: Times = self.native_times_s[self.indices]
        self.duration_s = timeline.duration_s(self.native_times_s)

    def _load(self) -> bool:
        table, native = (load_array(self.folder / name) for name in ("grid.npy", "timeline.npy"))
        if table is None or native is None or record_files.read(self._frames, table[1, -1]) is None:
            return False
        self._timeline, self._offsets = native, table[1]
        self.indices: Indices = table[0]
        return True

    def _choose(self) -> tuple[Indices, bool]:
        config = self._config
        return _GRID_RULES[config.decoder](self._timeline["time_s"], config.fps, config.max_frames)

    def _build(self) -> None:
        self._timeline = watchdog.read_timeline(self.path, self._config.timeout_s)
        self._check_unchanged()
        self.indices, _ = self._choose()
        files.write_text(self._source, json.dumps({"path": str(self.path)}))
        offsets = record_files.recover(self._frames)
        jpegs = self._decode(self.indices[len(offsets) :], self._config.max_pixels)
        try:
            offsets += record_files.append(self._frames, jpegs)
        finally:
            jpegs.close()
            # However the work ended, frames of another video must not be left to resume from.
            if self._changed():
                self._frames.unlink()
        self._offsets = np.array(offsets)
        save_array(self.folder / "timeline.npy", self._timeline)
        save_array(self.folder / "grid.npy", np.stack([self.indices, self._offsets]))

    def warn_if_thinned(self) -> None:
        config = self._config
        if self.duration_s * config.fps + 2 > config.max_frames and self._choose()[1]:
            logger.warning(
                "%s: video.max_frames (%d) thins the search grid from %g to %.2g frames a second, "
                "so brief events can be missed. Raise it to %d to keep the full rate.",
                self.path,
                config.max_frames,
                config.fps,
                len(self.indices) / self.duration_s,
                self.duration_s * config.fps + 2,
            )

    def _decode(self, indices: Indices, pixels: int) -> Generator[bytes, None, None]:
        if not len(indices):
            return
        config = self._config
        jpegs = watchdog.read_jpegs(
            self.path, self._timeline, indices, config.decoder, pixels, config.timeout_s
        )
        with closing(jpegs), progress(f"Decoding {self.path.name}", len(indices), "frames") as bar:
            for jpeg in jpegs:
                yield jpeg
                bar.update()
        self._check_unchanged()

    def _changed(self) -> bool:
        return not self.path.is_file() or content_id(self.path) != self.video_id

    def _check_unchanged(self) -> None:
        if self._changed():
            raise VideoError(f"{self.path} changed or moved while in use. Open it again.")

    def jpeg(self, index: int, pixels: int | None = None) -> bytes:
        """The frame with this native number, no larger than `pixels` (default: as the grid)."""
        pixels = pixels or self._config.max_pixels
        if (data := self._cached(index, pixels)) is None:
            self._check_unchanged()
            (data,) = self._decode(np.array([index]), pixels)
            self._keep(index, pixels, data)
        return data

    def fetch(self, indices: Indices) -> None:
        """Decodes, in one pass, whichever of these frames the cache lacks."""
        pixels = self._config.max_pixels
        missing = [i for i in np.unique(indices).tolist() if self._cached(i, pixels) is None]
        for start in range(0, len(missing), _FRAMES_A_FETCH):
            part = missing[start : start + _FRAMES_A_FETCH]
            self._check_unchanged()
            # Nothing is kept until the file is known not to have changed meanwhile.
            for index, data in zip(part, list(self._decode(np.array(part), pixels)), strict=True):
                self._keep(index, pixels, data)

    def _exact(self, index: int, pixels: int) -> Path:
        return self.folder / "exact" / f"{index}-{pixels}.bin"

    def _cached(self, index: int, pixels: int) -> bytes | None:
        position = min(int(np.searchsorted(self.indices, index)), len(self.indices) - 1)
        on_grid = self.indices[position] == index and pixels == self._config.max_pixels
        data = record_files.read(self._frames, self._offsets[position]) if on_grid else None
        return data or record_files.read(self._exact(index, pixels), 0)

    def _keep(self, index: int, pixels: int, data: bytes) -> None:
        with writing(self.root), files.atomic(self._exact(index, pixels)) as scratch:
            record_files.append(scratch, [data])
