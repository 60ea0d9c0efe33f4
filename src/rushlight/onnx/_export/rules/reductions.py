"""Reductions, scans, ranks and softmax."""

from __future__ import annotations

import math
from typing import Any

from rushlight._engine.core import dtypes
from rushlight._engine.core.dtypes import dtype as DType
from rushlight._engine.core.shapes import Ints
from rushlight._engine.kernels.steps import Combine
from rushlight._engine.tensor.ops import (
    along_rows,
    extremes,
    reductions,
    scans,
    softmax,
    sorting,
    statistics,
)
from rushlight.onnx._export.nodes import (
    Node,
    constant,
    either,
    expand,
    operator,
    results,
    transpose,
    unsqueeze,
    where,
)
from rushlight.onnx._export.rules.elementwise import isnan
from rushlight.onnx._export.rules.registry import Call, rule

_KINDS = {
    Combine.SUM: "ReduceSum",
    Combine.PRODUCT: "ReduceProd",
    Combine.MAX: "ReduceMax",
    Combine.MIN: "ReduceMin",
}


def reduced(kind: str, x: Node, dims: Ints, keepdim: bool) -> Node:
    return operator(kind, x, constant(dims), keepdims=int(keepdim)) if dims else x


def _any(mask: Node, dims: Ints, keepdim: bool) -> Node:
    return reduced("ReduceSum", mask.to(dtypes.int64), dims, keepdim) > 0


def _extreme(kind: str, x: Node, dims: Ints, keepdim: bool) -> Node:
    """ONNX leaves open what a NaN does to a maximum."""
    found = reduced(kind, x, dims, keepdim)
    return (
        where(_any(isnan(x), dims, keepdim), math.nan, found)
        if x.dtype.is_floating_point
        else found
    )


@rule(reductions.Reduce)
def _reduce(call: Call, x: Node, *, dims: Ints, keepdim: bool, dtype: DType) -> Node:
    combine, x = call.op.combine, x.to(dtype)
    if dtype is dtypes.bool_:
        is_all = combine in (Combine.MIN, Combine.PRODUCT)
        return ~_any(~x, dims, keepdim) if is_all else _any(x, dims, keepdim)
    reduce = _extreme if combine in (Combine.MAX, Combine.MIN) else reduced
    return reduce(_KINDS[combine], x, dims, keepdim)


@rule(reductions._mean)
def _mean(call: Call, x: Node, *, dims: Ints, keepdim: bool, dtype: DType) -> Node:
    found = reduced("ReduceMean", x.to(dtype), dims, keepdim)
    has_elements = reductions.count_of(call.operands[0], dims) > 0
    return either(found, _mean_of_any_count(x.to(dtype), dims, keepdim), when=has_elements)


def _mean_of_any_count(x: Node, dims: Ints, keepdim: bool) -> Node:
    """Without elements it is NaN, which ONNX leaves open."""
    return reduced("ReduceSum", x, dims, keepdim) / math.prod(x.shape[dim] for dim in dims)


@rule(statistics._var)
def _var(call: Call, x: Node, *, dims: Ints, keepdim: bool, correction: float, root: bool) -> Node:
    wide = x.to(dtypes.arithmetic(x.dtype))
    centred = wide - reduced("ReduceMean", wide, dims, True)
    centred = centred - reduced("ReduceMean", centred, dims, True)  # the first mean was rounded
    freedom = wide.beside(math.prod(x.shape[dim] for dim in dims)) - correction
    variance = reduced("ReduceSum", centred * centred, dims, keepdim) / where(
        freedom < 0, 0, freedom
    )
    return operator("Sqrt", variance) if root else variance


@rule(extremes._locate)
def _locate(call: Call, x: Node, *, dim: int, keepdim: bool, largest: bool) -> tuple[Node, Node]:
    def index(kind: str, of: Node) -> Node:
        return operator(kind, of, dtype=dtypes.int64, axis=dim, keepdims=int(keepdim))

    first = index("ArgMax" if largest else "ArgMin", x)
    if x.dtype.is_floating_point:
        nans = isnan(x)
        first = where(_any(nans, (dim,), keepdim), index("ArgMax", nans), first)
    value = operator("GatherElements", x, first if keepdim else unsqueeze(first, dim), axis=dim)
    return value if keepdim else operator("Squeeze", value, constant([dim])), first


@rule(scans._cumsum)
def _cumsum(call: Call, x: Node, *, dim: int, backwards: bool = False) -> Node:
    return operator("CumSum", x, constant(dim), reverse=int(backwards))


def _ranked(x: Node, dim: int, count: int, largest: bool) -> Node:
    """The indices of the first `count` in order. NaN is largest, which ONNX leaves open."""

    def first(keys: Node, count: int) -> Node:
        inputs, types = [keys, constant([count])], (keys.dtype, dtypes.int64)
        return results("TopK", inputs, *types, axis=dim, largest=int(largest), sorted=1)[1]

    if not x.dtype.is_floating_point:
        return first(x, count)
    if x.dtype is not dtypes.float64:  # the wider type has room above the narrower one's numbers
        wide = x.to(dtypes.float64)
        return first(where(isnan(x), math.inf, where(x.equals(math.inf), 1e300, wide)), count)
    order = first(where(isnan(x), math.inf, x), x.shape[dim])
    nans = operator("GatherElements", isnan(x), order, axis=dim)
    return operator("GatherElements", order, first(nans.to(dtypes.int64), count), axis=dim)


@rule(sorting._argsort)
def _argsort(call: Call, x: Node, *, dim: int, count: int, descending: bool) -> Node:
    nothing = expand(constant(0), call.out.shape)  # TopK needs a positive count
    return either(nothing, _ranked(x, dim, count, descending), when=not count)


@rule(along_rows.select_best)
def _topk(call: Call, x: Node, *, dim: int, count: int, largest: bool) -> tuple[Node, Node]:
    indices = _argsort(call, x, dim=dim, count=count, descending=largest)
    return operator("GatherElements", x, indices, axis=dim % x.ndim), indices


@rule(sorting._searchsorted)
def _searchsorted(call: Call, rows: Node, values: Node, *, side: str) -> Node:
    """By counting the entries that come before each value."""
    sought = unsqueeze(values, values.ndim)
    entries = unsqueeze(rows, rows.ndim - 1) if rows.ndim > 1 else rows
    if side == "left":
        before = (entries < sought) | (isnan(sought) & ~isnan(entries))
    else:
        before = (entries < sought) | entries.equals(sought) | isnan(sought)
    return reduced("ReduceSum", before.to(dtypes.int64), (values.ndim,), False)


@rule(softmax._softmax, softmax._log_softmax)
def _softmax(call: Call, x: Node, *, dim: int, dtype: Any) -> Node | None:
    if not x.ndim:
        return None
    kind, x = "Softmax" if call.op is softmax._softmax else "LogSoftmax", x.to(dtype)
    if call.opset >= 13:
        return operator(kind, x, axis=dim)
    order = list(range(x.ndim))  # before that, it took in all dimensions from `axis` on
    order[dim], order[-1] = order[-1], order[dim]
    swapped = transpose(x, order)
    return transpose(operator(kind, swapped, axis=x.ndim - 1).shaped(swapped.shape), order)
