"""`reelseek.json`: what makes a model folder an agent rather than bare weights."""

import json
import os
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from reelseek.components.config.resources import with_resources_of
from reelseek.components.config.settings import (
    EXHAUSTIVE_SEARCH,
    PUBLISHED_CAP,
    PUBLISHED_ENCODER,
    Encoder,
    MethodConfig,
    Model,
    Search,
    Settings,
    Video,
)
from reelseek.components.errors import ReelseekError
from reelseek.components.runtime.files import write_json

MANIFEST = "reelseek.json"
OWN_FOLDER = "{model}"
"""In `encoder.name`, the folder of a registered model that carries its encoder."""
TRAINING_SUMMARY = "training.json"
TRAINING_VIDEOS = "training_videos.json"


class Manifest(BaseModel):
    format: Literal[1] = 1
    weights: Literal["base", "adapter", "full"]
    """`base` is `model.name` untouched; an adapter goes on top of it."""
    location: str = "."
    """Where the weights are, relative to this file. A stage that trains nothing points back."""
    model: Model
    method: MethodConfig
    """Holds the prompts in full, so that the model is always asked as it was trained."""
    video: Video
    encoder: Encoder
    search: Search
    sample_set: bool | None = None
    """Whether it learned only from generated videos. None if that was not recorded."""

    def apply_to(self, settings: Settings) -> Settings:
        """The model's settings, but with the batch sizes that suit the machine at hand."""
        sections = {
            name: with_resources_of(getattr(self, name), getattr(settings, name))
            for name in ("model", "method", "video", "encoder", "search")
        }
        return settings.model_copy(update=sections)

    def with_encoder(self, name: str) -> "Manifest":
        return self.model_copy(update={"encoder": self.encoder.model_copy(update={"name": name})})

    def write(self, folder: Path) -> None:
        write_json(folder / MANIFEST, self.model_dump(mode="json"))


def _from_first_release(manifest: Manifest) -> Manifest:
    """It searches as it was trained to, but the cap that was then the default thins no video."""
    video, encoder = manifest.video, manifest.encoder.model_copy(update=EXHAUSTIVE_SEARCH)
    if video.max_frames == PUBLISHED_CAP and encoder.name != PUBLISHED_ENCODER:
        video = video.model_copy(update={"max_frames": None})
    return manifest.model_copy(update={"video": video, "encoder": encoder})


def read_manifest(folder: Path) -> Manifest | None:
    """None for a folder that reelseek did not write, such as a plain checkpoint."""
    path = folder / MANIFEST
    if not path.is_file():
        return None
    try:
        manifest = Manifest.model_validate_json(path.read_bytes())
    except ValidationError as error:
        first = error.errors()[0]
        raise ReelseekError(
            f"{path}: {'.'.join(map(str, first['loc']))}: {first['msg']}. "
            "If a newer reelseek wrote this model, upgrade."
        ) from error
    if not EXHAUSTIVE_SEARCH.keys() & manifest.encoder.model_fields_set:
        manifest = _from_first_release(manifest)
    return manifest.with_encoder(manifest.encoder.name.replace(OWN_FOLDER, str(folder.absolute())))


def own_manifest(folder: Path) -> Manifest:
    manifest = read_manifest(folder)
    if manifest is None:
        raise ReelseekError(f"{folder} holds no model. Run `reelseek run` to make it.")
    return manifest


def training_history(folder: Path) -> list[dict[str, float]]:
    """Each update's metrics and `step`. Empty if the stage trained nothing."""
    path = folder / TRAINING_SUMMARY
    return json.loads(path.read_bytes())["history"] if path.exists() else []


def pass_through(source: Path, target: Path) -> None:
    """Makes `target` the same model as `source` without copying its weights."""
    manifest = own_manifest(source)
    location = Path(os.path.relpath(source / manifest.location, target)).as_posix()
    manifest.model_copy(update={"location": location}).write(target)
