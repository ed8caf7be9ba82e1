"""The SFT stage on small inputs: which traces it takes, and what it validates on."""

from dataclasses import replace

import pytest

from reelseek.components.data.samples import write_samples
from reelseek.components.errors import ReelseekError
from reelseek.components.models.manifest import training_history
from reelseek.components.pipeline.context import StageContext
from reelseek.components.runtime.files import write_json, write_records
from reelseek.components.stages import sft
from tests.scenes import answer, play, search, settings


@pytest.fixture
def context(samples, tmp_path):
    def make(seed=0, **own):
        chosen = settings(sft=own, method={"max_turn_tokens": 2}).model_copy(update={"seed": seed})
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
    assert [len(set(own)) for own in answers] == [2, 2, 2]
    assert answers[0] == answers[1] != answers[2]


def test_keep_best_scores_the_validation_split_and_says_when_there_is_none(context, samples):
    own = context(keep_best=True, min_steps=1, epochs=0.1)
    file = own.outputs_of("index") / "validation.jsonl"
    write_samples(file, [])
    with pytest.raises(ReelseekError, match=r"sft\.keep_best needs validation questions"):
        sft.train(own, print)
    write_samples(file, [replace(samples[0], id="lost", video="/nowhere/lost.mp4")])
    with pytest.raises(ReelseekError, match=r"Validation sample lost: .*does not exist"):
        sft.train(own, print)
    write_samples(file, samples)
    sft.train(own, print)
    assert [step["validation_accuracy"] for step in training_history(own.out)] == [0]
