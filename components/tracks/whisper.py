"""Speech recognition with a Whisper checkpoint on this machine."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
import transformers
from transformers.models.whisper.tokenization_whisper import LANGUAGES

from reelseek.components.config.settings import Settings
from reelseek.components.errors import ReelseekError
from reelseek.components.models.vlm import dtype_of
from reelseek.components.runtime.devices import has_gpu
from reelseek.components.runtime.kernels import use_onednn
from reelseek.components.tracks.packing import recognize_packed
from reelseek.components.tracks.voice import Samples, as_floats
from reelseek.components.video.subtitles import Cue
from reelseek.components.video.timeline import AUDIO_RATE

_TEMPERATURES, _MAX_COMPRESSION = (0.0, 0.4, 0.8), 1.35
"""Tokens that compress better than this are a loop, and are drawn again at the next temperature."""


class LocalWhisper:
    batch_size = 16

    def __init__(self, settings: Settings) -> None:
        name, self._language = settings.speech.model, settings.speech.language
        if self._language and self._language not in LANGUAGES:
            raise ReelseekError(
                f"speech.language: Whisper has no language {self._language!r}. Give a code such "
                "as en or de, or null to have it detected."
            )
        try:
            if (kind := transformers.AutoConfig.from_pretrained(name).model_type) != "whisper":
                raise ValueError(f"its type is {kind}")
            self._processor = transformers.WhisperProcessor.from_pretrained(name)
            model = transformers.WhisperForConditionalGeneration.from_pretrained(
                name, dtype=dtype_of(settings.compute), use_safetensors=True
            )
        except (OSError, ValueError) as error:
            raise ReelseekError(
                f"Cannot load the speech model {name!r}: {str(error).splitlines()[0]}\n"
                "Set speech.model to a Whisper on Hugging Face or in a folder, or to openai:MODEL."
            ) from error
        use_onednn(model.requires_grad_(False))
        self._model = model.to("cuda" if has_gpu() else "cpu").eval()

    @torch.no_grad()
    def language_of(self, clip: Samples) -> str | None:
        """None for a checkpoint that knows only English, and so takes no language."""
        if not getattr(self._model.generation_config, "is_multilingual", True):
            return None
        if self._language:
            return self._language
        (token,) = self._model.detect_language(self._features([clip]).input_features)
        return str(self._processor.tokenizer.convert_ids_to_tokens(int(token)))

    def recognize(self, clips: Sequence[Samples], language: str | None) -> list[list[Cue]]:
        return recognize_packed(clips, partial(self._generate, language=language))

    @torch.no_grad()
    def _generate(self, clips: Sequence[Samples], language: str | None) -> list[list[Cue]]:
        with torch.random.fork_rng():
            torch.manual_seed(0)
            segments = self._model.generate(
                **self._features(clips),
                **({"language": language, "task": "transcribe"} if language else {}),
                return_timestamps=True,
                return_segments=True,
                temperature=_TEMPERATURES,
                compression_ratio_threshold=_MAX_COMPRESSION,
            )["segments"]
        return [list(map(self._cue, found)) for found in segments]

    def _features(self, clips: Sequence[Samples]) -> Any:
        features = self._processor.feature_extractor(
            list(map(as_floats, clips)),
            sampling_rate=AUDIO_RATE,
            return_attention_mask=True,
            return_tensors="pt",
        )
        return features.to(self._model.device, self._model.dtype)

    def _cue(self, segment: dict[str, Any]) -> Cue:
        text = self._processor.tokenizer.decode(segment["tokens"], skip_special_tokens=True)
        return Cue(float(segment["start"]), float(segment["end"]), text)
