from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelseek.components.data.samples import write_samples
from reelseek.components.errors import ReelseekError
from reelseek.components.metrics.rescoring import score
from reelseek.components.metrics.scores import flatten, predictions, score_episodes
from reelseek.components.metrics.temporal import overlap
from reelseek.components.metrics.text import results_table
from reelseek.components.metrics.uncertainty import accuracy_interval
from reelseek.components.runtime.files import write_jsonl
from reelseek.components.types import Completion, Episode, Frame, Observation, Sample, Turn


def sample(key="a", answer="red", question="What colour is the border?", **fields):
    return Sample(key, f"/videos/{key}.mp4", question, answer=answer, **fields)


def frames(*times_s):
    return tuple(Frame("v", round(30 * time_s), time_s) for time_s in times_s)


def episode(key="a", answer="red", searched_s=(), thought="", **fields):
    search = [Turn(Completion(""), observations=(Observation(frames(*searched_s)),))]
    turns = (*(search if searched_s else ()), Turn(Completion(""), thought, answer=answer))
    reason = "turn_limit" if answer is None else "answered"
    return Episode(key, reason, 400, frames(10, 200), turns, **fields)


def test_failures_are_errors_but_silence_is_wrong(caplog):
    samples = [sample(key, tags={"set": "x" if key == "a" else "y"}) for key in "abcde"]
    failed = Episode("d", "error", error="corrupt video")
    episodes = [episode("a"), episode("b", "blue"), episode("c", None), failed]
    scores = score_episodes([*samples, sample("f", None)], episodes)
    assert [scores[key] for key in ("total", "unparsed", "errors")] == [3, 1, 2]
    assert (scores["accuracy"], scores["coverage"]) == (1 / 3, 3 / 5)
    assert scores["by"] == {"set": {"x": 1.0, "y": 0.0}}
    assert scores["stop_reasons"] == {"answered": 2, "error": 1, "turn_limit": 1}
    assert "d (corrupt video), e (no reply)" in caplog.text
    assert "1 of 3 replies are unparsed" in caplog.text


def test_figures_without_data_are_null():
    scores = score_episodes([sample()], [Episode("a", "error", error="dead server")])
    assert flatten(scores) == {
        "total": 0,
        "unparsed": 0,
        "errors": 1,
        "coverage": 0,
        "stop_reasons.error": 1,
    }


def test_two_episodes_for_one_question_are_refused():
    with pytest.raises(ReelseekError, match="share an id: a"):
        score_episodes([sample()], [episode(), episode()])


@pytest.mark.parametrize(
    ("truth", "searched_s", "expected"),
    [
        ({"key_times_s": (10, 100)}, (5, 12, 40, 300), (0.5, 0.5, 0.5)),
        ({"key_times_s": (3.3,)}, (8.3, 8.3, 8.4), (0.5, 1, 2 / 3)),
        ({"key_frames": (2937,), "evidence_s": ((0, 1),)}, (97.9,), (1, 1, 1)),
        ({"key_times_s": (50,), "key_frames": (2937,)}, (97.9,), (0, 0, 0)),
        ({"evidence_s": ((20, 80), (300, 310))}, (50, 85, 86), (2 / 3, 0.5, 4 / 7)),
    ],
)
def test_temporal_scores_use_the_most_exact_truth(truth, searched_s, expected):
    temporal = score_episodes([sample(**truth)], [episode(searched_s=searched_s)])["temporal"]
    assert (temporal["precision"], temporal["recall"], temporal["f1"]) == pytest.approx(expected)


def test_a_searchless_question_scores_zero_even_if_its_preview_hits():
    samples = [sample(key, evidence_s=((9, 11),)) for key in "ab"]
    episodes = [episode("a", "blue", (10, 10), reanswer="It is red."), episode("b")]
    scores = score_episodes(samples, episodes)
    assert (scores["temporal"]["f1"], scores["temporal"]["f1_searched_only"]) == (0.5, 1.0)
    halves = ("evidence_recall", "search_rate", "search_turns", "completeness")
    assert [scores[key] for key in halves] == [0.5] * 4
    assert scores["frames"] == 3


def test_evidence_recall_has_no_tolerance():
    scores = score_episodes([sample(evidence_s=((9, 11),))], [episode(searched_s=(12,))])
    assert (scores["evidence_recall"], scores["temporal"]["f1"]) == (0, 1)


