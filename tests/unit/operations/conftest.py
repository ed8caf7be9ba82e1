"""A workspace with a real MLflow store, whose registered models are scripts."""

import json
import os
from dataclasses import dataclass, field, replace
from pathlib import Path

import mlflow
import pytest

from reelseek.components.data.copies import describe_videos
from reelseek.components.data.samples import write_samples
from reelseek.components.evaluation import answering
from reelseek.components.methods.method import manifest_for
from reelseek.components.models.manifest import TRAINING_VIDEOS
from reelseek.components.operations.promotion import decide
from reelseek.components.operations.reevaluation import reevaluate
from reelseek.components.policies.scripted import ScriptedPolicy
from reelseek.components.runtime.files import write_json
from reelseek.components.tracking import runs
from reelseek.components.tracking.store import client
from reelseek.components.tracking.training_videos import IN_LINEAGE
from tests.scenes import answer, scene, search, settings


@dataclass
class Registry:
    root: Path
    store: mlflow.MlflowClient
    sections: dict = field(default_factory=lambda: {"promotion": {"margin": None}})

    def add(self, right, searches=True, evaluate=True, trained_on=(), **own):
        """A version that answers the first `right` of the four questions."""
        number = len(self.store.search_model_versions()) + 1
        folder = self.root / "models" / str(number)
        manifest_for(settings(**own), "full" if trained_on else "base").write(folder / "data/model")
        videos = describe_videos(map(str, trained_on))
        write_json(folder / "data" / "model" / TRAINING_VIDEOS, {"videos": videos})
        self.behave(number, right, searches)
        with runs.tracked(self.root, settings(**own), "register") as run:
            self.store.log_text(run.id, json.dumps(list(videos)), IN_LINEAGE)
            self.store.create_model_version("reelseek", str(folder), run.id)
        if evaluate:
            self.reevaluate(str(number))

    def behave(self, number, right, searches=True):
        script = self.root / "models" / str(number) / "data" / "model" / "script"
        script.write_text(json.dumps([right, searches]))

    def reevaluate(self, *arguments, **options):
        return reevaluate(self.root, settings(**self.sections), *arguments, **options)

    def decide(self, version=None, **options):
        return decide(self.root, settings(**self.sections), version, **options)

    def tags(self, number):
        return self.store.get_model_version("reelseek", str(number)).tags

    @property
    def champion(self):
        return int(self.store.get_registered_model("reelseek").aliases.get("champion", 0))


def load(reference, settings, frames, name):
    right, searches = json.loads(Path(reference, "script").read_text())

    def reply(request):
        said = "red" if int(request.question_id) < right else "blue"
        if "Answer briefly" in str(request.conversation):  # From the searched frames alone.
            return said
        first = not any(message.role == "assistant" for message in request.conversation)
        return search(start_time=4, end_time=6) if first and searches else answer(said)

    return lambda *_: ScriptedPolicy(name, reply)


@pytest.fixture
def registry(tmp_path, empty_store, monkeypatch):
    variables = {k: v for k, v in os.environ.items() if not k.startswith("MLFLOW_TRACKING")}
    monkeypatch.setattr(os, "environ", variables)
    monkeypatch.setattr(answering, "load_policies", load)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "dvc.yaml").write_text("stages: {}  # reelseek stage ")
    (tmp_path / "mlruns").mkdir()
    (tmp_path / "mlruns" / "mlflow.db").write_bytes(empty_store)
    (videos := tmp_path / "outputs" / "ingest").mkdir(parents=True)
    sample, index = scene(videos), tmp_path / "outputs" / "index"
    write_samples(index / "test.jsonl", [replace(sample, id=str(n)) for n in range(4)])
    write_samples(index / "train.jsonl", [])
    yield Registry(tmp_path, client(tmp_path))
    mlflow.set_tracking_uri(None)
    mlflow.set_registry_uri(None)
