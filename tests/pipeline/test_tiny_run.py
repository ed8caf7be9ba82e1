"""What one run of the tiny profile leaves behind."""

import itertools
import json
import shutil
import time
from dataclasses import asdict, replace
from pathlib import Path

import mlflow
import pytest
from safetensors.numpy import load_file

import reelseek
from reelseek.components.config import params
from reelseek.components.data.funnel import read_funnel
from reelseek.components.pipeline.code_hash import code_hashes
from reelseek.components.runtime.hashing import digest
from reelseek.components.tracking import runs
from reelseek.tasks.overrides import prepare
from tests.commands import ran, wait_until_gone

STAGES = {
    *("ingest", "curate", "index", "filter_guessable", "filter_solvable", "specs"),
    *("baseline", "retrieve", "sft", "rl", "rft", "evaluate"),
}


@pytest.fixture
def store(tiny, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    return runs.client(tiny.root)


def run_of(store, stage):
    experiment = store.get_experiment_by_name("reelseek").experiment_id
    (run,) = store.search_runs([experiment], f"attributes.run_name = '{stage}'")
    return run


def test_every_stage_runs_and_the_run_ends_with_results(tiny):
    assert sorted(ran(tiny.output)) == sorted(STAGES)
    metrics = json.loads((tiny.root / "outputs" / "metrics.json").read_text())
    for model in ("uniform", "retrieve", "sft", "rl"):
        assert metrics[model]["total"] > 0
        assert {"search_turns", "frames", "completeness", "consistency"} <= metrics[model].keys()
    assert metrics["sft"]["search_rate"] > 0
    assert metrics["retrieve"]["frames"] == metrics["uniform"]["frames"] >= metrics["rl"]["frames"]
    ending = tiny.output.partition("register: checked")[2]
    expected = ("uniform", "outputs/report.html", "reelseek serve", "reelseek ask", "95% interval")
    for words in expected:
        assert words in ending


@pytest.mark.parametrize(
    "metric",
    [
        "reward",
        "reward/format",
        "reward/accuracy",
        "reward/completeness",
        "search_turns",
        "completeness",
    ],
)
def test_mlflow_holds_each_rl_step(store, metric):
    history = store.get_metric_history(run_of(store, "rl").info.run_id, metric)
    assert sorted(point.step for point in history) == [1, 2]


def test_mlflow_holds_consistency_at_evaluation(tiny, store):
    metrics = json.loads((tiny.root / "outputs" / "metrics.json").read_text())
    assert run_of(store, "evaluate").data.metrics["rl.consistency"] == metrics["rl"]["consistency"]


def test_the_funnel_accounts_for_every_question_and_is_in_mlflow(tiny, store):
    steps = read_funnel(tiny.root)
    for before, step in itertools.pairwise(steps):
        (source,) = step.kept
        assert step.kept[source] + sum(step.dropped.get(source, {}).values()) == before.kept[source]
    logged = run_of(store, "evaluate").data.metrics
    assert logged["funnel.ingest.kept"] == 16 and logged["funnel.filter_guessable.tokens"] > 0
    assert logged["funnel.filter_solvable.seconds"] > 0


def test_a_second_run_does_nothing_and_one_version_is_registered(tiny, copy):
    output = copy.run("reelseek", "run")
    assert {f"{stage}: up to date" for stage in STAGES} <= set(output.splitlines())
    assert (copy.folder / "dvc.lock").read_text() == (tiny.root / "dvc.lock").read_text()
    versions = runs.client(copy.folder).search_model_versions("name = 'reelseek'")
    assert [int(version.version) for version in versions] == [1]


def test_a_version_leads_back_to_its_data_parameters_and_code(tiny, store):
    version, lock = store.get_model_version("reelseek", "1"), params.read(tiny.root / "dvc.lock")
    for stage in ("ingest", "curate", "sft", "rl"):
        assert version.tags[f"dvc.{stage}"] == lock["stages"][stage]["outs"][0]["md5"]
    kept = Path(store.download_artifacts(version.run_id, "lineage"))
    assert (kept / "params.yaml").read_text() == (tiny.root / "params.yaml").read_text()
    code = json.loads((kept / "code.json").read_text())
    assert code["rl"] == code_hashes("rl")
    assert version.tags["code_version"] == digest(code)


def test_a_model_whose_settings_were_edited_since_is_not_registered(copy):
    prepare(copy.folder, ["sft.epochs=3"]).save()
    output = copy.run("reelseek", "stage", "register", status=1)
    assert "sft.epochs changed after sft ran" in output


def test_rl_under_zero3_leaves_no_process_after_kill_9_and_resumes_in_one_mlflow_run(copy):
    shutil.rmtree(copy.folder / "mlruns")
    changes = ("rl.steps=4", "compute.deepspeed=zero3")
    prepare(copy.folder, changes).save()
    with copy.start("reelseek", "stage", "rl") as process:
        while not list(copy.folder.glob(".progress/rl/*/*/checkpoint-2/complete")):
            assert process.poll() is None, process.stdout.read()
            time.sleep(0.05)
        stage = copy.behind(process.pid)
        ranks = [copy.behind(child.pid) for child in stage.children()]
        stage.kill()
    assert len(ranks) == 2
    wait_until_gone(ranks)
    # The same checkpoints serve ranks that a launcher started.
    torchrun = ("torchrun", "--nproc-per-node=2", "--rdzv-backend=c10d", "--no-python")
    loopback = ("--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1")
    output = copy.run(*torchrun, *loopback, copy.scripts / "reelseek", "stage", "rl")
    assert "Rank 1 of 2 is waiting for rank 0" in output
    store = runs.client(copy.folder)
    steps = [p.step for p in store.get_metric_history(run_of(store, "rl").info.run_id, "reward")]
    assert set(steps) == {1, 2, 3, 4} and steps.count(1) == steps.count(2) == 1
    trained, start = (
        load_file(copy.folder / "outputs" / s / "model.safetensors") for s in ("rl", "sft")
    )
    assert {k: v.shape for k, v in trained.items()} == {k: v.shape for k, v in start.items()}
    changed = [name for name in start if (trained[name] != start[name]).any()]
    assert changed and not any("visual" in name for name in changed)


def test_the_registered_model_answers_elsewhere_as_the_workspaces_does(
    tiny, preloaded, store, monkeypatch, tmp_path
):
    (version,) = store.search_model_versions("name = 'reelseek'")
    run = store.get_run(version.run_id).data
    assert run.params["data_version"] == version.tags["data_version"]
    assert run.params["rl.steps"] == "2" and "accuracy" in run.metrics

    sample = reelseek.read_samples(tiny.root / "outputs" / "index" / "test.jsonl")[0]
    shell = replace(tiny.shell, variables=tiny.shell.variables | preloaded)
    output = shell.run("reelseek", "ask", sample.video, sample.question, "--json")
    asked = json.loads(output.splitlines()[-1])
    assert {"answer", "stop_reason", "searched_s", "turns"} <= asked.keys()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", runs.store_uri(tiny.root))
    assert asdict(reelseek.ask(sample.video, sample.question, model="models:/reelseek/1")) == asked
    agent = mlflow.pyfunc.load_model("models:/reelseek/1")
    assert agent.predict([{"video": sample.video, "question": sample.question}]) == [asked]


def test_a_mistyped_setting_in_the_file_is_refused_by_name(copy):
    path = copy.folder / "params.yaml"
    path.write_text(path.read_text().replace("  group_size:", "  groupsize:"))
    output = copy.run("reelseek", "run", status=1)
    assert output.endswith("rl.groupsize is not a setting. Did you mean rl.group_size?\n")
    assert len(output.splitlines()) == 1
