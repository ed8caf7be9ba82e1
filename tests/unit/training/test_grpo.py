import logging
import math
from dataclasses import replace

import pytest
import torch

from reelseek.components.errors import ReelseekError
from reelseek.components.models.logprobs import token_logprobs
from reelseek.components.training.advantages import advantages
from reelseek.components.training.grpo import SearchTrainer
from reelseek.components.training.loop import last_checkpoint
from reelseek.components.types import Frame
from tests.vlms import FAMILIES, build, plain_logprobs


def gradients(gym):
    return {n: w.grad.clone() for n, w in gym.vlm.model.named_parameters() if w.requires_grad}


def one_batch(gym):
    """Runs TRL's own training step over one batch, without an update."""
    trainer = gym.rl_trainer()
    passes = trainer.current_gradient_accumulation_steps = trainer.args.gradient_accumulation_steps
    batch = next(iter(trainer.get_train_dataloader()))
    for _ in range(passes):
        trainer.training_step(trainer.model, batch, None)
    return trainer


@pytest.mark.parametrize("lora_rank", [0, 4])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_loss_has_the_log_probabilities_of_sampling(gym, family, lora_rank, tmp_path):
    model = {"name": build(family, tmp_path / "model"), "lora_rank": lora_rank}
    run = gym(model=model, compute={"activation_checkpointing": True})
    before = run.weights()
    run.reinforce()
    assert all(step["search_turns"] > 0 for step in run.logs.values())
    assert [step["logprob_gap"] < 1e-4 for step in run.logs.values()] == [True, True]
    assert run.logs[1]["kl"] == pytest.approx(0, abs=1e-7) and run.logs[2]["kl"] > 1e-6
    assert any(not torch.equal(before[name], run.saved[name]) for name in before)


def test_a_loss_that_saw_other_frames_would_show_in_the_gap(gym, samples):
    run = gym(search_odds=1, rl={"steps": 1})
    other = run.library.open(samples[0].video).frames_at([0])[0]

    class Blind(SearchTrainer):
        def _score(self, model, rollouts):
            return super()._score(model, [blinded(rollout) for rollout in rollouts])

    def blinded(rollout):
        blank = next(iter(rollout.encoded.pictures.values()))
        pictures = dict.fromkeys(rollout.encoded.pictures, replace(blank, frame=other, key="x"))
        return replace(rollout, encoded=replace(rollout.encoded, pictures=pictures))

    run.vlm.features._folder = None
    assert run.reinforce(Blind).logs[1]["logprob_gap"] > 1e-4


def test_changing_only_a_searched_frames_pixels_changes_the_turns_after_it(gym, samples):
    run = gym()
    opening, call, found, reply = run.conversations()[1]
    (red,) = run.library.open(samples[0].video).frames_at([4])
    swapped = replace(found, parts=tuple(red if isinstance(p, Frame) else p for p in found.parts))
    encoded = [run.vlm.encoder.encode((opening, call, seen, reply)) for seen in (found, swapped)]
    assert encoded[0].ids == encoded[1].ids
    (one, _), (other, _) = token_logprobs(run.vlm, run.vlm.model, encoded)
    first_turn = sum(run.vlm.encoder.encode((opening, call)).loss_mask)
    assert torch.equal(one[:first_turn], other[:first_turn])
    assert (one - other)[first_turn:].abs().max() > 1e-3


@pytest.mark.parametrize(
    "rl",
    [
        {"algorithm": "grpo"},
        {"algorithm": "grpo", "scale_advantages": True, "rollouts_per_pass": 1},
        {"algorithm": "gspo", "rollouts_per_pass": 8},
        {"algorithm": "rloo"},
    ],
)
def test_gradients_are_those_of_the_formula_on_pixels(gym, rl):
    run = gym(model={"lora_rank": 0}, rl={"temperature": 1.0, "kl_beta": 0, **rl})
    one_batch(run)
    fast = gradients(run)
    run.vlm.model.zero_grad()
    rewards, size = list(map(run.environment.total, run.rollouts)), run.settings.rl.group_size
    groups = (rewards[at : at + size] for at in range(0, len(rewards), size))
    values = [value for group in groups for value in advantages(group, run.settings.rl)]
    assert any(values)
    for rollout, value in zip(run.rollouts, values, strict=True):
        talk = run.environment.agent.conversation(rollout.sample.without_target(), rollout.episode)
        logprobs = plain_logprobs(run.vlm, talk, run.library)
        tokens = run.settings.method.max_turn_tokens if rl["algorithm"] == "rloo" else len(logprobs)
        (-value * logprobs.sum() / tokens / len(values)).backward()
    torch.testing.assert_close(fast, gradients(run), atol=1e-5, rtol=1e-3)


def test_gspo_departs_from_grpo_at_the_second_update_of_a_batch(gym):
    grpo, gspo = (
        gym(rl={"algorithm": name, "steps": 1, "updates_per_step": 2, "clip": 0.02}).reinforce()
        for name in ("grpo", "gspo")
    )
    assert len(grpo.asked) == 1 and grpo.logs[2]["clip_ratio/region_mean"] > 0
    assert grpo.logs[1]["grad_norm"] == pytest.approx(gspo.logs[1]["grad_norm"], rel=1e-3)
    assert grpo.logs[2]["grad_norm"] != pytest.approx(gspo.logs[2]["grad_norm"], rel=1e-2)


