"""Whether two tensors are equal, exactly or nearly."""

from __future__ import annotations

from ..dispatch import composite
from ..tensor import Tensor, tensor_methods
from .arguments import floating_type, public, require_same_type

__all__ = ["allclose", "equal", "isclose"]


@composite
def _isclose(x: Tensor, y: Tensor, rtol: Tensor, atol: Tensor, *, equal_nan: bool) -> Tensor:
    require_same_type("isclose", x, y)
    same = (x == y) | (x.isnan() & y.isnan() & equal_nan)
    x, y = x.to(floating_type(x)), y.to(floating_type(y))
    error = (x - y).abs()
    return same | (error.isfinite() & (error <= atol + (rtol * y).abs()))


@public
def isclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Whether each element is within `atol + rtol * abs(other)` of `other`."""
    if not isinstance(other, Tensor):
        raise TypeError(f"isclose: other must be a Tensor, not {type(other).__name__}.")
    if min(rtol, atol) < 0:
        raise RuntimeError(f"isclose: tolerances must not be negative, but are {rtol} and {atol}.")
    return _isclose(input.detach(), other.detach(), rtol, atol, equal_nan=bool(equal_nan))


def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds for all elements."""
    return bool(isclose(input, other, rtol, atol, equal_nan).all())


@public
def equal(input: Tensor, other: Tensor) -> bool:
    """Whether two tensors have the same shape and the same elements."""
    if not isinstance(other, Tensor):
        raise TypeError(f"equal: other must be a Tensor, not {type(other).__name__}.")
    return input.shape == other.shape and bool((input == other).all())


@tensor_methods
class ClosenessMethods:
    isclose, allclose, equal = isclose, allclose, equal
