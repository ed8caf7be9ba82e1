"""Models in MLflow's registry: adding a workspace's model, and fetching one by reference."""

import json
import re
import shutil
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from filelock import FileLock

from reelseek.components.config.settings import Settings
from reelseek.components.config.workspace import find_workspace, load_settings
from reelseek.components.errors import ReelseekError
from reelseek.components.methods.presets import evaluated_models
from reelseek.components.models.manifest import (
    MANIFEST,
    OWN_FOLDER,
    TRAINING_VIDEOS,
    Manifest,
    own_manifest,
)
from reelseek.components.runtime.addresses import without_password
from reelseek.components.runtime.cache import cache_key, cache_root, writing
from reelseek.components.runtime.hashing import content_id, digest
from reelseek.components.tracking.champion import CHAMPION, champion_of
from reelseek.components.tracking.runs import Run
from reelseek.components.tracking.signature import EXAMPLE, signature, write_example_video
from reelseek.components.tracking.store import client, external_uri, store_errors, use_store
from reelseek.components.tracking.versions import Registered, registered
from reelseek.components.video.checkpoints import local_files
from reelseek.components.video.library import VideoLibrary

REGISTERED = "models:/"
_MOVING = re.compile(rf"{REGISTERED}(?P<name>[^/]+)(?:@(?P<alias>[\w-]+)|/latest)")
LOADER = "reelseek.components.pyfunc"
"""Registered models store this name, so the module must stay where it is."""


def current_model(root: Path, settings: Settings) -> Path:
    """The folder of the workspace's most trained model, whether or not it exists yet."""
    return root / "outputs" / list(evaluated_models(settings).values())[-1]


def model_hash(folder: Path) -> str:
    """Follows the weights and the manifest as it was written, whatever settings are added later."""
    weights = sorted((folder / own_manifest(folder).location).glob("*.safetensors"))
    written = json.loads((folder / MANIFEST).read_bytes())
    described = {key: written[key] for key in written.keys() - {"location", "sample_set"}}
    return digest([described, *map(content_id, weights)])


def _with_bundled_encoder(manifest: Manifest, folder: Path) -> Manifest:
    """An encoder that no hub has must travel with the model."""
    name = manifest.encoder.name
    if not (path := local_files(name)):
        return manifest
    source, copy = Path(path).expanduser(), Path("encoder")
    if source.is_dir():
        shutil.copytree(source, folder / copy, ignore=shutil.ignore_patterns(".git"))
    else:
        (folder / copy).mkdir()
        shutil.copyfile(source, folder / (copy := copy / source.name))
    return manifest.with_encoder(f"{name.removesuffix(path)}{OWN_FOLDER}/{copy}")


def log_model(folder: Path, settings: Settings, run: Run, scratch: Path) -> Any:
    """Logs the model with its adapter merged in, so that it needs no base model."""
    import mlflow

    from reelseek.components.models.vlm import export

    manifest, merged = own_manifest(folder), scratch / "model"
    # reelseek itself is left out: by name, an installer would look for it in an index.
    requirements = [f"{name}=={version(name)}" for name in ("torch", "transformers")]
    shutil.rmtree(merged, ignore_errors=True)
    export(str(folder), manifest.apply_to(settings), VideoLibrary(settings), merged)
    if (videos := folder / manifest.location / TRAINING_VIDEOS).exists():
        shutil.copyfile(videos, merged / TRAINING_VIDEOS)
    write_example_video(merged)
    manifest = _with_bundled_encoder(manifest, merged)
    manifest.model_copy(update={"weights": "full", "location": "."}).write(merged)
    with mlflow.start_run(run_id=run.id):
        return mlflow.pyfunc.log_model(
            name="agent",
            loader_module=LOADER,
            data_path=str(merged),
            signature=signature(),
            input_example=[EXAMPLE],
            conda_env={"dependencies": ["python=3.11", "pip", {"pip": requirements}]},
        )


def _fetch(reference: str) -> Path:
    """A server's copy is downloaded once, into the cache. A version's files never change."""
    from mlflow.artifacts import download_artifacts
    from mlflow.store.artifact.models_artifact_repo import ModelsArtifactRepository

    stored = ModelsArtifactRepository.get_underlying_uri(reference)
    if urlsplit(stored).scheme in ("", "file"):
        return Path(download_artifacts(stored))
    folder = cache_root() / "registry" / cache_key(stored)
    with writing(folder.parent):
        folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            shutil.rmtree(part := folder.with_suffix(".part"), ignore_errors=True)
            Path(download_artifacts(stored, dst_path=str(part))).rename(folder)
    return folder


def _as_meant_in(root: Path, reference: str) -> str:
    """The reference, with `@champion` replaced by the workspace's own champion, if it has one."""
    if not reference.endswith(f"@{CHAMPION}"):
        return reference
    with registered(root, settings := load_settings(root)) as model:
        if model.short(reference) != CHAMPION:
            return reference
        return str(champion_of(model, root, settings.promotion.alias).current() or reference)


def _workspace_for(reference: str) -> Path | None:
    """The current workspace, whose store holds the reference unless MLFLOW_TRACKING_URI is set."""
    root = find_workspace()
    if root is None and not external_uri():
        raise ReelseekError(
            f"{reference} needs a registry. Run this in a workspace, or set MLFLOW_TRACKING_URI."
        )
    return root


def numbered_reference(reference: str) -> str:
    """`models:/NAME/NUMBER` for what an alias or `latest` means now. Others are unchanged."""
    if not (moving := _MOVING.fullmatch(reference)):
        return reference
    root = _workspace_for(reference)
    if root and (meant := _as_meant_in(root, reference)) != reference:
        return meant
    with store_errors():
        model = Registered(client(root or Path.cwd()), moving["name"])
        return str(model.get(moving["alias"] or model.newest()))


def local_reference(reference: str) -> str:
    """Turns `models:/NAME/VERSION` or `models:/NAME@ALIAS` into a folder. Others are unchanged."""
    if not reference.startswith(REGISTERED):
        return reference
    root = _workspace_for(reference)
    use_store(root or Path.cwd())
    reference = _as_meant_in(root, reference) if root else reference
    import mlflow

    try:
        return str(_fetch(reference) / "data" / "model")
    except mlflow.MlflowException as error:
        raise ReelseekError(
            f"Cannot fetch {reference}: {without_password(error.message)} Versions are named "
            "models:/NAME/1, models:/NAME/latest or models:/NAME@ALIAS."
        ) from None
