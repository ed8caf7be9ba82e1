"""A video encoder from another package: its vectors are checked, normalised and cached.

clips.npy       one unit vector for each clip that has frames
batches.bin     finished batches, while the work is under way
"""

import io
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from reelseek.components.config import settings
from reelseek.components.errors import ReelseekError
from reelseek.components.runtime import plugins
from reelseek.components.runtime.cache import cache_key, locked, writing
from reelseek.components.runtime.progress import progress
from reelseek.components.video import record_files
from reelseek.components.video.clip_index import CLIP_S, cut
from reelseek.components.video.embeddings import saved_batches
from reelseek.components.video.grid import Grid, load_array, save_array
from reelseek.components.video.selection import Vectors
from reelseek.components.video.texts import TextEmbedder


class ClipEncoder(Protocol):
    """Each method gives one row for each input, in a space that both share."""

    def clips(self, clips: list[list[Image.Image]]) -> ArrayLike: ...

    def texts(self, texts: list[str]) -> ArrayLike: ...


class ClipEmbedder(TextEmbedder):
    def __init__(self, root: Path, config: settings.Encoder, name: str) -> None:
        super().__init__(root, config)
        self._name = name

    @cached_property
    def key(self) -> str:
        return cache_key(plugins.identity(plugins.CLIP_ENCODERS, self._name))

    @cached_property
    def _encoder(self) -> ClipEncoder:
        encoder: ClipEncoder = plugins.load(plugins.CLIP_ENCODERS, self._name)()
        return encoder

    def _encode(self, texts: Sequence[str]) -> Vectors:
        return self._checked("texts", len(texts), lambda: self._encoder.texts(list(texts)))

    def clips(self, grid: Grid) -> Vectors:
        folder = grid.folder / self.key
        # The grid's key does not say where clips begin when frames start late or are held.
        if grid.times_s[0] or not np.isnan(grid.held_until_s(grid.indices)).all():
            folder /= cache_key(grid.times_s[0], grid.duration_s)
        path = folder / "clips.npy"
        if (vectors := load_array(path)) is None:
            with writing(self._root), locked(self._root, grid.video_id):
                if (vectors := load_array(path)) is None:
                    vectors = self._build(grid, path)
        return vectors

    def _build(self, grid: Grid, path: Path) -> Vectors:
        log, clips = path.with_name("batches.bin"), cut(grid)
        offsets = record_files.recover(log)
        done = sum(len(batch) for batch in saved_batches(log, offsets))
        waiting = islice(clips.values(), done, None)
        with progress(f"Embedding {grid.path.name}", len(clips), "clips", done) as bar:
            while batch := list(islice(waiting, max(self._config.batch_size // CLIP_S, 1))):
                jpegs = [[grid.jpeg(i) for i in grid.indices[clip].tolist()] for clip in batch]
                np.save(data := io.BytesIO(), self._encode_clips(jpegs))
                offsets += record_files.append(log, [data.getvalue()])
                bar.update(len(batch))
        vectors = np.concatenate(list(saved_batches(log, offsets)))
        save_array(path, vectors)
        log.unlink()
        return vectors

    def _encode_clips(self, jpegs: list[list[bytes]]) -> Vectors:
        clips = [[Image.open(io.BytesIO(jpeg)).convert("RGB") for jpeg in clip] for clip in jpegs]
        vectors = self._checked("clips", len(clips), lambda: self._encoder.clips(clips))
        if vectors.shape[1] != (width := len(self.query("a video"))):
            raise self._fault(f"gave {vectors.shape[1]} numbers for a clip and {width} for a text")
        return vectors

    def _checked(self, method: str, count: int, call: Callable[[], ArrayLike]) -> Vectors:
        try:
            vectors = np.asarray(call()).astype(np.float64)
        except ReelseekError:
            raise
        except Exception as error:
            raise self._fault(f"failed in `{method}` ({type(error).__name__}: {error})") from error
        if vectors.ndim != 2 or len(vectors) != count:
            raise self._fault(f"gave shape {vectors.shape} for {count} {method}, not one row each")
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        if not (np.isfinite(lengths) & (lengths > 0)).all():
            raise self._fault(f"gave vectors that are zero or not finite from `{method}`")
        unit: Vectors = (vectors / lengths).astype(np.float32)
        return unit

    def _fault(self, what: str) -> ReelseekError:
        return ReelseekError(
            f"The clip encoder {self._name} {what}. Repair it, or unset encoder.clip_encoder."
        )
