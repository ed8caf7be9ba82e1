"""`eval`, `score` and `compare` as their commands run them, on generated videos."""

import argparse
import json
import os
import re
import shutil
import threading
from dataclasses import dataclass, field, replace
from pathlib import Path

import av
import pytest
from filelock import FileLock
from hypothesis import example, given
from hypothesis import strategies as st

from reelseek.components.data.samples import write_samples
from reelseek.components.errors import ReelseekError
from reelseek.components.evaluation import answering, runner
from reelseek.components.evaluation.questions import prepare
from reelseek.components.inference.transcript import excerpt
from reelseek.components.methods.method import manifest_for
from reelseek.components.policies.scripted import ScriptedPolicy
from reelseek.components.runtime.files import write_jsonl
from reelseek.components.runtime.hashing import content_id
from reelseek.components.tracking.training_videos import (
    IN_LINEAGE,
    record_training_videos,
    training_videos,
)
from reelseek.components.video.subtitles import Cue
from reelseek.flows.commands import evaluate, score
from tests import manual
from tests.scenes import answer, scene, search, settings

FIND = search(start_time=4, end_time=5)
SMALL = ("--set", "model.batch_size=2", "--set", "encoder.name=tiny")


@pytest.fixture
def reelseek(tmp_path, monkeypatch, capsys, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level("INFO", "reelseek")
    parser = argparse.ArgumentParser()
    commands = parser.add_subparsers()
    evaluate.register(commands)
    score.register(commands)

    def run(*arguments, text=False):
        args = parser.parse_args([*arguments, *([] if text else ["--json"])])
        assert args.handler(args) == 0
        out = capsys.readouterr().out
        return " ".join(out.split()) if text else json.loads(out)

    return run


@pytest.fixture
def run(reelseek):
    def run(out, *more, model="script", **how):
        return reelseek("eval", "s.jsonl", "--model", model, "--out", out, *SMALL, *more, **how)

    return run


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    colours = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}
    return [scene(folder, name, colour, name) for name, colour in colours.items()]


@pytest.fixture
def samples(scenes, tmp_path):
    """Two questions about each video, which are not next to each other in the file."""
    samples = [
        replace(one, id=f"{one.id}{n}", question=f"{one.question} ({n})")
        for n in (1, 2)
        for one in scenes
    ]
    write_samples(tmp_path / "s.jsonl", samples)
    return samples


@dataclass
class Model:
    """Searches once, then says `reply`."""

    reply: str = "red"
    stop_at: str | None = None
    loads: int = 0
    asked: list = field(default_factory=list)
    prompts: dict = field(default_factory=dict)

    def load(self, *_):
        self.loads += 1
        return lambda temperature, seed: ScriptedPolicy("script", self.script)

    def script(self, request):
        if request.question_id == self.stop_at:
            raise KeyboardInterrupt
        text = "".join(p for m in request.conversation for p in m.parts if isinstance(p, str))
        roles = [message.role for message in request.conversation]
        self.prompts[request.question_id, roles[-1] if "system" in roles else "reanswer"] = text
        if roles == ["system", "user"]:
            self.asked.append(request.question_id)
            return FIND
        return answer(self.reply)


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setattr(answering, "load_policies", (model := Model()).load)
    return model


def test_eval_writes_a_record_that_scores_the_same_again(run, reelseek, samples, model):
    write_samples(Path("s.jsonl"), [replace(s, key_frames=(16,)) for s in samples])
    metrics = run("out")
    assert model.asked == ["red1", "red2", "green1", "green2", "blue1", "blue2"]
    assert (metrics["accuracy"], metrics["completeness"], metrics["coverage"]) == (1 / 3, 1 / 3, 1)
    assert (metrics["scorer"], metrics["judge"], metrics["frame_budget"]) == ("rules-v3", None, 8)
    assert metrics["evidence_iou"] == pytest.approx(1 / 1.75)
    assert metrics["visual"]["corrected"]["recall"] == pytest.approx(1)
    spent = metrics["latency"]
    assert 0 < spent["search_s"] < spent["search_s"] + spent["generation_s"] < spent["total_s"]
    assert metrics == json.loads(Path("out/metrics.json").read_text())
    assert "What colour is the square?" in Path("out/report.html").read_text()
    assert reelseek("score", "s.jsonl", "out/predictions.jsonl").items() <= metrics.items()
    assert "visual recall (official) 100.0%" in run("out", text=True)
    assert model.loads == 1


