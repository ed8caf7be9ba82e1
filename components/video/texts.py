"""Embeddings of queries and of subtitles' lines, cached on disk under the encoder's key."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np

from reelseek.components.config import settings
from reelseek.components.runtime.cache import cache_key, note_derived
from reelseek.components.video.grid import load_array, save_array
from reelseek.components.video.selection import Vectors

_MAX_CHARACTERS = 2000
"""Far more than any encoder's context, which is 64 tokens for SigLIP."""


class TextEmbedder(ABC):
    """Loads the encoder only when the cache lacks something."""

    def __init__(self, root: Path, config: settings.Encoder) -> None:
        self._root, self._config = root, config
        self._queries = lru_cache(maxsize=4096)(self._query)
        self._tracks = lru_cache(maxsize=64)(self._lines)
        self._turn = threading.Lock()
        """Tokenizers and plug-in encoders are not safe to share among threads."""

    @property
    @abstractmethod
    def key(self) -> str: ...

    @abstractmethod
    def _encode(self, texts: Sequence[str]) -> Vectors: ...

    def query(self, text: str) -> Vectors:
        return self._queries(_tidied(text))

    def lines(self, texts: Sequence[str], video_id: str | None = None) -> Vectors:
        """One row for each of at least one line. They share a file, forgotten with the video."""
        return self._tracks(tuple(texts), video_id)

    def _query(self, text: str) -> Vectors:
        if (vector := load_array(path := self._path(text))) is None:
            keep_if_writable(path, vector := self._encode_in_turn([text])[0])
        return vector

    def _lines(self, texts: tuple[str, ...], video_id: str | None) -> Vectors:
        if (vectors := load_array(path := self._path(texts))) is None:
            tidy, size = [_tidied(text) for text in texts], self._config.batch_size
            batches = (tidy[at : at + size] for at in range(0, len(tidy), size))
            vectors = np.concatenate(list(map(self._encode_in_turn, batches)))
            keep_if_writable(path, vectors)
            if video_id and path.exists():
                note_derived(video_id, path)
        return vectors

    def _encode_in_turn(self, texts: Sequence[str]) -> Vectors:
        with self._turn:
            return self._encode(texts)

    def _path(self, content: object) -> Path:
        return self._root / "queries" / self.key / f"{cache_key(content)}.npy"


def _tidied(text: str) -> str:
    # A model's JSON can spell half of a surrogate pair, which no tokenizer accepts.
    return " ".join(text[:_MAX_CHARACTERS].encode(errors="replace").decode().split())


def keep_if_writable(path: Path, vectors: Vectors) -> None:
    with suppress(OSError):  # A finished index may be shared read-only.
        save_array(path, vectors)
