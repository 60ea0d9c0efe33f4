"""Distinct values and how often they occur. Most of these read values to learn their shape."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...core import dtypes
from ...core.errors import DTypeError, ShapeError
from ..exchange import from_values, tensor, values_of
from ..tensor import Tensor, tensor_methods
from .arguments import public, require_floating, widened
from .forms import Operand, written
from .queries import result_type

__all__ = ["argwhere", "bincount", "histc", "isin", "unique", "unique_consecutive"]


def _groups(x: Tensor, dim: int | None, sort: bool, wanted: tuple[bool, bool]) -> Any:
    """The first of each run of equal entries, then if `wanted` each entry's run and the counts."""
    entries = x.reshape(-1) if dim is None else x.movedim(x._existing(dim), 0)
    rows = values_of(widened(entries.detach())).reshape(len(entries), math.prod(entries.shape[1:]))
    if len(rows) and not rows.size:
        raise ShapeError(f"unique: the entries of a {x._layout} tensor are empty.")
    order = np.lexsort(rows.T[::-1]) if sort and rows.size else np.arange(len(rows))
    rows, starts, inverse = rows[order], np.ones(len(rows), bool), np.empty(len(rows), np.int64)
    starts[1:] = (rows[1:] != rows[:-1]).any(1)
    inverse[order] = starts.cumsum() - 1
    firsts = from_values(order[starts], device=x.device)
    distinct = entries.index_select(0, firsts).movedim(0, dim or 0).contiguous()
    extras = inverse.reshape(x.shape) if dim is None else inverse, np.bincount(inverse)
    chosen = [
        from_values(each, device=x.device)
        for each, keep in zip(extras, wanted, strict=True)
        if keep
    ]
    return (distinct, *chosen) if chosen else distinct


@public
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct elements, or entries along `dim`, always `sorted`.

    The inverse tells which of them each element of `input` is, and the counts how many are each.
    """
    return _groups(input, dim, True, (return_inverse, return_counts))


@public
def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """`unique`, merging only neighbours and keeping the order."""
    return _groups(input, dim, False, (return_inverse, return_counts))


@public
def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each integer from 0 up occurs in a vector, or the sum of its `weights`."""
    if input.dtype.kind is not dtypes.Kind.INTEGER:
        raise DTypeError(f"bincount: needs integers, but got {input.dtype}.")
    values = values_of(input)
    if values.ndim != 1 or min(values.min(initial=0), minlength) < 0:
        raise ShapeError("bincount: needs a vector, and neither it nor minlength may be negative.")
    if weights is None or not values.size:
        return from_values(np.bincount(values, minlength=minlength), device=input.device)
    if weights.shape != input.shape:
        raise ShapeError(f"bincount: {weights._layout} weights do not fit {input._layout}.")
    totals = np.bincount(values, values_of(weights).astype(np.float64), minlength)
    return from_values(
        totals, dtypes.float32 if weights.dtype is dtypes.float32 else None, input.device
    )


@public
def histc(
    input: Tensor, bins: int = 100, min: float = 0, max: float = 0, *, out: Tensor | None = None
) -> Tensor:
    """How many elements lie in each of `bins` equal steps from `min` to `max`, or over them all."""
    require_floating("histc", input)
    values = values_of(widened(input.detach())).ravel()
    low, high = (values.min(), values.max()) if min == max and values.size else (min, max)
    low, high = np.array([low, high], values.dtype) + np.array([-1, 1], np.int8) * (low == high)
    if bins < 1 or not -math.inf < low < high < math.inf:
        raise RuntimeError(f"histc: the range from {low} to {high} cannot make {bins} bins.")
    places = (values[(values >= low) & (values <= high)] - low) * bins / (high - low)
    counts = np.bincount(np.minimum(places.astype(np.int64), bins - 1), minlength=bins)
    return written(out, from_values(counts, input.dtype, input.device))


def isin(
    elements: Operand,
    test_elements: Operand,
    *,
    assume_unique: bool = False,
    invert: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """Whether each of `elements` is among `test_elements`, or with `invert` is not."""
    tensors = [each for each in (elements, test_elements) if isinstance(each, Tensor)]
    if not tensors:
        raise TypeError("isin: needs a Tensor, but got only numbers.")
    of, device = result_type(elements, test_elements), tensors[0].device
    sought, among = (values_of(widened(tensor(x, dtype=of))) for x in (elements, test_elements))
    return written(out, from_values(np.isin(sought, among, invert=invert), device=device))


@public
def argwhere(input: Tensor) -> Tensor:
    """A row of indices for each nonzero element."""
    return input.nonzero()


@tensor_methods
class CountingMethods:
    unique, unique_consecutive = unique, unique_consecutive
    bincount, histc, argwhere = bincount, histc, argwhere
