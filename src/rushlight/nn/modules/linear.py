"""Fully connected layers."""

from __future__ import annotations

import math
from typing import Any

from rushlight._engine.api import Tensor
from rushlight.nn import functional as F
from rushlight.nn import init
from rushlight.nn.modules.arguments import Device, DType, new_parameter
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter

__all__ = ["Identity", "Linear"]


def reset_affine(weight: Tensor, bias: Tensor | None) -> None:
    """Draw a weight and its bias uniformly within one over the square root of the fan-in."""
    fan_in = math.prod(weight.shape[1:])
    bound = 1 / math.sqrt(fan_in) if fan_in else 0.0
    init.uniform_(weight, -bound, bound)
    if bias is not None:
        init.uniform_(bias, -bound, bound)


class Identity(Module):
    """Return the input. It takes any arguments, so that it can stand in for another layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Tensor) -> Tensor:
        return input


class Linear(Module):
    """Compute `input @ weight.T + bias`. `(*, in_features)` in, `(*, out_features)` out."""

    bias: Parameter | None

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__()
        self.in_features = in_features
        self.out_features = out_features
        self.weight = new_parameter((out_features, in_features), device, dtype)
        self._optional_parameter("bias", bias, (out_features,), device, dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw new starting values."""
        reset_affine(self.weight, self.bias)

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}"
        return f"{sizes}, bias={self.bias is not None}"


class NonDynamicallyQuantizableLinear(Linear):
    """The output projection of attention: a `Linear`, under the name that PyTorch prints for it."""
