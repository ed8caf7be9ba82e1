"""Which saved answers an evaluation keeps: after an interruption, an edit, a restart or a merge."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from reelseek.components.data.samples import write_samples
from reelseek.components.errors import ReelseekError
from reelseek.components.evaluation import answering, runner
from reelseek.components.evaluation.questions import prepare


def test_an_interrupted_run_asks_only_what_is_left(run, samples, model):
    model.stop_at = "green1"
    with pytest.raises(KeyboardInterrupt):
        run("out")
    model.stop_at = None
    assert run("out")["total"] == 6
    assert sorted(model.asked) == sorted(sample.id for sample in samples)


def test_a_real_model_answers_alike_whole_resumed_and_sharded(run, samples, monkeypatch):
    how = ("--method", "uniform", "--attempts", "2", "--set", "method.max_turn_tokens=6")
    how += ("--set", "model.frame_tokens=4")
    run("whole", *how, model="tiny")
    run("first", *how, "--shard", "1/2", model="tiny")
    run("second", *how, "--shard", "2/2", model="tiny")
    run("resumed", *how, "--merge", "second", model="tiny")
    monkeypatch.setattr(answering, "load_policies", None)
    metrics = run("merged", *how, "--merge", "first", "second", model="tiny")
    assert metrics["tokens"]["prompt"] > 8 * 4 and 0 < metrics["tokens"]["reply"] <= 6
    for name in ("episodes.jsonl", "attempts.jsonl", "predictions.jsonl"):
        assert len({Path(out, name).read_bytes() for out in ("whole", "resumed", "merged")}) == 1
    assert len(set(Path("whole/attempts.jsonl").read_text().splitlines())) == 12


def test_an_empty_shard_merges_like_any_other(run, samples, model):
    assert run("last", "--shard", "4/4")["total"] == 0
    assert run("out", "--merge", "last")["total"] == 6


def test_other_settings_are_refused_by_name_until_a_restart(run, samples, model):
    run("out")
    with pytest.raises(ReelseekError, match=r"preview_frames: 4 there, 6 now[\s\S]*--restart"):
        run("out", "--set", "method.preview_frames=6")
    with pytest.raises(ReelseekError, match="quantization: none there, nf4 now"):
        run("out", "--set", "model.quantization=nf4")
    with pytest.raises(ReelseekError, match="weights: script there, other now"):
        run("merged", "--merge", "out", model="other")
    assert run("out", "--set", "method.preview_frames=6", "--restart")["frame_budget"] == 10
    assert len(model.asked) == 12


def test_a_restart_replaces_the_results_only_once_it_has_its_own(run, samples, model):
    run("out")
    before = Path("out/predictions.jsonl").read_text()
    model.reply, model.stop_at = "blue", "green1"
    with pytest.raises(KeyboardInterrupt):
        run("out", "--restart", model="other")
    model.stop_at = None
    run("out")
    assert Path("out/predictions.jsonl").read_text() == before and len(model.asked) == 8
    run("out", "--restart", model="other")
    run("out", model="other")
    assert Path("out/predictions.jsonl").read_text().count('"response": "blue"') == 6
    assert len(model.asked) == 12


def test_edited_results_are_refused_and_those_without_a_ledger_are_copied(run, samples, model):
    run("out")
    Path("out/predictions.jsonl").write_text("edited")
    with pytest.raises(ReelseekError, match=r"predictions\.jsonl was left as it is"):
        run("out", "--restart")
    Path("out/.reelseek-written").unlink()
    assert run("out")["total"] == len(model.asked) == 6
    assert [file.read_text() for file in Path("out").glob("*/predictions.jsonl")] == ["edited"]


def test_a_folder_is_known_by_its_weights_and_not_by_its_path(run, samples, model):
    Path("one").mkdir()
    Path("one/model.safetensors").write_bytes(b"before")
    run("out", model="one")
    Path("one").rename("moved")
    run("out", model="moved")
    assert len(model.asked) == 6
    Path("moved/model.safetensors").write_bytes(b"after")
    with pytest.raises(ReelseekError, match="weights"):
        run("out", model="moved")


def test_a_hub_model_is_known_by_its_revision(run, samples, model, monkeypatch):
    monkeypatch.setattr(runner, "hub_revision", {"org/model": "old"}.get)
    run("out", model="org/model")
    monkeypatch.setattr(runner, "hub_revision", {"org/model": "new"}.get)
    with pytest.raises(ReelseekError, match="revision: old there, new now"):
        run("out", model="org/model")


def test_a_new_question_or_video_is_asked_again_and_a_new_label_is_not(run, samples, model):
    samples[2] = replace(samples[2], video=shutil.copy(samples[2].video, Path("own.mp4").resolve()))
    write_samples(Path("s.jsonl"), [replace(s, video=str(s.video)) for s in samples])
    run("out")
    shutil.copy(samples[0].video, "own.mp4")
    samples[0] = replace(samples[0], question="What is its colour?")
    samples[1] = replace(samples[1], answer="red")
    write_samples(Path("s.jsonl"), [replace(s, video=str(s.video)) for s in samples])
    assert run("out")["accuracy"] == 0.5
    assert sorted(model.asked[6:]) == ["blue1", "red1"]


@pytest.mark.parametrize("replaced_at", ["red1", "green1"], ids=["before", "during"])
def test_a_video_replaced_meanwhile_leaves_no_answer_under_the_original(
    run, samples, model, caplog, replaced_at
):
    original, copy = samples[1].video, str(Path("copy.mp4").resolve())
    shutil.copy(original, copy)
    write_samples(
        Path("s.jsonl"), [replace(s, video=copy) if s.video == original else s for s in samples]
    )
    script = model.script

    def replacing(request):
        if request.question_id == replaced_at:
            shutil.copy(samples[0].video, copy)
        return script(request)

    model.script = replacing
    assert run("out")["errors"] == 2
    assert "copy.mp4 changed during the evaluation" in caplog.text
    shutil.copy(original, copy)
    model.script, model.asked = script, []
    assert run("out")["errors"] == 0 and model.asked == ["green1", "green2"]


def test_a_servers_failure_that_was_saved_as_an_empty_answer_is_not_kept(run, samples, server):
    server.script = lambda request: "red"
    run("out", "--method", "uniform", model="openai:big")
    journal = Path("out/progress/answers.jsonl")
    saved = journal.read_text()
    journal.write_text(saved.replace(': "red"', ': ""'))
    assert journal.read_text() != saved
    assert run("out", "--method", "uniform", model="openai:big")["accuracy"] == 1 / 3
    assert len(server.requests) == 6


@given(st.lists(st.integers(0, 2), min_size=1), st.integers(1, 6), st.integers(1, 4))
@example([0, 1, 1, 2], 2, 2)  # The first shard's two batches would fit in one.
def test_shards_hold_every_batch_of_the_whole_run_once(scenes, videos, size, count):
    samples = [replace(scenes[video], id=str(n)) for n, video in enumerate(videos)]
    parts = [prepare(samples, "s", size, shard=(n + 1, count)) for n in range(count)]
    assert sorted(int(s.id) for part in parts for s in part.samples) == list(range(len(samples)))
    batches = [bundle for part in parts for bundle in part.bundles]
    assert sorted(map(str, batches)) == sorted(map(str, prepare(samples, "s", size).bundles))
