"""What a request to a hosted model will cost, where the server has not said."""

import base64
import io
import math
from typing import Any

from PIL import Image

from reelseek.components.config.settings import Api

# From the "Images and vision" guide to OpenAI's API. The longest name that starts a model's wins.
_TILED = {
    "gpt-4o": (85, 170),
    "gpt-4o-mini": (2833, 5667),
    "gpt-4.1": (85, 170),
    "gpt-5": (70, 140),
    "gpt-5.1": (70, 140),
    "o1": (75, 150),
    "o3": (75, 150),
}
"""Tokens for an image, and for each of its 512-pixel tiles."""
_PATCHED = {
    "gpt-4.1-mini": 1.62,
    "gpt-4.1-nano": 2.46,
    "gpt-5-mini": 1.2,
    "gpt-5-nano": 1.5,
    "gpt-5.": 1.2,
    "gpt-6": 1.2,
    "o4-mini": 1.72,
}
"""Tokens for each 32-pixel patch."""
_MOST_PATCHES = 6144
_BYTES_A_TOKEN = 3
"""Few for English and about right for digits, so that the estimate errs high."""


def image_tokens(model: str, width: int, height: int, low_detail: bool = False) -> int:
    """By OpenAI's rules. Another provider's model is counted as gpt-4o."""
    name = model.rpartition("/")[2].lower()
    family = max(filter(name.startswith, (*_TILED, *_PATCHED)), key=len, default="gpt-4o")
    scale = min(1, 2048 / max(width, height))
    if family in _PATCHED:
        patches = _squares(width, height, scale, 32)
        return math.ceil(min(patches, _MOST_PATCHES) * _PATCHED[family])
    base, tile = _TILED[family]
    tiles = _squares(width, height, min(scale, 768 / min(width, height)), 512)
    return base if low_detail else base + tile * tiles


def _squares(width: int, height: int, scale: float, side: int) -> int:
    return math.prod(math.ceil(max(1, int(length * scale)) / side) for length in (width, height))


def text_tokens(text: str) -> int:
    return math.ceil(len(text.encode(errors="replace")) / _BYTES_A_TOKEN)


def input_tokens(model: str, content: Any) -> int:
    """Of a request's messages, or of any part of them."""
    match content:
        case str():
            return text_tokens(content)
        case list():
            return sum(input_tokens(model, part) for part in content)
        case {"image_url": image}:
            with Image.open(io.BytesIO(base64.b64decode(image["url"].partition(",")[2]))) as found:
                return image_tokens(model, *found.size, image.get("detail") == "low")
    return input_tokens(model, content.get("content") or content.get("text", ""))


def usd(prices: Api, read: int, written: int) -> float:
    return (read * prices.usd_per_million_input + written * prices.usd_per_million_output) / 1e6
