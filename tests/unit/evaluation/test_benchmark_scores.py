"""Each benchmark's own figures, against values worked out by hand."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import convolve

from reelseek.components.evaluation.visual import SsimImage, ssim, visual_scores
from reelseek.components.metrics.attempts import majority_is_right, pass_at_k, score_attempts
from reelseek.components.metrics.grounding import iop, iou
from reelseek.components.metrics.predictions import Prediction
from reelseek.components.metrics.scores import score_predictions
from reelseek.components.metrics.uncertainty import Scored, macro_mean, mean_interval
from reelseek.components.types import Sample

CHOICE = Sample("q", "v.mp4", "Which?", ("cat", "dog", "owl"), "A")


def scores_of(benchmark, *rows):
    """Each row is a reply, the sample's own fields, and perhaps the predicted spans."""
    samples = [
        replace(CHOICE, id=str(n), video=f"{n}.mp4", benchmark=benchmark, **row[1])
        for n, row in enumerate(rows)
    ]
    replies = [
        Prediction(str(n), reply, grounded_s=spans[0] if spans else None)
        for n, (reply, _, *spans) in enumerate(rows)
    ]
    return score_predictions(samples, replies)


def tagged(**tags):
    return {"tags": tags}


def test_mlvu_averages_its_multiple_choice_tasks_and_not_its_questions():
    summary = {"options": (), "answer": "A long story", **tagged(task="summary")}
    rows = [*[("A", tagged(task="ego"))] * 9, ("B", tagged(task="count")), ("Hm", summary)]
    scores = scores_of("mlvu", *rows)
    assert (scores["macro_accuracy"], scores["accuracy"]) == (0.5, 9 / 11)
    low, high = scores["macro_accuracy_interval"]
    assert low < 0.5 < high
    assert "macro_accuracy" not in scores_of(None, *rows)


def test_lvbench_credits_every_listed_type():
    rows = ("A", tagged(question_type="x|y")), ("B", tagged(question_type="y"))
    assert scores_of("lvbench", *rows)["by"] == {"question_type": {"x": 1, "y": 0.5}}
    assert scores_of(None, *rows)["by"] == {"question_type": {"x|y": 1, "y": 0}}


@pytest.mark.parametrize("benchmark", ["nextqa", "nextgqa"])
def test_nextqa_merges_tp_into_tn_and_groups_by_first_letter(benchmark):
    replies = {"TP": "A", "TN": "B", "TC": "A", "CW": "B"}
    by = scores_of(benchmark, *((reply, tagged(type=kind)) for kind, reply in replies.items()))[
        "by"
    ]
    assert by == {"type": {"CW": 0, "TC": 1, "TN": 0.5}, "type_group": {"C": 0, "T": 2 / 3}}


def test_nextgqa_takes_the_best_true_span_and_needs_the_answer_for_acc_at_gqa():
    scores = scores_of(
        "nextgqa",
        ("A", {"evidence_s": ((0, 1), (10, 20))}, ((15, 25),)),  # IoP 1/2, IoU 1/3
        ("B", {"evidence_s": ((10, 20),)}, ((10, 15),)),  # IoP 1, IoU 1/2
        ("A", {"evidence_s": ((10, 20),)}, ((12, 12),)),  # IoP 1, IoU 0
        ("A", {"evidence_s": ((10, 20),)}, ()),
    )
    assert scores["grounding"]["nextgqa"] == pytest.approx(
        {
            "acc_at_gqa": 0.5,
            "mean_iop": 2.5 / 4,
            "iop_at_30": 0.75,
            "iop_at_50": 0.75,
            "mean_iou": (1 / 3 + 1 / 2) / 4,
            "iou_at_30": 0.5,
            "iou_at_50": 0.25,
        }
    )


def test_cgbench_joins_the_spans_and_averages_five_thresholds():
    scores = scores_of(
        "cgbench",
        ("A", {"evidence_s": ((0, 10), (20, 30))}, ((4, 10), (5, 9))),  # IoU 0.3
        ("B", {"evidence_s": ((0, 10),)}, ((0, 10),)),
    )
    expected = {"mean_iou": 0.65, "rec_at_iou": (3 / 5 + 1) / 2, "acc_at_iou": 3 / 5 / 2}
    assert scores["grounding"]["cgbench"] == pytest.approx(expected)
    assert scores["evidence_iou"] == pytest.approx(0.65)


def test_replies_that_place_no_evidence_have_no_grounding_scores():
    scores = scores_of("cgbench", ("A", {"evidence_s": ((0, 10),)}))
    assert scores["evidence_iou"] is None and "grounding" not in scores


