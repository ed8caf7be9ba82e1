"""One video's cached frames: the search grid, and exact frames off it.

scan.bin        every native frame's time, the video's length, and the damage that the scan found
frames.bin      the grid's JPEGs, as records; in a sparse grid, empty where the picture repeats
grid.npy        their frame numbers and offsets; written last, so it marks a finished grid
exact/          JPEGs decoded on demand
damaged/        an empty file, named by frame number, for each second where decoding found damage

A long video's grid is sparse: it keeps only the frames that differ from the last one kept, so that
its size follows how much the picture changes. The others are decoded when they are asked for.

Unless the frames are those of a short, sound first track, all but scan.bin lie in a subfolder.
"""

import io
import json
import logging
import math
import os
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from reelseek.components.config import settings
from reelseek.components.errors import VideoError
from reelseek.components.runtime import files
from reelseek.components.runtime.cache import cache_key, locked, writing
from reelseek.components.runtime.hashing import content_id
from reelseek.components.runtime.progress import progress
from reelseek.components.types import Frame
from reelseek.components.video import record_files, timeline, watchdog
from reelseek.components.video.duplicates import ChangeDetector
from reelseek.components.video.timeline import HELD_S, NO_PTS, TOLERANCE_S, Indices, Scan, Times

logger = logging.getLogger(__name__)
_GRID_RULES = {"pyav": timeline.clock_grid, "decord": timeline.published_grid}
_MAX_SHORT_FRAMES = 2048
_FRAMES_A_FETCH = 512
_PLACES_NAMED = 5


def save_array(path: Path, array: NDArray[Any]) -> None:
    with files.atomic(path) as scratch:
        np.save(scratch, array)


def load_array(path: Path, mapped: bool = False) -> NDArray[Any] | None:
    """None if the file is missing or cut short, in which case it is built again."""
    try:
        return np.asarray(np.load(path, mmap_mode="r" if mapped else None))
    except (FileNotFoundError, NotADirectoryError, ValueError, EOFError):
        return None


class _FrameMissing(Exception):
    """The scan listed a frame that does not decode."""


