"""Reading and writing at indices."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from rushlight._engine.core import dtypes, shapes
from rushlight._engine.core.shapes import Ints
from rushlight._engine.kernels.steps import Combine
from rushlight._engine.tensor.ops import lookup, subscripts
from rushlight.nn.functional import embeddings
from rushlight.onnx._export.nodes import (
    Node,
    concat,
    expand,
    operator,
    positions,
    reshape,
    sliced,
    transpose,
    unsqueeze,
    unsupported,
    where,
)
from rushlight.onnx._export.rules.elementwise import isnan
from rushlight.onnx._export.rules.registry import Call, rule
from rushlight.onnx._export.rules.views import scattered

_REDUCTIONS = {
    Combine.SUM: ("add", 16),
    Combine.PRODUCT: ("mul", 16),
    Combine.MAX: ("max", 18),
    Combine.MIN: ("min", 18),
}


def _flat_places(x: Node, indices: Sequence[Node], what: str) -> Node:
    """Where in `x` the `indices` point, which broadcast with its other dimensions."""
    rest = x.shape[len(indices) :]
    places = reshape(positions(math.prod(rest)), rest)
    for dim, index in enumerate(indices):
        if not what:  # these are clamped
            index = where(index < 0, 0, where(index < x.shape[dim], index, x.shape[dim] - 1))
        # A lookup counts negative indices from the end, and fails on those out of range.
        valid = operator("Gather", positions(x.shape[dim]), index, axis=0)
        places = places + valid * math.prod(x.shape[dim + 1 :])
    return places.shaped(shapes.broadcast("index", rest, *[each.shape for each in indices]))


@rule(lookup.take)
def _take(call: Call, x: Node, *indices: Node, what: str, **_: Any) -> Node:
    places = _flat_places(x, indices, what)
    return operator("Gather", reshape(x, [math.prod(x.shape)]), places, axis=0)


@rule(lookup.put)
def _put(
    call: Call,
    x: Node,
    values: Node,
    *indices: Node,
    what: str,
    combine: Combine | None = None,
    **_: Any,
) -> Node:
    places = _flat_places(x, indices, what)
    values = expand(values.to(x.dtype), places.shape)
    if combine is None:
        return scattered(x, places, values)
    reduction, since = _REDUCTIONS[combine]
    if call.opset < since:
        return unsupported(f"scattering by {reduction} before opset {since}", x.dtype)
    wide = [each.to(dtypes.arithmetic(x.dtype)) for each in (x, values)]
    result = scattered(wide[0], places, wide[1], reduction=reduction)
    if combine in (Combine.SUM, Combine.PRODUCT) or not x.dtype.is_floating_point:
        return result
    own, given = (isnan(each).to(dtypes.int64).shaped(each.shape) for each in (x, values))
    return where(scattered(own, places, given, reduction="add") > 0, math.nan, result)


@rule(embeddings._embedding)
def _embedding(call: Call, ids: Node, table: Node, **_: Any) -> Node:
    return operator("Gather", table, ids, axis=0)


@rule(lookup._index_select)
def _index_select(call: Call, x: Node, index: Node, *, dim: int) -> Node | None:
    if not x.ndim:
        return None
    return operator("Gather", x, index if index.ndim else unsqueeze(index, 0), axis=dim % x.ndim)


@rule(lookup._gather)
def _gather(call: Call, x: Node, index: Node, *, dim: int) -> Node | None:
    if not x.ndim or x.ndim != index.ndim:
        return None
    for at, extent in enumerate(index.shape):
        if at != dim % x.ndim:
            x = sliced(x, at, 0, extent)
    return operator("GatherElements", x, index, axis=dim % x.ndim)


@rule(subscripts._index)
def _index(call: Call, x: Node, *indices: Node, dims: Ints) -> Node:
    if len(dims) == 1:
        return operator("Gather", x, indices[0], axis=dims[0])
    shape = shapes.broadcast("index", *[each.shape for each in indices])
    rank, others = len(shape), [dim for dim in range(x.ndim) if dim not in dims]
    points = concat(
        [unsqueeze(expand(each.to(dtypes.int64), shape), rank) for each in indices], rank
    )
    found = operator("GatherND", transpose(x, [*dims, *others]), points)
    found.shaped([*shape, *[x.shape[dim] for dim in others]])
    before = dims[0] if dims[-1] - dims[0] == len(dims) - 1 else 0  # neighbours keep their place
    return transpose(
        found, [*range(rank, rank + before), *range(rank), *range(rank + before, found.ndim)]
    )