span = st.lists(st.integers(0, 40), min_size=2, max_size=2).map(sorted).map(tuple)


@given(st.lists(span, max_size=4), st.lists(span, min_size=1, max_size=4))
def test_iou_agrees_with_counting_seconds(predicted, truth):
    one, other = ({s for pair in spans for s in range(*pair)} for spans in (predicted, truth))
    assert iou(predicted, truth) == pytest.approx(len(one & other) / (len(one | other) or 1))


@given(span, span)
def test_iop_is_never_below_iou(predicted, truth):
    assert iou([predicted], [truth]) <= iop(predicted, truth) <= 1


def attempts(*replies):
    return [Prediction("q", reply) for reply in replies]


def test_pass_at_k_is_the_unbiased_estimate():
    assert [pass_at_k(4, 1, k) for k in (1, 2, 4)] == [0.25, 0.5, 1]
    assert pass_at_k(5, 2, 2) == pytest.approx(0.7)


@pytest.mark.parametrize(
    ("replies", "right"),
    [(("B", "cat", "(A)"), True), (("", "", "A"), True), (("B", "A"), False), (("", "!"), False)],
)
def test_a_vote_ignores_empty_answers_and_the_earliest_wins_a_tie(replies, right):
    assert majority_is_right(CHOICE, attempts(*replies)) == right


def test_a_failed_attempt_leaves_its_question_out():
    columns = zip(attempts("B", "A", "B"), attempts("A", None, "A"), strict=True)
    scores = score_attempts([CHOICE, CHOICE], list(columns))
    assert scores["pass_at_k"] == pytest.approx({"1": 1 / 3, "2": 2 / 3, "3": 1})
    assert [scores[key] for key in ("count", "total", "errors", "majority_vote")] == [3, 1, 1, 0]


def noise(seed):
    return np.random.default_rng(seed).integers(0, 256, (96, 128, 3), np.uint8)


def by_definition(one, other):
    """SSIM with the window over the last two axes, whatever they hold."""
    line = np.exp(-(np.arange(-5, 6) ** 2) / (2 * 1.5**2))
    window = np.outer(line, line)[None] / line.sum() ** 2
    x, y = one / 255, other / 255
    mx, my, xx, yy, xy = (convolve(v, window, "same") for v in (x, y, x * x, y * y, x * y))
    above = (2 * mx * my + 1e-4) * (2 * (xy - mx * my) + 9e-4)
    return (above / ((mx**2 + my**2 + 1e-4) * (xx - mx**2 + yy - my**2 + 9e-4))).mean()


def test_the_official_ssim_finds_unrelated_noise_half_alike():
    one, other = noise(0), noise(1)
    official, corrected = ssim(SsimImage(one), SsimImage(other))
    assert official == pytest.approx(by_definition(one, other), abs=1e-5)
    assert corrected == pytest.approx(by_definition(one.T, other.T), abs=1e-5)
    assert (official, corrected) == pytest.approx((0.52, 0.04), abs=0.02)


def test_visual_precision_and_recall_take_each_frames_best_match():
    true, stray = SsimImage(noise(0)), SsimImage(noise(1))
    scores = visual_scores([noise(0), noise(1)], [noise(0)])
    assert scores.recall == pytest.approx((1, 1))
    assert scores.precision == pytest.approx([(1 + own) / 2 for own in ssim(true, stray)])


def test_the_mean_interval_resamples_videos_rather_than_questions():
    # 100 videos at 0.2 or 0.8 give 0.5 +- 1.984 * 0.3015 / 10.
    rows = [Scored(str(video), 0.2 + 0.6 * (video % 2)) for video in range(100) for _ in range(10)]
    assert mean_interval(rows) == pytest.approx([0.44, 0.56], abs=0.007)


def test_no_difference_on_two_videos_proves_little():
    unseen = 1 - 0.025**0.5
    rows = [Scored("a", 0), Scored("b", 0)]
    assert mean_interval(rows, lowest=-1) == pytest.approx([-unseen, unseen])


names = st.sampled_from("abcd")


@given(st.lists(st.builds(Scored, names, st.floats(0, 1), names), min_size=1, max_size=12))
def test_the_mean_interval_holds_the_mean_in_any_order(rows):
    low, high = mean_interval(rows)
    assert 0 <= low <= macro_mean(rows) <= high <= 1
    assert mean_interval(rows[::-1]) == [low, high]
