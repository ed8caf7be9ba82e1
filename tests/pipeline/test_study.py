"""`reelseek study` over real DVC, MLflow and evaluation, with instant training stages."""

import json
import os
import shutil
from pathlib import Path

import psutil
import pytest

from reelseek.components.data.samples import write_samples
from reelseek.components.tracking import runs as tracking
from tests.commands import wait_until_gone
from tests.scenes import scene

GRAPH = """\
stages:
  fingerprint: {cmd: reelseek stage fingerprint, always_changed: true, outs: [outputs/fingerprint]}
  index:
    cmd: reelseek stage index
    deps: [outputs/fingerprint/index.json, reviews/decisions.jsonl]
    params: [data.seed]
    outs: [outputs/index]
  rl:
    cmd: reelseek stage rl
    deps: [outputs/fingerprint/rl.json, outputs/index]
    params: [seed, rl]
    outs: [outputs/rl]
  evaluate: {cmd: reelseek stage evaluate, deps: [outputs/rl], params: [method]}
"""
STUDY = """\
seeds: [0, 1]
split: test
set: {method.max_turn_tokens: 2}
arms:
  base: {model: base}
  rl: {set: {rl.steps: 3}}
  wide: {like: rl, evaluate: {method.preview_frames: 5}}
compare: [[rl, base]]
"""


@pytest.fixture
def signals(toy, preloaded, tmp_path):
    """Gives the toy workspace a study, and returns the folder that steers its stages."""
    root, signals = toy.folder, tmp_path / "signals"
    signals.mkdir()
    path = os.pathsep.join(v["PYTHONPATH"] for v in (toy.variables, preloaded) if v)
    toy.variables |= preloaded | {"PYTHONPATH": path, "SIGNALS": str(signals)}
    for name in ("index", "rl"):
        stage = tmp_path / "code" / "reelseek" / "components" / "stages" / f"{name}.py"
        shutil.copy(Path(__file__).with_name("study_stage.py"), stage)
    write_samples(
        signals / "test.jsonl", [scene(signals, "one"), scene(signals, "two", (0, 0, 255))]
    )
    (root / "dvc.yaml").write_text(GRAPH)
    (root / "trial.yaml").write_text(STUDY)
    return signals


def test_a_table_with_no_validation_questions_is_refused_before_any_training(toy, signals):
    table = f"data.sources: [{{format: table, path: {signals / 'test.jsonl'}}}]"
    study = f"seeds: [0]\nsplit: validation\nset: {{{table}}}\narms: {{rl: {{}}}}"
    (toy.folder / "trial.yaml").write_text(study)
    output = toy.run("reelseek", "study", "trial.yaml", status=1)
    assert "The validation split has no questions." in output
    assert (signals / "executions").read_text().split() == ["index"]


def test_a_study_survives_a_kill_and_a_failure_and_does_everything_once(toy, signals, monkeypatch):
    root = toy.folder
    settings, folder = (root / "params.yaml").read_bytes(), root / "studies" / "trial" / "test"

    (signals / "hold-rl-0-3").touch()
    with toy.start("reelseek", "study", "trial.yaml") as study:
        assert "rl, seed 0: holding\n" in study.stdout
        children = psutil.Process(study.pid).children(recursive=True)
        study.kill()
    wait_until_gone(children)

    (signals / "hold-rl-0-3").rename(signals / "fail-rl-1-3")
    output = toy.run("reelseek", "study", "trial.yaml", "--jobs", "2", status=1)
    assert "wide, seed 1 failed in rl: The loss is not finite. Lower rl.learning_rate." in output
    assert "2 of 6 runs failed" in output
    arms = json.loads((folder / "results.json").read_bytes())["arms"]
    assert [arm["seeds"] for arm in arms.values()] == [[0, 1], [0], [0]]

    (signals / "fail-rl-1-3").unlink()
    output = toy.run("reelseek", "study", "trial.yaml", "--json")
    results = json.loads(output.splitlines()[-1])
    assert "Evaluating" not in output
    assert [arm["frames"]["seeds"] for arm in results["arms"].values()] == [[2, 2], [2, 2], [5, 5]]
    # The stand-in changes no weight, so there are only two different things to evaluate.
    assert len({run["evaluation"] for run in results["runs"]}) == 2
    executions = sorted((signals / "executions").read_text().splitlines())
    assert executions == ["index", "rl-0-3", "rl-0-3 resumed", "rl-1-3", "rl-1-3 resumed"]
    assert (root / "params.yaml").read_bytes() == settings
    assert not (root / "outputs").exists()
    assert not (root / "dvc.lock").exists()

    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    store = tracking.client(root)
    found = store.search_runs([store.get_experiment_by_name("reelseek").experiment_id])
    assert [run.info.status for run in found] == ["FINISHED"] * 7
    runs = {run.info.run_name: run for run in found}
    parent = runs.pop("trial (test)").info.run_id
    assert {run.data.tags["mlflow.parentRunId"] for run in runs.values()} == {parent}
    child = runs["rl, seed 1"]
    assert (child.data.params["rl.steps"], child.data.metrics["frames"]) == ("3", 2)
    curve = store.get_metric_history(child.info.run_id, "train/reward")
    assert sorted((point.step, point.value) for point in curve) == [(1, 1), (2, 1.25), (3, 1.5)]
    assert len(store.get_metric_history(parent, "wide.frames.mean")) == 1
    files = {"results.md", "results.json", "accuracy.png", "frames.png", "curves.png"}
    assert {entry.path for entry in store.list_artifacts(parent)} == files
