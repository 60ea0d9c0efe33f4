"""Activation functions that curve. Each keeps values and slopes finite where it saturates."""

from __future__ import annotations

import math

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor, composite
from rushlight.nn.functional.activation import with_slope

__all__ = [
    "celu", "celu_", "elu", "elu_", "gelu", "logsigmoid", "mish", "selu", "selu_", "sigmoid",
    "silu", "softplus", "softsign", "tanh", "tanhshrink",
]  # fmt: skip

# From Klambauer et al., "Self-Normalizing Neural Networks".
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805
# From Hendrycks and Gimpel, "Gaussian Error Linear Units".
_GELU_CUBIC = 0.044715
_GELU_GAIN = math.sqrt(8 / math.pi)


def sigmoid(input: Tensor) -> Tensor:
    """`1 / (1 + exp(-x))`."""
    return rl.sigmoid(input)


def tanh(input: Tensor) -> Tensor:
    """The hyperbolic tangent."""
    return rl.tanh(input)


@composite
def _tanhshrink(x: Tensor) -> Tensor:
    return x - x.tanh()


def tanhshrink(input: Tensor) -> Tensor:
    """`x - tanh(x)`."""
    return _tanhshrink(input)


@composite
def _softsign(x: Tensor) -> Tensor:
    return x / (x.abs() + 1)


def softsign(input: Tensor) -> Tensor:
    """`x / (1 + abs(x))`."""
    return _softsign(input)


def _elu_slope(x: Tensor, depth: Tensor, gain: Tensor, rate: Tensor) -> Tensor:
    return rl.where(x <= 0, (x.clamp_max(0) * rate).exp() * rate * depth, gain)


@with_slope(_elu_slope)
def _elu(x: Tensor, depth: Tensor, gain: Tensor, rate: Tensor) -> Tensor:
    return rl.where(x > 0, x * gain, (x * rate).expm1() * depth)


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""
    return _elu.into(input if inplace else None, input, float(alpha), 1.0, 1.0)


def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """`elu` with the scales that keep activations at mean 0 and variance 1."""
    return _elu.into(input if inplace else None, input, _SELU_ALPHA * _SELU_SCALE, _SELU_SCALE, 1.0)


def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`x` where it is positive, and `alpha * (exp(x / alpha) - 1)` elsewhere."""
    if not alpha:
        raise RuntimeError("celu: alpha must not be 0, because the input is divided by it.")
    return _elu.into(input if inplace else None, input, float(alpha), 1.0, 1 / alpha)


def elu_(input: Tensor, alpha: float = 1.0) -> Tensor:
    """`elu`, in place."""
    return elu(input, alpha, inplace=True)


def selu_(input: Tensor) -> Tensor:
    """`selu`, in place."""
    return selu(input, inplace=True)


def celu_(input: Tensor, alpha: float = 1.0) -> Tensor:
    """`celu`, in place."""
    return celu(input, alpha, inplace=True)


@with_slope(lambda x: (-x).sigmoid())
def _logsigmoid(x: Tensor) -> Tensor:
    return x.clamp_max(0) - (-x.abs()).exp().log1p()


def logsigmoid(input: Tensor) -> Tensor:
    """`log(sigmoid(x))`, without underflow."""
    return _logsigmoid(input)


@with_slope(lambda x, beta, threshold: rl.where(x * beta > threshold, 1, (x * beta).sigmoid()))
def _softplus(x: Tensor, beta: Tensor, threshold: Tensor) -> Tensor:
    return x.where(x * beta > threshold, -_logsigmoid(-x * beta) / beta)


def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """`log(1 + exp(beta * x)) / beta`, or `x` itself where `beta * x` is above `threshold`."""
    return _softplus(input, float(beta), float(threshold))


def _gated_slope(x: Tensor, gate: Tensor, rate: Tensor | float = 1.0) -> Tensor:
    """The slope of `x * gate`, for a `gate` that is the sigmoid of something with slope `rate`."""
    return gate + gate * (1 - gate) * x * rate


@with_slope(lambda x: _gated_slope(x, x.sigmoid()))
def _silu(x: Tensor) -> Tensor:
    return x * x.sigmoid()


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * sigmoid(x)`, also known as swish."""
    return _silu.into(input if inplace else None, input)


def _mish_gate(x: Tensor) -> Tensor:
    return (-_logsigmoid(-x)).tanh()


def _mish_slope(x: Tensor) -> Tensor:
    gate = _mish_gate(x)
    return gate + (1 - gate * gate) * x.sigmoid() * x


@with_slope(_mish_slope)
def _mish(x: Tensor) -> Tensor:
    return x * _mish_gate(x)


def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * tanh(softplus(x))`."""
    return _mish.into(input if inplace else None, input)


def _normal_cdf(x: Tensor) -> Tensor:
    return 0.5 * rl.erf(x * math.sqrt(0.5)) + 0.5


@with_slope(lambda x: _normal_cdf(x) + (-0.5 * x * x).exp() * x * (2 * math.pi) ** -0.5)
def _gelu(x: Tensor) -> Tensor:
    return x * _normal_cdf(x)


def _near_normal_cdf(x: Tensor) -> Tensor:
    """`(1 + tanh(u)) / 2` as `sigmoid(2 * u)`, which keeps its digits in the left tail."""
    return (x * (x * x * (_GELU_GAIN * _GELU_CUBIC) + _GELU_GAIN)).sigmoid()


def _gelu_tanh_slope(x: Tensor) -> Tensor:
    return _gated_slope(x, _near_normal_cdf(x), x * x * (3 * _GELU_GAIN * _GELU_CUBIC) + _GELU_GAIN)


@with_slope(_gelu_tanh_slope)
def _gelu_tanh(x: Tensor) -> Tensor:
    return x * _near_normal_cdf(x)


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """`x` times the normal distribution function at `x`: exact, or with `approximate="tanh"`."""
    if approximate not in ("none", "tanh"):
        raise RuntimeError(f"gelu: approximate must be 'none' or 'tanh', not {approximate!r}.")
    return _gelu(input) if approximate == "none" else _gelu_tanh(input)
