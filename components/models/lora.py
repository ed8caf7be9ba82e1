"""PEFT's LoRA layers with a shorter forward pass, which gives the same result.

PEFT calls three modules, then scales and adds their output in two more passes over it. Here the
adapter's second product does both. Sampling gains most, as its time goes into calls.
"""

import torch
from peft.tuners import lora
from torch import Tensor, nn


class _Linear(lora.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        (name,) = self.active_adapters
        down, up = self.lora_A[name].weight, self.lora_B[name].weight
        if (
            self.disable_adapters
            or self.merged
            or not (inputs.dtype == down.dtype or torch.is_autocast_enabled(inputs.device.type))
            or hasattr(down, "ds_id")  # ZeRO-3 gathers a weight only when its module is called.
        ):
            outputs: Tensor = super().forward(inputs)
            return outputs
        rows = inputs.flatten(0, -2)
        outputs = torch.addmm(self.base_layer(rows), rows @ down.T, up.T, alpha=self.scaling[name])
        return outputs.view(*inputs.shape[:-1], -1)


def fuse_lora(model: nn.Module) -> None:
    """For the adapters that reelseek makes, which have no dropout. 4-bit layers stay PEFT's."""
    for layer in model.modules():
        if type(layer) is lora.Linear:
            layer.__class__ = _Linear