def test_a_slide_that_is_still_up_during_the_evidence_finds_it():
    slide = Frame("v", 1, 10.0, until_s=40.0)
    for span, found in (((20, 25), 1), ((40, 45), 0)):
        scores = score_episodes([sample(evidence_s=(span,))], [episode(retrieved=(slide,))])
        assert scores["evidence_recall"] == found


def test_iou_and_recall_both_count_an_earlier_attempts_search():
    searching = Turn(Completion(""), observations=(Observation(frames(10), (9, 11)),))
    retried = episode(earlier=(Episode("a", "turn_limit", turns=(searching,)),))
    scores = score_episodes([sample(evidence_s=((9, 11),))], [retried])
    assert (scores["evidence_recall"], scores["evidence_iou"]) == (1, 1)


def test_completeness_is_null_when_nobody_asked_for_a_reanswer():
    assert score_episodes([sample()], [episode(searched_s=(1,))])["completeness"] is None
    assert score_episodes([sample()], [episode()])["completeness"] == 0


@pytest.mark.parametrize(
    ("fields", "answer", "thought", "expected"),
    [
        ({}, "red", "The frame at 12 s has a red border.", 1),
        ({}, "The border is green.", "It looks green to me.", 1),
        ({}, "red", "Not blue, so red.", 1),
        ({}, "red", "It is red or blue.", 0),
        ({}, "red", "It is not red.", 0),
        ({}, "red", "I have seen enough.", 0),
        ({}, None, "It is red.", 0),
        ({"question": "Is it red or pink?"}, "red", "Red, or pink.", 0),
        ({"question": "How many?", "answer": "2"}, "2", "The frame at 2 s shows three.", 0),
        ({"options": ("A cap", "A helmet"), "answer": "A"}, "B", "A helmet is visible.", 1),
        ({"options": ("A cap", "A helmet"), "answer": "A"}, "B", "A helmet, or a cap.", 0),
        ({"options": ("A cap", "A helmet"), "answer": "A"}, "B", "So it is A.", 0),
    ],
)
def test_a_consistent_thought_names_the_answer_and_no_rival(fields, answer, thought, expected):
    samples = [sample(**fields), sample("b", "blue")]
    episodes = [episode("a", answer, thought=thought), episode("b", "blue", thought="Blue.")]
    assert score_episodes(samples, episodes)["consistency"] == (expected + 1) / 2


@pytest.mark.parametrize(
    ("question", "other", "expected"),
    [
        ("Name the colour of the animal.", "Name the animal.", 1),
        ("What is the colour of the animal?", "What is the animal?", 1),
        ("Look at the pen. What colour is it?", "Look at the pen. Which animal is it?", 1),
        ("What is the colour of the animal?", "What colour is the sofa?", 0),
    ],
)
def test_a_rival_answers_the_same_kind_of_question(question, other, expected):
    samples = [sample(question=question), sample("b", "salmon", other)]
    thoughts = {"a": ("red", "The salmon is red."), "b": ("salmon", "Salmon.")}
    episodes = [episode(key, answer, thought=said) for key, (answer, said) in thoughts.items()]
    assert score_episodes(samples, episodes)["consistency"] == (expected + 1) / 2


def test_a_judges_verdicts_replace_the_rules_and_its_failure_scores_nothing():
    verdicts = {"answer": True, "reanswer": False, "consistent": True}
    judged = episode("a", "crimson", (1,), "Hm.", reanswer="red", judge="j", verdicts=verdicts)
    failed = episode("b", "blue", thought="Hm.", judge="j", judge_error="It is down.")
    scores = score_episodes([sample("a"), sample("b")], [judged, failed])
    keys = ("accuracy", "completeness", "consistency", "errors", "judge", "consistency_rule")
    assert [scores[key] for key in keys] == [1, 0, 1, 1, "j", "j"]


def test_evidence_iou_is_that_of_the_last_search_that_returned_frames():
    seen = (
        Observation(frames(1), (0, 400)),
        Observation(frames(9), (5, 15)),
        Observation(error="!"),
    )
    searching = Turn(Completion("", prompt_tokens=100, reply_tokens=8), observations=seen)
    answering = Turn(Completion("", prompt_tokens=150, reply_tokens=4), answer="red")
    episodes = [replace(episode("a"), turns=(searching, answering)), episode("b")]
    scores = score_episodes([sample(key, evidence_s=((10, 20),)) for key in "ab"], episodes)
    assert scores["evidence_iou"] == pytest.approx((5 / 15 + 0) / 2)
    assert scores["tokens"] == {"prompt": 125, "reply": 6}


