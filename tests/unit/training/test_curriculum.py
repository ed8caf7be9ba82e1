"""Where RL spends its rollouts, what the frame cost does, and `keep_best`."""

import math
import random
from collections import Counter
from itertools import pairwise
from statistics import fmean

import pytest
import torch

from reelseek.components.config.settings import Rl
from reelseek.components.training.advantages import advantages, group_rewards
from reelseek.components.training.curriculum import Curriculum
from reelseek.components.training.rollouts import Outcome


@pytest.mark.parametrize(("revisit", "share"), [(False, (0.2, 0.3)), (True, (0.7, 1))])
def test_revisiting_moves_the_rollouts_to_the_unsettled_questions(revisit, share):
    curriculum = Curriculum(Rl(steps=20, questions_per_step=4, revisit=revisit), [1] * 8, 0)
    unsettled = []
    for step in range(20):
        for question in curriculum.draw(step):
            curriculum.record(question, [0, 1] if question < 2 else [question % 2] * 2)
            unsettled.append(question < 2)
    assert share[0] <= fmean(unsettled[40:]) <= share[1]


def test_a_settled_question_still_comes_back_and_a_sources_share_still_counts():
    curriculum = Curriculum(Rl(revisit=True, questions_per_step=4000), [1, 3, 1], 0)
    for question, rights in enumerate(([1, 0], [1, 0], [1, 1])):
        curriculum.record(question, rights)
    drawn = Counter(curriculum.draw(0))
    assert drawn[1] / drawn[0] == pytest.approx(3, rel=0.15) and 0 < drawn[2] < drawn[0] / 10


def test_the_frame_cost_moves_reward_only_among_right_answers_that_searched():
    rng, moved = random.Random(0), 0
    for _ in range(500):
        rights = [rng.random() < 0.6 for _ in range(6)]
        group = [Outcome(right + rng.random() / 2, right, rng.randint(0, 9)) for right in rights]
        group[0] = group[0]._replace(reward=math.nan)
        charged = group_rewards(group, Rl(frame_cost=rng.choice((0.01, 5.0))))
        assert math.isnan(charged[0])
        pairs = list(zip(group, charged, strict=True))[1:]
        right = [(each, after) for each, after in pairs if each.right and each.frames]
        rest = [pair for pair in pairs if pair not in right]
        assert all(each.reward == after for each, after in rest)
        assert sum(after - each.reward for each, after in right) == pytest.approx(0, abs=1e-9)
        assert all(a > other for each, a in right for _, other in rest if each.reward > other)
        changes = [after - each.reward for each, after in sorted(right, key=lambda p: p[0].frames)]
        assert all(a >= b - 1e-9 for a, b in pairwise(changes))
        moved += any(changes)
    assert moved > 400


def test_rejection_sampling_imitates_every_right_answer_and_ignores_the_rest():
    settings = Rl(algorithm="rejection", group_size=3)
    group = [Outcome(2, 1, 0), Outcome(1, 0, 0), Outcome(math.nan, 1, 0)]
    assert advantages(group_rewards(group, settings), settings) == [1, 0, 0]


def test_a_run_that_revisits_resumes_exactly(gym):
    def run(folder, stop_at=None):
        harness = gym(folder, rl={"steps": 4, "group_size": 2, "revisit": True})
        harness.stop_at = stop_at
        return harness.reinforce()

    unbroken = run("whole")
    with pytest.raises(KeyboardInterrupt):
        run("shared", stop_at=3)
    resumed = run("shared")
    assert resumed.asked == unbroken.asked[2:]
    torch.testing.assert_close(resumed.saved, unbroken.saved, atol=1e-6, rtol=0)


def test_rl_ends_on_the_checkpoint_that_did_best_on_validation(gym):
    run, seen, scores = gym(rl={"steps": 3}), [], iter((0.2, 0.9, 0.4))
    run.reinforce(validate=lambda: seen.append(run.weights()) or next(scores))
    assert [step["validation_accuracy"] for step in run.logs.values()] == [0.2, 0.9, 0.4]
    torch.testing.assert_close(run.saved, seen[1], atol=0, rtol=0)
    assert any(not torch.equal(seen[1][name], seen[2][name]) for name in run.saved)
