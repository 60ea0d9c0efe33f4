"""Gets operands ready for arithmetic: their precision, and the dimension that they lie along."""

from rushlight._engine.api import Tensor
from rushlight._engine.core.dtypes import arithmetic


def widened(x: Tensor) -> Tensor:
    """Halves as float32, so that a result of several steps is rounded only once."""
    return x.to(arithmetic(x.dtype))


def along(values: Tensor, dim: int, ndim: int) -> Tensor:
    """`values` in a shape that broadcasts along dimension `dim` of `ndim`."""
    return values.reshape(-1, *[1] * (ndim - dim - 1))
