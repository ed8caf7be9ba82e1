"""SigLIP on a CPU: 8-bit towers in ONNX Runtime, which start in a second and need no torch."""

import json
import logging
import os
import string
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from onnxruntime import InferenceSession, SessionOptions
from PIL import Image
from sentencepiece import SentencePieceProcessor

from reelseek.components.config import settings
from reelseek.components.errors import ReelseekError
from reelseek.components.runtime import files
from reelseek.components.runtime.cache import locked, writing
from reelseek.components.video.checkpoints import Checkpoint, checked_units, loading
from reelseek.components.video.selection import Vectors

if TYPE_CHECKING:
    from reelseek.components.video.quantization import Tower

logger = logging.getLogger(__name__)
MIN_COSINE = 0.99
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


class QuantizedEncoder:
    """Each tower is converted on its first use, and kept in the cache under `encoders/KEY`."""

    def __init__(self, checkpoint: Checkpoint, root: Path, key: str) -> None:
        self._checkpoint, self._root, self._key = checkpoint, root, key
        self._folder = Path(checkpoint.model)

    def images(self, pictures: Sequence[Image.Image]) -> Vectors:
        return self._embed(self._image_tower, self._pixels, pictures)

    def texts(self, texts: Sequence[str]) -> Vectors:
        return self._embed(self._text_tower, self._token_ids, texts)

    def _embed(self, tower: InferenceSession, prepare: Any, inputs: Sequence[Any]) -> Vectors:
        """One input to a thread, which wastes less than splitting each product among them."""
        length = tower.get_inputs()[0].shape[-1]

        def run(item: Any) -> Any:
            return tower.run(None, {"input": prepare(item, length)})[0]

        with ThreadPoolExecutor(_thread_count()) as pool:
            vectors = np.concatenate(list(pool.map(run, inputs)))
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        return checked_units(self._checkpoint, vectors / np.maximum(lengths, 1e-12))

    @cached_property
    def _image_tower(self) -> InferenceSession:
        return self._load("vision")

    @cached_property
    def _text_tower(self) -> InferenceSession:
        return self._load("text")

    def _load(self, tower: "Tower") -> InferenceSession:
        path = self._root / "encoders" / self._key / f"{tower}.onnx"
        with suppress(Exception):  # A file that is missing or damaged is made again.
            return _session(str(path))
        from reelseek.components.video.quantization import convert

        with writing(self._root), locked(self._root, self._key):
            with suppress(Exception):
                return _session(str(path))
            name = self._checkpoint.name
            logger.info("Converting the %s tower of %s to 8 bits, once", tower, name)
            weights = path.with_suffix(".weights")
            with (
                files.atomic(weights) as scratch,
                scratch.open("wb") as file,
                loading(self._checkpoint),
            ):
                model = convert(self._folder, tower, file, weights.name)
            with files.atomic(path) as scratch:
                scratch.write_bytes(model)
                session = _session(str(scratch))
                if name != settings.Encoder().name:
                    self._check(tower, session)
        return session

    def _check(self, tower: "Tower", session: InferenceSession) -> None:
        """Compares with float32 on one input. The tests do so for the default encoder."""
        from skimage.data import coffee

        from reelseek.components.video.encoders import Encoder

        exact = Encoder(self._checkpoint)
        prepare, embed, probe = {
            "vision": (self._pixels, exact.images, Image.fromarray(coffee())),
            "text": (self._token_ids, exact.texts, "a cup of coffee on a wooden table"),
        }[tower]
        cosine = self._embed(session, prepare, [probe])[0] @ embed([probe])[0]  # type: ignore[operator]
        if cosine < MIN_COSINE:
            raise ReelseekError(
                f"In 8 bits, the encoder {self._checkpoint.name} has a cosine of only {cosine:.3f} "
                f"with float32, and {MIN_COSINE} is needed. Set encoder.quantize to false."
            )

    @cached_property
    def _preprocessor(self) -> dict[str, Any]:
        with loading(self._checkpoint):
            return dict(json.loads((self._folder / "preprocessor_config.json").read_bytes()))

    def _pixels(self, picture: Image.Image, side: int) -> NDArray[np.float32]:
        config = self._preprocessor
        pixels = np.asarray(picture.convert("RGB").resize((side, side), config["resample"]))
        scaled = (pixels / 255 - config["image_mean"]) / config["image_std"]
        return np.ascontiguousarray(scaled.transpose(2, 0, 1)[None], np.float32)

    def _token_ids(self, text: str, length: int) -> NDArray[np.int64]:
        # SigLIP was trained on lower case, padded in full, and pools the last position.
        return np.array(self._tokenize(text.lower(), length), np.int64)

    @cached_property
    def _tokenize(self) -> Callable[[str, int], list[int]]:
        with loading(self._checkpoint):
            if not (pieces := self._folder / "spiece.model").exists():
                from transformers import AutoTokenizer

                tokenizer = AutoTokenizer.from_pretrained(self._folder)
                return lambda text, length: tokenizer.encode(
                    text, padding="max_length", truncation=True, max_length=length
                )
            model = SentencePieceProcessor(model_file=str(pieces))

        def tokenize(text: str, length: int) -> list[int]:
            """As transformers' SiglipTokenizer does, which takes seconds to import."""
            ids: list[int] = model.encode(" ".join(text.translate(_NO_PUNCTUATION).split()))
            ids = ids[: length - 1]
            return ids + [model.eos_id()] * (length - len(ids))

        return tokenize


def _session(path: str) -> InferenceSession:
    options = SessionOptions()
    options.intra_op_num_threads = 1
    return InferenceSession(path, options, providers=["CPUExecutionProvider"])


def _thread_count() -> int:
    """OMP_NUM_THREADS limits this encoder as it does torch, and Ray sets it for each worker."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return (int(limit) if limit.isdecimal() else 0) or os.cpu_count() or 1
