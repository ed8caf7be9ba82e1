"""The evaluate stage with a named set, scripted models and a real MLflow store."""

import json
import shutil

import pytest

from reelseek.components.data.samples import write_samples
from reelseek.components.errors import PolicyError, ReelseekError
from reelseek.components.evaluation import answering
from reelseek.components.evaluation.comparison import compare
from reelseek.components.methods.method import baseline_choice, manifest_for
from reelseek.components.methods.presets import BASELINES, evaluated_models
from reelseek.components.pipeline.context import StageContext
from reelseek.components.policies.scripted import ScriptedPolicy
from reelseek.components.stages import evaluate
from reelseek.components.tracking import runs
from reelseek.tasks.summary import summary
from tests.scenes import answer, scene, settings

TABLE = "video,question,answer\nscene.mp4,Which colour?,red\ngone.mp4,Which shape?,square\n"


def workspace(root, **sections):
    own = settings(evaluation={"sets": [{"name": "mine", "path": "mine.csv"}]}, **sections)
    context = StageContext("evaluate", own, root, root / "progress")
    sample = scene(root)
    (root / "mine.csv").write_text(TABLE)
    write_samples(context.outputs_of("ingest") / "samples.jsonl", [sample], root)
    for stage in ("curate", "index", "filter_guessable", "filter_solvable"):
        write_samples(context.outputs_of(stage) / "test.jsonl", [sample], root)
        for name in ("train", "validation", "dropped", "traces"):
            (context.outputs_of(stage) / f"{name}.jsonl").touch()
    for name, stage in evaluated_models(own).items():
        method = baseline_choice(own.method, name) if name in BASELINES else own.method
        manifest = manifest_for(own.model_copy(update={"method": method}), "base")
        manifest.write(context.outputs_of(stage))
    return context


@pytest.fixture
def loads(monkeypatch):
    names = []

    def load(reference, settings, frames, name):
        names.append(name)
        reply = "blue" if name in BASELINES else answer("red")
        return lambda *_: ScriptedPolicy(name, lambda request: reply)

    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.setattr(answering, "load_policies", load)
    return names


def test_a_named_set_is_scored_logged_and_shown_apart_from_the_held_out_one(tmp_path, loads):
    context = workspace(tmp_path / "one")
    evaluate.run(context)
    assert loads == ["uniform", "retrieve", "sft", "rl"]
    metrics = json.loads((context.root / "outputs/metrics.json").read_text())
    assert {name: own["accuracy"] for name, own in metrics.items()} == {
        "uniform": 0,
        "retrieve": 0,
        "sft": 1,
        "rl": 1,
    }

    store = runs.client(context.root)
    (run,) = store.search_runs([store.get_experiment_by_name("reelseek").experiment_id])
    logged = run.data.metrics
    assert (logged["sets.mine.rl.accuracy"], logged["sets.mine.rl.coverage"]) == (1, 0.5)
    assert logged["rl.latency.generation_s"] > 0 and logged["funnel.ingest.kept"] == 1
    assert "mine\n" in (ending := summary(context.root, ["evaluate"]))
    assert "rl: coverage 50.0%" in ending
    assert "On mine, rl against uniform is too uncertain to call: +100.0 points" in ending
    assert compare(context.out / "uniform", context.out / "rl")["won"] == ["scene"]

    other = workspace(tmp_path / "another")
    shutil.copytree(context.root / "mlruns", other.root / "mlruns")
    shutil.copy(context.root / "scene.mp4", other.root)  # Encoding it twice may give other bytes.
    evaluate.run(other)
    for path in filter(lambda path: path.is_file(), (context.root / "outputs").rglob("*")):
        assert path.read_bytes() == (other.root / path.relative_to(context.root)).read_bytes()


def test_a_failed_episode_stops_the_stage_and_is_asked_again(tmp_path, monkeypatch, loads):
    context, down, asked = workspace(tmp_path), ["What hue?"], []
    (tmp_path / "mine.csv").write_text(TABLE + "scene.mp4,What hue?,red\n")

    class Flaky(ScriptedPolicy):
        def reply(self, requests, max_tokens):
            asked.extend(requests)
            replies = zip(requests, super().reply(requests, max_tokens), strict=True)
            return [PolicyError("503") if down and down[0] in str(r) else c for r, c in replies]

    policy = Flaky("flaky", lambda request: answer("red"))
    monkeypatch.setattr(answering, "load_policies", lambda *_: lambda *_: policy)
    with pytest.raises(ReelseekError, match=r"1 episodes have no answer[\s\S]*503"):
        evaluate.run(context)
    down.clear()
    asked.clear()
    evaluate.run(context)
    assert "What hue?" in str(asked[0])
    assert json.loads((context.out / "sets.json").read_text())["mine"]["uniform"]["total"] == 2


def test_a_judges_outage_is_never_kept_as_the_result(tmp_path, loads, server):
    server.script = lambda request: 500 if "Which colour" in str(request) else "yes"
    context = workspace(tmp_path, judge={"model": "openai:j"}, api={"retries": 0})
    (tmp_path / "mine.csv").write_text(TABLE + "scene.mp4,What hue?,red\n")
    with pytest.raises(ReelseekError, match="1 episodes have no answer or no verdict"):
        evaluate.run(context)
    assert not (tmp_path / "outputs/metrics.json").exists()
