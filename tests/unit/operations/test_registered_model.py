import shutil
from pathlib import Path

import mlflow
import pytest

from reelseek.components.methods.method import manifest_for
from reelseek.components.models.manifest import own_manifest
from reelseek.components.tracking import runs
from reelseek.components.tracking.registry import local_reference, log_model
from reelseek.components.tracking.store import use_store
from reelseek.components.video.checkpoints import locate
from tests.scenes import settings


@pytest.mark.parametrize("name", ["mine", "local-dir:mine", "open_clip:ViT-B-32/mine/config.json"])
def test_a_local_encoder_travels_with_the_model(registry, name):
    (encoder := registry.root / "mine").mkdir()
    (encoder / "config.json").write_text('{"model_type": "siglip"}')
    own, key = settings(encoder={"name": name}), locate(name).key
    manifest_for(own, "base").write(registry.root / "trained")
    use_store(registry.root)
    with runs.tracked(registry.root, own, "register") as run:
        logged = log_model(registry.root / "trained", own, run, registry.root / "scratch")
    mlflow.register_model(logged.model_uri, "reelseek")
    shutil.rmtree(encoder)
    shutil.rmtree(registry.root / "scratch")
    carried = own_manifest(Path(local_reference("models:/reelseek/latest"))).encoder.name
    assert locate(carried).key == key
