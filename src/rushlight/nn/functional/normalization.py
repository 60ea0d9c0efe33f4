"""Normalisations that take their statistics from each sample alone."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor, composite
from rushlight._engine.core import dtypes
from rushlight._engine.core.errors import DTypeError, ShapeError
from rushlight._engine.core.shapes import Ints
from rushlight._engine.tensor.autocast import on_gpu, raised, unchanged
from rushlight._engine.tensor.ops.copying import stored_as
from rushlight.nn.functional._shared import image_format, widened
from rushlight.nn.functional.batchnorm import batch_norm
from rushlight.nn.functional.padding import pad

__all__ = ["group_norm", "instance_norm", "layer_norm", "local_response_norm", "rms_norm"]


def _check_weights(name: str, x: Tensor, shape: Ints, *weights: Tensor | None) -> None:
    for each in weights:
        if each is not None and each.shape != shape:
            raise ShapeError(
                f"{name}: input {tuple(x.shape)} needs weights and statistics of shape "
                f"{tuple(shape)}, but got {tuple(each.shape)}."
            )
        takes_any_type = name == "rms_norm"
        if not (
            each is None or takes_any_type or each.dtype in (x.dtype, dtypes.arithmetic(x.dtype))
        ):
            raise DTypeError(f"{name}: the input is {x.dtype}, but a weight is {each.dtype}.")


def _trailing_dims(name: str, x: Tensor, shape: Ints) -> Ints:
    if not shape or x.shape[-len(shape) :] != shape:
        error = ValueError if name == "rms_norm" and x.ndim < len(shape) else ShapeError
        raise error(f"{name}: input {tuple(x.shape)} must end in normalized_shape={shape}.")
    return tuple(range(-len(shape), 0))


def _standardized(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: Tensor, dims: Ints
) -> tuple[Tensor, Tensor, Tensor]:
    """The result, with the mean along `dims` and the reciprocal of the spread around it."""
    mean = x.mean(dims, True)
    centred = x - mean
    gain = ((centred * centred).mean(dims, True) + eps).rsqrt()
    result = centred * gain if weight is None else centred * gain * weight
    return result if bias is None else result + bias, mean, gain


def _standardized_vjp(
    grad: Tensor, x: Tensor, weight: Tensor | None, extras: Sequence[Tensor], dims: Ints
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of `x`, the weight and the bias, all in the shape of `x`."""
    mean, gain = extras
    grad, unit = grad.to(mean.dtype), (x - mean) * gain
    scaled = grad if weight is None else grad * weight
    residue = scaled - scaled.mean(dims, True) - unit * (scaled * unit).mean(dims, True)
    return residue * gain, grad * unit, grad


@composite
def _layer_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: Tensor, *, shape: Ints
) -> tuple[Tensor, ...]:
    values, dims = widened("layer_norm", x), _trailing_dims("layer_norm", x, shape)
    _check_weights("layer_norm", x, shape, weight, bias)
    result, *extras = _standardized(values, weight, bias, eps, dims)
    return result.to(x.dtype).contiguous(), *extras


def _stored_like(x: Tensor, grad: Tensor) -> Tensor:
    """`x` in the order of `grad`: one transposition is quicker than sums across the grain."""
    order, of = grad._layout.physical_order, x._layout
    is_across = grad._layout.physical[order[-1]] == 1 < of.physical[order[-1]]
    return stored_as(x, order) if is_across else x


_layer_norm.define_vjp(
    lambda grad, x, weight, extras, shape: _standardized_vjp(
        grad, _stored_like(x, grad), weight, extras, _trailing_dims("layer_norm", x, shape)
    )
)


