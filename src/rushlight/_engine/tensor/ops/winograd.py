"""Chooses Winograd's method for the convolutions that gain by it. Tensors are (N, *space, C)."""

from __future__ import annotations

import math

from ...core import dtypes, options
from ...core.device import CPU, default
from ...core.layout import Layout, layout
from ...core.shapes import Ints, ceil_div
from ...kernels.expressions import View
from ...kernels.steps import Step
from ...kernels.target import host
from ...kernels.templates import Convolution3x3, FilterGradient3x3
from ..dispatch import Primitive
from ..state import local
from ..tensor import Tensor
from .copying import stored_as
from .windows import Axes, Axis, channels_adjacent, patches

LEAST_CHANNELS = 12
_TRANSFORM_COST = 260
"""What a vector of a tile or a filter costs to transform, in multiply-adds."""
_PACKING_COST = 100
"""What the direct method spends on bringing a vector of filters and their windows into line."""


def applies(of: dtypes.dtype, axes: Axes, groups: int, inputs: int, outputs: int) -> bool:
    """Whether the last two axes can be done by Winograd's method.

    A lone axis and the first of three are never: they are often time, where padding keeps a
    convolution causal, and no rounding error may carry the future into the past.
    """
    is_3x3 = len(axes) > 1 and all((x.taps, x.stride, x.dilation) == (3, 1, 1) for x in axes[-2:])
    is_allowed = options.winograd and of is dtypes.float32 and not local.state.transform
    is_allowed &= default.device is CPU
    return is_allowed and is_3x3 and groups == 1 and min(inputs, outputs) >= LEAST_CHANNELS


def pays_off(images: int, axes: Axes, inputs: int, outputs: int) -> bool:
    *others, down, across = axes
    images *= math.prod(axis.outputs for axis in others)
    inputs *= math.prod(axis.taps for axis in others)
    lanes = host().lanes(dtypes.float32)
    wide, tall = ceil_div(outputs, lanes), ceil_div(inputs, lanes)
    tiles = images * ceil_div(down.outputs, 4) * ceil_div(across.outputs, 4)
    transforms = _TRANSFORM_COST * (tiles * (wide + tall) + inputs * wide)
    directly = (9 * images * down.outputs * across.outputs + _PACKING_COST) * inputs * wide
    return 36 * tiles * inputs * wide + transforms < 0.8 * directly


class _Convolve(Primitive):
    """(N, H, W, C) and (9, C, K). It has no rules of its own: `convolution` stands for it."""

    def infer(
        self, x: Layout, filters: Layout, bias: Layout | None, *, axes: Axes, flipped: bool
    ) -> Layout:
        return layout(x.dtype, (x.shape[0], *[axis.outputs for axis in axes], filters.shape[2]))

    def lower(
        self, y: View, x: View, filters: View, bias: View | None, *, axes: Axes, flipped: bool
    ) -> list[Step]:
        return [Convolution3x3(x, filters, y, (axes[0].before, axes[1].before), bias, flipped)]


class _Correlate(Primitive):
    """(N, H, W, C) and (N, H, W, K) give (K, C, 9). `filter_gradient` stands for it."""

    def infer(self, x: Layout, y: Layout, *, before: Ints) -> Layout:
        return layout(x.dtype, (y.shape[3], x.shape[3], 9))

    def lower(self, filters: View, x: View, y: View, *, before: tuple[int, int]) -> list[Step]:
        return [FilterGradient3x3(x, filters.permuted((2, 1, 0)), y, before)]


_convolve, _correlate = _Convolve("winograd"), _Correlate("winograd")


def _as_images(x: Tensor, axes: Axes) -> Tensor:
    """With channels side by side. The taps along the first of three axes become more channels."""
    if len(axes) == 2:
        return channels_adjacent(x)
    windows = patches(x, (axes[0], *[Axis(n, n, 1) for n in x.shape[2:4]]))
    return windows._arranged(tuple(range(windows.ndim))).view(
        -1, *x.shape[2:4], axes[0].taps * x.shape[-1]
    )


def convolve(
    x: Tensor, filters: Tensor, bias: Tensor | None, axes: Axes, flipped: bool = False
) -> Tensor:
    """`filters` are (*taps, C, K). If `flipped`, the last two axes of taps count backwards."""
    filters = filters.movedim(0, 2).flatten(2, 3) if len(axes) == 3 else filters
    bias = None if bias is None else stored_as(bias, (0,))
    y = _convolve(_as_images(x, axes), filters.flatten(0, 1), bias, axes=axes[-2:], flipped=flipped)
    return y.view(len(x), *[axis.outputs for axis in axes], -1)


def correlate(x: Tensor, y: Tensor, axes: Axes) -> Tensor:
    """The gradient of the filters, as (K, C, *taps)."""
    y = channels_adjacent(y).flatten(0, -4)
    sums = _correlate(_as_images(x, axes), y, before=tuple([axis.before for axis in axes[-2:]]))
    sums = sums.view(y.shape[-1], -1, x.shape[-1], 3, 3).transpose(1, 2)
    return sums.contiguous().view(*sums.shape[:2], *[axis.taps for axis in axes])
