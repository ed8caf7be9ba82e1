"""Small untrained Qwen models, built from a config, that go through the production code."""

import tempfile
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import torch
import transformers
from filelock import FileLock
from tokenizers import pre_tokenizers

from reelseek.components.runtime.cache import cache_root

CONTROLS = [
    "<|im_start|>",
    "<|im_end|>",
    "<|vision_start|>",
    "<|vision_end|>",
    "<|image_pad|>",
    "<|video_pad|>",
]
TAGS = [f"<{slash}{name}>" for name in ("think", "tool_call", "answer") for slash in ("", "/")]
PHRASES = (
    '{"name": "seek_video_frames", "arguments": {"query": "',
    '", "start_time": ',
    ', "end_time": ',
    '"}}',
    "}}",
    "I will search.",
    "I must look elsewhere.",
    "I see ",
    *("astronaut", "border", "cat", "coffee cup", "coins", "galaxies", "photographer", "retina"),
    *("blue", "green", "orange", "purple", "red", "yellow"),
)
"""Single tokens for what the teacher writes about the sample set. Spelt out in bytes, a turn is so
long that a model with a few seconds of training nearly always loses its way in it."""
REVISIONS: dict[int, dict[str, Any]] = {1: {"head_size": 16}, 3: {"phrases": PHRASES}}
"""Adapters that were trained on the first need its narrow heads, which vLLM cannot run."""


def tiny_model_folder(revision: int) -> Path:
    folder = cache_root() / "models" / f"tiny-qwen2.5-vl-{revision}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            scratch = Path(tempfile.mkdtemp(dir=folder.parent))
            build_tiny_qwen(scratch, **REVISIONS[revision])
            scratch.rename(folder)
    return folder


def build_tiny_qwen(
    folder: Path,
    model_type: str = "qwen2_5_vl",
    shape: Any = None,
    head_size: int = 32,
    phrases: Sequence[str] = (),
) -> None:
    """Saves a two-layer model with a byte-level tokenizer. Its weights are seeded.

    `shape` is a configuration whose sizes to take instead. Each of `phrases` becomes one token.
    """
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = transformers.Qwen2Tokenizer(
        vocab={symbol: number for number, symbol in enumerate(alphabet)}, merges=[]
    )
    tokenizer.add_special_tokens({"additional_special_tokens": CONTROLS, "eos_token": "<|im_end|>"})
    tokenizer.add_tokens([*TAGS, *phrases])
    token = dict(zip(CONTROLS, tokenizer.convert_tokens_to_ids(CONTROLS), strict=True))
    axes = [head_size // 4, head_size // 8, head_size // 8]
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": axes}
    text = {
        "vocab_size": len(tokenizer),
        "hidden_size": 64,
        "intermediate_size": 128,
        "num_hidden_layers": 2,
        "num_attention_heads": 64 // head_size,
        "num_key_value_heads": 32 // head_size,
        "head_dim": head_size,
        "rope_parameters": rope,
        "bos_token_id": None,
        "eos_token_id": token["<|im_end|>"],
    }
    vision: dict[str, Any] = {
        "depth": 2,
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_heads": 2,
        "out_hidden_size": 64,
    }
    if model_type == "qwen2_5_vl":
        vision |= {"patch_size": 14, "fullatt_block_indexes": [1]}
        processor_class, videos = (
            transformers.Qwen2_5_VLProcessor,
            transformers.Qwen2VLVideoProcessor,
        )
    else:
        rope["mrope_interleaved"] = True  # transformers assumes it, and vLLM must be told.
        vision |= {"patch_size": 16, "deepstack_visual_indexes": [0]}
        processor_class, videos = transformers.Qwen3VLProcessor, transformers.Qwen3VLVideoProcessor
    config = transformers.AutoConfig.for_model(
        model_type,
        text_config=shape.text_config.to_dict() if shape else text,
        vision_config=shape.vision_config.to_dict() if shape else vision,
        tie_word_embeddings=bool(shape and shape.tie_word_embeddings),
        vision_start_token_id=token["<|vision_start|>"],
        vision_end_token_id=token["<|vision_end|>"],
        image_token_id=token["<|image_pad|>"],
        video_token_id=token["<|video_pad|>"],
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        transformers.AutoModelForImageTextToText.from_config(config).save_pretrained(folder)
    images = transformers.Qwen2VLImageProcessor(patch_size=vision["patch_size"])
    processor_class(
        image_processor=images,
        video_processor=videos(image_mean=images.image_mean, image_std=images.image_std),
        tokenizer=tokenizer,
        chat_template=(files("trl") / "chat_templates" / f"{model_type}.jinja").read_text("utf-8"),
    ).save_pretrained(folder)
