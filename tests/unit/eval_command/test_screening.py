"""What an evaluation refuses, sets aside or warns of before it asks."""

import json
from dataclasses import replace
from pathlib import Path

import av
import pytest
from filelock import FileLock

from reelseek.components.data.samples import write_samples
from reelseek.components.errors import ReelseekError
from reelseek.components.evaluation import answering
from reelseek.components.methods.method import manifest_for
from reelseek.components.runtime.hashing import content_id
from reelseek.components.tracking.training_videos import (
    IN_LINEAGE,
    record_training_videos,
    training_videos,
)
from tests.scenes import settings


def test_what_check_rejects_is_set_aside_and_counted(run, samples, model):
    red, green, blue = samples[:3]
    dirty = [replace(red, id="twin"), replace(green, id="rival", answer="pink")]
    dirty += [replace(blue, id="blank", question=""), replace(samples[3], answer=None)]
    write_samples(Path("s.jsonl"), [red, green, *dirty])
    metrics = run("out")
    assert model.asked == ["red1", "red2"]
    assert [metrics[key] for key in ("total", "errors", "coverage")] == [1, 0, 1 / 5]
    counts = {"conflicting_answers": 2, "duplicate_question": 1, "no_question": 1}
    assert metrics["set_aside"] == counts
    assert len(Path("out/set_aside.jsonl").read_text().splitlines()) == 4


def test_evidence_past_the_end_is_named(run, samples, model, caplog):
    write_samples(Path("s.jsonl"), [samples[0], replace(samples[1], evidence_s=((900, 960),))])
    assert run("out")["total"] == 2
    assert "of 1 questions" in caplog.text and "900-960 s" in caplog.text


def test_a_leaderboard_still_gets_a_reply_to_what_is_set_aside(run, samples, model):
    one = replace(samples[0], options=("blue", "red"), answer="B", benchmark="longvideobench")
    write_samples(Path("s.jsonl"), [one, replace(one, id="twin")])
    assert run("out")["total"] == 1
    assert json.loads(Path("out/submission.json").read_text()) == {"red1": "B", "twin": "B"}


def test_a_models_training_videos_and_their_copies_are_left_out(run, samples, model):
    write_samples(Path("outputs/index/train.jsonl"), samples[:1])
    manifest_for(settings(), "adapter").write(trained := Path("outputs/sft"))
    with av.open(samples[0].video) as source, av.open("copy.mkv", "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        for packet in (packet for packet in source.demux(video=0) if packet.size):
            packet.stream = stream
            target.mux(packet)
    copy = replace(samples[3], video=str(Path("copy.mkv").absolute()))
    write_samples(Path("s.jsonl"), [*samples[:3], copy])
    assert run("in-place", model=str(trained))["set_aside"] == {"trained_on": 2}
    record_training_videos(trained, "tiny")
    trained.rename("moved")
    assert run("out", model="moved")["set_aside"] == {"trained_on": 2}
    assert not {"red1", "red2"} & set(model.asked)
    write_samples(Path("s.jsonl"), [copy])
    with pytest.raises(ReelseekError, match=r"1 of 1 questions[\s\S]*copy\.mkv"):
        run("out", model="moved")
    assert run("out", "--set", "data.allow_overlap=true", model="moved")["total"] == 1


def test_a_registered_version_is_known_by_its_lineage(samples, tmp_path, monkeypatch):
    import mlflow

    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"sqlite:///{tmp_path}/mlflow.db")
    store, source = mlflow.MlflowClient(uri, uri), tmp_path / "agent"
    manifest_for(settings(), "full").write(source / "data" / "model")
    run_id = store.create_run(store.create_experiment("e", str(tmp_path / "files"))).info.run_id
    store.log_text(run_id, json.dumps([content := content_id(samples[0].video)]), IN_LINEAGE)
    store.create_registered_model("m")
    store.create_model_version("m", str(source), run_id)
    store.set_registered_model_alias("m", "champion", "1")
    assert training_videos("models:/m@champion") == training_videos("models:/m/1") == {content: ""}


def test_a_benchmark_that_needs_a_judge_is_never_scored_by_rules(run, reelseek, samples, model):
    free = replace(samples[0], benchmark="mlvu")
    write_samples(Path("s.jsonl"), [free])
    with pytest.raises(ReelseekError, match="Name a judge"):
        run("out")
    Path("p.jsonl").write_text('{"id": "red1", "response": "red"}')
    with pytest.raises(ReelseekError, match=r"No reply .* need a judge"):
        reelseek("score", "s.jsonl", "p.jsonl")
    assert not model.loads
    write_samples(Path("s.jsonl"), [free, replace(samples[1], options=("a", "b"), answer="A")])
    assert [run("out")[key] for key in ("total", "errors")] == [1, 1]


def test_a_key_frame_past_the_end_is_named_and_left_out(run, samples, model, caplog):
    keyed = [replace(samples[0], key_frames=(9999,)), replace(samples[1], key_times_s=(4.0,))]
    write_samples(Path("s.jsonl"), keyed)
    assert run("out")["visual"]["total"] == 1
    assert "red1 (There is no frame 9999" in caplog.text


def test_missing_videos_are_listed_before_a_model_loads(run, samples, model, caplog, monkeypatch):
    Path("text.mp4").write_text("not a video")
    bad = [
        replace(samples[0], id=n, video=str(Path(f"{n}.mp4").resolve())) for n in ("gone", "text")
    ]
    write_samples(Path("s.jsonl"), bad[:1])
    with pytest.raises(ReelseekError, match=r"1 of 1 videos are missing: .*gone\.mp4"):
        run("out")
    assert not model.loads

    def load(*_):
        assert "1 of 5 videos are missing" in caplog.text
        assert Path("out/missing_videos.txt").read_text() == f"{bad[0].video}\n"
        return model.load()

    write_samples(Path("s.jsonl"), [*samples, *bad])
    monkeypatch.setattr(answering, "load_policies", load)
    metrics = run("out")
    assert [metrics[key] for key in ("total", "errors", "coverage")] == [6, 2, 0.75]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (("--attempts", "0"), "evaluation.attempts cannot be 0"),
        (("--judge", "gpt"), "judge.model cannot be"),
        (("--set", "method.preview_fp=3"), "Did you mean method.preview_fps"),
        (("--set", "seed.x=3"), "seed is one value"),
        (("--merge", "nowhere"), "--out folder of a shard"),
        (("--out", "s.jsonl"), "Cannot write to s.jsonl"),
        (("--out", "taken"), "metrics.json was left as it is"),
        (("--out", "busy"), "Another evaluation"),
    ],
)
def test_a_mistake_is_named_before_a_model_loads(run, samples, model, more, message):
    Path("taken").mkdir()
    Path("taken/metrics.json").write_text("{}")
    with FileLock("busy/progress/lock"), pytest.raises(ReelseekError, match=message):
        run("out", *more)
    assert not model.loads
