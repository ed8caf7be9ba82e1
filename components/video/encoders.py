"""Turns pictures and queries into unit vectors with an open_clip model."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import open_clip
import torch
from open_clip.transformer import TextTransformer, VisionTransformer
from PIL import Image
from torch import Tensor, nn

from reelseek.components.errors import ReelseekError
from reelseek.components.runtime.devices import has_gpu
from reelseek.components.runtime.kernels import use_onednn
from reelseek.components.video import siglip
from reelseek.components.video.checkpoints import Checkpoint, checked_units, loading
from reelseek.components.video.selection import Vectors

logger = logging.getLogger(__name__)
Tower = tuple[Callable[[Tensor], Tensor], Callable[[Any], Tensor]]
"""A network, and the function that prepares one input for it."""
_LOADING = threading.Lock()
"""torch's random generator is shared by all threads."""
_TINY_WIDTH = 32
_TINY_CONTEXT = 64


class Encoder:
    """Each tower loads when it is first used, so a process that only searches holds one."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        gpu = has_gpu()
        self._device = (
            torch.device("cuda", torch.cuda.current_device()) if gpu else torch.device("cpu")
        )
        self._dtype = torch.float16 if gpu else torch.float32

    def images(self, pictures: Sequence[Image.Image]) -> Vectors:
        return self._embed(self._image_tower, pictures)

    def text(self, text: str) -> Vectors:
        vector: Vectors = self.texts([text])[0]
        return vector

    def texts(self, texts: Sequence[str]) -> Vectors:
        return self._embed(self._text_tower, texts)

    def _embed(self, tower: Tower, inputs: Sequence[Any]) -> Vectors:
        network, prepare = tower
        batch = torch.stack([prepare(item) for item in inputs])
        batch = batch.to(self._device, self._dtype if batch.is_floating_point() else None)
        try:
            # A trainer's autocast must not leak in: these vectors are cached for every caller.
            with torch.inference_mode(), torch.autocast(self._device.type, enabled=False):
                vectors = nn.functional.normalize(network(batch).float(), dim=-1).cpu()
        except torch.OutOfMemoryError as error:
            raise ReelseekError(
                "The encoder ran out of memory. Lower encoder.batch_size."
            ) from error
        return checked_units(self._checkpoint, vectors.numpy())

    @cached_property
    def _image_tower(self) -> Tower:
        with self._loading("image"):
            if self._checkpoint.kind == "open_clip":
                model, transform = self._whole_model
                return model.encode_image, transform
            tiny = self._checkpoint.kind == "tiny"
            tower, transform = _tiny_image_tower() if tiny else siglip.image_tower(self._folder)
            return self._placed(tower), transform

    @cached_property
    def _text_tower(self) -> Tower:
        with self._loading("text"):
            if self._checkpoint.kind == "open_clip":
                tokenizer = open_clip.get_tokenizer(self._checkpoint.model)
                return self._whole_model[0].encode_text, lambda text: tokenizer([text])[0]
            tiny = self._checkpoint.kind == "tiny"
            tower, tokenize = _tiny_text_tower() if tiny else siglip.text_tower(self._folder)
            return self._placed(tower), tokenize

    @cached_property
    def _whole_model(self) -> tuple[Any, Callable[[Image.Image], Tensor]]:
        model, transform = open_clip.create_model_from_pretrained(
            self._checkpoint.model, self._checkpoint.pretrained
        )
        return self._placed(model), transform

    @property
    def _folder(self) -> Path:
        return Path(self._checkpoint.model)

    def _placed(self, module: nn.Module) -> nn.Module:
        use_onednn(module)
        return module.to(self._device, self._dtype).eval().requires_grad_(False)

    @contextmanager
    def _loading(self, tower: str) -> Iterator[None]:
        logger.info("Loading the %s tower of %s", tower, self._checkpoint.name)
        # Whether a tower loads depends on the cache, which must not alter a seeded run.
        with loading(self._checkpoint), _LOADING, torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            yield


def _tiny_image_tower() -> tuple[nn.Module, Callable[[Image.Image], Tensor]]:
    tower = VisionTransformer(
        image_size=32,
        patch_size=8,
        width=_TINY_WIDTH,
        layers=1,
        heads=2,
        mlp_ratio=2,
        output_dim=_TINY_WIDTH,
        pool_type="avg",
    )
    return tower, open_clip.image_transform(32, is_train=False, resize_mode="squash")


def _tiny_text_tower() -> tuple[nn.Module, Callable[[str], Tensor]]:
    def tokenize(text: str) -> Tensor:
        return torch.tensor(list(text.encode()[-_TINY_CONTEXT:].rjust(_TINY_CONTEXT)))

    tower = TextTransformer(
        context_length=_TINY_CONTEXT,
        vocab_size=256,
        width=_TINY_WIDTH,
        layers=1,
        heads=2,
        output_dim=_TINY_WIDTH,
        pool_type="last",
    )
    return tower, tokenize
