"""Order and rank. NaN counts as the largest value, and equal elements keep their order.

A kernel finds the first few. For more, NumPy finds the indices, and a gather the values.
"""

from __future__ import annotations

import operator
from typing import Any, overload

import numpy as np

from ...core import dtypes, shapes
from ...core.errors import DTypeError, ShapeError
from ...core.layout import Layout, layout
from ..autocast import casting, raised
from ..exchange import tensor
from ..tensor import Tensor, tensor_methods
from .along_rows import MOST_SELECTED, select_best
from .arguments import (
    Outs,
    all_written,
    at_least_vector,
    from_end,
    public,
    require_floating,
    widened,
)
from .comparison import where
from .extremes import Located
from .forms import Operand, written
from .library import library
from .queries import result_type

__all__ = [
    "argsort", "bucketize", "kthvalue", "median", "mode", "msort", "nanmedian", "nanquantile",
    "quantile", "searchsorted", "sort", "topk",
]  # fmt: skip

_LONG_ROW = 8192


def _keys(x: np.ndarray, descending: bool) -> np.ndarray:
    """Integers in the order wanted, in which all NaNs are alike and so are both zeros."""
    if x.dtype.kind == "f":
        bits = x.view(f"i{x.itemsize}")  # CuPy's arithmetic would take subnormals for zero
        highest = np.iinfo(bits.dtype).max
        x = np.where(x != x, highest, np.where(bits < 0, -(bits & highest), bits))
    return ~x if descending else x


def _first_in_order(keys: np.ndarray, count: int) -> np.ndarray:
    size = keys.shape[-1]
    if keys.itemsize > 4 or size >= 2**32:
        return np.argsort(keys, kind="stable")[..., :count]
    # With its index in the low bits no key is like another, so the quick unstable methods will do.
    packed = keys.astype(np.int64, order="C") << 32 | np.arange(size)
    if 0 < count < size:
        packed.partition(count - 1)
    return np.sort(packed[..., :count]) & 0xFFFFFFFF


def _ranks_layout(x: Layout, *, dim: int, count: int, descending: bool) -> Layout:
    return layout(dtypes.int64, shapes.replaced(x.shape, x.ndim + dim, count))


@library(_ranks_layout)
def _argsort(x: np.ndarray, *, dim: int, count: int, descending: bool) -> tuple[np.ndarray]:
    return (_first_in_order(_keys(x.swapaxes(dim, -1), descending), count).swapaxes(dim, -1),)


def _argsort_on_gpu(x: Any, *, dim: int, count: int, descending: bool) -> tuple[Any]:
    """NumPy's functions hand CuPy's arrays on to CuPy."""
    order = np.argsort(_keys(x.swapaxes(dim, -1), descending), kind="stable")
    return (order[..., :count].swapaxes(dim, -1),)


_argsort.on_gpu = _argsort_on_gpu


def _extent(x: Tensor, dim: int) -> int:
    shape = x._layout.shape
    return tuple(shape or (1,))[shapes.wrap_dim(dim, len(shape))]


def _is_selected(x: Tensor, dim: int, count: int) -> bool:
    """A GPU's kernel gives each row to one thread, so there a few long rows are sorted instead."""
    if x.is_cuda and (length := _extent(x, dim)) > _LONG_ROW and length * length > x.numel():
        return False
    return x.ndim > 0 and count <= MOST_SELECTED


def _order(x: Tensor, dim: int, descending: bool = False, count: int | None = None) -> Tensor:
    count = _extent(x, dim) if count is None else count
    if _is_selected(x, dim, count):
        return _first(x.detach(), dim, descending, count).indices
    keys = widened(at_least_vector(x.detach()))
    found = _argsort(keys, dim=from_end(x, dim), count=count, descending=bool(descending))
    return found if x.ndim or count == 0 else found.reshape(())


def _first(x: Tensor, dim: int, descending: bool, count: int) -> Located:
    """The first `count` elements in order."""
    if _is_selected(x, dim, count):
        return Located(*select_best(x, dim=from_end(x, dim), count=count, largest=bool(descending)))
    return _at(x, dim, _order(x, dim, descending, count if x.ndim else 1))


def _at(x: Tensor, dim: int, indices: Tensor, keepdim: bool = True) -> Located:
    found = x.gather(dim, indices), indices
    return Located(*[each if keepdim else each.squeeze(dim) for each in found])


@public
def argsort(
    input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False
) -> Tensor:
    """The indices that sort along `dim`. The order is always `stable`."""
    return _order(input, dim, descending)


