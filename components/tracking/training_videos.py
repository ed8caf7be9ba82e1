"""The videos that a model was trained on, which an evaluation must not ask about.

They are kept by content hash, each with the signature by which `find_known` knows its copies.
"""

import json
import tempfile
from pathlib import Path

from reelseek.components.data.copies import describe_videos
from reelseek.components.data.samples import read_samples
from reelseek.components.errors import ReelseekError
from reelseek.components.models.manifest import TRAINING_VIDEOS, read_manifest
from reelseek.components.runtime.files import write_json
from reelseek.components.tracking.registry import REGISTERED, local_reference

IN_LINEAGE = "lineage/training_videos.json"
"""In a version's run, the content hashes alone."""


def record_training_videos(folder: Path, base_model: str) -> None:
    """Writes the record of a training stage's `folder`. It includes those of the base model."""
    videos = training_videos(base_model) | _training_split(folder.parent)
    write_json(folder / TRAINING_VIDEOS, {"format": 1, "videos": dict(sorted(videos.items()))})


def training_videos(reference: str) -> dict[str, str]:
    """The signatures of a model's training videos, by hash. Empty if it was not trained here."""
    folder = Path(local_reference(reference))
    if not (manifest := read_manifest(folder)):
        return {}
    if manifest.weights == "base":
        return training_videos(manifest.model.name)
    if (record := folder / manifest.location / TRAINING_VIDEOS).exists():
        return dict(json.loads(record.read_bytes())["videos"])
    # A model without the record is still known by its version's lineage, or by its workspace.
    if reference.startswith(REGISTERED):
        return dict.fromkeys(_from_lineage(reference), "")
    return _training_split(folder.absolute().parent)


def _training_split(outputs: Path) -> dict[str, str]:
    split = outputs / "index" / "train.jsonl"
    return describe_videos(sample.video for sample in read_samples(split)) if split.exists() else {}


def _from_lineage(reference: str) -> list[str]:
    import mlflow
    from mlflow.store.artifact.utils.models import get_model_name_and_version

    store = mlflow.MlflowClient()
    try:
        run_id = store.get_model_version(*get_model_name_and_version(store, reference)).run_id
        if not run_id or IN_LINEAGE not in [
            f.path for f in store.list_artifacts(run_id, "lineage")
        ]:
            return []
        with tempfile.TemporaryDirectory() as scratch:
            file = Path(store.download_artifacts(run_id, IN_LINEAGE, scratch))
            return list(json.loads(file.read_bytes()))
    except mlflow.MlflowException as error:
        raise ReelseekError(
            f"Cannot read which videos {reference} was trained on ({error.error_code}). Try again, "
            "or go on without the check: --set data.allow_overlap=true."
        ) from error
