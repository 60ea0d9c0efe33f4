"""Convolutions."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from typing import Literal

import numpy as np

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight._engine.core.errors import ShapeError
from rushlight._engine.tensor.ops.windows import Axes
from rushlight.nn import functional as F
from rushlight.onnx._import.operators.operands import along, widened
from rushlight.onnx._import.operators.shapes import cropped, padded
from rushlight.onnx._import.operators.windows import AutoPad, geometry, shared_out
from rushlight.onnx._import.table import Ints, Weight, operator


def _layer(name: str, weight: Tensor, kernel_shape: Ints | None) -> Callable[..., Tensor]:
    if not 3 <= weight.ndim <= 5 or (kernel_shape and kernel_shape != weight.shape[2:]):
        raise ShapeError(
            f"{name}: needs a kernel of 1 to 3 dimensions, but the weight is "
            f"{list(weight.shape)} and kernel_shape {kernel_shape}."
        )
    return getattr(F, f"{name}{weight.ndim - 2}d")


@operator("Conv")
def conv(
    x: Tensor,
    weight: Weight,
    bias: Weight | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    convolve = _layer("conv", weight, kernel_shape)
    axes, afters = geometry(x.shape[2:], weight.shape[2:], strides, dilations, pads, auto_pad)
    befores = tuple([axis.before for axis in axes])
    if befores != afters:
        x, befores = padded(x, befores, afters), (0,) * len(axes)
    return convolve(x, weight, bias, strides or 1, befores, dilations or 1, group)


@operator("ConvTranspose")
def conv_transpose(
    x: Tensor,
    weight: Weight,
    bias: Weight | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    output_padding: Ints | None = None,
    output_shape: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    convolve, space = _layer("conv_transpose", weight, kernel_shape), x.ndim - 2
    strides, dilations = strides or (1,) * space, dilations or (1,) * space
    extras, pads = output_padding or (0,) * space, pads or (0, 0) * space
    befores, afters = [], []
    for dim, (extent, taps) in enumerate(zip(x.shape[2:], weight.shape[2:], strict=True)):
        before, after = (pads[dim], pads[space + dim]) if auto_pad == "NOTSET" else (0, 0)
        if output_shape or auto_pad.startswith("SAME"):
            full = (extent - 1) * strides[dim] + (taps - 1) * dilations[dim] + 1 + extras[dim]
            surplus = full - (output_shape[dim - space] if output_shape else extent * strides[dim])
            before, after = shared_out(surplus, auto_pad) if surplus > 0 else (0, surplus)
        befores.append(before)
        afters.append(after - extras[dim])
    added = [before - after for before, after in zip(befores, afters, strict=True)]
    if all(0 <= more < stride for more, stride in zip(added, strides, strict=True)):
        return convolve(x, weight, bias, strides, befores, added, group, dilations)
    whole = convolve(x, weight, None, strides, 0, 0, group, dilations)
    result = cropped(whole, befores, afters)
    return result if bias is None else result + along(bias, 1, result.ndim)


def _tap_places(axes: Axes) -> np.ndarray:
    """Where each tap of each window lies, as (axis, taps, windows)."""
    taps = np.indices([axis.taps for axis in axes]).reshape(len(axes), -1, 1)
    windows = np.indices([axis.outputs for axis in axes]).reshape(len(axes), 1, -1)
    return np.stack(
        [
            tap * axis.dilation + window * axis.stride - axis.before
            for axis, tap, window in zip(axes, taps, windows, strict=True)
        ]
    )


@operator("Col2Im")
def col2im(
    x: Tensor,
    image_shape: Ints,
    block_shape: Ints,
    *,
    dilations: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    axes, afters = geometry(image_shape, block_shape, strides, dilations, pads)
    befores = tuple([axis.before for axis in axes])
    whole = tuple(map(sum, zip(befores, image_shape, afters, strict=True)))
    places = _tap_places(axes) + np.reshape(befores, (-1, 1, 1))
    index = rl.tensor(np.ravel_multi_index(tuple(places), whole).ravel(), device=x.device)
    columns = x.reshape(len(x), -1, len(index))
    image = x.new_zeros(*columns.shape[:2], math.prod(whole)).index_add(2, index, columns)
    return cropped(image.unflatten(2, whole), befores, afters)


def _interpolated(images: Tensor, places: Tensor) -> Tensor:
    """(N, C, *space) at the pixel coordinates (N, axis, points), with zeros all round."""
    pixels, terms = images.flatten(2), []
    for corner in itertools.product((0, 1), repeat=places.shape[1]):
        index, weight = places.new_zeros((), dtype=rl.int64), places.new_ones(())
        for at, side, extent in zip(places.split(1, 1), corner, images.shape[2:], strict=True):
            left = at.detach().floor()
            inside = (left + side >= 0) & (left + side < extent)
            index = index * extent + (left + side).where(inside, 0).long()
            weight = weight * (at - left if side else left + 1 - at).where(inside, 0)
        terms.append(pixels.gather(2, index.expand(-1, pixels.shape[1], -1)) * weight)
    return functools.reduce(rl.add, terms)


@operator("DeformConv")
def deform_conv(
    x: Tensor,
    weight: Weight,
    offset: Tensor,
    bias: Weight | None = None,
    mask: Tensor | None = None,
    *,
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    offset_group: int = 1,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Tensor:
    _layer("conv", weight, kernel_shape)
    axes, _ = geometry(x.shape[2:], weight.shape[2:], strides, dilations, pads)
    places = widened(offset).new_tensor(_tap_places(axes))
    space, taps, windows = places.shape
    places = places + offset.reshape(-1, taps, space, windows).transpose(1, 2)
    images = x.reshape(len(places), -1, *x.shape[2:])
    seen = _interpolated(images, places.flatten(2)).unflatten(2, (taps, windows))
    if mask is not None:
        seen = seen * mask.reshape(len(x) * offset_group, 1, taps, windows)
    columns = seen.to(x.dtype).reshape(len(x), -1, windows)
    result = F.conv1d(columns, weight.reshape(len(weight), -1, 1), bias, groups=group)
    return result.unflatten(2, [axis.outputs for axis in axes])


@operator("CausalConvWithState")
def causal_conv_with_state(
    x: Tensor,
    weight: Weight,
    bias: Weight | None = None,
    past: Tensor | None = None,
    *,
    activation: Literal["none", "silu", "swish"] = "none",
    dilation: int = 1,
) -> tuple[Tensor, Tensor]:
    if past is None:
        past = x.new_zeros(*x.shape[:2], (weight.shape[2] - 1) * dilation)
    samples, length = rl.cat((past, x), 2), x.shape[2]
    if not length:
        return x, past
    wide = [each if each is None else widened(each) for each in (weight, bias)]
    result = F.conv1d(widened(samples), *wide, dilation=dilation, groups=len(weight))
    result = result if activation == "none" else F.silu(result)
    return result.to(x.dtype), samples[:, :, length:]
