"""With AVX-512, frozen float32 layers multiply through oneDNN, at the same precision.

torch sends them to MKL, which leaves AVX-512 unused on AMD processors and there runs at less than
half of oneDNN's speed. With only AVX2, MKL is the faster. These products are most of the work of a
run on a CPU.
"""

from functools import cache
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


@cache
def _works() -> bool:
    """Whether oneDNN's operator multiplies rightly. It is private, so torch may change it."""
    inputs, weight, bias = torch.arange(6.0).view(2, 3), torch.arange(9.0).view(3, 3), torch.ones(3)
    try:
        return torch.equal(_linear(inputs, weight.T, bias), inputs @ weight + bias)
    except (AttributeError, RuntimeError):
        return False


def use_onednn(model: nn.Module) -> None:
    """Runs the model's wide linear layers through oneDNN, which is faster with AVX-512."""
    if torch.backends.cpu.get_cpu_capability() == "AVX512" and _works():
        for layer in model.modules():
            if type(layer) is nn.Linear and max(layer.weight.shape) >= _MIN_WIDTH:
                layer.__class__ = _Linear