def test_replies_follow_their_questions_and_a_changed_one_is_an_error(
    run, reelseek, samples, model, caplog
):
    asked = [replace(sample, question="Which colour?") for sample in samples[:3]]
    write_samples(Path("s.jsonl"), asked)
    run("out")
    lines = Path("out/predictions.jsonl").read_text().splitlines()
    right = (
        json.loads(line) | {"response": s.answer} for line, s in zip(lines, asked, strict=True)
    )
    write_jsonl(Path("p.jsonl"), right)
    red, green, blue = asked
    swapped = [replace(green, id=red.id), replace(red, id=green.id), replace(blue, question="Hue?")]
    absent = [replace(s, video=str(Path("gone", Path(s.video).name).absolute())) for s in swapped]
    for now in (swapped, absent):
        write_samples(Path("s.jsonl"), now)
        scores = reelseek("score", "s.jsonl", "p.jsonl")
        assert [scores[key] for key in ("total", "accuracy", "errors")] == [2, 1, 1]
    assert "red1 to green1" in caplog.text and "blue1 (its reply is to another" in caplog.text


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


def test_score_takes_the_table_that_eval_took(reelseek, samples, model):
    rows = "".join(f"{s.id},{s.video},{s.question},{s.answer}\n" for s in samples[:2])
    Path("q.csv").write_text(f"id,video,question,answer\n{rows}")
    evaluated = reelseek("eval", "q.csv", "--model", "script", "--out", "out", *SMALL)
    scored = reelseek("score", "q.csv", "out/predictions.jsonl")
    assert (scored["total"], scored["accuracy"]) == (2, evaluated["accuracy"])


def test_a_leaderboard_still_gets_a_reply_to_what_is_set_aside(run, samples, model):
    one = replace(samples[0], options=("blue", "red"), answer="B", benchmark="longvideobench")
    write_samples(Path("s.jsonl"), [one, replace(one, id="twin")])
    assert run("out")["total"] == 1
    assert json.loads(Path("out/submission.json").read_text()) == {"red1": "B", "twin": "B"}


def test_a_benchmarks_scores_from_other_prompts_are_marked_as_not_comparable(run, samples, model):
    assert "authors_prompts" not in run("mine")
    chosen = replace(samples[0], options=("blue", "red"), answer="B", benchmark="mlvu")
    write_samples(Path("s.jsonl"), [chosen])
    assert "not comparable with published" in run("ours", text=True)
    assert "not comparable with published" in Path("ours/report.html").read_text()
    Path("theirs.yaml").write_text(manual.example("evaluate/checkpoints.md", "theirs.yaml"))
    theirs = ("--method", "theirs.yaml", "--set", "method.preview_frames=2")
    assert run("theirs", *theirs)["authors_prompts"] is True
    assert "not comparable with published" not in Path("theirs/report.html").read_text()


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


def test_failed_sampled_attempts_are_named(run, samples, server, caplog):
    server.script = lambda request: ("", "content_filter") if request["temperature"] else "red"
    metrics = run("out", "--method", "uniform", "--attempts", "2", model="openai:big")
    assert (metrics["errors"], metrics["attempts"]["errors"]) == (0, 6)
    assert "attempt failed at 6 of 6 questions" in caplog.text
    assert "red1: openai:big refused" in caplog.text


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


def test_subtitles_are_shifted_cut_to_the_video_and_counted(run, samples, model, caplog):
    lines = {"00:00:50": "before", "00:01:02": "during", "00:02:00": "after"}
    cues = [f"1\n{at},000 --> {at},900\n{text}\n" for at, text in lines.items()]
    Path("a.srt").write_text("\n".join(cues))
    Path("empty.srt").write_text("")
    with pytest.raises(ReelseekError, match="no sample names a readable"):
        run("out", "--subtitles")
    samples[0] = replace(samples[0], subtitles=str(Path("a.srt").resolve()), subtitle_offset_s=60)
    samples[1] = replace(samples[1], subtitles=str(Path("empty.srt").resolve()))
    write_samples(Path("s.jsonl"), samples)
    assert run("plain")["subtitles"] is None
    plain = dict(model.prompts)
    assert run("out", "--subtitles")["subtitles"] == 1
    assert "time:\n2.0s during\n\nWhat colour" in model.prompts["red1", "user"]
    changed = {key for key in plain if plain[key] != model.prompts[key]}
    assert changed == {("red1", "user"), ("red1", "tool")}
    assert run("vseek", "--method", "vseek")["subtitles"] is None
    assert run("vseek-with", "--method", "vseek", "--subtitles")["subtitles"] == 1
    assert "during" not in model.prompts["red1", "user"]
    assert "empty.srt" in caplog.text and "1 of 6 samples have subtitles" in caplog.text


