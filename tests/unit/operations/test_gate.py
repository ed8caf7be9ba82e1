import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from reelseek.components.config.settings import Promotion
from reelseek.components.evaluation.comparison import Outcome
from reelseek.components.evaluation.suites import HELD_OUT
from reelseek.components.operations import gate
from reelseek.components.operations.records import EvaluationRecord, SetResult

NO_MARGIN = Promotion(margin=None)


def outcomes(rights, per_video=1):
    return [Outcome(str(n), "same", n // per_video, right) for n, right in enumerate(rights)]


def record(rights, per_video=1, **more):
    result = SetResult(conditions={}, metrics={}, outcomes=outcomes(rights, per_video), **more)
    return EvaluationRecord(sets={HELD_OUT: result})


def verdict(won, lost, tied, per_video=1, **limits):
    ours = [True] * won + [False] * lost + [True] * tied
    theirs = [False] * won + [True] * lost + [True] * tied
    rivals = (record(rights, per_video) for rights in (ours, theirs))
    return gate.against(*rivals, Promotion(**limits))[-1]


def test_a_lucky_win_is_refused_with_the_size_of_set_that_would_show_it():
    # The gain is 0.1 with a variance of 0.49, and (1.96 * 0.7 / 0.15) ** 2 + 2 is 86.
    lucky = verdict(won=3, lost=2, tied=5)
    assert not lucky.passed and "too small to rule out a loss of 5.0 points" in lucky.reason
    assert "About 86 questions on 86 videos would do" in lucky.reason
    assert verdict(won=27, lost=18, tied=45).passed
    assert not verdict(won=21, lost=14, tied=35).passed


@pytest.mark.parametrize("per_video", [1, 4])
def test_a_tie_passes_on_as_many_videos_as_the_refusal_names(per_video):
    refusal = verdict(0, 0, 8, per_video).reason
    assert int(re.search(r"on (\d+) videos", refusal)[1]) == 72  # log(0.025) / log(0.95)
    assert verdict(0, 0, 72 * per_video, per_video).passed
    assert not verdict(0, 0, 71 * per_video, per_video).passed


def test_a_measured_loss_is_refused_and_not_blamed_on_the_sets_size():
    worse = verdict(won=0, lost=1, tied=200)
    assert not worse.passed and "max_loss" in worse.reason and "too small" not in worse.reason
    assert verdict(won=0, lost=1, tied=200, max_loss=0.01).passed
    assert "no number of questions" in verdict(1, 1, 5, margin=0).reason


@hypothesis_settings(max_examples=20)
@given(st.integers(0, 6), st.integers(0, 6), st.integers(1, 6), st.integers(1, 3), st.floats(0, 1))
def test_a_refusal_for_size_always_asks_for_more_questions(won, lost, tied, per_video, margin):
    reason = verdict(won, lost, tied, per_video, margin=margin).reason
    for asked in re.findall(r"About ([\d,]+) questions", reason):
        assert int(asked.replace(",", "")) > won + lost + tied


def test_a_first_champion_must_not_lose_to_any_baseline():
    baselines = {"uniform": outcomes([False] * 20), "retrieve": outcomes([True] * 20)}
    candidate = record([True] * 15 + [False] * 5, baselines=baselines)
    beats, loses = gate.against_baselines(candidate, Promotion())
    assert beats.passed and "75.0% against uniform's 0.0%" in beats.reason
    assert not loses.passed and "75.0% against retrieve's 100.0%" in loses.reason
    assert [check.passed for check in gate.against_baselines(candidate, NO_MARGIN)] == [True, True]


def test_a_champions_own_training_videos_do_not_count_for_it():
    champion = record([True, True, False], trained_on=["0", "1"])
    checks = gate.against(record([False, False, True]), champion, NO_MARGIN)
    assert all(check.passed for check in checks) and "on 1 questions" in checks[-1].reason


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1), st.integers(0, 3))
def test_without_a_margin_the_measured_loss_decides(pairs, allowed):
    ours, theirs = zip(*pairs, strict=True)
    limits = Promotion(max_loss=min(1, allowed / len(pairs)), margin=None)
    checks = gate.against(record(ours, 3), record(theirs, 3), limits)
    assert all(check.passed for check in checks) == (sum(theirs) - sum(ours) <= allowed)


def test_errors_on_the_hard_questions_do_not_make_a_winner():
    checks = gate.against(record([True, None]), record([True, False]), NO_MARGIN)
    assert [check.passed for check in checks] == [True, False, True]


def test_unverified_written_questions_count_only_when_the_gate_is_told_to():
    def checks(verified, **limits):
        """The candidate wins on 80 written questions, and loses on those that are verified."""
        ours, theirs = (record([won] * 80 + [not won] * verified) for won in (True, False))
        result = ours.sets[HELD_OUT]
        result.outcomes[:80] = [replace(one, unverified=True) for one in result.outcomes[:80]]
        result.metrics = {"search_rate": 1.0, "completeness": 1.0}
        return gate.floors(ours, Promotion(**limits)), gate.against(
            ours, theirs, Promotion(**limits)
        )

    floors, _ = checks(0, margin=None)
    assert not floors[0].passed and "80 of 80" in floors[0].reason
    floors, comparison = checks(3)
    assert (
        floors[0].passed and not comparison[-1].passed and "on 3 questions" in comparison[-1].reason
    )
    assert all(check.passed for part in checks(3, allow_unverified=True) for check in part)
