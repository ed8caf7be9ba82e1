"""A grid's embeddings, cached on disk. A run is a stretch of near-identical frames.

vectors.npy     one unit vector for each run that the first pass embeds; memory-mapped
runs.npy        where the first pass skips runs: the `runs` and then the `positions` of `Embeddings`
rows.npy        each grid frame's row of vectors.npy; written last
batches.bin     finished batches, while the work is under way
fine/           the vectors of skipped runs that searches have needed since, by grid position
"""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from reelseek.components.runtime import files
from reelseek.components.runtime.cache import cache_key, locked, writing
from reelseek.components.runtime.progress import progress
from reelseek.components.video import first_pass, record_files
from reelseek.components.video.checkpoints import Checkpoint, locate
from reelseek.components.video.duplicates import ChangeDetector, Thumbnail, thumbnail
from reelseek.components.video.grid import Grid, load_array, save_array
from reelseek.components.video.selection import Vectors
from reelseek.components.video.texts import TextEmbedder, keep_if_writable
from reelseek.components.video.timeline import Indices

if TYPE_CHECKING:
    from reelseek.components.video.encoders import Encoder
    from reelseek.components.video.quantized_encoder import QuantizedEncoder

_GPU_DEVICES = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")
"""Those of NVIDIA's driver, AMD's and WSL's."""


@dataclass(frozen=True)
class Embeddings:
    """The vectors of a grid's frames, or of a window's. Consecutive frames may share one."""

    vectors: Vectors
    rows: Indices
    """For each frame, its row of `vectors`. They start at 0 and rise in steps of 0 or 1."""
    runs: Indices
    """For each frame, the grid position at which its run starts."""
    positions: Indices
    """For each row, the grid position of the frame that was embedded."""

    @property
    def is_exact(self) -> np.ndarray:
        """For each frame, whether its vector is that of its own run, and not a neighbour's."""
        exact: np.ndarray = self.positions[self.rows] == self.runs
        return exact

    def within(self, window: slice) -> "Embeddings":
        rows = self.rows[window]
        used = slice(rows[0], rows[-1] + 1)
        return Embeddings(
            self.vectors[used], rows - rows[0], self.runs[window], self.positions[used]
        )


