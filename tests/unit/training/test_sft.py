import pytest
import torch

from tests.vlms import plain_logprobs


@pytest.mark.parametrize("per_pass", [1, 4])
def test_the_loss_is_cross_entropy_on_the_assistants_tokens_from_pixels(gym, per_pass):
    run = gym(model={"lora_rank": 0}, sft={"batch_size": 3, "examples_per_pass": per_pass})
    losses = [-plain_logprobs(run.vlm, talk, run.library).mean() for talk in run.conversations()]
    expected = torch.stack(losses).mean()
    trained = [weight for weight in run.vlm.model.parameters() if weight.requires_grad]
    norm = torch.nn.utils.get_total_norm(torch.autograd.grad(expected, trained))
    (step,) = run.fine_tune().logs.values()
    assert step["loss"] == pytest.approx(expected.item(), abs=1e-3)
    assert step["grad_norm"] == pytest.approx(norm.item(), rel=1e-3)


@pytest.mark.parametrize("lora_rank", [0, 4])
def test_a_run_stopped_in_its_second_epoch_ends_as_an_unbroken_one(gym, lora_rank):
    sections = {"sft": {"epochs": 3, "checkpoint_steps": 2}, "model": {"lora_rank": lora_rank}}
    unbroken, stopped = gym(**sections).fine_tune(), gym("shared", **sections)
    stopped.stop_at = 6
    with pytest.raises(KeyboardInterrupt):
        stopped.fine_tune()
    resumed = gym("shared", **sections).fine_tune()
    assert stopped.asked[:4] + resumed.asked == unbroken.asked
    assert sorted(unbroken.asked) == [0, 0, 0, 1, 1, 1, 2, 2, 2]
    torch.testing.assert_close(resumed.saved, unbroken.saved, atol=1e-6, rtol=0)
    assert unbroken.logs[9]["loss"] < unbroken.logs[1]["loss"]


def test_a_run_resumes_under_settings_that_take_less_memory(gym):
    sft = {"epochs": 3, "batch_size": 2, "examples_per_pass": 2, "checkpoint_steps": 2}
    unbroken, stopped = gym(sft=sft).fine_tune(), gym("shared", sft=sft)
    stopped.stop_at = 3
    with pytest.raises(KeyboardInterrupt):
        stopped.fine_tune()
    leaner = sft | {"examples_per_pass": 1, "checkpoint_steps": 3}
    resumed = gym("shared", sft=leaner, compute={"activation_checkpointing": True}).fine_tune()
    assert stopped.asked[:4] + resumed.asked == unbroken.asked
    assert resumed.logs[5]["loss"] == pytest.approx(unbroken.logs[5]["loss"], abs=1e-4)
    assert (resumed.folder / "checkpoint-3").exists()


@pytest.mark.parametrize("lora_rank", [0, 4])
def test_the_best_checkpoint_is_kept_across_a_stop(gym, lora_rank):
    sections = {"sft": {"epochs": 3, "checkpoint_steps": 2}, "model": {"lora_rank": lora_rank}}
    stopped, resumed, seen = gym("shared", **sections), gym("shared", **sections), []

    def validate(run):
        seen.append(run.weights())
        return [0.2, 0.7, 0.1, 0.7, 0.3][len(seen) - 1]

    stopped.stop_at = 7
    with pytest.raises(KeyboardInterrupt):
        stopped.fine_tune(lambda: validate(stopped))
    resumed.fine_tune(lambda: validate(resumed))
    assert [log.get("validation_accuracy") for log in resumed.logs.values()] == [None, 0.7, 0.3]
    torch.testing.assert_close(resumed.saved, seen[1], atol=0, rtol=0)
    assert any(not torch.equal(weight, seen[-1][name]) for name, weight in seen[1].items())
