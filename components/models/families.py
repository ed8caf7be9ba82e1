"""How each family of models turns images and videos into tokens."""

import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import torch
from PIL import Image

from reelseek.components.errors import ReelseekError
from reelseek.components.types import Clip, Frame

Grid = tuple[int, int]
"""A frame's tokens, as rows and columns."""
Block = tuple[int, Grid, Sequence[int]]
"""Adjacent picture tokens: where they start, the pictures' grid, and each one's time position."""

MAX_ASPECT_RATIO = 200
AS_GIVEN = {"do_resize": False, "do_sample_frames": False}
"""A video processor's settings for frames that are chosen and sized already."""


class Family(Protocol):
    before_frame: list[int]
    after_frame: list[int]
    placeholders: list[int]
    """Tokens that stand for pictures. A model must never sample one."""
    language_model: str
    """The name of the module that is trained. The vision tower stays frozen."""

    def grid(self, size: tuple[int, int], min_tokens: int, max_tokens: float) -> Grid: ...

    def resize(self, image: Image.Image, grid: Grid) -> Image.Image: ...

    def pixels(self, images: list[Image.Image]) -> dict[str, torch.Tensor]:
        """The vision tower's inputs for resized images of one size."""

    def positions(self, length: int, blocks: Sequence[Block]) -> torch.Tensor:
        """Rotary positions, shaped (axes, length)."""

    def processor_options(self, max_tokens: int) -> dict[str, Any]:
        """Settings under which the model's own processor sizes frames as we do."""

    def unexpanded_frame(self) -> list[int]:
        """The tokens that the model's own processor expands into one frame's."""


def fit_to_area(height: int, width: int, cell: int, low: int, high: float) -> Grid:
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
            min(int(high), max(1, math.floor(side / shrink / cell))) for side in (height, width)
        )
    elif rows * columns < low:
        grow = math.sqrt(low * cell**2 / (height * width))
        rows, columns = (math.ceil(side * grow / cell) for side in (height, width))
        if rows * columns > high:  # Rounding up must not break a budget.
            return fit_to_area(rows * cell, columns * cell, cell, 1, high)
    return rows, columns


def in_pairs(frames: Sequence[Frame]) -> list[tuple[Frame, Frame]]:
    """A video's frames as its temporal patches. An odd last frame is paired with itself."""
    return list(zip(frames[::2], (*frames[1::2], frames[-1]), strict=False))


class QwenVl:
    """Qwen2.5-VL: frames keep their shape, and positions have three axes: time, row and column."""

    language_model = "language_model"

    def __init__(self, config: Any, processor: Any) -> None:
        self._images = processor.image_processor
        self._videos = processor.video_processor
        self._vision = config.vision_config
        self._cell = self._images.patch_size * self._images.merge_size
        self.rate_dtype: torch.dtype | None = None
        """Set where vLLM samples, which rounds a video's rate to the model's precision."""
        self.before_frame = [config.vision_start_token_id]
        self.after_frame = [config.vision_end_token_id]
        self.placeholders = [
            config.image_token_id,
            config.video_token_id,
            *self.before_frame,
            *self.after_frame,
        ]

    def grid(self, size: tuple[int, int], min_tokens: int, max_tokens: float) -> Grid:
        return fit_to_area(size[1], size[0], self._cell, min_tokens, max_tokens)

    def resize(self, image: Image.Image, grid: Grid) -> Image.Image:
        return image.resize((grid[1] * self._cell, grid[0] * self._cell), Image.Resampling.BICUBIC)

    def pixels(self, images: list[Image.Image]) -> dict[str, torch.Tensor]:
        return dict(self._images(images=images, do_resize=False, return_tensors="pt"))

    def pair_pixels(self, pairs: list[list[Image.Image]]) -> dict[str, torch.Tensor]:
        """Like `pixels`, for a video's temporal patches. The tower sees each patch on its own."""
        videos = [np.stack(list(map(np.asarray, pair))) for pair in pairs]
        inputs = self._videos(
            videos=videos, input_data_format="channels_last", return_tensors="pt", **AS_GIVEN
        )
        return {
            "pixel_values": inputs["pixel_values_videos"],
            "image_grid_thw": inputs["video_grid_thw"],
        }

    def video_blocks(self, clip: Clip) -> list[tuple[str, list[int]]]:
        """For each block of the clip, the text before it and the time positions of its patches."""
        patch_s = torch.tensor(2 / (len(clip.frames) / clip.duration_s))
        if self.rate_dtype:
            patch_s = patch_s.to(self.rate_dtype).double()
        patches = torch.arange(len(in_pairs(clip.frames)))
        return [("", (patches * (self._vision.tokens_per_second * patch_s)).long().tolist())]

    def video_metadata(self, clip: Clip) -> dict[str, Any]:
        """The metadata from which the model's own processor makes the same blocks."""
        count = len(clip.frames)
        indices = list(range(count))
        return {
            "fps": count / clip.duration_s,
            "total_num_frames": count,
            "frames_indices": indices,
        }

    def positions(self, length: int, blocks: Sequence[Block]) -> torch.Tensor:
        """Text resumes after a block's largest position, as in Qwen's training and in vLLM.

        transformers 5 ignores time there, and so puts the text after a long video inside it.
        """
        positions = np.tile(np.arange(length), (3, 1))
        for start, (rows, columns), times in blocks:
            if (tokens := len(times) * rows * columns) > 1:  # One token takes its place as a word.
                offsets = np.indices((len(times), rows, columns)).reshape(3, -1)
                offsets[0] = np.repeat(times, rows * columns)
                positions[:, start : start + tokens] = positions[0, start] + offsets
                positions[:, start + tokens :] += offsets.max() + 1 - tokens
        return torch.from_numpy(positions)

    def processor_options(self, max_tokens: int) -> dict[str, Any]:
        area = self._cell**2
        return {"size": {"shortest_edge": area, "longest_edge": max_tokens * area}}

    def unexpanded_frame(self) -> list[int]:
        return [*self.before_frame, self.placeholders[0], *self.after_frame]

    def unexpanded_video(self) -> list[int]:
        return [*self.before_frame, self.placeholders[1], *self.after_frame]


class Qwen3Vl(QwenVl):
    """Qwen3-VL writes each temporal patch's time before it, and leaves the time axis at zero."""

    def video_blocks(self, clip: Clip) -> list[tuple[str, list[int]]]:
        pairs = in_pairs(clip.frames)
        return [(f"<{(one.time_s + two.time_s) / 2:.1f} seconds>", [0]) for one, two in pairs]

    def video_metadata(self, clip: Clip) -> dict[str, Any]:
        """At one frame a second an index is a time, which holds at a variable frame rate too."""
        times_s = [frame.time_s for frame in clip.frames]
        return {"fps": 1, "total_num_frames": math.ceil(clip.duration_s), "frames_indices": times_s}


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

    def grid(self, size: tuple[int, int], min_tokens: int, max_tokens: float) -> Grid:
        side = min(self._max_side, math.isqrt(int(max_tokens)))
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

    def positions(self, length: int, blocks: Sequence[Block]) -> torch.Tensor:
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
    "qwen3_vl": Qwen3Vl,
    "smolvlm": SmolVlm,
}