def test_consistency_is_null_without_thoughts():
    assert score_episodes([sample()], [episode()])["consistency"] is None


def test_chance_draws_an_option_or_a_training_answer():
    samples = [sample("a"), sample("b", "blue"), sample("c", "A", options=tuple("wxyz"))]
    episodes = [episode(key) for key in "abc"]
    guesses = ["Red", "red", "dark red", "green"]
    assert score_episodes(samples, episodes, guesses=guesses)["chance"] == (0.5 + 0 + 0.25) / 3
    assert score_episodes(samples, episodes)["chance"] == (0.5 + 0.5 + 0.25) / 3


def test_a_perfect_score_on_few_videos_has_a_wide_interval():
    assert accuracy_interval([[True] * 50] * 4) == pytest.approx([4 / (4 + 1.96**2), 1], abs=1e-4)


def test_the_interval_resamples_videos_rather_than_questions():
    # 100 trials give 0.5 +- 0.098; the 1,000 questions alone would give 0.5 +- 0.031.
    videos = [[True] * 10, [False] * 10] * 50
    assert accuracy_interval(videos) == pytest.approx([0.402, 0.598], abs=0.015)


@given(st.lists(st.lists(st.booleans(), min_size=1, max_size=4), min_size=1, max_size=40))
def test_the_interval_holds_the_accuracy_in_any_order(videos):
    low, high = accuracy_interval(videos)
    assert 0 <= low <= sum(map(sum, videos)) / sum(map(len, videos)) <= high <= 1
    assert low < high
    assert accuracy_interval(videos[::-1]) == [low, high]


times = st.sets(st.integers(0, 60), min_size=1)


@given(times, times)
def test_swapping_searched_and_true_times_swaps_precision_and_recall(first, second):
    forward = overlap(first, [(time_s, time_s) for time_s in second])
    backward = overlap(second, [(time_s, time_s) for time_s in first])
    assert (forward.precision, forward.recall) == (backward.recall, backward.precision)


def test_saved_predictions_score_as_their_episodes_did(tmp_path):
    samples = [sample(key, key_frames=(2937,), evidence_s=((95, 99),)) for key in "abcd"]
    episodes = [
        episode("a", searched_s=(97, 300)),
        replace(episode("b", searched_s=(3,)), stop_reason="token_limit"),
        episode("c", "blue"),
        Episode("d", "error", error="corrupt video"),
    ]
    write_samples(tmp_path / "samples.jsonl", samples)
    write_jsonl(tmp_path / "predictions.jsonl", predictions(episodes))
    rescored = score(tmp_path / "samples.jsonl", tmp_path / "predictions.jsonl")
    assert rescored.items() <= score_episodes(samples, episodes).items()
    assert (rescored["accuracy"], rescored["temporal"]["f1"]) == pytest.approx((1 / 3, 2 / 9))


def test_flattened_names_are_distinct_and_valid_in_mlflow():
    from mlflow.utils.validation import _validate_metric_name

    values = ["a/b", "a b", "..", "", "颜色 (%)", "x" * 300, "x" * 301]
    flat = flatten({"by": {"tag": dict.fromkeys(values, 0.5)}, "accuracy_interval": [0.1, 0.9]})
    assert len(flat) == len(values) + 2
    assert flat["accuracy_interval.high"] == 0.9
    for name in flat:
        _validate_metric_name(name)


def test_the_table_has_a_row_for_each_model_and_for_chance():
    samples = [sample("a"), sample("b", "blue")]
    metrics = {
        "uniform": score_episodes(samples, [episode("a", "pink"), episode("b", "blue")]),
        "long/name" * 9: score_episodes(samples, [episode("a", searched_s=(4,))]),
    }
    lines = results_table(metrics).splitlines()
    assert " ".join(lines[2].split()) == "uniform 50.0% 0-100% 0.0 2.0 - - 0.0% -"
    assert lines[4].split() == ["chance", "50.0%"]
    assert lines[-1].endswith("1 left unscored by errors.")
    assert max(map(len, lines[:5])) < 100
