"""Operators that read and write by index, or select by value."""

from __future__ import annotations

import math
from typing import Literal

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight._engine.core.shapes import wrap_dim
from rushlight._engine.tensor.ops.checks import checked
from rushlight.onnx._import.operators.operands import along
from rushlight.onnx._import.table import Fixed, Flag, operator

Reduction = Literal["none", "add", "mul", "max", "min", "mean"]
_REDUCTIONS = {"add": "sum", "mul": "prod", "max": "amax", "min": "amin", "mean": "mean"}


def _from_the_start(indices: Tensor, extent: int) -> Tensor:
    indices = indices.long()
    return indices.where(indices >= 0, indices + extent)


@operator("Gather")
def gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    dim = wrap_dim(axis, x.ndim)
    if indices.ndim:
        return x[*[slice(None)] * dim, indices]
    return x[*[slice(None)] * dim, indices.unsqueeze(0)].squeeze(dim)  # a 0-d index would be read


@operator("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return x.gather(axis, _from_the_start(indices, x.shape[axis]))


@operator("GatherND")
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    indices = indices.unsqueeze(0)  # so that no index is 0-d
    batch = [along(x._positions(dim), dim, indices.ndim - 2) for dim in range(batch_dims)]
    return x[*batch, *indices.unbind(-1)].squeeze(0)


@operator("Scatter")
@operator("ScatterElements")
def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: Reduction = "none"
) -> Tensor:
    indices = _from_the_start(indices, x.shape[axis])
    if reduction == "none":
        return x.scatter(axis, indices, updates.to(x.dtype))  # autocast can make them differ
    wide = rl.float64 if x.is_floating_point() else rl.int64
    of = wide if reduction == "mean" else x.dtype  # the sum may not fit where the mean does
    merged = x.to(of).scatter_reduce(axis, indices, updates.to(of), _REDUCTIONS[reduction])
    return merged.to(x.dtype)


@operator("ScatterND")
def scatter_nd(
    x: Tensor, indices: Tensor, updates: Tensor, *, reduction: Reduction = "none"
) -> Tensor:
    count, depth = math.prod(indices.shape[:-1]), indices.shape[-1]
    rows = x.reshape(math.prod(x.shape[:depth]), math.prod(x.shape[depth:]))
    row = indices.new_zeros(count, dtype=rl.int64)
    for index, extent in zip(indices.reshape(count, depth).unbind(1), x.shape, strict=False):
        index = _from_the_start(index, extent)
        fits = (index >= 0) & (index < extent)
        row = row * extent + checked(index, fits, "ScatterND: an index is out of bounds.")
    updates = updates.reshape(count, rows.shape[1])
    everywhere = row.unsqueeze(1).expand(updates.shape)
    return scatter_elements(rows, everywhere, updates, reduction=reduction).reshape(x.shape)


@operator("TensorScatter")
def tensor_scatter(
    cache: Tensor,
    update: Tensor,
    starts: Tensor | None = None,
    *,
    axis: int = -2,
    mode: Literal["linear", "circular"] = "linear",
) -> Tensor:
    dim = wrap_dim(axis, cache.ndim)
    places = update._positions(dim)
    if starts is not None:
        places = places + along(starts, 0, update.ndim)
    if mode == "circular":
        places = places % cache.shape[dim]
    return cache.scatter(dim, places.expand(update.shape), update.to(cache.dtype))


@operator("ReverseSequence")
def reverse_sequence(
    x: Tensor, lengths: Tensor, *, batch_axis: Flag = 1, time_axis: Flag = 0
) -> Tensor:
    times, lengths = x._positions(time_axis), along(lengths, batch_axis, x.ndim)
    sources = rl.where(times < lengths, lengths - 1 - times, times)
    return x.gather(time_axis, sources.expand(x.shape))


@operator("NonZero")
def non_zero(x: Fixed) -> Tensor:
    return x.nonzero().t()


@operator("Compress")
def compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    x = x.reshape(-1) if axis is None else x
    return x.index_select(axis or 0, condition.nonzero()[:, 0])


@operator("Unique")
def unique(x: Tensor, *, axis: int | None = None, sorted: Flag = 1) -> tuple[Tensor, ...]:
    x, dim = (x.reshape(-1), 0) if axis is None else (x, axis)
    _, inverse, counts = rl.unique(x, return_inverse=True, return_counts=True, dim=dim)
    firsts = rl.zeros_like(counts).scatter_reduce(
        0, inverse, inverse._positions(0), "amin", include_self=False
    )
    if not sorted:
        firsts, order = firsts.sort()
        inverse, counts = order.argsort()[inverse], counts[order]
    return x.index_select(dim, firsts), firsts, inverse, counts
