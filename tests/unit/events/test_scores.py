from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelseek.components.config.settings import Annotations, Promotion
from reelseek.components.data.samples import write_rows
from reelseek.components.data.sources import read_annotations
from reelseek.components.metrics.moments import moment_scores
from reelseek.components.metrics.predictions import Prediction
from reelseek.components.metrics.rescoring import score
from reelseek.components.metrics.scores import flatten, score_predictions
from reelseek.components.metrics.text import results_table, scores_text
from reelseek.components.operations.gate import recall_floors
from reelseek.components.operations.records import EvaluationRecord, SetResult, reference_tags
from reelseek.components.rewards.events import match_spans
from reelseek.components.runtime.files import write_jsonl
from reelseek.components.types import Sample
from tests.clips import write_clip


def event(name, *spans, **more):
    return Sample(name, f"{name}.mp4", "a fall", events_s=spans, duration_s=1800, **more)


def test_events_are_matched_one_to_one_and_false_alarms_are_counted_by_the_hour():
    samples = [event("a", (10, 14), (50, 54)), event("b", (5, 9)), event("c"), event("d")]
    samples.append(event("e", window_s=(600, 1200)))
    replies = [
        Prediction("a", "", events_s=((10, 14, 0.9), (11, 14, 0.8), (53.5, 60, 0.1))),
        Prediction("b", "From 0:06 to 0:09."),
        Prediction("c", "none"),
        Prediction("d", "7-8 s"),
        Prediction("e", "Hmm."),
    ]
    scores = score_predictions(samples, replies)
    expected = {"precision": 2 / 5, "recall": 2 / 3, "f1": 0.5, "rejection": 1 / 3, "min_iou": 0.3}
    expected["false_alarms_per_hour"] = 3 / (2 + 1 / 6)
    assert {key: scores["events"][key] for key in expected} == pytest.approx(expected)
    assert [scores[key] for key in ("total", "accuracy", "unparsed", "majority")] == [
        5,
        0.4,
        1,
        0.6,
    ]
    assert flatten(scores)["events.recall"] == 2 / 3
    assert "2 of 3" in scores_text(scores) and "True events: 3" in results_table({"m": scores})
    assert score_predictions(samples, replies, event_iou=0.8)["events"]["matched"] == 1


SPANS = st.lists(st.tuples(st.integers(0, 12), st.integers(1, 6)), max_size=4)


@given(SPANS, SPANS)
def test_no_other_pairing_has_more_matches(found, truth):
    found, truth = ([(start, start + length) for start, length in s] for s in (found, truth))

    def overlap(a, b):
        return a and b and min(a[1], b[1]) - max(a[0], b[0]) >= (max(*a, *b) - min(*a, *b)) / 2

    orders = permutations(found + [None] * (4 - len(found)))
    most = max(sum(map(bool, map(overlap, order, truth))) for order in orders)
    assert len(match_spans(found, truth, 0.5)) == most


def test_r1_takes_the_first_span_and_map_ranks_by_confidence():
    found = [(40, 50, 0.2), (0, 10, 0.9), (0, 10, 0.5), (20, 26, 0.3)]
    scores = moment_scores([(found, [(0, 10), (20, 30)]), ([], [(0, 1)]), (found, [])])
    # The second true span is hit at rank 3, at the three thresholds up to 0.6.
    average = (3 * (1 + 2 / 3) / 2 + 7 / 2) / 10
    assert scores == {"r1_at_0.5": 0, "r1_at_0.7": 0, "map": pytest.approx(average / 2)}


def test_qvhighlights_has_the_official_figures(real_data, tmp_path):
    folder, samples = real_data / "qvhighlights", tmp_path / "samples.jsonl"
    write_rows(samples, read_annotations(Annotations(format="qvhighlights", path="."), folder))
    events = score(samples, folder / "predictions.jsonl")["events"]
    figures = [round(100 * events[key], 2) for key in ("r1_at_0.5", "r1_at_0.7", "map")]
    assert figures == [46.00, 34.00, 30.59]


def test_score_measures_a_video_whose_length_nothing_gives(tmp_path, caplog):
    files = tmp_path / "samples.jsonl", tmp_path / "predictions.jsonl"
    write_jsonl(files[0], [{"id": 1, "video": "a.mp4", "question": "a fall", "events_s": [[0, 4]]}])
    write_jsonl(files[1], [{"id": 1, "events_s": [[0, 2]]}])
    assert score(*files)["events"]["false_alarms_per_hour"] is None and "duration_s" in caplog.text
    write_clip(tmp_path / "a.mp4", 4)
    strict = score(*files, overrides=["evaluation.event_iou=0.7"])
    assert strict["events"]["false_alarms_per_hour"] == pytest.approx(900)


def test_always_saying_no_scores_no_more_than_the_majority_answer():
    options = [("Yes", "No"), ("No", "Yes")]
    samples = [
        Sample(str(n), str(n), "?", options[n % 2], "AB"[n % 2 != (n >= 3)]) for n in range(100)
    ]
    scores = score_predictions(samples, [Prediction(sample.id, "No") for sample in samples])
    figures = [scores[key] for key in ("accuracy", "chance", "majority", "majority_answer")]
    assert figures == [0.97, 0.5, 0.97, "No"]
    assert "majority 97.0%" in " ".join(results_table({"m": scores}).split())


def test_the_gate_refuses_an_accurate_model_that_finds_nothing():
    samples = [event("a", (1, 5)), *(event(str(n)) for n in range(30))]

    def record(reply):
        replies = [Prediction(s.id, reply if s.events_s else "none") for s in samples]
        result = SetResult(conditions={}, metrics=score_predictions(samples, replies), outcomes=[])
        return EvaluationRecord(sets={"night": result})

    (refusal,) = recall_floors(record("none"), Promotion())
    assert not refusal.passed and "found 0 of 1 events" in refusal.reason
    assert recall_floors(record("1-5"), Promotion())[0].passed
    assert reference_tags(record("1-5"))["reference.night.recall"] == "1.0"
