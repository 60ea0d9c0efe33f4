"""Activation functions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor, composite
from rushlight.nn import functional as F
from rushlight.onnx._import.operators.operands import widened
from rushlight.onnx._import.operators.shapes import flatten
from rushlight.onnx._import.table import Weight, operator, unary

Approximation = Literal["none", "tanh"]

unary("Relu", F.relu)
unary("Sigmoid", F.sigmoid)
unary("Softplus", F.softplus)
unary("Softsign", F.softsign)
unary("HardSwish", F.hardswish)
unary("Mish", F.mish)


@operator("LeakyRelu")
def leaky_relu(x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return F.leaky_relu(x, alpha)


@operator("PRelu", since=7)
def prelu(x: Tensor, slope: Weight) -> Tensor:
    return x.where(x > 0, x * slope)


@operator("ThresholdedRelu")
def thresholded_relu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return x.where(x > alpha, 0)


@operator("Elu")
def elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return F.elu(x, alpha)


@operator("Celu")
def celu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return F.celu(x, alpha)


@operator("Selu", since=6)
def selu(
    x: Tensor, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323
) -> Tensor:
    return (gamma * F.elu(widened(x), alpha)).to(x.dtype)


@operator("HardSigmoid")
def hard_sigmoid(x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return (alpha * widened(x) + beta).clamp(0, 1).to(x.dtype)


@operator("Shrink")
def shrink(x: Tensor, *, bias: float = 0.0, lambd: float = 0.5) -> Tensor:
    return rl.where(x < -lambd, x + bias, rl.where(x > lambd, x - bias, 0)).to(x.dtype)


@operator("Gelu")
def gelu(x: Tensor, *, approximate: Approximation = "none") -> Tensor:
    return F.gelu(x, approximate=approximate)


@operator("Swish")
def swish(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return F.silu(x) if alpha == 1 else (x * (alpha * widened(x)).sigmoid()).to(x.dtype)


@operator("GeGLU")
def geglu(gate: Tensor, value: Tensor, *, approximate: Approximation = "none") -> Tensor:
    return (gelu(widened(gate), approximate=approximate) * value).to(gate.dtype)


@operator("SwiGLU")
def swiglu(gate: Tensor, value: Tensor, *, alpha: float = 1.0) -> Tensor:
    return (swish(widened(gate), alpha=alpha) * value).to(gate.dtype)


def _along_an_axis(name: str, function: Callable[[Tensor, int], Tensor]) -> None:
    @operator(name, since=13)
    def along(x: Tensor, *, axis: int = -1) -> Tensor:
        return function(x, axis)

    @operator(name)
    def along_all_from(x: Tensor, *, axis: int = 1) -> Tensor:
        if axis in (-1, x.ndim - 1):
            return function(x, -1)
        return function(flatten(x, axis=axis), -1).reshape(x.shape)


def softmax(x: Tensor, dim: int) -> Tensor:
    """In float16 the weights and their sum are rounded as in ONNX's definition, if that fits."""
    if x.dtype is not rl.float16 or not 0 < x.size(dim) < rl.finfo(x.dtype).max:
        return x.softmax(dim)
    weights = (x - x.detach().amax(dim, keepdim=True)).exp()
    return weights / weights.sum(dim, keepdim=True)


@composite
def _log_softmax(x: Tensor, *, dim: int) -> Tensor:
    """The largest weight, which is one, stays out of the sum, so results near zero are exact."""
    shifted = widened(x) - x.amax(dim, keepdim=True)
    is_largest = shifted == 0
    others = shifted.exp().where(~is_largest, 0).sum(dim, keepdim=True)
    ties = is_largest.to(shifted.dtype).sum(dim, keepdim=True) - 1
    return (shifted - (others + ties).log1p()).to(x.dtype)


@_log_softmax.define_vjp
def _log_softmax_vjp(grad: Tensor, out: Tensor, dim: int) -> Tensor:
    return widened(grad) - widened(out).exp() * widened(grad).sum(dim, keepdim=True)


def log_softmax(x: Tensor, dim: int) -> Tensor:
    return _log_softmax(x, dim=dim) if x.numel() else x


def _hardmax(x: Tensor, dim: int) -> Tensor:
    return (x._positions(dim % x.ndim) == x.argmax(dim, keepdim=True)).to(x.dtype)


_along_an_axis("Softmax", softmax)
_along_an_axis("LogSoftmax", log_softmax)
_along_an_axis("Hardmax", _hardmax)
