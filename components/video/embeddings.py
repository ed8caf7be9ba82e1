"""A grid's embeddings, cached on disk.

vectors.npy     one unit vector for each run of near-identical frames; memory-mapped
rows.npy        each grid frame's row of vectors.npy; written last
batches.bin     finished batches, while the work is under way
"""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from reelseek.components.runtime import files
from reelseek.components.runtime.cache import cache_key, locked, writing
from reelseek.components.runtime.progress import progress
from reelseek.components.video import record_files
from reelseek.components.video.checkpoints import Checkpoint, locate
from reelseek.components.video.duplicates import ChangeDetector
from reelseek.components.video.grid import Grid, load_array, save_array
from reelseek.components.video.selection import Vectors
from reelseek.components.video.texts import TextEmbedder
from reelseek.components.video.timeline import Indices

if TYPE_CHECKING:
    from reelseek.components.video.encoders import Encoder


@dataclass(frozen=True)
class Embeddings:
    vectors: Vectors
    rows: Indices


class Embedder(TextEmbedder):
    @cached_property
    def _checkpoint(self) -> Checkpoint:
        return locate(self._config.name)

    @cached_property
    def encoder(self) -> "Encoder":
        from reelseek.components.video.encoders import Encoder

        return Encoder(self._checkpoint)

    @property
    def key(self) -> str:
        return self._checkpoint.key

    def _encode(self, texts: Sequence[str]) -> Vectors:
        return self.encoder.texts(texts)

    def frames(self, grid: Grid) -> Embeddings:
        folder = grid.folder / cache_key(self._checkpoint.key, self._config.reuse_duplicates)
        if found := _load(folder):
            return found
        with writing(self._root), locked(self._root, grid.video_id):
            return _load(folder) or self._build(grid, folder)

    def _build(self, grid: Grid, folder: Path) -> Embeddings:
        log = folder / "batches.bin"
        offsets = record_files.recover(log)
        done = sum(len(batch) for batch in saved_batches(log, offsets))
        rows: list[int] = []
        pictures = islice(self._new_pictures(grid, rows), done, None)
        while batch := list(islice(pictures, self._config.batch_size)):
            np.save(data := io.BytesIO(), self.encoder.images(batch))
            offsets += record_files.append(log, [data.getvalue()])
        shape = (rows[-1] + 1, next(saved_batches(log, offsets)).shape[1])
        with files.atomic(folder / "vectors.npy") as scratch, scratch.open("wb") as file:
            header = {"descr": "<f4", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
            file.writelines(batch.tobytes() for batch in saved_batches(log, offsets))
        save_array(folder / "rows.npy", np.array(rows))
        log.unlink()
        return Embeddings(np.asarray(np.load(folder / "vectors.npy", "r")), np.array(rows))

    def _new_pictures(self, grid: Grid, rows: list[int]) -> Iterator[Image.Image]:
        """Yields the frames that need embedding, and notes every frame's row in `rows`."""
        detector, row, previous = ChangeDetector(), -1, b""
        reuse = self._config.reuse_duplicates
        with progress(f"Embedding {grid.path.name}", len(grid.indices), "frames") as bar:
            for index in grid.indices.tolist():
                jpeg = grid.jpeg(index)
                if not reuse or jpeg != previous:
                    picture, previous = Image.open(io.BytesIO(jpeg)), jpeg
                    if not reuse or detector.is_new(picture):
                        row += 1
                        yield picture
                rows.append(row)
                bar.update()


def _load(folder: Path) -> Embeddings | None:
    rows, vectors = load_array(folder / "rows.npy"), load_array(folder / "vectors.npy", mapped=True)
    return None if rows is None or vectors is None else Embeddings(vectors, rows)


def saved_batches(log: Path, offsets: list[int]) -> Iterator[Vectors]:
    return (np.load(io.BytesIO(record_files.read(log, offset) or b"")) for offset in offsets)
