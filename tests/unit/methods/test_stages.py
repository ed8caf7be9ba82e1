"""Each method through every stage that it changes, in this process and with little training."""

import json
from dataclasses import replace

import pytest
from safetensors.torch import load_file

import reelseek
from reelseek.components.config.workspace import load_settings
from reelseek.components.data.samples import read_samples
from reelseek.components.evaluation.standalone import Options, evaluate_file
from reelseek.components.models.manifest import own_manifest, training_history
from reelseek.components.models.toy.tiny import tiny_model_folder
from reelseek.components.pipeline.fingerprint import fingerprints
from reelseek.components.runtime.files import read_records, write_records
from reelseek.components.types import Episode
from reelseek.tasks.dvc.execution import execute
from reelseek.tasks.overrides import prepare
from reelseek.tasks.scaffold import create_workspace
from tests.manual import example

STAGES = "ingest curate index filter_guessable filter_solvable specs baseline retrieve"
STAGES += " sft rl rft evaluate"
QUICK = [
    *("data.sample_set.videos=2", "data.test_fraction=0.5", "filter.guess_frames=0"),
    *("baseline.train=false", "sft.epochs=0.1", "sft.min_steps=2", "rl.steps=1"),
    *("rl.group_size=2", "method.max_turn_tokens=6"),
]


@pytest.fixture
def run(tmp_path, monkeypatch):
    root = tmp_path / "workspace"

    def run(method, *overrides):
        create_workspace(root, "tiny", method)
        monkeypatch.chdir(root)
        prepare(root, [*QUICK, *overrides]).save()
        for stage in ("fingerprint", *STAGES.split()):
            execute(root, stage)
        return root / "outputs", json.loads((root / "outputs" / "metrics.json").read_text())

    return run


def terms_of(outputs):
    return {k[7:] for k in training_history(outputs / "rl")[0] if k.startswith("reward/")}


def test_vseek_learns_from_the_base_model_with_its_calibrated_reward(run, tmp_path):
    paper = ["sft.train=false", "filter.teacher=null", "rl.warmup_steps=1", "rl.clip_high=0.28"]
    outputs, metrics = run("vseek", *paper, "rl.rewards.formula=0.1", "rl.entropy_weight=0.1")
    assert list(metrics) == ["uniform", "retrieve", "rl"]
    assert metrics["uniform"]["subtitles"] == metrics["rl"]["subtitles"] == 5
    assert terms_of(outputs) == {"accuracy", "evidence", "formula"}
    assert json.loads((outputs / "specs" / "threshold.json").read_text())["positives"] == "evidence"
    # No rollout of an untrained model earns anything, so only the entropy bonus has a gradient.
    (step,) = training_history(outputs / "rl")
    assert step["reward"] == 0 and step["grad_norm"] > 0
    scores = evaluate_file(
        outputs / "index" / "test.jsonl", tmp_path / "eval", Options(subtitles=True)
    )
    assert (scores["total"], scores["subtitles"]) == (5, 5)


def test_framethinker_merges_its_adapter_and_retries_at_inference(run):
    outputs, metrics = run("framethinker", "sft.merged_lora_rank=2")
    assert list(metrics) == ["uniform", "retrieve", "sft", "rl"]
    assert terms_of(outputs) == {"accuracy", "choice_bonus", "lookup_bonus"}
    assert own_manifest(outputs / "sft").weights == "full"
    base, tuned = (
        load_file(f / "model.safetensors") for f in (tiny_model_folder(3), outputs / "sft")
    )
    changed = [name for name in base if not base[name].equal(tuned[name])]
    assert base.keys() == tuned.keys() and changed and all("_proj" in name for name in changed)
    sample = read_samples(outputs / "index" / "test.jsonl")[0]
    answer = reelseek.ask(sample.video, sample.question, subtitles=sample.subtitles)
    assert len(answer.turns) == 3 and "stopped" in answer.turns[1]


def test_longvt_samples_before_rl_and_fine_tunes_on_what_it_got_right(run, caplog):
    outputs, metrics = run("longvt")
    assert list(metrics) == ["uniform", "retrieve", "sft", "rl", "rft"]
    assert terms_of(outputs) == {"graded_accuracy", "capped_format", "iou"}
    assert "The rollouts of every question agree" in caplog.text
    assert "rft is the same model as rl" in (outputs / "evaluate" / "notes.json").read_text()

    # The teacher's traces stand in for the rollouts of a model that has learned something.
    traces = read_records(outputs / "filter_solvable" / "traces.jsonl", Episode)
    write_records(outputs / "rl" / "rollouts.jsonl", [replace(t, preview=()) for t in traces])
    execute(outputs.parent, "rft")
    kept = read_records(outputs / "rft" / "traces.jsonl", Episode)
    assert 0 < len(kept) == len(training_history(outputs / "rft")) < len(traces)
    assert own_manifest(outputs / "rft").location == "."


def test_the_manuals_mixture_trains_and_an_edit_to_it_is_noticed(run, tmp_path):
    (tmp_path / "crop-csv.yaml").write_text(example("methods/your-own.md", "crop-csv.yaml"))
    outputs, metrics = run(str(tmp_path / "crop-csv.yaml"))
    assert list(metrics) == ["uniform", "retrieve", "sft", "rl"]
    assert terms_of(outputs) == {"format", "accuracy", "completeness"}
    traces = read_records(outputs / "filter_solvable" / "traces.jsonl", Episode)
    assert {call.name for trace in traces for call in trace.turns[0].calls} == {"crop_video"}

    root = outputs.parent
    before = fingerprints(load_settings(root), root)
    with (root / "crop-csv.yaml").open("a") as file:
        file.write("captions: true\n")
    after = fingerprints(load_settings(root), root)
    stale = {path.stem for path in before if before[path] != after[path]}
    assert "rl" in stale and "index" not in stale
