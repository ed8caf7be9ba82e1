"""What is refused before vLLM starts. tests/engine runs the engine itself."""

import importlib.util

import pytest
import transformers

from reelseek.components.errors import ReelseekError
from reelseek.components.models.vllm_engine import check_model
from reelseek.components.policies.references import load_policies
from tests.scenes import settings


@pytest.mark.skipif(bool(importlib.util.find_spec("vllm")), reason="vLLM is installed")
def test_without_vllm_the_extra_and_the_setting_are_named():
    with pytest.raises(ReelseekError, match=r"`vllm` extra, or set compute.engine to transformers"):
        load_policies("tiny", settings(compute={"engine": "vllm"}), None)


def test_heads_that_vllm_has_no_kernels_for_are_refused():
    check_model(settings(model={"name": "tiny-2"}))
    with pytest.raises(ReelseekError, match=r"16 values, and vLLM needs 32.*model.name"):
        check_model(settings())


def test_smolvlm_is_refused_frames_of_several_sizes():
    check_model(settings(), transformers.SmolVLMConfig())
    budgeted = settings(evaluation={"preview_tokens": 500})
    check_model(budgeted, transformers.Qwen2_5_VLConfig())
    with pytest.raises(ReelseekError, match=r"Set evaluation.preview_tokens to null"):
        check_model(budgeted, transformers.SmolVLMConfig())
