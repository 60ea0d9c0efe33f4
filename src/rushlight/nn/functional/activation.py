"""Activation functions."""

from __future__ import annotations

import math

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor, composite

__all__ = ["gelu", "hardtanh", "relu"]


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """Zero for what is negative."""
    return rl.relu(input, out=input if inplace else None)


@composite
def _hardtanh(x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    return x.clamp(low, high)


_hardtanh.define_vjp(lambda grad, out, low, high: rl.where((out <= low) | (out >= high), 0, grad))


def hardtanh(
    input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    """Clamp to `[min_val, max_val]`."""
    if min_val > max_val:
        raise ValueError(f"hardtanh: min_val {min_val} is above max_val {max_val}.")
    return _hardtanh.into(input if inplace else None, input, min_val, max_val)


@composite
def _gelu(x: Tensor) -> Tensor:
    return 0.5 * x * (1 + rl.erf(x * math.sqrt(0.5)))


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """`x` times the normal distribution function at `x`."""
    return _gelu(input)