class Embedder(TextEmbedder):
    @cached_property
    def _checkpoint(self) -> Checkpoint:
        return locate(self._config.name)

    @property
    def _is_quantized(self) -> bool:
        return self._config.quantize and self._checkpoint.kind == "siglip"

    @property
    def _is_coarse(self) -> bool:
        return self._config.coarse_to_fine and self._config.reuse_duplicates

    @cached_property
    def encoder(self) -> "Encoder | QuantizedEncoder":
        if self._is_quantized and not _has_gpu():
            from reelseek.components.video.quantized_encoder import QuantizedEncoder

            return QuantizedEncoder(self._checkpoint, self._root, self.key)
        from reelseek.components.video.encoders import Encoder

        return Encoder(self._checkpoint)

    @property
    def key(self) -> str:
        key = self._checkpoint.key
        return cache_key(key, "quantized") if self._is_quantized else key

    def _encode(self, texts: Sequence[str]) -> Vectors:
        return self.encoder.texts(texts)

    def _folder(self, grid: Grid) -> Path:
        coarse = ["coarse to fine"] if self._is_coarse else []
        return grid.folder / cache_key(self.key, self._config.reuse_duplicates, *coarse)

    def frames(self, grid: Grid) -> Embeddings:
        """The first pass over the whole grid."""
        if found := self._load(grid):
            return found
        with writing(self._root), locked(self._root, grid.video_id):
            return self._load(grid) or self._build(grid)

    def refined(self, grid: Grid, coarse: Embeddings) -> Embeddings:
        """The same frames, with a vector for every run."""
        positions, rows = np.unique(coarse.runs, return_inverse=True)
        known = dict(zip(coarse.positions.tolist(), coarse.vectors, strict=True))
        paths = {at: self._folder(grid) / "fine" / f"{at}.npy" for at in positions.tolist()}
        for position in paths.keys() - known.keys():
            if (vector := load_array(paths[position])) is not None:
                known[position] = vector
        missing = sorted(paths.keys() - known.keys())
        # In torch, a vector's last bits depend on its batch, and so would on earlier searches.
        size = self._config.batch_size if self._is_quantized and not _has_gpu() else 1
        for batch, vectors in self._batches(grid, missing, size):
            for position, vector in zip(batch, vectors, strict=True):
                keep_if_writable(paths[position], vector)
                known[position] = vector
        return Embeddings(np.stack([known[at] for at in paths]), rows, coarse.runs, positions)

    def _load(self, grid: Grid) -> Embeddings | None:
        folder = self._folder(grid)
        rows, vectors = load_array(folder / "rows.npy"), load_array(folder / "vectors.npy", True)
        if rows is None or vectors is None:
            return None
        if not self._is_coarse:
            positions = np.flatnonzero(np.diff(rows, prepend=-1))
            return Embeddings(vectors, rows, positions[rows], positions)
        if (table := load_array(folder / "runs.npy")) is None:
            return None
        return Embeddings(vectors, rows, table[: len(rows)], table[len(rows) :])

    def _build(self, grid: Grid) -> Embeddings:
        folder, (starts, stand_ins) = self._folder(grid), self._plan(grid)
        positions, run_rows = np.unique(starts[stand_ins], return_inverse=True)
        lengths = np.diff(starts, append=len(grid.indices))
        rows, runs = np.repeat(run_rows, lengths), np.repeat(starts, lengths)
        log = folder / "batches.bin"
        offsets = record_files.recover(log)
        done = sum(len(batch) for batch in saved_batches(log, offsets))
        for _, vectors in self._batches(grid, positions.tolist(), self._config.batch_size, done):
            np.save(data := io.BytesIO(), vectors)
            offsets += record_files.append(log, [data.getvalue()])
        shape = (len(positions), next(saved_batches(log, offsets)).shape[1])
        with files.atomic(folder / "vectors.npy") as scratch, scratch.open("wb") as file:
            header = {"descr": "<f4", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
            file.writelines(batch.tobytes() for batch in saved_batches(log, offsets))
        if self._is_coarse:
            save_array(folder / "runs.npy", np.concatenate([runs, positions]))
        save_array(folder / "rows.npy", rows)
        log.unlink()
        return Embeddings(np.asarray(np.load(folder / "vectors.npy", "r")), rows, runs, positions)

    def _plan(self, grid: Grid) -> tuple[Indices, Indices]:
        """Where each run starts, and the number of the run whose embedding it takes."""
        starts: list[int] = []

        def runs() -> Iterator[first_pass.FrameRun]:
            start_s, current = 0.0, None
            for position, following in self._distinct_frames(grid):
                if current is not None:
                    yield first_pass.FrameRun(start_s, grid.times_s[position], current)
                starts.append(position)
                start_s, current = grid.times_s[position], following
            if current is not None:
                yield first_pass.FrameRun(start_s, grid.duration_s, current)

        if self._is_coarse:
            stand_ins = first_pass.choose(runs())
        else:
            stand_ins = [number for number, _ in enumerate(runs())]
        return np.array(starts), np.array(stand_ins)

    def _distinct_frames(self, grid: Grid) -> Iterator[tuple[int, Thumbnail]]:
        """The grid position and the thumbnail of the first frame of each run."""
        detector = ChangeDetector(ignore_flicker=self._is_coarse)
        compare, previous = self._config.reuse_duplicates and not grid.is_sparse, b""
        with progress(f"Comparing {grid.path.name}", len(grid.distinct), "frames") as bar:
            for position in grid.distinct.tolist():
                jpeg = grid.jpeg(int(grid.indices[position]))
                if not compare or jpeg != previous:
                    cells, previous = thumbnail(Image.open(io.BytesIO(jpeg))), jpeg
                    if not compare or detector.has_changed(cells, grid.times_s[position]):
                        yield position, cells
                bar.update()

    def _batches(
        self, grid: Grid, positions: list[int], size: int, done: int = 0
    ) -> Iterator[tuple[list[int], Vectors]]:
        """Embeds the frames at these grid positions, but for the first `done`."""
        if done == len(positions):
            return
        with progress(f"Embedding {grid.path.name}", len(positions), "frames", done) as bar:
            for start in range(done, len(positions), size):
                batch = positions[start : start + size]
                jpegs = map(grid.jpeg, grid.indices[batch].tolist())
                yield batch, self.encoder.images([Image.open(io.BytesIO(jpeg)) for jpeg in jpegs])
                bar.update(len(batch))


def _has_gpu() -> bool:
    """Importing torch takes seconds, so it is asked only where there is a driver."""
    if not any(Path(device).exists() for device in _GPU_DEVICES):
        return False
    from reelseek.components.runtime.devices import has_gpu

    return has_gpu()


def saved_batches(log: Path, offsets: list[int]) -> Iterator[Vectors]:
    return (np.load(io.BytesIO(record_files.read(log, offset) or b"")) for offset in offsets)
