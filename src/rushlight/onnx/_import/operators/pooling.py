"""Pools."""

from __future__ import annotations

import functools
import math

import numpy as np

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight._engine.tensor.ops import pooling
from rushlight._engine.tensor.ops.windows import Axes
from rushlight.onnx._import.operators.operands import widened
from rushlight.onnx._import.operators.windows import AutoPad, geometry
from rushlight.onnx._import.table import Flag, Ints, Wanted, operator


def _space(x: Tensor) -> Ints:
    return tuple(range(2, x.ndim))


@operator("GlobalAveragePool")
def global_average_pool(x: Tensor) -> Tensor:
    return x.mean(_space(x), keepdim=True) if x.ndim > 2 else x


@operator("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return x.amax(_space(x), keepdim=True) if x.ndim > 2 else x


@operator("GlobalLpPool")
def global_lp_pool(x: Tensor, *, p: float = 2) -> Tensor:
    return rl.linalg.vector_norm(x, p, _space(x), keepdim=True) if x.ndim > 2 else x.abs()


@operator("MaxPool")
def max_pool(
    x: Tensor,
    *,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: Flag = 0,
    dilations: Ints | None = None,
    kernel_shape: Ints,
    pads: Ints | None = None,
    storage_order: Flag = 0,
    strides: Ints | None = None,
    wanted: Wanted,
) -> Tensor | tuple[Tensor, Tensor]:
    axes, _ = geometry(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    needs_indices = any(wanted[1:])
    locate = needs_indices or (x.requires_grad and rl.is_grad_enabled())
    best, which = pooling.max_pool(x, axes=axes, locate=locate)
    if not needs_indices:
        return best
    within, plane = pooling.flat_indices(which, axes=axes), math.prod(x.shape[2:])
    if storage_order:
        by_columns = rl.arange(plane, device=x.device).view(x.shape[:1:-1])
        within = by_columns.permute(tuple(reversed(range(len(axes))))).reshape(-1)[within]
    planes = rl.arange(x.shape[0] * x.shape[1], device=x.device)
    return best, within + plane * planes.view(*x.shape[:2], *[1] * len(axes))


def _window_sums(x: Tensor, axes: Axes) -> Tensor:
    return pooling.average_pool(x, axes=axes, with_padding=False, divisor=1)


@functools.lru_cache(maxsize=64)
def _counts(axes: Axes, afters: Ints, with_padding: int) -> np.ndarray:
    """How many elements each mean is over.

    With `ceil_mode` a window can reach beyond the padding. PyTorch, whose files have such windows,
    does not count that part. It has no dilated windows, and ONNX's own tests count all of those.
    """
    counts = []
    for axis, after in zip(axes, afters, strict=True):
        starts = np.arange(axis.outputs)[:, None] * axis.stride - axis.before
        places = starts + np.arange(axis.taps) * axis.dilation
        if with_padding:
            counts.append(((places < axis.inputs + after) | (axis.dilation > 1)).sum(1))
        else:
            counts.append(((places >= 0) & (places < axis.inputs)).sum(1))
    return functools.reduce(np.multiply.outer, counts)


@operator("AveragePool")
def average_pool(
    x: Tensor,
    *,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: Flag = 0,
    count_include_pad: Flag = 0,
    dilations: Ints | None = None,
    kernel_shape: Ints,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    window = kernel_shape, strides, dilations, pads, auto_pad, ceil_mode
    axes, afters = geometry(x.shape[2:], *window)
    if all(axis.dilation == 1 and axis.before == n for axis, n in zip(axes, afters, strict=True)):
        with_padding = bool(count_include_pad)
        return pooling.average_pool(x, axes=axes, with_padding=with_padding, divisor=None)
    sums = _window_sums(widened(x), axes)
    return (sums / sums.new_tensor(_counts(axes, afters, count_include_pad))).to(x.dtype)


@operator("LpPool", since=2)
def lp_pool(
    x: Tensor,
    *,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: Flag = 0,
    dilations: Ints | None = None,
    kernel_shape: Ints,
    p: int = 2,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    axes, _ = geometry(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    return (_window_sums(widened(x).abs() ** p, axes) ** (1 / p)).to(x.dtype)


@operator("MaxUnpool")
def max_unpool(
    x: Tensor,
    indices: Tensor,
    output_shape: Ints | None = None,
    *,
    kernel_shape: Ints,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    space = len(kernel_shape)
    strides, pads = strides or (1,) * space, pads or (0, 0) * space
    extents = [
        (extent - 1) * strides[dim] + kernel_shape[dim] - pads[dim] - pads[space + dim]
        for dim, extent in enumerate(x.shape[2:])
    ]
    shape = output_shape or (*x.shape[:2], *extents)
    return x.new_zeros(math.prod(shape)).scatter(0, indices.reshape(-1), x.reshape(-1)).view(shape)
