"""Batch normalisation."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor, composite
from rushlight._engine.core import dtypes
from rushlight._engine.core.errors import DTypeError, ShapeError
from rushlight._engine.tensor.ops.copying import stored_as
from rushlight._engine.tensor.ops.windows import shown_order

__all__ = ["batch_norm"]


def _per_channel(values: Tensor, x: Tensor) -> Tensor:
    return values.view(-1, *[1] * (x.ndim - 2))


def _other_dims(x: Tensor) -> tuple[int, ...]:
    return (0, *range(2, x.ndim))


def _check_channels(x: Tensor, *others: Tensor | None) -> None:
    for each in others:
        if each is not None and each.shape != x.shape[1:2]:
            raise ShapeError(
                f"batch_norm: input {tuple(x.shape)} has {x.shape[1]} channels, but a weight or a "
                f"statistic has shape {tuple(each.shape)}. "
                f"Build the layer with num_features={x.shape[1]}."
            )
        if each is not None and each.dtype not in (x.dtype, dtypes.arithmetic(x.dtype)):
            raise DTypeError(
                f"batch_norm: the input is {x.dtype}, but a weight or a statistic is {each.dtype}."
            )


def _moments(x: Tensor) -> tuple[Tensor, Tensor]:
    """Each channel's mean and biased variance."""
    dims, of = _other_dims(x), dtypes.arithmetic(x.dtype)
    if of is rl.float64:
        mean = x.mean(dims)
        return mean, ((x - _per_channel(mean, x)) ** 2).mean(dims)
    # One pass: a float32's square is exact in float64, whose spare digits absorb the cancellation.
    wide, count = x.double(), x.numel() // x.shape[1]
    total, squares = wide.sum(dims), (wide * wide).sum(dims)
    mean = total / count
    return mean.to(of), (squares / count - mean * mean).clamp_min(0).to(of)


def _scale(var: Tensor, weight: Tensor | None, eps: Tensor) -> Tensor:
    return (var + eps).rsqrt() if weight is None else (var + eps).rsqrt() * weight


@composite
def _batch_norm_with(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: Tensor, mean: Tensor, var: Tensor
) -> Tensor:
    _check_channels(x, weight, bias, mean, var)
    centred = x.to(dtypes.arithmetic(x.dtype)) - _per_channel(mean, x)
    result = centred * _per_channel(_scale(var.to(centred.dtype), weight, eps), x)
    result = (result if bias is None else result + _per_channel(bias, x)).to(x.dtype)
    return stored_as(result, result._layout.physical_order, shown_order(x))


@composite
def _batch_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: Tensor
) -> tuple[Tensor, ...]:
    mean, var = _moments(x)
    return _batch_norm_with(x, weight, bias, eps, mean, var), mean, var


@_batch_norm.define_vjp
def _batch_norm_vjp(
    grad: Tensor, x: Tensor, weight: Tensor | None, eps: Tensor, extras: Sequence[Tensor]
) -> tuple[Tensor, ...]:
    (mean, var), dims, count = extras, _other_dims(x), x.numel() // x.shape[1]
    grad = grad.to(mean.dtype)
    total, along = grad.sum(dims), (grad * (x - _per_channel(mean, x))).sum(dims)
    slope = _per_channel(along / (var + eps) / count, x)
    residue = grad - _per_channel(total / count, x) - (x - _per_channel(mean, x)) * slope
    return residue * _per_channel(_scale(var, weight, eps), x), along * (var + eps).rsqrt(), total


@composite
def _track(
    running_mean: Tensor,
    running_var: Tensor,
    mean: Tensor,
    var: Tensor,
    momentum: Tensor,
    unbias: Tensor,
) -> None:
    _check_channels(mean.unsqueeze(0).to(running_mean.dtype), running_mean, running_var)
    running_mean.copy_((1 - momentum) * running_mean + momentum * mean)
    running_var.copy_((1 - momentum) * running_var + momentum * unbias * var)


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise each channel of `(N, C, *)`, then scale and shift it.

    In `training` it uses the batch's statistics and moves the running ones towards them by
    `momentum`. Otherwise it uses the running ones.
    """
    if input.ndim < 2 or (running_mean is None) != (running_var is None) or eps < 0:
        raise ValueError(
            "batch_norm: needs an (N, C, *) input, both running statistics or neither, "
            "and eps >= 0."
        )
    if not training:
        if running_mean is None:
            raise RuntimeError(
                "batch_norm: outside training, it needs running_mean and running_var."
            )
        return _batch_norm_with(input, weight, bias, eps, running_mean, running_var)
    if not eps:
        raise ValueError("batch_norm: in training, eps must be positive.")
    if not input.numel():
        ones = input.new_ones(input.shape[1])
        return _batch_norm_with(input, weight, bias, eps, ones, ones)
    count = input.numel() // input.shape[1]
    if count == 1:
        raise ValueError(
            "Expected more than 1 value per channel when training, "
            f"got input size {tuple(input.shape)}. "
            f"Use a larger batch, drop_last=True, or model.eval()."
        )
    result, mean, var = _batch_norm(input, weight, bias, eps)
    if running_mean is not None and running_var is not None:
        _track(running_mean.data, running_var.data, mean, var, momentum, count / (count - 1))
    return result
