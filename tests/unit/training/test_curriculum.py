"""Where RL spends its rollouts, what a teacher's prefix and the frame cost do, and `keep_best`."""

import math
import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from statistics import fmean

import pytest
import torch

from reelseek.components.config.settings import Rl
from reelseek.components.models.sampling import TokenGenerator
from reelseek.components.policies.local import LocalPolicy
from reelseek.components.training.advantages import advantages, group_rewards
from reelseek.components.training.batch import sample_batch
from reelseek.components.training.curriculum import Curriculum
from reelseek.components.training.rollouts import Outcome, Rollout
from reelseek.components.types import Completion, ToolCall, Turn
from tests.gym import Dice

FIRST, SECOND = Completion("first search"), Completion("second search")


def batches(ranks, **changes):
    """Steps over 8 questions, of which only 0 and 1 get rollouts that disagree."""
    settings = Rl(steps=20, questions_per_step=3, group_size=4, **changes)
    barrier, table = threading.Barrier(ranks, timeout=20), {}

    def process(rank):
        curriculum = Curriculum(settings, [1] * 8, (), 0)

        def sample(starts):
            return [Rollout(start.question, None, None, {}) for start in starts]

        def share(rollouts):
            table[rank] = rollouts
            barrier.wait()
            every = [rollout.sample for other in range(ranks) for rollout in table[other]]
            barrier.wait()
            rights = [at % 2 if question < 2 else question % 2 for at, question in enumerate(every)]
            return [Outcome(right, right, 0, 0) for right in rights]

        steps = range(settings.steps)
        return [sample_batch(curriculum, settings, n, (rank, ranks), sample, share) for n in steps]

    with ThreadPoolExecutor(ranks) as pool:
        parts = list(pool.map(process, range(ranks)))
    steps = zip(*parts, strict=True)
    kept = [[(r.sample, r.advantage) for part in step for r in part.kept] for step in steps]
    return kept, sum(len(batch.sampled) for part in parts for batch in part)


def signal(kept):
    return fmean(bool(advantage) for step in kept for _, advantage in step)


def test_refills_replace_only_the_groups_that_agree_up_to_their_limit():
    (plain, cost), (once, once_cost) = batches(1), batches(1, refills=1)
    assert signal(plain) == pytest.approx(0.25, abs=0.05) and cost == 240
    assert once_cost == cost + round(240 * (1 - signal(plain)))
    assert signal(plain) < signal(once) < signal(batches(1, refills=100)[0]) == 1


def test_processes_that_split_groups_between_them_train_on_the_batch_of_one_process():
    assert batches(4, refills=2, revisit=True) == batches(1, refills=2, revisit=True)


def test_revisiting_moves_the_same_rollouts_to_the_unsettled_questions():
    kept, cost = batches(1, revisit=True)
    assert cost == 240 and signal(kept[10:]) > 0.7


def test_a_settled_question_still_comes_back_and_a_sources_share_still_counts():
    curriculum = Curriculum(Rl(revisit=True, group_size=2), [1, 3, 1], (), 0)
    for question, rights in enumerate(([1, 0], [1, 0], [1, 1])):
        curriculum.record(question, rights)
    drawn = Counter(start.question for start in curriculum.draw(0, 0, 4000))
    assert drawn[1] / drawn[0] == pytest.approx(3, rel=0.15) and 0 < drawn[2] < drawn[0] / 10


def test_prefixes_go_to_unsolved_questions_and_are_withdrawn_as_they_are_learned():
    settings = Rl(group_size=8, prefix_share=0.5, questions_per_step=1)
    curriculum = Curriculum(settings, [1], [(FIRST, SECOND)], 0)

    def lengths():
        return [len(start.prefix) for start in curriculum.draw(0, 0, 1)]

    assert lengths() == [0] * 8
    curriculum.record(0, [0] * 8)
    assert lengths() == [0, 0, 0, 0, 2, 1, 2, 1]
    curriculum.record(0, [0, 1])
    assert lengths() == [0] * 6 + [2, 1]
    curriculum.record(0, [1, 1])
    assert lengths() == [0] * 8


