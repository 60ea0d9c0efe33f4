"""Drops what has no effect at any size, and says shapes and bounds in ways that fit all sizes."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from rushlight._engine.core import dtypes
from rushlight._engine.core.dtypes import dtype as DType
from rushlight.onnx._export.nodes import Node, constant

Shapes = dict[Node, np.ndarray]
"""The shape of a node in each recording, as the rows of a matrix."""

_TO_THE_END = 2**63 - 1


def varying(values: np.ndarray, dtype: DType = dtypes.int64) -> Node:
    """A constant that has a value for each recording."""
    if (values == values[0]).all():
        return constant(values[0], dtype)
    return Node("varying", (), dtype, values.shape[1:], values=values)


def _values(node: Node, runs: int) -> np.ndarray:
    values = node.attributes.get("values")
    return np.array([node.attributes["value"]] * runs) if values is None else values


def simplified(node: Node, shapes: Shapes) -> Node:
    """`node` or a replacement. Its inputs have been simplified already.

    Where the recordings leave it in doubt, the node `asks` or `rounds`, as a `Formula` does.
    """
    rewrite = _REWRITES.get(node.kind)
    source = node.inputs[0] if node.inputs else None
    return rewrite(node, source, shapes) if rewrite and source else node


def _keeps_shape(node: Node, source: Node, shapes: Shapes) -> bool:
    return source in shapes and np.array_equal(shapes[source], shapes[node])


def _expand(node: Node, source: Node, shapes: Shapes) -> Node:
    if _keeps_shape(node, source, shapes):
        return source
    if source in shapes and (rank := source.ndim):  # a 1 keeps an extent, whatever it is
        wanted = shapes[node].copy()
        wanted[:, -rank:][:, (wanted[:, -rank:] == shapes[source]).all(0)] = 1
        node.inputs = source, varying(wanted)
    return node


def _reshape(node: Node, source: Node, shapes: Shapes) -> Node:
    while source.kind == "Reshape" and (inner := source.inputs[0]):
        source = inner
    if _keeps_shape(node, source, shapes):
        return source
    wanted = shapes[node]
    spec, changes = wanted.copy(), np.ptp(wanted, axis=0) > 0
    if source in shapes:
        shared = min(source.ndim, node.ndim)
        kept = np.flatnonzero((shapes[source][:, :shared] == wanted[:, :shared]).all(0))
        spec[:, kept[changes[kept]]], changes[kept] = 0, False
    if changes.any():
        last = np.flatnonzero(changes)[-1]
        if np.delete(wanted, last, 1).all():
            spec[:, last] = -1
    node.inputs = source, varying(spec)
    if not wanted.all() and not _zeros_are_kept(spec, wanted, shapes.get(source)):
        node.inputs, node.attributes = (source, varying(wanted)), {"allowzero": 1}
    return node


def _zeros_are_kept(spec: np.ndarray, wanted: np.ndarray, given: np.ndarray | None) -> bool:
    """To Reshape, a 0 means the extent that the input has there."""
    return all(
        given is not None and dim < given.shape[1] and given[run, dim] == wanted[run, dim]
        for run, dim in np.argwhere(spec == 0)
    )


class _Slices(NamedTuple):
    """What a Slice takes in each recording."""

    extents: np.ndarray
    starts: np.ndarray
    stops: np.ndarray
    steps: np.ndarray

    def taken(self) -> list[range]:
        rows = np.stack(np.broadcast_arrays(*self), 1).tolist()
        return [range(extent)[start:stop:step] for extent, start, stop, step in rows]

    def are_given_by(self, starts: Any, stops: Any) -> bool:
        return self._replace(starts=starts, stops=stops).taken() == self.taken()

    def from_end(self, places: np.ndarray) -> np.ndarray:
        """Where nothing is taken, the bounds mean nothing."""
        return (places - self.extents)[self.starts < self.stops]

    def spellings(self, places: np.ndarray) -> Iterator[np.ndarray]:
        """Bounds that the model may have written, which Python counted from the end or clipped."""
        back = self.from_end(places)
        counted = [
            each for each in (back.min(initial=0), back.max(initial=-_TO_THE_END)) if each < 0
        ]
        yield from (np.full_like(places, each) for each in (_TO_THE_END, places.max(), *counted))
        yield places

    def disputed(self, start: int, stop: int) -> list[int]:
        """Extents at which other stops that fit would differ: a step hides up to a step."""
        step, least, most = int(self.steps[0]), int(self.extents.min()), int(self.extents.max())
        nearest = int(self.from_end(self.stops).max())
        ends = [end or _TO_THE_END for end in range(nearest, min(nearest + step, 1))]
        fitting = [each for each in ends if self.are_given_by(start, each)]
        rivals = {stop, *fitting[:1], *fitting[len(fitting) // 2 :][:1]}
        sizes = range(least, min(most, least + abs(start) - nearest + 4 * step))
        return [n for n in sizes if len({range(n)[start:each:step] for each in rivals}) > 1]


def _slice(node: Node, source: Node, shapes: Shapes) -> Node:
    if source not in shapes:
        return node
    starts, stops, dims, steps = (
        _values(x, len(shapes[source]))[:, 0] for x in node.inputs[1:] if x
    )
    if (steps < 0).any():
        return node
    if _keeps_shape(node, source, shapes):
        return source
    slices = _Slices(shapes[source][:, dims[0]], starts, stops, steps)
    pairs = itertools.product(slices.spellings(starts), slices.spellings(stops))
    right = [pair for pair in pairs if slices.are_given_by(*pair)]
    best = min(right, key=lambda pair: sum(np.ptp(each) > 0 for each in pair))
    node.inputs = source, *[varying(each[:, None]) for each in best], *node.inputs[3:]
    node.attributes["rounds"] = steps.max() > 1 and any(map(np.ptp, (*best, steps)))
    if steps[0] > 1 and any(slices.taken()) and not any(map(np.ptp, (*best, steps))):
        disputed = slices.disputed(int(best[0][0]), int(best[1][0]))
        node.attributes["asks"] = [(slices.extents, n) for n in (*disputed[:1], *disputed[-1:])]
    return node


def _gather(node: Node, source: Node, shapes: Shapes) -> Node:
    index = node.inputs[1]
    if index and index.kind == "varying" and not index.ndim and source in shapes:
        from_end = index.attributes["values"] - shapes[source][:, node.attributes["axis"]]
        if not np.ptp(from_end):
            node.inputs = source, varying(from_end)
    return node


def _concat(node: Node, source: Node, shapes: Shapes) -> Node:
    axis = node.attributes["axis"]
    parts = [x for x in node.inputs if x and (x not in shapes or shapes[x][:, axis].any())]
    node.inputs = tuple(parts) or (source,)
    return parts[0] if len(parts) == 1 else node


def _cast(node: Node, source: Node, shapes: Shapes) -> Node:
    """Operators that compute in a wider type often hand on what was just widened."""
    inner = source.inputs[0] if source.kind == "Cast" else None
    is_lossless = inner and dtypes.promote_types(inner.dtype, source.dtype) is source.dtype
    is_alike = inner and inner.dtype.is_floating_point == source.dtype.is_floating_point
    return inner if inner and is_lossless and is_alike and inner.dtype is node.dtype else node


_REWRITES: dict[str, Callable[[Node, Node, Shapes], Node]] = {
    "Cast": _cast,
    "Concat": _concat,
    "Expand": _expand,
    "Gather": _gather,
    "Reshape": _reshape,
    "Slice": _slice,
}
