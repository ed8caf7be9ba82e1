"""Lets `register` recognise the models that a workspace of format 1 has registered."""

import json
from collections.abc import Iterator
from pathlib import Path

from reelseek.components.config.workspace import load_settings
from reelseek.components.models.manifest import MANIFEST
from reelseek.components.runtime.hashing import content_id, digest
from reelseek.components.tracking.registry import model_hash
from reelseek.components.tracking.versions import registered

_NOT_HASHED: dict[str, list[tuple[str, object]]] = {
    "method": [
        *(("definition", None), ("captions", None), ("fidelity", "loose"), ("long_video_s", None)),
        *(("long_video_frames", 12), ("long_video_frame_tokens", 144)),
    ],
    "encoder": [("clip_encoder", None)],
}
"""Format 1 left these settings out of a model's hash while they had these values."""


def earlier_hash(folder: Path) -> str:
    described = json.loads((folder / MANIFEST).read_bytes())
    weights = sorted((folder / described.pop("location")).glob("*.safetensors"))
    for name, unused in _NOT_HASHED.items():
        described[name] = dict(item for item in described[name].items() if item not in unused)
    return digest([described, *map(content_id, weights)])


def retag_versions(root: Path) -> Iterator[str]:
    """Gives each version that holds one of the workspace's models its current `model_hash`."""
    if not (folders := [path.parent for path in sorted(root.glob(f"outputs/*/{MANIFEST}"))]):
        return
    with registered(root, load_settings(root)) as model:
        for folder in folders:
            old, new = earlier_hash(folder), model_hash(folder)
            for found in model.store.search_model_versions(f"tags.model_hash = '{old}'"):
                if found.name == model.name and old != new:
                    (version := model.get(str(found.version))).tag({"model_hash": new})
                    yield f"{version}: updated its model_hash tag"
