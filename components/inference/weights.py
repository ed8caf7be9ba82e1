"""What a model is known by, wherever its answers are saved."""

from pathlib import Path

from reelseek.components.models.manifest import read_manifest
from reelseek.components.runtime.hashing import content_id, digest


def weights_id(reference: str) -> str:
    """A model's identity. A folder's follows its weights, and so survives a move."""
    folder = Path(reference)
    if not folder.is_dir():
        return reference
    manifest = read_manifest(folder)
    files = sorted((folder / (manifest.location if manifest else ".")).glob("*.safetensors"))
    parts = [digest(list(map(content_id, files)))[:16]] if files else []
    if manifest and manifest.weights != "full":
        parts.insert(0, weights_id(manifest.model.name))
    return " + ".join(parts)
