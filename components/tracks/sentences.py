"""Embeddings that compare one text with another, which an image encoder's text tower does badly."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from reelseek.components.config.settings import Settings
from reelseek.components.errors import ReelseekError
from reelseek.components.runtime.cache import cache_key, cache_root
from reelseek.components.tracks.store import model_key
from reelseek.components.video.selection import Vectors
from reelseek.components.video.texts import TextEmbedder


class SentenceEmbedder(TextEmbedder):
    """The mean of a text's token states, as sentence-transformers' models are trained to give."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(cache_root(), settings.encoder)
        self._name = settings.captions.sentence_encoder
        self._key = cache_key("sentences", model_key(self._name))

    @property
    def key(self) -> str:
        return self._key

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        from transformers import AutoModel, AutoTokenizer

        import reelseek.components.models.vlm  # noqa: F401  It quiets the bars of quick loads.

        try:
            model = AutoModel.from_pretrained(self._name, dtype="float32", use_safetensors=True)
            return AutoTokenizer.from_pretrained(self._name), model.requires_grad_(False)
        except (OSError, ValueError) as error:
            raise ReelseekError(
                f"Cannot load {self._name!r}: {str(error).splitlines()[0]}\nSet "
                "captions.sentence_encoder to a sentence-transformers model that can be downloaded."
            ) from error

    def _encode(self, texts: Sequence[str]) -> Vectors:
        from torch.nn.functional import normalize

        tokenizer, model = self._loaded
        batch = tokenizer(list(texts), padding=True, truncation=True, return_tensors="pt")
        states = model(**batch).last_hidden_state * batch.attention_mask[..., None]
        return normalize(states.sum(1)).numpy()
