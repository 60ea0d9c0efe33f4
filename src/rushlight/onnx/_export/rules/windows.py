"""Convolution, pooling and resampling."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rushlight._engine.core import dtypes
from rushlight._engine.core.layout import Layout, dense
from rushlight._engine.core.shapes import Ints
from rushlight._engine.tensor.ops import convolution, pooling
from rushlight._engine.tensor.ops.windows import Axes, shown_order
from rushlight._engine.tensor.tensor import Tensor
from rushlight.nn.functional import grids, resampling
from rushlight.onnx._export.nodes import (
    Node,
    constant,
    either,
    operator,
    positions,
    unsqueeze,
    unsupported,
    where,
)
from rushlight.onnx._export.rules.reductions import reduced
from rushlight.onnx._export.rules.registry import Call, rule


def _window(axes: Axes, after: Sequence[int] | None = None) -> dict[str, Any]:
    before = [axis.before for axis in axes]
    found = {
        "kernel_shape": tuple(axis.taps for axis in axes),
        "strides": tuple(axis.stride for axis in axes),
        "pads": (*before, *(after or before)),
    }
    dilations = tuple(axis.dilation for axis in axes)
    return found | {"dilations": dilations} if max(dilations) > 1 else found


def _convolved(x: Tensor, weight: Tensor, bias: Any, *, axes: Axes, groups: int) -> Layout:
    return dense(x.dtype, (len(x), len(weight), *[axis.outputs for axis in axes]), shown_order(x))


def _spread(x: Tensor, weight: Tensor, bias: Any, *, axes: Axes, groups: int) -> Layout:
    shape = (len(x), weight.shape[1] * groups, *[axis.inputs for axis in axes])
    return dense(x.dtype, shape, shown_order(x) if x.ndim < 5 else None)


def _floating(*operands: Node | None) -> list[Node | None]:
    """ONNX has no convolution of integers, and float64 holds their sums exactly."""
    return [x and (x if x.dtype.is_floating_point else x.to(dtypes.float64)) for x in operands]


@rule(convolution.convolution, infer=_convolved)
def _convolution(call: Call, *operands: Node | None, axes: Axes, groups: int) -> Node:
    # With stride 1, "same" padding may have one more behind than before.
    after = [x.reach - x.inputs - x.before if x.stride == 1 else x.before for x in axes]
    return operator("Conv", *_floating(*operands), group=groups, **_window(axes, after))


@rule(convolution.transposed_convolution, infer=_spread)
def _transposed(call: Call, x: Node, *weights: Node | None, axes: Axes, groups: int) -> Node:
    # ONNX's output_padding is below the stride, so whole strides of it become zeros in the input.
    strides, extra = zip(
        *[divmod(y.inputs + 2 * y.before - y.reach, y.stride) for y in axes], strict=True
    )
    if any(strides):
        x = operator("Pad", x, constant([*[0] * (x.ndim + 2), *strides]))
    window: dict[str, Any] = _window(axes) | {"output_padding": extra}
    return operator("ConvTranspose", *_floating(x, *weights), group=groups, **window)


def _covers_all(axes: Axes) -> bool:
    return all(x.taps == x.inputs and x.outputs == x.dilation == 1 and not x.before for x in axes)


def _rounding(axes: Axes) -> dict[str, Any]:
    return {"ceil_mode": 1} if axes[0].ceil_mode else {}


@rule(pooling.max_pool)
def _max_pool(call: Call, x: Node, *, axes: Axes, locate: bool) -> Node | None:
    if locate or not x.dtype.is_floating_point:
        return None
    windowed = operator("MaxPool", x, **_window(axes), **_rounding(axes))
    whole = reduced("ReduceMax", x, tuple(range(2, x.ndim)), True)
    return either(whole, windowed, when=_covers_all(axes))


@rule(pooling.average_pool)
def _average_pool(
    call: Call, x: Node, *, axes: Axes, with_padding: bool, divisor: int | None
) -> Node | None:
    if divisor or x.dtype is dtypes.float64 or not x.dtype.is_floating_point:
        return None
    window = _window(axes) | _rounding(axes)
    windowed = operator("AveragePool", x, count_include_pad=int(with_padding), **window)
    return either(operator("GlobalAveragePool", x), windowed, when=_covers_all(axes))


@rule(pooling.adaptive_average_pool)
def _adaptive_average_pool(call: Call, x: Node, *, sizes: Ints) -> Node:
    """Each axis in turn gathers its windows, which are as long as the longest, and masks them."""
    result = x.to(dtypes.arithmetic(x.dtype))
    for dim, size in enumerate(sizes, 2):
        extent, numbers = constant(x.shape[dim]), unsqueeze(positions(size), 1)
        start, end = numbers * extent / size, ((numbers + 1) * extent + (size - 1)) / size
        taps = start + operator("Range", constant(0), extent / size + 2, constant(1))
        is_inside, behind = taps < end, range(2, x.ndim - dim + 1)
        windows = operator("Gather", result, where(is_inside, taps, start), axis=dim)
        windows = where(unsqueeze(is_inside, *behind), windows, 0)
        windows = windows / unsqueeze((end - start).to(result.dtype), *behind)
        result = reduced("ReduceSum", windows, (dim + 1,), False)
    return result


def _resize(x: Node, scales: Sequence[float] | None, sizes: Ints | None, **attributes: Any) -> Node:
    nothing = constant(np.zeros(0), dtypes.float32)  # opset 11 has no absent inputs here
    factors = constant([1.0, 1.0, *scales], dtypes.float32) if scales else nothing
    return operator("Resize", x, nothing, factors, constant(sizes) if sizes else None, **attributes)


def _scales_give_sizes(axes: Sequence[Any]) -> bool:
    """Whether the runtime, which rounds down in float32, gets the sizes from the scales."""
    return all(int(np.float32(x.inputs) * np.float32(1 / x.step)) == x.outputs for x in axes)


@rule(resampling._nearest)
def _nearest(call: Call, x: Node, *, axes: Sequence[Any], exact: bool) -> Node:
    """Only for whole scales is it sure that a runtime rounds each position as we do."""
    gathered, of = x, dtypes.arithmetic(x.dtype) if x.dtype.is_floating_point else dtypes.float32
    for dim, axis in enumerate(axes, 2):
        at = positions(axis.outputs).to(of)
        places = ((at + 0.5 if exact else at) * axis.step).to(dtypes.int64)
        last = constant(axis.inputs - 1)
        gathered = operator("Gather", gathered, where(places > last, last, places), axis=dim)
    scales = tuple(1 / axis.step for axis in axes)
    is_whole = all(scale in range(1, 33) for scale in scales) and _scales_give_sizes(axes)
    resized = _resize(
        x,
        scales,
        None,
        mode="nearest",
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    )
    return either(
        resized, gathered, when=is_whole and x.dtype in (dtypes.float32, dtypes.float16) and scales
    )


@rule(resampling._blend)
def _blend(
    call: Call, x: Node, *, axes: Sequence[Any], mode: str, align_corners: bool, antialias: bool
) -> Node | None:
    if antialias or x.dtype is dtypes.float64:
        return None
    resize = functools.partial(
        _resize,
        x,
        mode="cubic" if mode == "bicubic" else "linear",
        coordinate_transformation_mode="align_corners" if align_corners else "half_pixel",
    )
    by_sizes = resize(None, call.out.shape)
    if align_corners:
        return by_sizes
    by_scales = resize([1 / axis.step for axis in axes], None)
    keeps_ratio = all(math.isclose(y.step, y.inputs / y.outputs, rel_tol=1e-12) for y in axes)
    neither = unsupported("a scale_factor that float32 rounds to another size", x.dtype)
    by_scales = either(by_scales, neither, when=_scales_give_sizes(axes))
    return either(by_sizes, by_scales, when=keeps_ratio)


@rule(grids._grid_sample, since=16)
def _grid_sample(
    call: Call, x: Node, grid: Node, *, mode: str, padding: str, aligned: bool
) -> Node | None:
    if call.opset < 20 and x.ndim != 4:
        return None
    mode = mode.removeprefix("bi") if call.opset >= 20 else mode
    return operator(
        "GridSample", x, grid, mode=mode, padding_mode=padding, align_corners=int(aligned)
    )
