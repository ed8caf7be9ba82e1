"""The SFT stage on small inputs: which traces it takes, and what it validates on."""

import re
from dataclasses import replace
from types import SimpleNamespace

import pytest

from reelseek.components.data.samples import write_samples
from reelseek.components.errors import ReelseekError
from reelseek.components.models.manifest import training_history
from reelseek.components.pipeline import validator
from reelseek.components.pipeline.context import StageContext
from reelseek.components.policies.scripted import ScriptedPolicy
from reelseek.components.runtime.files import write_json, write_records
from reelseek.components.stages import sft
from reelseek.components.video.library import VideoLibrary
from tests.scenes import AGENT, answer, play, search, settings


@pytest.fixture
def context(samples, tmp_path):
    def make(seed=0, **values):
        chosen = settings(sft=values, method={"max_turn_tokens": 2}).model_copy(
            update={"seed": seed}
        )
        context = StageContext("sft", chosen, tmp_path, tmp_path / "progress")
        write_json(context.outputs_of("ingest") / "split.json", {"weights": {}})
        write_samples(context.outputs_of("filter_solvable") / "train.jsonl", samples)
        traces = [play(sample, search(), answer(sample.answer)) for sample in samples]
        write_records(context.outputs_of("filter_solvable") / "traces.jsonl", traces)
        return context

    return make


def test_max_traces_draws_that_many_by_the_seed(context, monkeypatch):
    answers = []
    monkeypatch.setattr(
        sft, "fine_tune", lambda _, examples, *__: answers.append([e()[-1].parts for e in examples])
    )
    for seed in (0, 0, 1):
        sft.train(context(seed, max_traces=2, direct_answers=False), print)
    assert [len(set(each)) for each in answers] == [2, 2, 2]
    assert answers[0] == answers[1] != answers[2]


def test_keep_best_scores_the_validation_split_and_says_when_there_is_none(context, samples):
    stage = context(keep_best=True, min_steps=1, epochs=0.1)
    file = stage.outputs_of("index") / "validation.jsonl"
    write_samples(file, [])
    with pytest.raises(ReelseekError, match=r"sft\.keep_best needs validation questions"):
        sft.train(stage, print)
    write_samples(file, [replace(samples[0], id="lost", video="/nowhere/lost.mp4")])
    with pytest.raises(ReelseekError, match=r"Validation sample lost: .*does not exist"):
        sft.train(stage, print)
    write_samples(file, samples)
    sft.train(stage, print)
    assert [step["validation_accuracy"] for step in training_history(stage.out)] == [0]


@pytest.mark.parametrize("from_frames", [False, True])
def test_keep_best_scores_the_answer_that_an_evaluation_would(
    context, samples, monkeypatch, from_frames
):
    def reply(request):
        if request.episode is None:  # The question again, with the frames alone.
            return next(sample.answer for sample in samples if sample.id == request.question_id)
        return answer("nothing") if request.episode.turns else search()

    stage = context()
    write_samples(stage.outputs_of("index") / "validation.jsonl", samples)
    monkeypatch.setattr(validator, "TokenGenerator", lambda *_: None)
    monkeypatch.setattr(validator, "LocalPolicy", lambda *_: ScriptedPolicy("model", reply))
    agent, vlm = replace(AGENT, answers_from_frames=from_frames), SimpleNamespace(encoder=None)
    assert validator.validator(stage, vlm, agent, VideoLibrary(stage.settings))() == from_frames


def rehearsed(context, monkeypatch, choose):
    """The last replies of the examples that rehearsal adds, with a scripted base model."""

    def reply(request):
        options = re.findall(r"^[A-D]\. (.*)", request.conversation[0].parts[-1], re.MULTILINE)
        return "ABCD"[choose(options)]

    replies = []
    monkeypatch.setattr(sft, "LocalPolicy", lambda *_: ScriptedPolicy("base", reply))
    monkeypatch.setattr(
        sft,
        "fine_tune",
        lambda _, examples, *__: replies.extend(e()[-1].parts[0] for e in examples),
    )
    sft.train(context(max_traces=1, rehearsal=3), print)
    return replies


def test_rehearsal_teaches_the_base_models_choice_as_a_trace_a_text_and_a_letter(
    context, monkeypatch
):
    replies = rehearsed(context, monkeypatch, lambda options: options.index(min(options)))
    traces, texts, letters = replies[1:4], replies[5:8], replies[8:]
    assert [re.search("<answer>(.*)</answer>", trace)[1] for trace in traces] == texts
    assert len(letters) == 3 and set(letters) <= set("ABCD")


def test_rehearsal_leaves_out_answers_that_follow_the_order_of_the_options(context, monkeypatch):
    assert len(rehearsed(context, monkeypatch, lambda options: 0)) == 2  # One trace, twice.
