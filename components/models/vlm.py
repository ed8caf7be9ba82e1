"""A local model with everything needed to show it a conversation."""

import functools
import hashlib
import importlib.util
import inspect
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers

from reelseek.components.config.settings import Compute, Settings
from reelseek.components.errors import ReelseekError
from reelseek.components.models.decoder import FrameFeatures, PrefixTree, extend_decoder
from reelseek.components.models.encoding import ChatEncoder, Picture
from reelseek.components.models.families import FAMILIES, Family
from reelseek.components.models.features import VisionFeatures
from reelseek.components.models.manifest import read_manifest
from reelseek.components.models.toy.catalog import toy_folder
from reelseek.components.runtime.cache import cache_root
from reelseek.components.runtime.devices import has_gpu
from reelseek.components.runtime.kernels import use_onednn
from reelseek.components.types import FrameSource

# Its bars report work that takes a moment. A download's bars are huggingface_hub's, and stay.
transformers.logging.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"delay": 5}))
if not has_gpu():
    os.environ.setdefault("DS_ACCELERATOR", "cpu")  # Or DeepSpeed warns as accelerate imports it.


@dataclass
class Vlm:
    model: Any
    processor: Any
    family: Family
    encoder: ChatEncoder
    features: VisionFeatures

    @property
    def has_adapter(self) -> bool:
        return hasattr(self.model, "peft_config")

    @property
    def is_quantized(self) -> bool:
        return bool(getattr(self.model, "is_quantized", False))

    def merge_adapter(self) -> None:
        """Folds the adapter into the weights, unless their 4-bit rounding would erase it."""
        if self.has_adapter and not self.is_quantized:
            self.model = self.model.merge_and_unload()

    def logits(
        self,
        ids: torch.Tensor,
        positions: torch.Tensor,
        pictures: Sequence[Picture] = (),
        *,
        mask: torch.Tensor,
        keep: int | torch.Tensor = 1,
        cache: Any = None,
        tree: PrefixTree | None = None,
        model: Any = None,
    ) -> torch.Tensor:
        """(batch, kept tokens, vocabulary), for the last `keep` tokens or those at its offsets.

        `ids` is (batch, tokens), and `positions` (axes, batch, tokens). `pictures` fill the
        placeholders in order. `model` may be a trainer's wrapper of this one, or its KL reference.
        """
        device, frames = self.features.model.device, None
        if pictures:
            config = self.encoder.config
            fillable = [config.image_token_id, getattr(config, "video_token_id", None) or -1]
            where = torch.isin(ids, torch.tensor(fillable)).to(device)
            frames = FrameFeatures(where, self.features.stacked(pictures))
        logits: torch.Tensor = (self.model if model is None else model)(
            input_ids=ids.to(device),
            position_ids=positions.squeeze(0).to(device),
            attention_mask=mask,
            logits_to_keep=keep,
            use_cache=cache is not None,
            frames=frames,
            tree=tree,
            **{_cache_argument(self.features.model.__class__): cache},
        ).logits
        return logits


@functools.cache
def _cache_argument(model_class: Any) -> str:
    """transformers has renamed it, and a model ignores the name that it does not know."""
    renamed = "cache" in inspect.signature(model_class.forward).parameters
    return "cache" if renamed else "past_key_values"


def weights_of(reference: str) -> tuple[str, str | None]:
    """The base checkpoint that a reference leads to, and the adapter on top of it, if any."""
    source, adapter = reference, None
    if manifest := read_manifest(Path(reference)):
        weights = str((Path(reference) / manifest.location).resolve())
        source = weights if manifest.weights == "full" else manifest.model.name
        adapter = weights if manifest.weights == "adapter" else None
    return toy_folder(source) or source, adapter


def dtype_of(compute: Compute) -> torch.dtype:
    if compute.precision == "auto":
        native = has_gpu() and torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float32
    return torch.bfloat16 if compute.precision == "bfloat16" else torch.float32


