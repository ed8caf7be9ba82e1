"""Checks of the search encoder, on a small random checkpoint with SigLIP's architecture."""

from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
import transformers
from tokenizers import Tokenizer, models

from reelseek.components.config.settings import Settings
from reelseek.components.doctor.machine import picture
from reelseek.components.errors import ReelseekError
from reelseek.components.video import encoders
from reelseek.components.video.checkpoints import Checkpoint, locate

_MIN_COSINE = 0.999
_QUERIES = ["a red door", "the quick brown fox"]


def _small_siglip(folder: Path) -> Checkpoint:
    if not (folder := folder / "siglip").exists():
        shape = {"hidden_size": 128, "intermediate_size": 256, "num_attention_heads": 2}
        shape["num_hidden_layers"] = 2
        config = transformers.SiglipConfig(
            text_config=shape | {"vocab_size": 40, "bos_token_id": None, "eos_token_id": None},
            vision_config=shape | {"image_size": 64},
        )
        torch.manual_seed(0)
        transformers.SiglipModel(config).save_pretrained(folder)
        transformers.SiglipImageProcessor(size={"height": 64, "width": 64}).save_pretrained(folder)
        # SigLIP's own tokenizer needs sentencepiece and protobuf, which a bare GPU node may lack.
        letters = {letter: n for n, letter in enumerate(sorted(set("_".join(_QUERIES))))}
        tokenizer = Tokenizer(models.BPE(letters, []))
        fast = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="_")
        fast.save_pretrained(folder)
    return locate(str(folder))


def _lowest_cosine(tested: Any, checkpoint: Checkpoint) -> float:
    """Between batches through `tested`, and one input at a time in float32 on the CPU."""
    with patch.object(encoders, "has_gpu", lambda: False):
        plain = encoders.Encoder(checkpoint)
    pictures = list(map(picture, range(4)))
    expected = [*(plain.images([one])[0] for one in pictures), *map(plain.text, _QUERIES)]
    found = [*tested.images(pictures), *tested.texts(_QUERIES)]
    return min(float(one @ other) for one, other in zip(found, expected, strict=True))


def on_device(settings: Settings, folder: Path) -> str:
    checkpoint = _small_siglip(folder)
    if not (cosine := _lowest_cosine(encoders.Encoder(checkpoint), checkpoint)) > _MIN_COSINE:
        raise ReelseekError(
            f"Embeddings on this device have a cosine of only {cosine:.3f} to the CPU's. "
            "Install another build of torch."
        )
    return f"pictures and text, cosine {cosine:.4f} to the CPU's"


def quantized(settings: Settings, folder: Path) -> str:
    """ONNX Runtime chooses its 8-bit kernels by the processor, and some processors' saturate."""
    import onnxruntime

    from reelseek.components.video.quantized_encoder import MIN_COSINE, QuantizedEncoder

    checkpoint = _small_siglip(folder)
    tested = QuantizedEncoder(checkpoint, folder / "cache", checkpoint.key)
    if not (cosine := _lowest_cosine(tested, checkpoint)) > MIN_COSINE:
        raise ReelseekError(
            f"In 8 bits, embeddings have a cosine of only {cosine:.3f} to float32's. "
            "Set encoder.quantize to false."
        )
    return f"the encoder in ONNX Runtime {onnxruntime.__version__}, cosine {cosine:.4f} to float32"
