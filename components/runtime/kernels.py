"""Frozen float32 layers on an x86 CPU multiply through oneDNN, at the same precision.

torch sends them to MKL, which leaves AVX-512 unused on AMD processors and there runs at less than
half of oneDNN's speed. These products are most of the work of a run on a CPU.
"""

import platform
from typing import Any

import torch
from torch import Tensor, nn

_MIN_WIDTH = 256
"""Below this, calling oneDNN costs more than the product."""


def _linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    outputs: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    return outputs


class _FrozenProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(weight)
        return _linear(inputs, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _linear(gradient, ctx.saved_tensors[0].T, None), None, None


class _Linear(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        if (
            self.weight.requires_grad
            or not inputs.is_cpu
            or not inputs.dtype == self.weight.dtype == torch.float32
            or torch.is_autocast_enabled("cpu")
            or hasattr(self.weight, "ds_id")  # ZeRO-3 frees it between the two passes.
        ):
            return super().forward(inputs)
        outputs: Tensor = _FrozenProduct.apply(inputs, self.weight, self.bias)
        return outputs


def use_onednn(model: nn.Module) -> None:
    if platform.machine() == "x86_64" and torch.backends.mkldnn.is_available():
        for layer in model.modules():
            if type(layer) is nn.Linear and max(layer.weight.shape) >= _MIN_WIDTH:
                layer.__class__ = _Linear
