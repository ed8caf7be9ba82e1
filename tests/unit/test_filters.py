import pytest

from reelseek.components.data.samples import read_samples, write_samples
from reelseek.components.errors import PolicyError, ReelseekError
from reelseek.components.inference import loading
from reelseek.components.pipeline.context import StageContext
from reelseek.components.policies.scripted import ScriptedPolicy
from reelseek.components.runtime.files import read_records
from reelseek.components.stages import filter_guessable, filter_solvable
from reelseek.components.tracking import runs
from reelseek.components.types import Completion, Dropped, Episode, Sample
from tests.scenes import answer, scene, settings


@pytest.fixture
def stage(tmp_path, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    video = scene(tmp_path).video
    samples = [
        Sample("found", video, "What colour?", (), "red", ((0, 1),)),
        Sample("missed", video, "What colour is missed?", (), "blue", ((4, 6),)),
        Sample("bare", video, "What colour is bare?", (), "blue"),
    ]

    def context(name, after, **filters):
        own = settings(search={"selector": "uniform"}, filter=filters)
        context = StageContext(name, own, tmp_path, tmp_path / "progress")
        write_samples(context.outputs_of(after) / "train.jsonl", samples, tmp_path)
        return context

    return context


def outcome(context):
    kept = [sample.id for sample in read_samples(context.out / "train.jsonl")]
    return kept, {d.id: d.reason for d in read_records(context.out / "dropped.jsonl", Dropped)}


def test_filter_1_drops_what_is_guessed_and_a_failure_is_retried_not_judged(stage, monkeypatch):
    class Down:
        name = "down"

        def reply(self, requests, max_tokens):
            error = PolicyError("No reply.")
            return [error if r.question_id == "bare" else Completion("Red.") for r in requests]

    context, asked = stage("filter_guessable", "index"), []
    monkeypatch.setattr(loading, "load_policies", lambda *_: lambda *_: Down())
    with pytest.raises(ReelseekError, match=r"1 of 3 questions could not be asked.*\n  bare: No"):
        filter_guessable.run(context)
    policy = ScriptedPolicy("up", lambda request: asked.append(request) or "Red.")
    monkeypatch.setattr(loading, "load_policies", lambda *_: lambda *_: policy)
    filter_guessable.run(context)
    assert [request.question_id for request in asked] == ["bare"]
    assert outcome(context) == (["missed", "bare"], {"found": "guessable"})


def test_filter_2_keeps_what_the_teacher_finds_and_says_when_that_is_too_little(stage):
    filter_solvable.run(context := stage("filter_solvable", "filter_guessable"))
    assert outcome(context) == (["found"], {"missed": "unsolved", "bare": "no_evidence"})
    (trace,) = read_records(context.out / "traces.jsonl", Episode)
    assert (trace.policy, trace.answer) == ("template", "red")

    with pytest.raises(ReelseekError) as refusal:
        filter_solvable.run(stage("filter_solvable", "filter_guessable", min_samples=2))
    for words in (
        "kept 1 of 3",
        "filter.min_samples is 2",
        "needs a model as teacher",
        "max_searches",
    ):
        assert words in str(refusal.value)


def test_a_turn_longer_than_the_student_may_write_becomes_no_trace(stage, server, caplog):
    def script(request):
        question = request["messages"][1]["content"][-1]["text"]
        # The student takes a token for each byte and tag, and one to end: 96 and 97 in all.
        thought = "x" * (88 if "missed" in question else 87)
        return f"<think>{thought}</think><answer>blue</answer>"

    server.script = script
    filter_solvable.run(context := stage("filter_solvable", "filter_guessable", teacher="openai:m"))
    assert outcome(context) == (["bare"], {"found": "unsolved", "missed": "turn_too_long"})
    assert [trace.id for trace in read_records(context.out / "traces.jsonl", Episode)] == ["bare"]
    assert "method.max_turn_tokens from 96 to 97" in caplog.text


def test_hosted_teachers_choose_the_sft_and_rl_sets_and_a_rerun_pays_for_nothing_twice(
    stage, server
):
    def script(request):
        if request["model"] == "early":
            return answer("blue")
        question = request["messages"][1]["content"][-1]["text"]
        return (None, "content_filter") if "missed" in question else answer("red")

    teachers = {"teacher": "openai:big", "rl_teacher": "openai:early"}
    context = stage("filter_solvable", "filter_guessable", **teachers)
    server.script = lambda request: 401 if request["model"] == "early" else script(request)
    with pytest.raises(ReelseekError, match="OPENAI_API_KEY"):
        filter_solvable.run(context)
    server.script = script
    filter_solvable.run(context)
    assert sum(request["model"] == "big" for request in server.requests) == 3

    sets = {
        name: [s.id for s in read_samples(context.out / f"{name}.jsonl")] for name in ("sft", "rl")
    }
    assert sets == {"sft": ["found"], "rl": ["missed", "bare"]}
    reasons = {d.id: d.reason for d in read_records(context.out / "dropped-sft.jsonl", Dropped)}
    assert reasons == {"missed": "no_verdict", "bare": "unsolved"}
    (run,) = (store := runs.client(context.root)).search_runs(
        [store.get_experiment_by_name("reelseek").experiment_id]
    )
    assert run.data.metrics["api/input_tokens"] >= 6000 and run.data.metrics["tokens"] == 5050
