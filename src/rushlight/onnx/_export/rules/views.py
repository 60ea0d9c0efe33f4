"""Reading through a view, and writing through one."""

from __future__ import annotations

import math
from typing import Any

from rushlight._engine.core.shapes import Ints, replaced
from rushlight._engine.tensor.ops import views
from rushlight._engine.tensor.viewing import ViewOp
from rushlight.onnx._export.nodes import (
    Node,
    concat,
    constant,
    expand,
    operator,
    positions,
    reshape,
    sliced,
    transpose,
    unsqueeze,
    unsupported,
)


def viewed(op: ViewOp, x: Node, settings: tuple[Any, ...], shape: Ints) -> Node:
    """The elements of `x` that a view of this `shape` shows."""
    match op, settings:
        case views.reshaped, _:
            view = reshape(x, shape)
        case views.expanded, _:
            view = expand(x, shape)
        case views.permuted, (dims,):
            view = transpose(x, [dim % x.ndim for dim in dims])
        case views.sliced, (dim, length, step, start):
            view = sliced(x, dim, start, start + max((length - 1) * step + 1, 0), step)
        case views.selected, (dim, index):
            view = operator("Gather", x, constant(index), axis=dim)
        case views.diagonal_of, (dim,):
            flat = reshape(x, replaced(shape, dim, shape[dim] ** 2))
            view = operator("Gather", flat, positions(shape[dim], shape[dim] + 1), axis=dim)
        case views.windows, (dim, size, step, dilation):
            taps = unsqueeze(positions(shape[dim], step), 1) + positions(size, dilation)
            found = operator("Gather", x, taps, axis=dim)
            found.shaped(replaced(shape[:-1], dim, shape[dim], size))
            view = transpose(found, [*range(dim + 1), *range(dim + 2, len(shape)), dim + 1])
        case _:
            view = unsupported(op.name, x.dtype)
    return view.shaped(shape)


def overwritten(op: ViewOp, x: Node, settings: tuple[Any, ...], values: Node) -> Node:
    """`x` after `values` were written to a view of it."""
    match op, settings:
        case views.reshaped, _:
            return reshape(values, x.shape)
        case views.permuted, (dims,):
            return transpose(values, sorted(range(x.ndim), key=lambda at: dims[at] % x.ndim))
        case views.sliced, (dim, _, 1, start):
            return _spliced(x, dim, start, values)
        case views.selected, (dim, index):
            return _spliced(x, dim, index, reshape(values, replaced(x.shape, dim, 1)))
    numbers = reshape(positions(math.prod(x.shape)), x.shape)
    return scattered(x, viewed(op, numbers, settings, values.shape), values)


def _spliced(x: Node, dim: int, start: int, part: Node) -> Node:
    end = start + part.shape[dim]
    return concat([sliced(x, dim, 0, start), part, sliced(x, dim, end, x.shape[dim])], dim)


def scattered(x: Node, places: Node, values: Node, **attributes: Any) -> Node:
    """`x` with `values` at the flat `places`, which have the same shape."""
    flat = [reshape(each, [math.prod(each.shape)]) for each in (x, places, values)]
    return reshape(operator("ScatterElements", *flat, axis=0, **attributes), x.shape)