def test_a_judges_outage_is_an_error_and_its_verdicts_are_saved(
    run, reelseek, samples, model, server
):
    def judge(request):
        case = request["messages"][-1]["content"]
        return 500 if '"blue"' in case else "no" if '"green"' in case else "yes"

    model.reply, server.script = "crimson", judge
    how = ("--judge", "openai:judge", "--set", "api.retries=0")
    metrics = run("out", *how)
    assert [metrics[key] for key in ("total", "errors", "accuracy")] == [4, 2, 0.5]
    assert (metrics["completeness"], metrics["consistency"]) == (0.5, 1)
    assert metrics["judge"] == metrics["consistency_rule"] == "openai:judge"
    asked = len(server.requests)
    assert reelseek("score", "s.jsonl", "out/predictions.jsonl").items() <= metrics.items()
    assert len(server.requests) == asked
    write_samples(Path("new.jsonl"), [replace(samples[0], answer="pink"), *samples[1:]])
    assert reelseek("score", "new.jsonl", "out/predictions.jsonl")["errors"] == 3

    server.script = lambda request: "no"
    again = reelseek("score", "s.jsonl", "out/predictions.jsonl", "--judge", "openai:judge")
    assert (again["errors"], again["accuracy"]) == (0, 1 / 3)
    assert run("out", *how)["accuracy"] == 1 / 3
    assert len(model.asked) == 6


def test_no_served_episode_waits_for_another_and_the_judge_for_none(run, samples, server):
    """One first reply is held until a question about each video has been judged."""
    judged, held = set(), []

    def script(request):
        text = json.dumps(request["messages"])
        if request["model"] == "judge":
            judged.update(re.findall(r"reference\W+(\w+)", text) if "(2)" in text else ())
            if len(judged) == 3:
                others_done.set()
            return "yes" if text.count("red") > 1 else "no"
        if not held and "(1)" in text:
            held.append(True)
            held.append(others_done.wait(20))
        return FIND if len(request["messages"]) == 2 else answer("red")

    server.script, others_done = script, threading.Event()
    run("out", "--judge", "openai:judge", model="openai:big")
    assert held == [True, True]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(answering, "threads_for", lambda *_: None)
        patch.setenv("OPENAI_BASE_URL", f"{os.environ['OPENAI_BASE_URL']}/uncached")
        run("lock-step", "--judge", "openai:judge", model="openai:big")
    episodes = Path("out/episodes.jsonl").read_text()
    assert episodes == Path("lock-step/episodes.jsonl").read_text()
    assert episodes.count('"verdicts"') == 6


def test_a_dead_model_server_stops_the_run_and_scores_nothing(run, samples, server):
    server.script = lambda request: 500
    with pytest.raises(ReelseekError, match=r"first 3 batches.*openai:big failed"):
        run("out", "--set", "api.retries=0", model="openai:big")
    assert not Path("out/metrics.json").exists()


def test_compare_pairs_the_questions_and_shows_what_differs(run, reelseek, samples, model, caplog):
    run("a")
    model.reply = "green"
    write_samples(Path("s.jsonl"), [*samples[:3], replace(samples[3], answer="pink"), samples[4]])
    run("b", "--set", "method.preview_frames=6")
    result = reelseek("compare", "a", "b")
    assert (result["won"], result["lost"]) == (["green1", "green2"], ["red1"])
    assert (result["total"], result["left_out"], result["accuracy"]) == (4, 2, [0.25, 0.5])
    assert result["difference_interval"][0] < 0 < result["difference"] == 0.25
    assert result["settings"] == {"method.preview_frames": [4, 6], "frame_budget": [8, 10]}
    assert "answer differ: red2" in caplog.text
    assert "frame_budget 8 10 differs" in reelseek("compare", "a", "b", text=True)
    write_samples(Path("s.jsonl"), [replace(samples[0], video=samples[2].video), samples[1]])
    run("c")
    assert reelseek("compare", "a", "c")["total"] == 1
    assert "the video changed: blue.mp4" in reelseek("compare", "a", "c", text=True)
    with pytest.raises(ReelseekError, match="Name a folder that"):
        reelseek("compare", "a", "nowhere")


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


@given(st.lists(st.integers(0, 2), min_size=1), st.integers(1, 6), st.integers(1, 4))
@example([0, 1, 1, 2], 2, 2)  # The first shard's two batches would fit in one.
def test_shards_hold_every_batch_of_the_whole_run_once(scenes, videos, size, count):
    samples = [replace(scenes[video], id=str(n)) for n, video in enumerate(videos)]
    parts = [prepare(samples, "s", size, shard=(n + 1, count)) for n in range(count)]
    assert sorted(int(s.id) for part in parts for s in part.samples) == list(range(len(samples)))
    batches = [bundle for part in parts for bundle in part.bundles]
    assert sorted(map(str, batches)) == sorted(map(str, prepare(samples, "s", size).bundles))


@given(st.lists(st.text("ab", min_size=1, max_size=30), max_size=50), st.integers(1, 300))
def test_an_excerpt_fits_and_reaches_the_last_cue(texts, characters):
    cues = [Cue(n, n + 1, text) for n, text in enumerate(texts)]
    text = excerpt(cues, characters)
    assert len(text) <= characters and bool(text) == bool(cues)
    assert "\n" not in text or text.endswith(f"{len(cues) - 1}.0s {texts[-1]}")