@public
def sort(
    input: Tensor,
    dim: int = -1,
    descending: bool = False,
    *,
    stable: bool | None = False,
    out: Outs = None,
) -> Located:
    """The elements in order along `dim`, and where they came from. It is always `stable`."""
    return all_written(out, _first(input, dim, descending, _extent(input, dim)))


def msort(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The elements in order along the first dimension."""
    return written(out, sort(input, 0).values)


@public
def topk(
    input: Tensor,
    k: int,
    dim: int = -1,
    largest: bool = True,
    sorted: bool = True,
    *,
    out: Outs = None,
) -> Located:
    """The `k` largest or smallest elements along `dim`, always `sorted`, and their indices."""
    k = operator.index(k)
    if not 0 <= k <= _extent(input, dim):
        raise ShapeError(f"topk: k is {k}, but dimension {dim} has {_extent(input, dim)} elements.")
    return all_written(out, _first(input, dim, largest, k))


def _require_elements(name: str, x: Tensor, dim: int) -> None:
    if not _extent(x, dim):
        raise IndexError(f"{name}: a {x._layout} tensor has no elements along dimension {dim}.")


@public
def kthvalue(
    input: Tensor, k: int, dim: int = -1, keepdim: bool = False, *, out: Outs = None
) -> Located:
    """The `k`th smallest element along `dim`, counting from 1, and its index."""
    _require_elements("kthvalue", input, dim)
    if not 1 <= k <= _extent(input, dim):
        raise ShapeError(f"kthvalue: k must be from 1 to {_extent(input, dim)}, but is {k}.")
    order = _order(input, dim, count=operator.index(k))
    return all_written(
        out, _at(input, dim, order.narrow(dim, -1, 1) if order.ndim else order, keepdim)
    )


def _median(x: Tensor, dim: int | None, keepdim: bool, skips_nan: bool, out: Outs) -> Any:
    if dim is None:
        if keepdim or out is not None:
            raise TypeError("median and nanmedian need a dim to go with keepdim or out.")
        if not x.numel():
            return (
                x.mean() if x.is_floating_point() else x.new_full((), dtypes.extremes(x.dtype)[0])
            )
        value = _median(x.detach().reshape(-1), 0, False, skips_nan, None).values
        return _shared_among(x, value) if x.requires_grad else value
    _require_elements("median", x, dim)
    numbers = (~x.isnan()).sum(dim, True)
    rank = (numbers - 1).clamp_min(0) // 2
    if not skips_nan:
        rank = where(numbers < _extent(x, dim), numbers, rank)  # the first NaN
    return all_written(out, _at(x, dim, _order(x, dim).gather(dim, rank), keepdim))


def _shared_among(x: Tensor, value: Tensor) -> Tensor:
    """`value`, with its gradient spread evenly over the elements of `x` that have it."""
    return where((x == value) | (x.isnan() & value.isnan()), x, -np.inf).max()


@overload
def median(input: Tensor) -> Tensor: ...
@overload
def median(input: Tensor, dim: int, keepdim: bool = False, *, out: Outs = None) -> Located: ...
@public
def median(
    input: Tensor, dim: int | None = None, keepdim: bool = False, *, out: Outs = None
) -> Any:
    """The middle element, or the lower of two; with `dim`, those along it and their indices."""
    return _median(input, dim, keepdim, False, out)


@public
def nanmedian(
    input: Tensor, dim: int | None = None, keepdim: bool = False, *, out: Outs = None
) -> Any:
    """The `median` of the elements that are not NaN."""
    return _median(input, dim, keepdim, True, out)


@public
def mode(input: Tensor, dim: int = -1, keepdim: bool = False, *, out: Outs = None) -> Located:
    """The smallest of the most frequent elements along `dim`, and where it last occurs."""
    _require_elements("mode", input, dim)
    values, order = sort(at_least_vector(input.detach()), dim)
    at = values._positions(dim)
    run_start = where(values != values.roll(1, dim), at, 0).cummax(dim).values
    index = order.gather(dim, (at - run_start).argmax(dim, True))
    return all_written(out, _at(input, dim, index if input.ndim else index[0], keepdim))


_RANK_ROUNDINGS = {"lower": "floor", "higher": "ceil", "nearest": "round"}


def _quantiles(name: str, doc: str, skips_nan: bool = False) -> Any:
    @casting(raised)
    def function(
        input: Tensor,
        q: Operand,
        dim: int | None = None,
        keepdim: bool = False,
        *,
        interpolation: str = "linear",
        out: Tensor | None = None,
    ) -> Tensor:
        require_floating(name, input)
        shares = q if isinstance(q, Tensor) else tensor(q, dtype=input.dtype, device=input.device)
        if shares.dtype is not input.dtype or shares.ndim > 1 or not input.numel():
            raise ShapeError(
                f"{name}: needs some elements, and q as a number or a vector of their type, but "
                f"got {input._layout} and {shares._layout}."
            )
        if not ((shares >= 0) & (shares <= 1)).all():
            raise RuntimeError(f"{name}: q must lie between 0 and 1, but is {q}.")
        if interpolation not in (*_RANK_ROUNDINGS, "linear", "midpoint"):
            raise RuntimeError(f"{name}: {interpolation!r} is not a known interpolation.")
        rows = input.reshape(-1) if dim is None else at_least_vector(input).movedim(dim, -1)
        found = _interpolated(sort(rows).values, shares.reshape(-1), interpolation, skips_nan)
        shape = input.detach().sum(dim, keepdim).shape
        return written(out, found.movedim(-1, 0).reshape((*shares.shape, *shape)))

    function.__name__, function.__qualname__, function.__doc__ = name, name, doc
    return public(function)


def _interpolated(rows: Tensor, shares: Tensor, interpolation: str, skips_nan: bool) -> Tensor:
    numbers, last = (~rows.isnan()).sum(-1, True), rows.shape[-1] - 1
    ranks = shares * (numbers - 1).clamp_min(0)
    ranks = ranks if skips_nan else where(numbers <= last, last, ranks)
    if interpolation in _RANK_ROUNDINGS:
        return rows.gather(-1, getattr(ranks, _RANK_ROUNDINGS[interpolation])().long())
    below, above = rows.gather(-1, ranks.long()), rows.gather(-1, ranks.ceil().long())
    return below.lerp(above, ranks.frac() if interpolation == "linear" else 0.5)


quantile = _quantiles("quantile", "The values that shares `q` of the elements lie below.")
nanquantile = _quantiles(
    "nanquantile", "The `quantile` of the elements that are not NaN.", skips_nan=True
)


@library(lambda rows, values, side: layout(dtypes.int64, values.shape))
def _searchsorted(rows: np.ndarray, values: np.ndarray, *, side: Any) -> tuple[np.ndarray]:
    found = np.empty(values.shape, np.int64)
    for row in np.ndindex(rows.shape[:-1]):
        found[row] = np.searchsorted(rows[row], values[row], side)
    return (found,)


@public
def searchsorted(
    sorted_sequence: Tensor,
    input: Operand,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Where each value belongs in its sorted row: before its equals, or on the `right` of them."""
    if side not in (None, "left", "right") or (right and side == "left"):
        raise RuntimeError(f"searchsorted: side={side!r} does not go with right={right}.")
    rows = sorted_sequence.detach()
    of = result_type(rows, input)
    values = (
        input.detach()
        if isinstance(input, Tensor)
        else tensor(input, dtype=of, device=sorted_sequence.device)
    )
    if not rows.ndim or (rows.ndim > 1 and rows.shape[:-1] != values.shape[:-1]):
        raise ShapeError(f"searchsorted: {rows._layout} has no row for each of {values._layout}.")
    if sorter is not None:
        if sorter.shape != rows.shape or sorter.dtype is not dtypes.int64:
            raise DTypeError(f"searchsorted: the sorter must be int64{list(rows.shape)}.")
        rows = rows.gather(-1, sorter)
    side = side or ("right" if right else "left")
    found = _searchsorted(widened(rows.to(of)), widened(values.to(of)), side=side)
    return written(out, found.int() if out_int32 else found)


def bucketize(
    input: Operand,
    boundaries: Tensor,
    *,
    out_int32: bool = False,
    right: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """For each value, how many sorted `boundaries` lie below it, or with `right` not above it."""
    if boundaries.ndim != 1:
        raise ShapeError(f"bucketize: boundaries must be a vector, but are {boundaries._layout}.")
    return searchsorted(boundaries, input, out_int32=out_int32, right=right, out=out)


@tensor_methods
class SortingMethods:
    sort, argsort, msort, topk, kthvalue, mode = sort, argsort, msort, topk, kthvalue, mode
    median, nanmedian, quantile, nanquantile = median, nanmedian, quantile, nanquantile
