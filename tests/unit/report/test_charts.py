"""The geometry of the report's charts."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reelseek.components.report import charts


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.floats(-1e12, 1e12), min_size=1, max_size=5), st.booleans())
def test_an_axis_holds_its_values_in_a_few_ticks(values, whole):
    axis = charts.axis(values, whole=whole)
    assert 2 <= len(axis.ticks) <= 7
    assert all(0 <= axis.place(value) <= 100 for value in values)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 12), st.booleans()), min_size=20, max_size=90))
def test_groups_by_frames_keep_every_episode(outcomes):
    if groups := charts.by_frames(outcomes):
        assert sum(size for _, _, size in groups) == len(outcomes)
        right = sum(accuracy * size for _, accuracy, size in groups)
        assert right == pytest.approx(sum(right for _, right in outcomes))


def test_labels_of_models_near_zero_stay_apart_and_above_the_axis():
    metrics = {name: {"accuracy": 0.0, "frames": 6} for name in ("sft", "rl", "rft")}
    assert [top for _, top in charts.frames_chart(metrics, {})["labels"].values()] == [84, 92, 100]


def test_episodes_with_equal_frames_are_never_split():
    outcomes = [(8, at < 10) for at in range(40)] + [(16, True)] * 10
    assert charts.by_frames(outcomes) == [(8, 0.25, 40), (16, 1, 10)]
    assert charts.by_frames(outcomes[:40]) == []