def test_the_frame_cost_moves_reward_only_among_right_answers():
    rng, moved = random.Random(0), 0
    for _ in range(500):
        rights = [rng.random() < 0.6 for _ in range(6)]
        group = [Outcome(right + rng.random() / 2, right, rng.randint(0, 9), 0) for right in rights]
        group[0] = group[0]._replace(reward=math.nan)
        charged = group_rewards(group, Rl(frame_cost=rng.choice((0.01, 5.0))))
        assert math.isnan(charged[0])
        pairs = list(zip(group, charged, strict=True))[1:]
        right, wrong = ([p for p in pairs if p[0].right == kind] for kind in (True, False))
        assert all(each.reward == after for each, after in wrong)
        assert sum(after - each.reward for each, after in right) == pytest.approx(0, abs=1e-9)
        assert all(after > other for _, after in right for _, other in wrong)
        changes = [after - each.reward for each, after in sorted(right, key=lambda p: p[0].frames)]
        assert all(a >= b - 1e-9 for a, b in pairwise(changes))
        moved += any(changes)
    assert moved > 400


def test_rejection_sampling_imitates_every_right_answer_and_ignores_the_rest():
    settings = Rl(algorithm="rejection", group_size=3)
    group = [Outcome(2, 1, 0, 0), Outcome(1, 0, 0, 0), Outcome(math.nan, 1, 0, 0)]
    assert advantages(group_rewards(group, settings), settings) == [1, 0, 0]


class Taught(Dice):
    def parse(self, completion):
        if completion.token_ids:
            return super().parse(completion)
        return Turn(completion, calls=(ToolCall("seek_video_frames", {}),), well_formed=True)


def taught(gym, folder, stop_at=None):
    rl = {"steps": 4, "group_size": 2, "prefix_share": 0.5, "revisit": True, "refills": 1}
    run = gym(folder, rl=rl | {"replay": "uniform"})
    run.dialect, run.stop_at = Taught(0.2), stop_at
    return run, {"prefixes": [(FIRST,)] * len(run.samples)}


def test_a_prefix_carries_no_loss_and_a_run_with_them_resumes_exactly(gym):
    unbroken, more = taught(gym, "whole")
    unbroken.reinforce(**more)
    assert any(step["prefix_rate"] for step in unbroken.logs.values())
    assert all(step.get("logprob_gap", 0) < 1e-4 for step in unbroken.logs.values())
    with pytest.raises(KeyboardInterrupt):
        taught(gym, "shared", stop_at=3)[0].reinforce(**more)
    resumed = taught(gym, "shared")[0].reinforce(**more)
    torch.testing.assert_close(resumed.saved, unbroken.saved, atol=1e-6, rtol=0)


def test_only_the_tokens_after_a_prefix_are_trained_and_one_that_ends_the_episode_is_dropped(gym):
    run, _ = taught(gym, "one")
    run.rl_trainer()
    encoder, sample = run.vlm.encoder, run.samples[0]
    policy = LocalPolicy("rl", encoder, TokenGenerator(run.vlm, 1.0, 0))
    too_long = (FIRST,) * (run.settings.method.max_searches + 1)
    rollouts = run.environment.roll_out([sample] * 3, policy, encoder, [(), (FIRST,), too_long])
    assert [rollout.helped for rollout in rollouts] == [False, True, False]
    encoded, turns = rollouts[1].encoded, rollouts[1].episode.turns
    trained = [token for token, on in zip(encoded.ids, encoded.loss_mask, strict=True) if on]
    assert trained == [token for turn in turns[1:] for token in turn.completion.token_ids]
    assert turns[0].observations[0].frames and FIRST.text in encoder.decode(encoded.ids)


def test_rl_ends_on_the_checkpoint_that_did_best_on_validation(gym):
    run, seen, scores = gym(rl={"steps": 3}), [], iter((0.2, 0.9, 0.4))
    run.reinforce(validate=lambda: seen.append(run.weights()) or next(scores))
    assert [step["validation_accuracy"] for step in run.logs.values()] == [0.2, 0.9, 0.4]
    torch.testing.assert_close(run.saved, seen[1], atol=0, rtol=0)
    assert any(not torch.equal(seen[1][name], seen[2][name]) for name in run.saved)
