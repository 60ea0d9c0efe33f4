"""Activation functions that are straight lines in pieces, or that gate one value by another."""

from __future__ import annotations

from collections.abc import Callable

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor, composite
from rushlight._engine.core.errors import DTypeError, ShapeError
from rushlight._engine.tensor.dispatch import Composite
from rushlight.nn.functional._shared import widened

__all__ = [
    "glu", "hardshrink", "hardsigmoid", "hardswish", "hardtanh", "hardtanh_", "leaky_relu",
    "leaky_relu_", "prelu", "relu", "relu6", "relu_", "softshrink", "threshold", "threshold_",
]  # fmt: skip

Curve = Callable[..., Tensor]


def with_slope(slope: Curve) -> Callable[[Curve], Composite[Tensor]]:
    """Make a curve through floats an operation. Both it and its `slope` take `(x, *numbers)`."""

    def decorate(curve: Curve) -> Composite[Tensor]:
        name = curve.__name__.strip("_")

        def forward(x: Tensor, *numbers: Tensor) -> Tensor:
            return curve(widened(name, x), *numbers).to(x.dtype)

        op = Composite(forward, name)
        op.define_vjp(lambda grad, x, numbers: grad * slope(widened(name, x), *numbers))
        return op

    return decorate


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """Zero for what is negative."""
    return rl.relu(input, out=input if inplace else None)


def relu_(input: Tensor) -> Tensor:
    """`relu`, in place."""
    return relu(input, inplace=True)


@composite
def _hardtanh(x: Tensor, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
    return x.clamp(low, high), (x <= low) | (x >= high)  # a mask is the least there is to save


_hardtanh.define_vjp(lambda grad, extras: rl.where(extras[0], 0, grad))


def hardtanh(
    input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    """Clamp to `[min_val, max_val]`."""
    if min_val > max_val:
        raise ValueError(f"hardtanh: min_val {min_val} is above max_val {max_val}.")
    if not input.is_floating_point():
        least, most = rl.iinfo(input.dtype).min, rl.iinfo(input.dtype).max
        if not least <= min_val <= max_val <= most:
            raise DTypeError(f"hardtanh: {min_val} and {max_val} must both fit in {input.dtype}.")
        min_val, max_val = int(min_val), int(max_val)
    if not (input.requires_grad and rl.is_grad_enabled()):
        return rl.clamp(input, min_val, max_val, out=input if inplace else None)
    result, _ = _hardtanh(input, min_val, max_val)
    return input.copy_(result) if inplace else result


def hardtanh_(input: Tensor, min_val: float = -1.0, max_val: float = 1.0) -> Tensor:
    """`hardtanh`, in place."""
    return hardtanh(input, min_val, max_val, inplace=True)


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """Clamp to `[0, 6]`."""
    return hardtanh(input, 0.0, 6.0, inplace)


@with_slope(lambda x, negative_slope: rl.where(x > 0, 1, negative_slope.to(x.dtype)))
def _leaky_relu(x: Tensor, negative_slope: Tensor) -> Tensor:
    return x.where(x > 0, x * negative_slope)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """Scale what is negative by `negative_slope`."""
    return _leaky_relu.into(input if inplace else None, input, float(negative_slope))


def leaky_relu_(input: Tensor, negative_slope: float = 0.01) -> Tensor:
    """`leaky_relu`, in place."""
    return leaky_relu(input, negative_slope, inplace=True)


@composite
def _prelu(x: Tensor, weight: Tensor) -> Tensor:
    channels = x.shape[1] if x.ndim > 1 else 1
    if weight.ndim > 1 or weight.numel() not in (1, channels) or weight.dtype is not x.dtype:
        raise ShapeError(
            f"prelu: input {x._layout} needs one {x.dtype.name} slope, or one for each of its "
            f"{channels} channels, but the weight is {weight._layout}."
        )
    slopes = weight.reshape((weight.numel(), *[1] * (x.ndim - 2)) if x.ndim else ())
    return x.where(x > 0, widened("prelu", x) * slopes).to(x.dtype)


def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """Scale what is negative in `(N, C, *)` by `weight`: one slope, or one for each channel."""
    return _prelu(input, weight)


@composite
def _threshold(x: Tensor, limit: Tensor, value: Tensor) -> Tensor:
    return rl.where(x <= limit.to(x.dtype), value.to(x.dtype), x)


def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """Put `value` in place of what is not above `threshold`."""
    return _threshold.into(input if inplace else None, input, threshold, value)


def threshold_(input: Tensor, threshold: float, value: float) -> Tensor:
    """`threshold`, in place."""
    return _threshold.into(input, input, threshold, value)


@with_slope(lambda x: (x.abs() < 3).to(x.dtype) / 6)
def _hardsigmoid(x: Tensor) -> Tensor:
    return (x + 3).clamp(0, 6) / 6


def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """`clamp(x + 3, 0, 6) / 6`."""
    return _hardsigmoid.into(input if inplace else None, input)


@with_slope(lambda x: rl.where(x <= -3, 0, rl.where(x < 3, x / 3 + 0.5, 1)))
def _hardswish(x: Tensor) -> Tensor:
    return x * _hardsigmoid(x)


def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * hardsigmoid(x)`."""
    return _hardswish.into(input if inplace else None, input)


def _shrink_slope(x: Tensor, lambd: Tensor) -> Tensor:
    return ~(x.abs() <= lambd)


@with_slope(_shrink_slope)
def _hardshrink(x: Tensor, lambd: Tensor) -> Tensor:
    return rl.where(x.abs() <= lambd, 0, x)


def hardshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """Zero for what is within `lambd` of it."""
    return _hardshrink(input, float(lambd))


@with_slope(_shrink_slope)
def _softshrink(x: Tensor, lambd: Tensor) -> Tensor:
    return x - x.clamp(-lambd, lambd)


def softshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """Move each value towards zero by `lambd`, but not past it."""
    if not lambd >= 0:
        raise RuntimeError(f"softshrink: lambd must not be negative, but is {lambd}.")
    return _softshrink(input, float(lambd))


@composite
def _glu(x: Tensor, *, dim: int) -> Tensor:
    if not x.ndim or x.size(dim) % 2:
        raise ShapeError(f"glu: a {x._layout} tensor cannot be halved along dimension {dim}.")
    values, gates = widened("glu", x).chunk(2, dim)
    return (values * gates.sigmoid()).to(x.dtype)


def glu(input: Tensor, dim: int = -1) -> Tensor:
    """The first half along `dim`, times the sigmoid of the second."""
    return _glu(input, dim=dim)