def test_rollouts_that_cannot_change_the_weights_get_no_pass(gym):
    class Counting(SearchTrainer):
        def _score(self, model, rollouts):
            scored.extend(rollouts)
            return super()._score(model, rollouts)

    class Thorough(Counting):
        def has_gradient(self, rollout):
            return True

    results = []
    for kind in (Counting, Thorough):
        scored = []
        rl = {"kl_beta": 0, "steps": 8, "questions_per_step": 1, "group_size": 2}
        results.append((gym(rl=rl).reinforce(kind).saved, len(scored)))
    (skipping, few), (thorough, all_of_them) = results
    assert 0 < few < all_of_them == 16
    torch.testing.assert_close(skipping, thorough, atol=1e-6, rtol=0)


@pytest.mark.parametrize("lora_rank", [0, 4])
def test_a_run_stopped_after_step_3_of_6_ends_as_an_unbroken_one(gym, lora_rank):
    rl = {"steps": 6, "group_size": 2, "replay": "weighted"}
    sections = {"rl": rl, "model": {"lora_rank": lora_rank}}
    unbroken, stopped = gym(**sections).reinforce(), gym("shared", **sections)
    stopped.stop_at = 4
    with pytest.raises(KeyboardInterrupt):
        stopped.reinforce()
    if lora_rank:  # As the advice after running out of memory has it.
        rl["rollouts_per_pass"], sections["compute"] = 1, {"activation_checkpointing": True}
    resumed = gym("shared", **sections).reinforce()
    assert stopped.asked[:3] + resumed.asked == unbroken.asked
    assert any(step["replay_rate"] for step in resumed.logs.values())
    torch.testing.assert_close(
        resumed.saved, unbroken.saved, atol=1e-3 if lora_rank else 1e-6, rtol=0
    )


def test_a_limit_inside_the_second_observation_ends_the_episode_and_not_the_step(gym):
    probe = gym(search_odds=1)
    one_batch(probe)
    second_observation = list(probe.rollouts[0].encoded.pictures)[-1]
    run = gym(search_odds=1, rl={"steps": 1, "max_episode_tokens": second_observation}).reinforce()
    for rollout in run.rollouts:
        assert (rollout.episode.stop_reason, rollout.episode.search_turns) == ("token_limit", 1)
        assert len(rollout.encoded.ids) <= second_observation
    assert run.logs[1]["logprob_gap"] < 1e-4


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_last_good_checkpoint(gym):
    class Diverging(SearchTrainer):
        def _compute_loss(self, model, inputs):
            loss = super()._compute_loss(model, inputs)
            return loss * math.nan if self.state.global_step == 2 else loss

    run = gym("shared", rl={"steps": 4})
    with pytest.raises(ReelseekError, match=r"not finite at step 3 of rl.*checkpoint-2"):
        run.reinforce(Diverging)
    assert run.saved is None and last_checkpoint(run.job("rl")).name == "checkpoint-2"
    resumed = gym("shared", rl={"steps": 4}).reinforce()
    assert list(resumed.logs) == [3, 4]
    assert all(weight.isfinite().all() for weight in resumed.saved.values())


def test_a_policy_that_does_not_search_is_warned_about_once(gym, caplog):
    with caplog.at_level(logging.WARNING, "reelseek"):
        run = gym(search_odds=0).reinforce()
    assert (run.logs[2]["search_rate"], run.logs[2]["reward/completeness"]) == (0, 0)
    assert caplog.text.count("seldom searches") == 1


def test_bfloat16_trains_full_weights_with_updates_too_small_for_it(gym):
    compute = {"precision": "bfloat16"}
    run = gym(model={"lora_rank": 0}, compute=compute, rl={"learning_rate": 1e-6, "steps": 1})
    before = run.weights()
    assert run.reinforce().logs[1]["logprob_gap"] < 0.02
    name = next(name for name in before if name.endswith("q_proj.weight"))
    assert (before[name] != run.saved[name]).float().mean() > 0.9


def test_rollouts_sampled_a_few_at_a_time_still_differ_and_form_whole_groups(gym):
    run = gym(rl={"steps": 1, "questions_per_step": 1, "rollouts_per_generation": 1})
    trainer = one_batch(run)
    assert list(map(len, run.asked)) == [1] * 4
    assert len({tuple(rollout.encoded.ids) for rollout in trainer._rollouts}) == 4


def test_a_judges_outage_stops_rl_and_its_refusal_costs_one_rollout_its_score(gym, server):
    sections = {"judge": {"model": "openai:j"}, "api": {"retries": 0}, "rl": {"steps": 1}}
    server.script = lambda _: 500
    with pytest.raises(ReelseekError, match=r"Sample \w+: The judge openai:j failed"):
        gym(search_odds=0, **sections).reinforce()
    server.script = lambda r: "Hm" if '"candidate": "red"' in r["messages"][1]["content"] else "yes"
    step = gym(search_odds=0, **sections).reinforce().logs[1]
    assert (
        0 < step["unscored_rate"] < 1
        and step["api/input_tokens"] == 1000 * step["api/requests"] > 0
    )
    assert (step["reward/accuracy"], step["reward"], step["grad_norm"]) == (1, 1.5, 0)


def test_completeness_and_consistency_are_logged_though_neither_is_rewarded(gym):
    run = gym(rl={"steps": 1, "rewards": {"completeness": 0}}).reinforce()
    assert {"reward", "search_turns", "completeness", "consistency"} <= run.logs[1].keys()
    assert {r.episode.reanswer is not None for r in run.rollouts if r.episode.searched} == {True}
