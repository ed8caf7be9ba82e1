from collections import Counter
from dataclasses import replace
from statistics import fmean

import pytest

from reelseek.components.data.balance import class_weights, kept_negatives, spared
from reelseek.components.data.samples import read_samples, write_samples
from reelseek.components.inference import loading
from reelseek.components.methods.rewarding import reward_terms, reward_weights
from reelseek.components.pipeline.context import StageContext
from reelseek.components.policies.scripted import ScriptedPolicy
from reelseek.components.rewards.consistency import consistent
from reelseek.components.rewards.events import span_reward
from reelseek.components.rewards.terms import accuracy, events
from reelseek.components.runtime.files import read_records
from reelseek.components.stages import filter_guessable, filter_solvable, specs
from reelseek.components.training.plan import schedule
from reelseek.components.types import Completion, Episode, Sample, Turn
from tests.clips import write_clip
from tests.scenes import agent_of, settings, settings_of, taught, text_of

METHODS = ["timesearch-r", "vseek", "framethinker", "longvt"]


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return str(write_clip(tmp_path_factory.mktemp("events") / "hall.mp4", 48, fps=2))


@pytest.mark.parametrize("method", METHODS)
def test_the_teacher_searches_and_then_states_the_spans_or_none(video, method):
    agent = agent_of(method, frames_per_search=8, fidelity="exact")
    for spans, answer in {((24.2, 29.0), (33.0, 39.6)): "24-29 s, 33-40 s", (): "none"}.items():
        sample = Sample("1", video, "a fall", events_s=spans, window_s=(24, 40))
        trace = taught(sample, agent)
        assert (trace.answer, accuracy(sample, trace)) == (answer, 1)
        assert trace.searched and all(24 <= frame.time_s <= 40 for frame in trace.searched)
        assert consistent([(sample, trace)]) == [True]
        shown = "".join(map(text_of, agent.conversation(sample.without_target(), trace)))
        assert "When does this happen: a fall?" in shown and "from 24 to 40 s" in shown
        assert shown.count("s[frame]") + shown.count("s:[frame]") == shown.count("[frame]")


@pytest.mark.parametrize("method", METHODS)
def test_every_method_is_rewarded_for_the_stated_spans(method):
    sample, config = Sample("1", "v", "a fall", events_s=((10, 14),)), settings_of(method)
    assert reward_weights(config, [sample])["events"] == 1 and "events" not in reward_weights(
        config
    )

    def earned(answer):
        episode = Episode("1", "answered", 20, turns=(Turn(Completion(""), answer=answer),))
        return reward_terms(config)["events"](sample, episode)

    replies = ["10-14 s", "10-12 s", "10-14 s, 1-2 s", "0-20 s", "none"]
    assert list(map(earned, replies)) == pytest.approx([1, 0.375, 7 / 12, 0, -1])
    assert events(sample, Episode("1", "no_action", 20)) == -1


def test_no_constant_answer_earns_the_reward_however_rare_the_events():
    samples = [Sample(str(n), "v", "a fall", events_s=((1, 9),) * (n < 3)) for n in range(100)]
    drawn = [samples[at].events_s for at in schedule(class_weights(samples), 582, seed=0)]
    for found, mean in {(): 0, ((0, 10),): -0.5}.items():
        rewards = (span_reward(found, truth, (0, 10)) for truth in drawn)
        assert fmean(rewards) == pytest.approx(mean, abs=0.01)


def test_each_class_loses_the_same_share_to_guessing():
    samples = [Sample(str(n), "v", "?", answer="Yes" if n < 4 else "No") for n in range(12)]
    assert len(spared(samples, {str(n) for n in range(4)})) == 4
    assert len(kept := spared(samples, {str(n) for n in range(2, 12)})) == 4 and not kept & {
        "2",
        "3",
    }


def test_negatives_are_not_all_that_a_teacher_leaves():
    samples = [Sample("1", "v", "?", answer="Nothing"), Sample("2", "v", "?", answer="A cup")]
    assert (kept_negatives(samples, set()), kept_negatives(samples, {"2"})) == ({"1"}, set())


def test_both_filters_keep_negatives_in_proportion(video, tmp_path, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    asked, event = Sample("", video, "Does anyone fall?"), Sample("", video, "a fall")
    samples = [
        replace(asked, id="yes", answer="Yes", evidence_s=((0, 9),)),
        replace(event, id="seen", events_s=((0, 9),)),
        replace(event, id="seen too", events_s=((40, 48),)),
        replace(event, id="missed", events_s=((7.1, 7.2),)),
        *(replace(asked, id=f"no {n}", answer="No") for n in range(4)),
        *(replace(event, id=f"none {n}", events_s=()) for n in range(4)),
    ]
    config = settings(search={"selector": "uniform"}, method={"name": "vseek"})
    names = "filter_guessable", "filter_solvable", "specs"
    first, second, third = (StageContext(n, config, tmp_path, tmp_path / n) for n in names)
    write_samples(first.outputs_of("index") / "train.jsonl", samples)
    denier = ScriptedPolicy("denier", lambda _: "No.")
    monkeypatch.setattr(loading, "load_policies", lambda *_: lambda *_: denier)
    filter_guessable.run(first)
    assert read_samples(first.out / "train.jsonl") == samples
    filter_solvable.run(second)
    kept = read_samples(second.out / "train.jsonl")
    assert Counter(sample.id.startswith("no") for sample in kept) == {False: 3, True: 6}
    traces = read_records(second.out / "traces.jsonl", Episode)
    assert {trace.answer for trace in traces} == {"Yes", "0-9 s", "40-48 s", "No", "none"}
    assert len(traces) == 9 and all(trace.searched for trace in traces)

    # A reward for evidence needs no specification of an event question.
    write_samples(second.out / "train.jsonl", [s for s in kept if s.events_s is not None])
    third.out.mkdir()
    specs.run(third)
    assert read_samples(third.out / "rl.jsonl")
