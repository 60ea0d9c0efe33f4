"""Operators that measure, reshape, join, split and pad."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight._engine.core.errors import ShapeError
from rushlight._engine.core.shapes import ceil_div, wrap_dim
from rushlight.nn import functional as F
from rushlight.onnx._import.table import Fixed, Flag, Ints, Operand, Place, Wanted, operator

BlockOrder = Literal["DCR", "CRD"]


@operator("Shape", place=Place.MEASURES)
def shape(x: Fixed, *, start: int = 0, end: int | None = None) -> Ints:
    return tuple(x.shape)[start:end]


@operator("Size", place=Place.MEASURES)
def size(x: Fixed) -> int:
    return x.numel()


@operator("Reshape")
def reshape(x: Tensor, shape: Ints, *, allowzero: Flag = 0) -> Tensor:
    if 0 in shape and not allowzero:
        shape = tuple([extent or x.shape[dim] for dim, extent in enumerate(shape)])
    return x.reshape(shape)


@operator("Flatten")
def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    if abs(axis) > x.ndim:
        raise ShapeError(f"Flatten: a tensor of shape {list(x.shape)} has no axis {axis}.")
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@operator("Squeeze")
def squeeze(x: Tensor, axes: Ints | None = None) -> Tensor:
    if not axes:
        return x.squeeze()
    if any(x.shape[axis] != 1 for axis in axes):
        raise ShapeError(f"Squeeze: axes {list(axes)} of {list(x.shape)} must have extent 1.")
    return x.squeeze(axes)


@operator("Unsqueeze")
def unsqueeze(x: Tensor, axes: Ints) -> Tensor:
    ndim = x.ndim + len(axes)
    for dim in sorted([wrap_dim(axis, ndim) for axis in axes]):
        x = x.unsqueeze(dim)
    return x


@operator("Transpose")
def transpose(x: Tensor, *, perm: Ints | None = None) -> Tensor:
    return x.permute(perm or tuple(reversed(range(x.ndim))))


@operator("Expand")
def expand(x: Tensor, shape: Ints) -> Tensor:
    return x.expand(rl.broadcast_shapes(x.shape, shape))


@operator("Tile", since=6)
def tile(x: Tensor, repeats: Ints) -> Tensor:
    return x.repeat(repeats)


@operator("Concat")
def concat(*parts: Tensor, axis: int = 1) -> Tensor:
    return rl.cat(parts, axis)


@operator("Split")
def split(
    x: Tensor,
    split: Ints | None = None,
    *,
    axis: int = 0,
    num_outputs: int | None = None,
    wanted: Wanted,
) -> tuple[Tensor, ...]:
    if not split:
        extent, count = x.shape[axis], num_outputs or len(wanted)
        most = ceil_div(extent, count)
        split = tuple([max(min(most, extent - at * most), 0) for at in range(count)])
    if len(split) != len(wanted):
        raise ShapeError(f"Split: {len(split)} parts do not fit {len(wanted)} outputs.")
    return tuple(x.split(list(split), axis))


@operator("Slice")
def slice_(
    x: Tensor, starts: Ints, ends: Ints, axes: Ints | None = None, steps: Ints | None = None
) -> Tensor:
    for axis, start, end, step in zip(
        axes or range(len(starts)), starts, ends, steps or [1] * len(starts), strict=True
    ):
        dim = wrap_dim(axis, x.ndim)
        extent = x.shape[dim]
        # Unlike Python's, a backward slice that starts before the first element includes it.
        chosen = range(extent)[max(start, -extent) : end : step]
        first = min(chosen[0], chosen[-1]) if chosen else 0
        stride = abs(step) if len(chosen) > 1 else 1
        x = x[*[slice(None)] * dim, first : first + len(chosen) * stride : stride]
        x = x.flip(dim) if step < 0 else x
    return x


def padded(x: Tensor, befores: Ints, afters: Ints, value: float = 0) -> Tensor:
    """`x` with margins along its last dimensions. Negative ones crop."""
    widths = [width for pair in zip(befores[::-1], afters[::-1], strict=True) for width in pair]
    if min(widths, default=0) < 0 < max(widths):  # the cropping may reach into the new margin
        x, widths = F.pad(x, [max(n, 0) for n in widths], value=value), [min(n, 0) for n in widths]
    return F.pad(x, widths, value=value) if any(widths) else x


def cropped(x: Tensor, befores: Sequence[int], afters: Sequence[int]) -> Tensor:
    return padded(x, tuple([-n for n in befores]), tuple([-n for n in afters]))


@operator("Pad", since=2)
def pad(
    x: Tensor,
    pads: Ints,
    value: Operand | None = None,
    axes: Ints | None = None,
    *,
    mode: Literal["constant", "reflect", "edge", "wrap"] = "constant",
) -> Tensor:
    dims, margins = range(x.ndim) if axes is None else axes, [(0, 0)] * x.ndim
    for dim, *pair in zip(dims, pads[: len(dims)], pads[len(dims) :], strict=True):
        margins[dim] = pair[0], pair[1]
    befores, afters = (tuple([pair[side] for pair in margins]) for side in (0, 1))
    if mode == "constant":
        if not isinstance(value, Tensor):
            return padded(x, befores, afters, value or 0)
        inside = padded(rl.ones_like(x, dtype=rl.bool), befores, afters)
        return padded(x, befores, afters).where(inside, value.reshape(()))
    for dim, (before, after) in enumerate(margins):
        if before or after:
            kept = np.arange(max(-before, 0), x.shape[dim] + min(after, 0))
            sources = np.pad(kept, (max(before, 0), max(after, 0)), mode)
            x = x.index_select(dim, rl.tensor(sources, device=x.device))
    return x


@operator("CenterCropPad")
def center_crop_pad(x: Tensor, shape: Ints, *, axes: Ints | None = None) -> Tensor:
    befores, afters = [0] * x.ndim, [0] * x.ndim
    for dim, extent in zip(axes or range(x.ndim), shape, strict=True):
        growth = extent - x.shape[dim]
        befores[dim] = int(growth / 2)
        afters[dim] = growth - befores[dim]
    return padded(x, tuple(befores), tuple(afters))


@operator("DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: int, mode: BlockOrder = "DCR") -> Tensor:
    if mode == "DCR":
        x = x.unflatten(1, (blocksize**2, -1)).transpose(1, 2).flatten(1, 2)
    return F.pixel_shuffle(x, blocksize)


@operator("SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: int, mode: BlockOrder = "DCR") -> Tensor:
    x = F.pixel_unshuffle(x, blocksize)
    return x.unflatten(1, (-1, blocksize**2)).transpose(1, 2).flatten(1, 2) if mode == "DCR" else x


@operator("Trilu")
def trilu(x: Tensor, k: int | None = None, *, upper: Flag = 1) -> Tensor:
    return x.triu(k or 0) if upper else x.tril(k or 0)
