"""Normalisations."""

from __future__ import annotations

from typing import Literal

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight._engine.core.dtypes import arithmetic
from rushlight._engine.core.shapes import wrap_dim
from rushlight.nn import functional as F
from rushlight.onnx._import.operators.operands import widened
from rushlight.onnx._import.table import Fixed, Ints, Run, Wanted, Weight, operator

Stash = Literal[1, 11]
"""The type of the statistics: float32 or float64."""


def _stashed(x: Tensor, stash_type: Stash) -> Tensor:
    return x.double() if stash_type == 11 else widened(x)


def _fitted(weight: Tensor, x: Tensor) -> Tensor:
    """A weight or a statistic in a type that the norms take together with `x`."""
    return weight if weight.dtype is x.dtype else weight.to(arithmetic(x.dtype))


@operator("BatchNormalization", since=7)
def batch_normalization(
    run: Run,
    x: Tensor,
    scale: Weight,
    bias: Weight,
    mean: Fixed,
    var: Fixed,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: Literal[1] = 1,
    training_mode: int = 0,
    tracks: bool = False,
    wanted: Wanted,
) -> Tensor | tuple[Tensor, ...]:
    """If it `tracks` them, the statistics are the module's own buffers, which training updates."""
    values = x.unsqueeze(1) if x.ndim == 1 else x
    is_training, extras = bool(training_mode and run.training), (mean, var)
    if any(wanted[1:]) and is_training:
        dims = (0, *range(2, values.ndim))
        batch_var, batch_mean = rl.var_mean(widened(values.detach()), dims, correction=0)
        extras = _moved(mean, batch_mean, momentum), _moved(var, batch_var, momentum)
    scale, bias, *running = (_fitted(each, x) for each in (scale, bias, mean, var))
    if is_training and not tracks:
        result = F.batch_norm(values, None, None, scale, bias, True, eps=epsilon)
    else:
        settings = is_training, 1 - momentum, epsilon
        result = F.batch_norm(values, running[0], running[1], scale, bias, *settings)
        for buffer, updated in zip((mean, var), running, strict=True):
            if is_training and updated is not buffer:
                buffer.copy_(updated)
    result = result.squeeze(1) if x.ndim == 1 else result
    return (result, *extras) if any(wanted[1:]) else result


def _moved(old: Tensor, new: Tensor, momentum: float) -> Tensor:
    return (old * momentum + new * (1 - momentum)).to(old.dtype)


@operator("InstanceNormalization")
def instance_normalization(
    x: Tensor, scale: Weight, bias: Weight, *, epsilon: float = 1e-5
) -> Tensor:
    return F.group_norm(x, x.shape[1], _fitted(scale, x), _fitted(bias, x), epsilon)


@operator("GroupNormalization", since=18)
def group_normalization(
    x: Tensor,
    scale: Weight,
    bias: Weight,
    *,
    epsilon: float = 1e-5,
    num_groups: int,
    stash_type: Stash = 1,
) -> Tensor:
    values = _stashed(x, stash_type)
    if len(scale) != x.shape[1]:  # before opset 21, there is one for each group
        scale, bias = (
            rl.repeat_interleave(each, x.shape[1] // num_groups) for each in (scale, bias)
        )
    weights = scale.to(values.dtype), bias.to(values.dtype)
    return F.group_norm(values, num_groups, *weights, epsilon).to(x.dtype)


@operator("LayerNormalization")
def layer_normalization(
    x: Tensor,
    scale: Weight,
    bias: Weight | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: Stash = 1,
    wanted: Wanted,
) -> Tensor | tuple[Tensor, ...]:
    shape = x.shape[wrap_dim(axis, x.ndim) :]
    if stash_type == 1 and scale.shape == shape and (bias is None or bias.shape == shape):
        bias = bias if bias is None else _fitted(bias, x)
        result = F.layer_norm(x, shape, _fitted(scale, x), bias, epsilon)
    else:
        result = F.layer_norm(_stashed(x, stash_type), shape, eps=epsilon) * scale
        result = (result if bias is None else result + bias).to(x.dtype)
    if not any(wanted[1:]):
        return result
    dims, of = tuple(range(-len(shape), 0)), rl.float64 if stash_type == 11 else rl.float32
    var, mean = rl.var_mean(_stashed(x, stash_type), dims, correction=0, keepdim=True)
    return result, mean.to(of), (var + epsilon).rsqrt().to(of)


@operator("RMSNormalization")
def rms_normalization(
    x: Tensor, scale: Weight, *, axis: int = -1, epsilon: float = 1e-5, stash_type: Stash = 1
) -> Tensor:
    shape = x.shape[wrap_dim(axis, x.ndim) :]
    if stash_type == 1 and scale.shape == shape:
        return F.rms_norm(x, shape, scale, epsilon).to(scale.dtype)
    return (F.rms_norm(_stashed(x, stash_type), shape, eps=epsilon) * scale).to(scale.dtype)


@operator("MeanVarianceNormalization")
def mean_variance_normalization(
    x: Tensor, *, axes: Ints = (0, 2, 3), epsilon: float = 1e-9
) -> Tensor:
    spread, mean = rl.std_mean(widened(x), axes or None, correction=0, keepdim=True)
    return ((x - mean) / (spread + epsilon)).to(x.dtype)


@operator("LpNormalization")
def lp_normalization(x: Tensor, *, axis: int = -1, p: Literal[1, 2] = 2) -> Tensor:
    norm = rl.linalg.vector_norm(widened(x), p, axis, keepdim=True)
    return (x / norm.where(norm != 0, 1)).to(x.dtype)


@operator("LRN")
def lrn(
    x: Tensor, *, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0, size: int
) -> Tensor:
    if size % 2:
        return F.local_response_norm(x, size, alpha, beta, bias)
    # An even window reaches further to the other side than PyTorch's does.
    return F.local_response_norm(x.flip(1), size, alpha, beta, bias).flip(1)
