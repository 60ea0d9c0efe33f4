"""Sums of exponentials, shifted so that none overflows."""

from __future__ import annotations

from ...core import shapes
from ...core.dtypes import dtype as DType
from ...core.shapes import Ints
from ..dispatch import composite
from ..tensor import Tensor, tensor_methods
from .arguments import Dims, floating_type, public, require_floating, widened
from .reductions import kept_shape, reduced_dims

__all__ = ["log_softmax", "logsumexp", "softmax"]


def _shifted(name: str, x: Tensor, dim: int) -> Tensor:
    require_floating(name, x)
    x = widened(x)
    return x - x.amax(dim, True) if x.numel() else x


@composite
def _softmax(x: Tensor, *, dim: int, dtype: DType) -> Tensor:
    weights = _shifted("softmax", x.to(dtype), dim).exp()
    return (weights / weights.sum(dim, True)).to(dtype).contiguous()


@_softmax.define_vjp
def _softmax_vjp(grad: Tensor, out: Tensor, dim: int) -> Tensor:
    grad, out = widened(grad), widened(out)
    return out * (grad - (grad * out).sum(dim, True))


@composite
def _log_softmax(x: Tensor, *, dim: int, dtype: DType) -> Tensor:
    shifted = _shifted("log_softmax", x.to(dtype), dim)
    return (shifted - shifted.exp().sum(dim, True).log()).to(dtype).contiguous()


@_log_softmax.define_vjp
def _log_softmax_vjp(grad: Tensor, out: Tensor, dim: int) -> Tensor:
    return widened(grad) - widened(out).exp() * widened(grad).sum(dim, True)


@public
def softmax(
    input: Tensor, dim: int, dtype: DType | None = None, *, out: Tensor | None = None
) -> Tensor:
    """Turn each slice along `dim` into positive weights that sum to one."""
    dim = shapes.wrap_dim(dim, input.ndim)
    return _softmax.into(out, input, dim=dim, dtype=dtype or input.dtype)


@public
def log_softmax(
    input: Tensor, dim: int, dtype: DType | None = None, *, out: Tensor | None = None
) -> Tensor:
    """The logarithm of `softmax`, exact for small weights too."""
    dim = shapes.wrap_dim(dim, input.ndim)
    return _log_softmax.into(out, input, dim=dim, dtype=dtype or input.dtype)


@composite
def _logsumexp(x: Tensor, *, dims: Ints, keepdim: bool) -> Tensor:
    wide = widened(x.to(floating_type(x)))
    peak = wide.amax(dims, True) if x.numel() else wide.sum(dims, True)
    peak = peak.where(~peak.isinf(), 0)
    total = (wide - peak).exp().sum(dims, True).log() + peak
    return (total if keepdim else total.squeeze(dims)).to(floating_type(x))


@_logsumexp.define_vjp
def _logsumexp_vjp(grad: Tensor, x: Tensor, out: Tensor, dims: Ints) -> Tensor:
    shape = kept_shape(x.shape, dims)
    return grad.reshape(shape) * (widened(x) - out.reshape(shape)).exp()


@public
def logsumexp(
    input: Tensor, dim: Dims, keepdim: bool = False, *, out: Tensor | None = None
) -> Tensor:
    """`log(exp(input).sum(dim))`, without overflow on the way."""
    return _logsumexp.into(out, input, dims=reduced_dims(input, dim), keepdim=keepdim)


@tensor_methods
class SoftmaxMethods:
    softmax, log_softmax, logsumexp = softmax, log_softmax, logsumexp
