"""Published models as shapes, so that a run can be planned and timed without their weights."""

from collections.abc import Callable
from functools import partial
from typing import Any

import transformers

PAPER_MODEL = "Qwen/Qwen2.5-VL-7B-Instruct"


def paper_config() -> Any:
    return transformers.Qwen2_5_VLConfig(
        text_config={
            "vocab_size": 152_064,
            "hidden_size": 3584,
            "intermediate_size": 18_944,
            "num_hidden_layers": 28,
            "num_attention_heads": 28,
            "num_key_value_heads": 4,
            "max_position_embeddings": 128_000,
            "rope_parameters": {
                "rope_type": "default",
                "rope_theta": 1e6,
                "mrope_section": [16, 24, 24],
            },
        },
        vision_config={
            "depth": 32,
            "hidden_size": 1280,
            "intermediate_size": 3420,
            "num_heads": 16,
            "out_hidden_size": 3584,
        },
        tie_word_embeddings=False,
    )


def _qwen3_vl(width: int, feed_forward: int, layers: int, heads: int) -> Any:
    return transformers.Qwen3VLConfig(
        text_config={
            "vocab_size": 151_936,
            "hidden_size": width,
            "intermediate_size": feed_forward,
            "num_hidden_layers": layers,
            "num_attention_heads": heads,
            "num_key_value_heads": 8,
            "head_dim": 128,
            "max_position_embeddings": 262_144,
            "rope_parameters": {
                "rope_type": "default",
                "rope_theta": 5e6,
                "mrope_section": [24, 20, 20],
            },
        },
        vision_config={
            "depth": 24,
            "hidden_size": 1024,
            "intermediate_size": 4096,
            "num_heads": 16,
            "out_hidden_size": width,
            "deepstack_visual_indexes": [5, 11, 17],
        },
        tie_word_embeddings=True,
    )


SHAPES: dict[str, Callable[[], Any]] = {
    PAPER_MODEL: paper_config,
    "Qwen/Qwen3-VL-2B-Instruct": partial(_qwen3_vl, 2048, 6144, layers=28, heads=16),
    "Qwen/Qwen3-VL-4B-Instruct": partial(_qwen3_vl, 2560, 9728, layers=36, heads=32),
}
