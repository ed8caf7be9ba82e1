"""SmolVLM for vLLM, at any tile size. Only vLLM imports this module."""

from typing import Any

from vllm.model_executor.models.idefics3 import Idefics3ImagePixelInputs
from vllm.model_executor.models.smolvlm import SmolVLMForConditionalGeneration


class SmolVlmAnyTile(SmolVLMForConditionalGeneration):
    """vLLM's vision tower takes smaller tiles, but its input check insists on 512 pixels."""

    def _parse_and_validate_image_input(self, **inputs: Any) -> Any:
        if inputs.get("pixel_values") is None:
            return super()._parse_and_validate_image_input(**inputs)
        names = ("pixel_values", "pixel_attention_mask", "num_patches")
        return Idefics3ImagePixelInputs(type="pixel_values", **{n: inputs[n] for n in names})