@contextmanager
def _loading(source: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise ReelseekError(
            f"Cannot load the model {source!r}: {str(error).splitlines()[0]}\n"
            "Name a Hugging Face model that this machine can download, or a folder that holds one."
        ) from error


def load_encoder(source: str, frame_tokens: int, frames: FrameSource) -> ChatEncoder:
    """Needs the checkpoint's configuration and processor, and none of its weights."""
    with _loading(source):
        config = transformers.AutoConfig.from_pretrained(source)
        if config.model_type not in FAMILIES:
            raise ValueError(f"its type is {config.model_type}, not one of {', '.join(FAMILIES)}")
        processor = transformers.AutoProcessor.from_pretrained(source)
    return ChatEncoder(config, processor, frames, frame_tokens)


def _quantization(settings: Settings, family: Family) -> dict[str, Any]:
    """Arguments of `from_pretrained`. The tower and the output head keep their precision."""
    if settings.model.quantization == "none":
        return {}
    if not importlib.util.find_spec("bitsandbytes"):
        raise ReelseekError(
            "model.quantization is nf4. Install reelseek's `quantization` extra, or set it to none."
        )
    config = transformers.BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=True,
        bnb_4bit_compute_dtype=dtype_of(settings.compute),
        llm_int8_skip_modules=[rf"(?!.*\b{family.language_model}\.).*"],
    )
    return {"quantization_config": config, "device_map": {"": "cuda" if has_gpu() else "cpu"}}


def load_vlm(
    reference: str, settings: Settings, frames: FrameSource, dequantized: bool = False
) -> Vlm:
    """Loads a Hugging Face name, a checkpoint folder, or a folder that a stage wrote.

    With `dequantized`, 4-bit weights are widened again, to the values that an adapter learned on.
    """
    source, adapter = weights_of(reference)
    encoder = load_encoder(source, settings.model.frame_tokens, frames)
    with _loading(source):
        model = transformers.AutoModelForImageTextToText.from_pretrained(
            source,
            dtype=dtype_of(settings.compute),
            attn_implementation="sdpa",
            use_safetensors=True,
            **_quantization(settings, encoder.family),
        )
    if dequantized and settings.model.quantization != "none":
        model.dequantize(dtype_of(settings.compute))
    for layer in model.modules():
        # bitsandbytes would repack the layer as it samples, in a form that passes no gradient.
        if hasattr(layer, "support_avx512bf16_for_cpu"):
            layer.support_avx512bf16_for_cpu = False
    model.requires_grad_(False)
    use_onednn(model)
    processor, family = encoder.processor, encoder.family
    extend_decoder(model, family)
    folder = _features_folder(model, processor, family) if settings.model.cache_features else None
    model.to("cuda" if has_gpu() else "cpu")
    features = VisionFeatures(model, encoder, folder)
    if adapter:
        from peft import PeftModel

        model = PeftModel.from_pretrained(model, adapter)
    return Vlm(model.eval(), processor, family, encoder, features)


def export(reference: str, settings: Settings, frames: FrameSource, folder: Path) -> None:
    """Writes a plain checkpoint: adapter merged, and a processor that sizes frames as trained."""
    vlm = load_vlm(reference, settings, frames, dequantized=True)
    vlm.merge_adapter()
    for name, value in vlm.family.processor_options(settings.model.frame_tokens).items():
        owner = vlm.processor if hasattr(vlm.processor, name) else vlm.processor.image_processor
        setattr(owner, name, value)
    vlm.model.save_pretrained(folder)
    vlm.processor.save_pretrained(folder)


def _features_folder(model: Any, processor: Any, family: Family) -> Path:
    """Named for the tower's weights, so that a fine-tuned model shares its base's features."""
    images = processor.image_processor
    digest = hashlib.blake2b(json.dumps([images.image_mean, images.image_std]).encode())
    for name, weight in model.base_model.named_parameters():
        if not name.startswith(family.language_model):
            digest.update(weight.detach().cpu().flatten().view(torch.uint8).numpy().data)
    return cache_root() / "features" / digest.hexdigest()[:32]
