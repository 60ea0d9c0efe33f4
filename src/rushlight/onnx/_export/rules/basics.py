"""New tensors, copies and joins."""

from __future__ import annotations

from typing import Any

from rushlight._engine.core import dtypes
from rushlight._engine.tensor.ops import copying, creation, joining, ranges, rearranging, triangles
from rushlight.onnx._export.nodes import (
    Node,
    concat,
    constant,
    expand,
    operator,
    positions,
    reshape,
    unsqueeze,
    where,
)
from rushlight.onnx._export.rules.registry import Call, rule


@rule(copying._copy, copying._duplicate)
def _copy(call: Call, x: Node, **_: Any) -> Node:
    return x


@rule(copying._assign)
def _assign(call: Call, target: Node, source: Node) -> Node:
    return expand(source.to(target.dtype), target.shape)


@rule(creation._fill)
def _fill(call: Call, like: Node | None, value: Node | None, **_: Any) -> Node:
    return expand((value or constant(0)).to(call.out.dtype), call.out.shape)


@rule(creation._positions)
def _positions(call: Call, *, count: int, **_: Any) -> Node:
    return positions(count)


@rule(ranges._linspace)
def _linspace(call: Call, start: Node, end: Node, base: Node | None, **_: Any) -> Node | None:
    if base or not call.out.dtype.is_floating_point:
        return None
    (count,), of = call.out.shape, dtypes.float64
    last = constant(count - 1, of)
    share = positions(count).to(of) / where(last < 1, 1, last)
    start, end = (each.to(call.out.dtype).to(of) for each in (start, end))
    return start * (1 - share) + end * share


@rule(joining._cat)
def _cat(call: Call, *parts: Node, dim: int, stacked: bool = False) -> Node:
    alike = [each.to(call.out.dtype) for each in parts]
    return concat([unsqueeze(each, dim) for each in alike] if stacked else alike, dim)


@rule(rearranging._flip)
def _flip(call: Call, x: Node, *, dims: tuple[int, ...]) -> Node:
    if not (x.ndim and dims):
        return x
    for dim in dims:
        x = operator("Slice", x, *[constant([each]) for each in (-1, -(2**63) + 1, dim, -1)])
    return x


@rule(rearranging._repeat)
def _repeat(call: Call, x: Node, *, counts: tuple[int, ...]) -> Node:
    padded = reshape(x, (1,) * (len(counts) - x.ndim) + x.shape)
    return operator("Tile", padded, constant(counts)) if counts else x


@rule(triangles._triangle, since=14)
def _triangle(call: Call, x: Node, diagonal: Node, *, upper: bool) -> Node:
    return operator("Trilu", x, diagonal, upper=int(upper))
