"""How each family of models turns a picture into tokens."""

import math
from typing import Any, Protocol

import numpy as np
import torch
from PIL import Image

from reelseek.components.errors import ReelseekError

Grid = tuple[int, int]
"""A frame's tokens, as rows and columns."""

MAX_ASPECT_RATIO = 200


class Family(Protocol):
    before_frame: list[int]
    after_frame: list[int]
    placeholders: list[int]
    """Tokens that stand for pictures. A model must never sample one."""
    language_model: str
    """The name of the module that is trained. The vision tower stays frozen."""

    def grid(self, size: tuple[int, int], min_tokens: int, max_tokens: int) -> Grid: ...

    def resize(self, image: Image.Image, grid: Grid) -> Image.Image: ...

    def pixels(self, images: list[Image.Image]) -> dict[str, torch.Tensor]:
        """The vision tower's inputs for resized images of one size."""

    def positions(self, length: int, frames: list[tuple[int, Grid]]) -> torch.Tensor:
        """Rotary positions, shaped (axes, length), given where each frame's tokens start."""

    def processor_options(self, max_tokens: int) -> dict[str, Any]:
        """Settings under which the model's own processor sizes frames as we do."""

    def unexpanded_frame(self) -> list[int]:
        """The tokens that the model's own processor expands into one frame's."""


def fit_to_area(height: int, width: int, cell: int, low: int, high: int) -> Grid:
    """Qwen2.5-VL's resize rule, in cells of `cell` pixels, for an area of `low` to `high` cells.

    The published rule can shrink a thin frame's short side to nothing. We keep one cell, and
    shorten the long side so that the frame still fits.
    """
    if max(height, width) > MAX_ASPECT_RATIO * min(height, width):
        raise ReelseekError(f"A {width} x {height} frame is too thin for the model. Crop it.")
    rows, columns = max(1, round(height / cell)), max(1, round(width / cell))
    if rows * columns > high:
        shrink = math.sqrt(height * width / (high * cell**2))
        rows, columns = (
            min(high, max(1, math.floor(side / shrink / cell))) for side in (height, width)
        )
    elif rows * columns < low:
        grow = math.sqrt(low * cell**2 / (height * width))
        rows, columns = (math.ceil(side * grow / cell) for side in (height, width))
        if rows * columns > high:  # Rounding up must not break a budget.
            return fit_to_area(rows * cell, columns * cell, cell, 1, high)
    return rows, columns


class QwenVl:
    """Qwen2.5-VL and Qwen3-VL: frames keep their shape, and positions have three axes."""

    language_model = "language_model"

    def __init__(self, config: Any, processor: Any) -> None:
        self._images = processor.image_processor
        self._cell = self._images.patch_size * self._images.merge_size
        self.before_frame = [config.vision_start_token_id]
        self.after_frame = [config.vision_end_token_id]
        self.placeholders = [
            config.image_token_id,
            config.video_token_id,
            *self.before_frame,
            *self.after_frame,
        ]

    def grid(self, size: tuple[int, int], min_tokens: int, max_tokens: int) -> Grid:
        return fit_to_area(size[1], size[0], self._cell, min_tokens, max_tokens)

    def resize(self, image: Image.Image, grid: Grid) -> Image.Image:
        return image.resize((grid[1] * self._cell, grid[0] * self._cell), Image.Resampling.BICUBIC)

    def pixels(self, images: list[Image.Image]) -> dict[str, torch.Tensor]:
        return dict(self._images(images=images, do_resize=False, return_tensors="pt"))

    def positions(self, length: int, frames: list[tuple[int, Grid]]) -> torch.Tensor:
        positions = np.tile(np.arange(length), (3, 1))
        for start, (rows, columns) in frames:
            if rows * columns > 1:  # A frame of one token takes its place as a word does.
                row, column = np.divmod(np.arange(rows * columns), columns)
                end = start + rows * columns
                positions[:, start:end] = positions[0, start] + np.stack([0 * row, row, column])
                positions[:, end:] -= rows * columns - max(rows, columns)
        return torch.from_numpy(positions)

    def processor_options(self, max_tokens: int) -> dict[str, Any]:
        area = self._cell**2
        return {"size": {"shortest_edge": area, "longest_edge": max_tokens * area}}

    def unexpanded_frame(self) -> list[int]:
        return [*self.before_frame, self.placeholders[0], *self.after_frame]


class SmolVlm:
    """SmolVLM2: every frame is squashed to one square tile."""

    language_model = "text_model"

    def __init__(self, config: Any, processor: Any) -> None:
        self._images = processor.image_processor
        self._cell = config.vision_config.patch_size * config.scale_factor
        self._max_side = config.vision_config.image_size // self._cell
        edge, whole = processor.tokenizer.convert_tokens_to_ids(
            [processor.fake_image_token, processor.global_image_token]
        )
        self.before_frame = [edge, whole]
        self.after_frame = [edge]
        self.placeholders = [config.image_token_id, edge, whole]

    def grid(self, size: tuple[int, int], min_tokens: int, max_tokens: int) -> Grid:
        side = min(self._max_side, math.isqrt(max_tokens))
        return side, side

    def resize(self, image: Image.Image, grid: Grid) -> Image.Image:
        return image.resize((grid[1] * self._cell, grid[0] * self._cell), Image.Resampling.LANCZOS)

    def pixels(self, images: list[Image.Image]) -> dict[str, torch.Tensor]:
        edge = {"longest_edge": images[0].width}
        inputs = self._images(
            images=[[image] for image in images],
            size=edge,
            max_image_size=edge,
            do_image_splitting=False,
            return_tensors="pt",
        )
        return {"pixel_values": inputs["pixel_values"]}

    def positions(self, length: int, frames: list[tuple[int, Grid]]) -> torch.Tensor:
        return torch.arange(length)[None]

    def processor_options(self, max_tokens: int) -> dict[str, Any]:
        side, _ = self.grid((1, 1), 1, max_tokens)
        edge = {"longest_edge": side * self._cell}
        return {
            "size": edge,
            "max_image_size": edge,
            "do_image_splitting": False,
            "image_seq_len": side**2,
        }

    def unexpanded_frame(self) -> list[int]:
        return self.placeholders[:1]


FAMILIES: dict[str, type[QwenVl] | type[SmolVlm]] = {
    "qwen2_5_vl": QwenVl,
    "qwen3_vl": QwenVl,
    "smolvlm": SmolVlm,
}
