import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelseek.components.config.settings import Rl, Settings
from reelseek.components.data.mixing import shares
from reelseek.components.data.rows import Row
from reelseek.components.data.samples import write_rows
from reelseek.components.errors import ReelseekError
from reelseek.components.methods.rewarding import reward_weights
from reelseek.components.runtime.files import write_json, write_records
from reelseek.components.training.advantages import ReplayBuffer, advantages
from reelseek.components.training.collapse import collapse_warnings
from reelseek.components.training.plan import rollouts_per_pass, schedule, step_count
from reelseek.components.training.rollouts import Rollout
from reelseek.components.types import Dropped, Sample


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [1.5, -0.5, -0.5, -0.5]),
        ({"scale_advantages": True}, [1.5 / 1.0001, *[-0.5 / 1.0001] * 3]),
        ({"algorithm": "rloo"}, [2, -2 / 3, -2 / 3, -2 / 3]),
    ],
)
def test_advantages(settings, expected):
    assert advantages([2, 0, 0, 0], Rl(**settings)) == pytest.approx(expected, abs=1e-9)
    assert advantages([0.1] * 4, Rl(**settings)) == [0] * 4


@given(st.lists(st.floats(0, 3), min_size=2, max_size=16), st.floats(-5, 5))
def test_advantages_sum_to_zero_and_ignore_a_shift(rewards, shift):
    settings = Rl()
    values = advantages(rewards, settings)
    assert sum(values) == pytest.approx(0, abs=2e-3)
    assert advantages([r + shift for r in rewards], settings) == pytest.approx(values, abs=2e-4)


@pytest.mark.parametrize(
    ("rl", "expected"),
    [
        ({}, {"format": 1, "accuracy": 0.5, "completeness": 0.5}),
        ({"reward_weights": "paper"}, {"format": 1, "accuracy": 1, "completeness": 1}),
        (
            {"gate_completeness": False, "rewards": {"format": 0}},
            {"format": 0, "accuracy": 0.5, "ungated_completeness": 0.5},
        ),
    ],
)
def test_reward_weights(rl, expected):
    assert reward_weights(Settings(rl=rl)) == expected


def refill(buffer, *values):
    rollouts = [Rollout(None, None, None, {}, value) for value in values]
    return [(r.advantage, r.replayed) for r in buffer.refill(rollouts, random.Random(0))]


def test_replay_keeps_the_latest_rollouts_with_an_advantage_and_fills_in_for_the_others():
    buffer = ReplayBuffer(Rl(replay="uniform", replay_size=2))
    assert refill(buffer, 0, 1, 0) == [(0, False), (1, False), (1, True)]
    refill(buffer, -2, 0, 3)
    assert [rollout.advantage for rollout in buffer.kept] == [-2, 3]
    assert refill(ReplayBuffer(Rl()), 1, 0) == [(1, False), (0, False)]


@pytest.mark.parametrize(("replay", "share"), [("uniform", 0.5), ("weighted", 0.75)])
def test_replay_draws(replay, share):
    draws = Counter(refill(ReplayBuffer(Rl(replay=replay)), 1, -3, *[0] * 2000))
    assert draws[-3, True] / 2000 == pytest.approx(share, abs=0.04)


@given(st.integers(1, 30), st.integers(0, 100), st.integers(0, 9))
def test_no_question_comes_again_before_every_other_has_come(count, length, seed):
    order = schedule([1] * count, length, seed)
    passes = [order[start : start + count] for start in range(0, length, count)]
    assert len(order) == length and all(len(set(one)) == len(one) for one in passes)


def test_sources_are_drawn_by_weight_whatever_their_sizes(tmp_path):
    sources = {"a": "small", **{f"b{n}": "large" for n in range(9)}}
    rows = [Row(Sample(name, "v.mp4", "?"), "", source=source) for name, source in sources.items()]
    copy = Row(rows[0].sample, "", source="large")
    write_rows(tmp_path / "ingest" / "samples.jsonl", [copy, *rows, copy])
    write_rows(tmp_path / "filter_solvable" / "train.jsonl", rows)
    write_records(tmp_path / "curate" / "dropped.jsonl", [Dropped("a", "", "", "", "large")] * 2)
    write_json(tmp_path / "ingest" / "split.json", {"weights": {"small": 1, "large": 3}})
    draws = Counter(schedule(shares(list(sources), tmp_path), 120, 0))
    assert draws.pop(0) == pytest.approx(30, abs=1)
    assert sorted(draws.values()) == pytest.approx([10] * 9, abs=1)


def test_an_unscored_rollout_has_no_advantage_and_moves_no_other():
    nan = float("nan")
    assert advantages([2, nan, 0, 1], Rl()) == [1, 0, -1, 0]
    assert advantages([nan, nan, nan, 5], Rl()) == [0, 0, 0, 0]


def test_a_step_is_divided_among_processes_and_passes():
    assert step_count(Rl(epochs=2, questions_per_step=8), 101) == 26
    assert rollouts_per_pass(Rl(questions_per_step=3, group_size=4), ranks=2) == 3
    with pytest.raises(ReelseekError, match="is 8, which 3 processes"):
        rollouts_per_pass(Rl(), ranks=3)


@pytest.mark.parametrize(
    ("search_rates", "malformed_rate", "expected"),
    [
        ([1] * 5 + [0] + [0.9] * 4, 0.1, []),
        ([1] * 5 + [0.4] * 5, 0.1, ["search_rate"]),
        ([0.4] * 10, 0.6, ["malformed_rate"]),
    ],
)
def test_collapse(search_rates, malformed_rate, expected):
    history = [{"search_rate": rate, "malformed_rate": malformed_rate} for rate in search_rates]
    assert list(collapse_warnings([*history, {"loss": 0}])) == expected
