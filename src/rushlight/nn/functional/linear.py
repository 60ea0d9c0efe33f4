"""The affine map."""

from __future__ import annotations

from rushlight._engine.api import Tensor, composite
from rushlight._engine.core.errors import ShapeError
from rushlight._engine.tensor.ops.products import contract

__all__ = ["linear"]


@composite
def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if not x.ndim or weight.ndim not in (1, 2) or x.shape[-1] != weight.shape[-1]:
        raise ShapeError(
            f"linear: input {tuple(x.shape)} and weight {tuple(weight.shape)} cannot be "
            "multiplied: their last dimensions must match. Check the layer's in_features."
        )
    return contract(x, weight.t(), bias)


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`. `(*, in)` and `(out, in)` give `(*, out)`."""
    return _linear(input, weight, bias)