def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Give the last dimensions, `normalized_shape`, mean 0 and variance 1; then scale and shift."""
    return _layer_norm(input, weight, bias, eps, shape=tuple(normalized_shape))[0]


@composite
def _rms_norm(x: Tensor, weight: Tensor | None, eps: Tensor, *, shape: Ints) -> tuple[Tensor, ...]:
    values, dims = widened("rms_norm", x), _trailing_dims("rms_norm", x, shape)
    _check_weights("rms_norm", x, shape, weight)
    gain = ((values * values).mean(dims, True) + eps).rsqrt()
    result = values * gain if weight is None else values * gain * weight
    return result.to(x.dtype).contiguous(), gain


@_rms_norm.define_vjp
def _rms_norm_vjp(
    grad: Tensor, x: Tensor, weight: Tensor | None, extras: Sequence[Tensor], shape: Ints
) -> tuple[Tensor, Tensor]:
    (gain,), dims = extras, _trailing_dims("rms_norm", x, shape)
    grad, unit = grad.to(gain.dtype), _stored_like(x, grad) * gain
    scaled = grad if weight is None else grad * weight
    return (scaled - unit * (scaled * unit).mean(dims, True)) * gain, grad * unit


@on_gpu(raised)
def rms_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    """Divide the last dimensions, `normalized_shape`, by their root mean square; then scale."""
    if eps is None:
        eps = 2.0**-52 if input.dtype is rl.float64 else 2.0**-23
    return _rms_norm(input, weight, eps, shape=tuple(normalized_shape))[0]


def _grouped(x: Tensor, groups: int) -> Tensor:
    """`(N, C, *)` as `(N, groups, C / groups, *)`."""
    return x.unflatten(1, (groups, x.shape[1] // groups))


def _per_group(weight: Tensor | None, x: Tensor, groups: int) -> Tensor | None:
    return None if weight is None else _grouped(weight.view(1, -1, *[1] * (x.ndim - 2)), groups)


def _group_dims(x: Tensor) -> Ints:
    return tuple(range(2, x.ndim + 1))


@composite
def _group_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: Tensor, *, groups: int, name: str
) -> tuple[Tensor, ...]:
    _check_weights(name, x, x.shape[1:2], weight, bias)
    scale, shift = _per_group(weight, x, groups), _per_group(bias, x, groups)
    values = _grouped(widened(name, x), groups)
    result, *extras = _standardized(values, scale, shift, eps, _group_dims(x))
    shown = image_format(x) if name == "group_norm" else rl.contiguous_format
    return result.flatten(1, 2).to(x.dtype).contiguous(shown), *extras


@_group_norm.define_vjp
def _group_norm_vjp(
    grad: Tensor, x: Tensor, weight: Tensor | None, extras: Sequence[Tensor], groups: int
) -> tuple[Tensor, ...]:
    operands = _grouped(grad, groups), _grouped(x, groups), _per_group(weight, x, groups)
    along_x, *others = _standardized_vjp(*operands, extras, _group_dims(x))
    return along_x.flatten(1, 2), *[x.sum((0, *range(3, x.ndim))).flatten() for x in others]


def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise each of `num_groups` groups of channels of `(N, C, *)`; then scale and shift."""
    if input.ndim < 2 or num_groups < 1 or input.shape[1] % num_groups:
        raise ShapeError(
            f"group_norm: needs an (N, C, *) input whose channels make {num_groups} equal groups, "
            f"but got {tuple(input.shape)}."
        )
    if input.numel() == num_groups:
        raise ValueError(
            f"group_norm: input {tuple(input.shape)} has one value per group, but needs more."
        )
    return _group_norm(input, weight, bias, eps, groups=num_groups, name="group_norm")[0]


@composite
def _track(running_mean: Tensor, running_var: Tensor, x: Tensor, momentum: Tensor) -> None:
    _check_weights("instance_norm", x, x.shape[1:2], running_mean, running_var)
    var, mean = rl.var_mean(widened("instance_norm", x), tuple(range(2, x.ndim)))
    running_mean.copy_((1 - momentum) * running_mean + momentum * mean.mean(0))
    running_var.copy_((1 - momentum) * running_var + momentum * var.mean(0))


@on_gpu(unchanged)
def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise each channel of each sample of `(N, C, *)`; then scale and shift.

    With `use_input_stats` it moves the running statistics towards the samples' by `momentum`.
    Without, it uses the running ones.
    """
    if not use_input_stats:
        if running_mean is None or running_var is None:
            raise RuntimeError(
                "instance_norm: without use_input_stats, it needs running_mean and running_var."
            )
        return batch_norm(input, running_mean, running_var, weight, bias, False, momentum, eps)
    if math.prod(input.shape[2:]) == 1 or (running_mean is None) != (running_var is None):
        raise ValueError(
            "instance_norm: needs more than one value per channel, and both running statistics "
            f"or neither. The input is {tuple(input.shape)}."
        )
    groups = max(input.shape[1], 1)
    result = _group_norm(input, weight, bias, eps, groups=groups, name="instance_norm")[0]
    if running_mean is not None and running_var is not None and input.numel():
        _track(running_mean.data, running_var.data, input.detach(), momentum)
    return result


@composite
def _local_response_norm(x: Tensor, alpha: Tensor, beta: Tensor, k: Tensor, *, size: int) -> Tensor:
    values = widened("local_response_norm", x)
    squares = pad(values * values, (0, 0) * (x.ndim - 2) + (size // 2, (size - 1) // 2))
    return (values / (squares.unfold(1, size, 1).mean(-1) * alpha + k) ** beta).to(x.dtype)


@on_gpu(raised)
def local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """Divide `(N, C, *)` by `(k + alpha * m) ** beta`; `m` is `size` channels' mean square."""
    if input.ndim < 3:
        raise ValueError(f"local_response_norm: needs 3 or more dimensions, not {input._layout}.")
    if size < 1:
        raise ShapeError(f"local_response_norm: size must be positive, but is {size}.")
    return _local_response_norm(input, alpha, beta, k, size=size) if input.numel() else input
