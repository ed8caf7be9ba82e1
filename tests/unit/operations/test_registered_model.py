import json
import shutil
from pathlib import Path

import mlflow
import pytest
from fastapi.testclient import TestClient
from mlflow.pyfunc import scoring_server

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
    chosen, key = settings(encoder={"name": name}), locate(name).key
    manifest_for(chosen, "base").write(registry.root / "trained")
    use_store(registry.root)
    with runs.tracked(registry.root, chosen, "register") as run:
        logged = log_model(registry.root / "trained", chosen, run, registry.root / "scratch")
    mlflow.register_model(logged.model_uri, "reelseek")
    shutil.rmtree(encoder)
    shutil.rmtree(registry.root / "scratch")
    carried = own_manifest(Path(local_reference("models:/reelseek/latest"))).encoder.name
    assert locate(carried).key == key


def test_its_input_example_is_answered_by_mlflows_scoring_server(registry):
    chosen = settings(method={"name": "retrieve", "max_turn_tokens": 4})
    manifest_for(chosen, "base").write(registry.root / "trained")
    use_store(registry.root)
    with runs.tracked(registry.root, chosen, "register") as run:
        uri = log_model(registry.root / "trained", chosen, run, registry.root / "scratch").model_uri
    model, folder = mlflow.pyfunc.load_model(uri), mlflow.artifacts.download_artifacts(uri)
    assert model.metadata.get_input_schema().required_input_names() == ["video", "question"]
    server = TestClient(scoring_server.init(model))

    def post(body):
        return server.post("/invocations", json=body).json()["predictions"]

    (example,) = post(json.loads(model.metadata.get_serving_input(folder)))
    assert example["answer"] in ("Red", "Blue") and example["searched_s"]
    row = {"video": str(registry.root / "outputs" / "ingest" / "scene.mp4"), "question": "Hue?"}
    rows = [
        row | {"options": ["a", "b"], "start_s": 4, "end_s": 6.5},
        row,
        row | {"video": "x.mp4"},
    ]
    for ask in (model.predict, lambda rows: post({"dataframe_records": rows})):
        windowed, plain, missing = ask(rows)
        assert all(4 <= time_s <= 6.5 for time_s in windowed["searched_s"]) and windowed["answer"]
        assert plain["turns"] and "x.mp4 does not exist" in missing["error"]
    assert post({"inputs": rows})[0]["answer"] and model.predict(row)[0]["turns"]
    assert model.predict(row | {"options": ["a", "b"]})[0]["answer"] in ("a", "b")
