"""A 4-bit base, through bitsandbytes' real kernels for the CPU."""

import pytest
import torch
import transformers

from reelseek.components.errors import ReelseekError
from reelseek.components.methods.method import check_method
from reelseek.components.models.logprobs import token_logprobs
from reelseek.components.models.vlm import export, load_vlm
from reelseek.components.training.weights import save_trained
from tests.scenes import settings

NF4 = {"quantization": "nf4"}


def scores(vlm, run):
    encoded = vlm.encoder.encode(run.conversations()[1])
    return token_logprobs(vlm, vlm.model, [encoded])[0][0].detach()


def test_an_adapter_trains_on_4_bit_weights_and_answers_and_exports_as_trained(gym, tmp_path):
    run = gym(model=NF4, compute={"activation_checkpointing": True})
    packed = {n for n, w in run.vlm.model.named_parameters() if w.dtype == torch.uint8}
    assert len(packed) == 2 * 7 and all("language_model" in name for name in packed)
    before = scores(run.vlm, run)
    run.fine_tune()
    run.folder = tmp_path / "rl"
    run.reinforce()
    assert max(step["logprob_gap"] for step in run.logs.values() if "reward" in step) < 1e-4
    trained = scores(run.vlm, run)
    assert (trained - before).mean() > 0.05

    save_trained(run.vlm, run.settings, saved := tmp_path / "saved", [])
    loaded = load_vlm(str(saved), run.settings, run.library)
    loaded.merge_adapter()
    torch.testing.assert_close(scores(loaded, run), trained, atol=1e-4, rtol=0)
    export(str(saved), run.settings, run.library, plain := tmp_path / "plain")
    assert not hasattr(transformers.AutoConfig.from_pretrained(plain), "quantization_config")
    exported = load_vlm(str(plain), settings(), run.library)
    torch.testing.assert_close(scores(exported, run), trained, atol=1e-4, rtol=0)


def test_the_adapter_of_a_4_bit_model_keeps_updates_too_small_for_bfloat16(gym):
    sections = {"compute": {"precision": "bfloat16"}, "sft": {"learning_rate": 1e-6}}
    run = gym(model=NF4, **sections).fine_tune()
    assert {weight.dtype for weight in run.saved.values()} == {torch.float32}


@pytest.mark.parametrize(
    "sections",
    [
        {"model": NF4 | {"lora_rank": 0}},
        {"model": NF4, "compute": {"deepspeed": "zero3"}},
        {"model": NF4, "compute": {"engine": "vllm"}},
    ],
)
def test_what_4_bit_weights_cannot_do_is_refused_before_any_stage(sections):
    with pytest.raises(ReelseekError, match=r"Set model\.quantization to none"):
        check_method(settings(**sections))
