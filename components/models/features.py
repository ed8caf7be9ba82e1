"""The frozen vision tower's outputs, computed once per distinct picture.

On a CPU the tower costs more than the language model, and every stage sees the same frames.
"""

from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file

from reelseek.components.models.encoding import ChatEncoder, Picture
from reelseek.components.models.families import Grid
from reelseek.components.runtime.cache import note_derived
from reelseek.components.runtime.files import atomic

MEMORY_BYTES = 1 << 30
TOKENS_PER_PASS = {"cpu": 128, "cuda": 8192}


class _PatchProjection(torch.nn.Conv3d):
    """Qwen's tower convolves one patch at a time, which a matrix product does in far less time."""

    def forward(self, patches: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.linear(patches.flatten(1), self.weight.flatten(1), self.bias)


class VisionFeatures:
    def __init__(self, model: Any, encoder: ChatEncoder, folder: Path | None):
        """`folder` keeps features between processes. It must be particular to the tower."""
        self.model = model
        if encoder.video_family:
            model.base_model.visual.patch_embed.proj.__class__ = _PatchProjection
        self._encoder = encoder
        self._folder = folder
        # Each value is (levels, tokens, width). Qwen3-VL feeds extra levels to its early layers.
        self._memory: OrderedDict[str, torch.Tensor] = OrderedDict()
        self._bytes = 0

    def stacked(self, pictures: Sequence[Picture]) -> torch.Tensor:
        """These pictures' features end to end, shaped (levels, tokens, width)."""
        found = self.load(pictures)
        return torch.cat([found[picture.key] for picture in pictures], dim=1)

    def load(self, pictures: Iterable[Picture]) -> dict[str, torch.Tensor]:
        found = {}
        missing: dict[tuple[Grid, bool], list[Picture]] = defaultdict(list)
        for key, picture in {picture.key: picture for picture in pictures}.items():
            if key in self._memory:
                found[key] = self._memory[key]
            elif self._folder and (path := self._folder / f"{key}.safetensors").exists():
                found[key] = load_file(path)["features"].to(self.model.device, copy=True)
            else:
                missing[picture.grid, bool(picture.second)].append(picture)
        for alike in missing.values():
            step = max(1, TOKENS_PER_PASS[self.model.device.type] // alike[0].tokens)
            for start in range(0, len(alike), step):
                found |= self._compute(alike[start : start + step])
        for key, features in found.items():
            self._remember(key, features)
        return found

    @torch.no_grad()
    def _compute(self, pictures: list[Picture]) -> dict[str, torch.Tensor]:
        pixels = self._encoder.pixels(pictures)
        pixels = {name: values.to(self.model.device) for name, values in pixels.items()}
        outputs = self.model.get_image_features(**pixels, return_dict=True)
        levels = [outputs.pooler_output, *getattr(outputs, "deepstack_features", ())]
        # Older releases of transformers do not split the deeper levels by picture.
        levels = [
            torch.cat([*level]).view(len(pictures), pictures[0].tokens, -1) for level in levels
        ]
        found = {}
        for picture, *parts in zip(pictures, *levels, strict=True):
            found[picture.key] = torch.stack(parts)
            if self._folder:
                path = self._folder / f"{picture.key}.safetensors"
                note_derived(picture.frame.video_id, path)
                with atomic(path) as scratch:
                    save_file({"features": found[picture.key].cpu()}, scratch)
        return found

    def _remember(self, key: str, features: torch.Tensor) -> None:
        if key not in self._memory:
            self._memory[key] = features
            self._bytes += features.nbytes
        self._memory.move_to_end(key)
        while self._bytes > MEMORY_BYTES:
            self._bytes -= self._memory.popitem(last=False)[1].nbytes