class Grid:
    """Builds the grid unless the cache has it. It holds arrays, and no open file."""

    def __init__(
        self, root: Path, video_id: str, path: Path, config: settings.Video, keep_all: bool = False
    ) -> None:
        """With `keep_all`, the grid is never sparse."""
        self.root, self.video_id, self.path, self._config = root, video_id, path, config
        self._keep_all = keep_all
        # A short video has the same grid under the published cap as under none.
        cap = config.max_frames or _MAX_SHORT_FRAMES
        key = cache_key(config.decoder, config.fps, cap, config.max_pixels)
        self._scan_file = root / "videos" / video_id / key / "scan.bin"
        self._source = root / "videos" / video_id / "source.json"
        if not self._load():
            with writing(root), locked(root, video_id):
                if not self._load():
                    self._build()
        self.native_times_s: Times = np.ascontiguousarray(self._scan.timeline["time_s"])
        self.times_s: Times = self.native_times_s[self.indices]
        self.duration_s = self._scan.duration_s

    def note_use(self) -> None:
        """Dates the entry for `cache prune`. Without its source, no listing would show it."""
        with suppress(OSError):  # A finished index may be shared read-only.
            try:
                os.utime(self._source)
            except FileNotFoundError:  # It was pruned, or forgotten, while this was in memory.
                self._write_source()

    def _write_source(self) -> None:
        files.write_text(self._source, json.dumps({"path": str(self.path)}))

    def _use(self, scan: Scan) -> None:
        self._scan, self.folder = scan, self._scan_file.parent
        if scan.track or scan.damaged:
            self.folder /= cache_key(scan.track, scan.decoded, len(scan.timeline))
        config, self.is_sparse = self._config, False
        if config.max_frames is None and scan.duration_s * config.fps + 2 > _MAX_SHORT_FRAMES:
            seeks = config.decoder == "pyav" and scan.timeline["pts"][0] != NO_PTS
            self.is_sparse = bool(seeks and not self._keep_all)
            self.folder /= "sparse" if self.is_sparse else "long"
        self._frames = self.folder / "frames.bin"

    @property
    def is_cached(self) -> bool:
        """False once the video has been pruned from the cache, or forgotten."""
        return (self.folder / "grid.npy").exists()

    def _load(self) -> bool:
        if (data := record_files.read(self._scan_file, 0)) is None:
            return False
        self._use(Scan.from_bytes(data))
        table = load_array(self.folder / "grid.npy")
        if table is None or record_files.read(self._frames, table[1, -1]) is None:
            return False
        self._use_offsets(table[1])
        self.indices: Indices = table[0]
        return True

    def _use_offsets(self, offsets: Indices) -> None:
        self._offsets = offsets
        self.distinct: Indices = record_files.nonempty(self._frames, offsets)
        """The grid positions of the frames that are stored: all, unless the grid is sparse."""

    def _choose(self) -> tuple[Indices, bool]:
        config, times_s = self._config, self._scan.timeline["time_s"]
        return _GRID_RULES[config.decoder](
            times_s, config.fps, config.max_frames or len(times_s) + 1
        )

    def _build(self) -> None:
        try:
            self._build_from(watchdog.read_scan(self.path, self._config.timeout_s))
        except _FrameMissing as missing:
            self._frames.unlink(missing_ok=True)
            scan = watchdog.read_scan(self.path, self._config.timeout_s, decode=True)
            damaged = scan.damaged or [min(missing.args[0], len(scan.timeline) - 1)]
            self._build_from(replace(scan, damaged=damaged))

    def _build_from(self, scan: Scan) -> None:
        self._check_unchanged()
        if scan.damaged and self._config.decoder == "decord":
            raise VideoError(
                f"{self.path} is damaged or cut short, so decord would miscount its frames. "
                "Download it again, or set video.decoder to pyav."
            )
        self._use(scan)
        self.indices, _ = self._choose()
        self._write_source()
        offsets = record_files.recover(self._frames)
        waiting = self.indices[len(offsets) :]
        jpegs = self._decode(waiting, self._config.max_pixels, strict=not scan.decoded)
        try:
            kept = self._without_repeats(jpegs, offsets) if self.is_sparse else jpegs
            offsets += record_files.append(self._frames, kept)
        finally:
            jpegs.close()
            # However the work ended, frames of another video must not be left to resume from.
            if self._changed():
                self._frames.unlink()
        self._use_offsets(np.array(offsets))
        with files.atomic(self._scan_file) as scratch:
            record_files.append(scratch, [scan.to_bytes()])
        save_array(self.folder / "grid.npy", np.stack([self.indices, self._offsets]))

    def _without_repeats(self, jpegs: Iterable[bytes], earlier: list[int]) -> Iterator[bytes]:
        """Empties each JPEG that repeats the last one kept. `earlier` are the records so far."""
        detector, previous = ChangeDetector(ignore_flicker=True), b""
        times_s = self._scan.timeline["time_s"][self.indices]
        stored = (record_files.read(self._frames, offset) or b"" for offset in earlier)
        for position, jpeg in enumerate(chain(stored, jpegs)):
            is_new = False
            if jpeg and jpeg != previous:
                picture = Image.open(io.BytesIO(jpeg))
                picture.draft("RGB", (112, 112))  # Decodes at a half or a quarter of the size.
                is_new = detector.is_new(picture, times_s[position])
                previous = jpeg if is_new else previous
            if position >= len(earlier):
                yield jpeg if is_new else b""

    @cached_property
    def is_even(self) -> bool:
        """Whether the grid's frames are evenly spaced in time."""
        return timeline.is_even(self.times_s, self.duration_s)

    def held_until_s(self, indices: Indices) -> Times:
        """When each of these native frames leaves the screen, or NaN if it is not held."""
        times_s, last = self.native_times_s, len(self.native_times_s) - 1
        ends_s = np.where(indices < last, times_s[np.minimum(indices + 1, last)], self.duration_s)
        return np.where(ends_s - times_s[indices] > HELD_S + 2 * TOLERANCE_S, ends_s, np.nan)

    def frames(self, indices: Indices) -> tuple[Frame, ...]:
        """The records of the frames with these native numbers. Nothing is decoded."""
        columns = indices, self.native_times_s[indices], self.held_until_s(indices)
        return tuple(
            Frame(self.video_id, index, time_s, until_s=None if math.isnan(until_s) else until_s)
            for index, time_s, until_s in zip(*(c.tolist() for c in columns), strict=True)
        )

    def frames_on_grid(self, positions: Indices) -> tuple[Frame, ...]:
        """The frames at these grid positions. Any that are not stored are decoded in one pass."""
        if self.is_sparse:
            self.fetch(self.indices[np.setdiff1d(positions, self.distinct)])
        return self.frames(self.indices[positions])

    def warn_if_thinned(self) -> None:
        config, cap = self._config, self._config.max_frames
        if cap and self.duration_s * config.fps + 2 > cap and self._choose()[1]:
            logger.warning(
                "%s: video.max_frames (%d) thins the search grid from %g to %.2g frames a second, "
                "so brief events can be missed. Set it to null to keep the full rate.",
                self.path,
                cap,
                config.fps,
                len(self.indices) / self.duration_s,
            )

    def warn_if_damaged(self) -> None:
        numbers = [*self._scan.damaged, *self._found_damaged()]
        if not numbers:
            return
        last = len(self.native_times_s) - 1
        # Some decoders report damage a few frames from where it is.
        if max(numbers) >= last - timeline.REORDERED_FRAMES:
            logger.warning(
                "%s is cut short or damaged at its end, so it is read up to %.1f s. "
                "If it should be longer, download it again.",
                self.path,
                self.duration_s,
            )
        inner = [number for number in numbers if number < last - timeline.REORDERED_FRAMES]
        if seconds := sorted({round(time_s) for time_s in self.native_times_s[inner].tolist()}):
            more = len(seconds) - _PLACES_NAMED
            logger.warning(
                "%s is damaged near %s s%s. Pictures there may be smeared or missing, and the rest "
                "is read as usual. If there is a better copy, use that.",
                self.path,
                ", ".join(map(str, seconds[:_PLACES_NAMED])),
                f" and in {more} more places" if more > 0 else "",
            )

    def _found_damaged(self) -> list[int]:
        return [int(file.name) for file in self.folder.glob("damaged/[0-9]*")]

    def _decode(
        self, indices: Indices, pixels: int, strict: bool = False
    ) -> Generator[bytes, None, None]:
        """A frame that does not decode is the picture before it or, if `strict`, an error."""
        if not len(indices):
            return
        config, native, damaged = self._config, self._scan.timeline, dict[int, int]()

        def note_damage(index: int, missing: bool) -> None:
            if missing and strict:
                raise _FrameMissing(index)
            if damaged.setdefault(int(native["time_s"][index]), index) == index:
                with suppress(OSError):
                    (self.folder / "damaged").mkdir(parents=True, exist_ok=True)
                    (self.folder / "damaged" / str(index)).touch()

        jpegs = watchdog.read_jpegs(
            self.path, native, indices, config.decoder, pixels, config.timeout_s, note_damage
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
            (data,) = self._decode_and_keep([index], pixels)
        return data

    def fetch(self, indices: Indices) -> None:
        """Decodes, in one pass, whichever of these frames the cache lacks."""
        pixels = self._config.max_pixels
        missing = [i for i in np.unique(indices).tolist() if self._cached(i, pixels) is None]
        for start in range(0, len(missing), _FRAMES_A_FETCH):
            self._decode_and_keep(missing[start : start + _FRAMES_A_FETCH], pixels)

    def _decode_and_keep(self, indices: list[int], pixels: int) -> list[bytes]:
        self._check_unchanged()
        known = len(self._found_damaged())
        # Nothing is kept until the file is known not to have changed meanwhile.
        jpegs = list(self._decode(np.array(indices), pixels))
        for index, data in zip(indices, jpegs, strict=True):
            with writing(self.root), files.atomic(self._exact(index, pixels)) as scratch:
                record_files.append(scratch, [data])
        if len(self._found_damaged()) > known:
            self.warn_if_damaged()
        return jpegs

    def _exact(self, index: int, pixels: int) -> Path:
        return self.folder / "exact" / f"{index}-{pixels}.bin"

    def _cached(self, index: int, pixels: int) -> bytes | None:
        position = min(int(np.searchsorted(self.indices, index)), len(self.indices) - 1)
        on_grid = self.indices[position] == index and pixels == self._config.max_pixels
        data = record_files.read(self._frames, self._offsets[position]) if on_grid else None
        return data or record_files.read(self._exact(index, pixels), 0)
