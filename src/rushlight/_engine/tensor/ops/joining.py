"""Joins tensors along a dimension, and splits them again."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import Any

from ...core import dtypes, shapes
from ...core.errors import ShapeError
from ...core.layout import Layout, dense
from ...core.shapes import Ints, replaced
from ...kernels.expressions import View
from ...kernels.steps import Loop, Step
from .. import graph
from ..dispatch import Primitive
from ..graph import Edge, Gradients, Node
from ..state import local
from ..tensor import Tensor, tensor_methods
from .arguments import public
from .views import reshaped, selected, sliced

__all__ = ["cat", "chunk", "concat", "concatenate", "split", "stack", "unbind"]

_MOST_PARTS = 64
"""How many parts one program joins. Its plan is made anew for each number of parts."""


def _joined_layout(parts: Sequence[Layout], dim: int) -> Layout:
    first = parts[0]
    for at, each in enumerate(parts):
        if each.ndim != first.ndim or replaced(each.shape, dim) != replaced(first.shape, dim):
            raise ShapeError(
                f"Sizes of tensors must match except in dimension {dim}, but tensor 0 is {first} "
                f"and tensor {at} is {each}."
            )
    of = functools.reduce(dtypes.promote_types, [each.dtype for each in parts])
    shape = replaced(first.shape, dim, sum(each.shape[dim] for each in parts))
    last = shapes.channels_last_order(first.ndim)
    shown_last = first.ndim in (4, 5) and all(
        x.order == last and not x.is_contiguous for x in parts
    )
    largest = max(parts, key=lambda each: each.numel)
    stored = largest.physical_order if largest.permuted else None
    return dense(of, shape, last if shown_last else None, stored)


class _Join(Primitive):
    """Joins along `dim`, which is a new dimension if `stacked`."""

    def infer(self, *parts: Layout, dim: int, stacked: bool = False) -> Layout:
        if stacked:
            parts = tuple(reshaped._new_layout(x, (_with_one(x.shape, dim),)) or x for x in parts)
        return _joined_layout(parts, dim)

    def lower(self, out: View, *parts: View, dim: int, stacked: bool = False) -> list[Step]:
        steps: list[Step] = []
        start = 0
        for part in parts:
            if stacked:
                part = part._replace(
                    shape=_with_one(part.shape, dim), strides=_with_one(part.strides, dim)
                )
            steps.append(Loop.copying(out.narrowed(dim, start, part.shape[dim]), part))
            start += part.shape[dim]
        return steps

    def vjp(
        self, grad: Tensor, parts: Sequence[Tensor], dim: int, stacked: bool
    ) -> Sequence[Tensor]:
        return unbind(grad, dim) if stacked else split(grad, [x.shape[dim] for x in parts], dim)

    def batch(self, *parts: Tensor, dim: int, stacked: bool = False) -> Tensor:
        return self(*parts, dim=dim + 1, stacked=stacked)


def _with_one(values: Sequence[int], dim: int) -> Ints:
    values = tuple(values)
    return (*values[:dim], 1, *values[dim:])


_cat = _Join("cat")


def checked_tensors(name: str, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    for each in tensors if isinstance(tensors, (list, tuple)) else [None]:
        if not isinstance(each, Tensor):
            raise TypeError(f"{name}: needs a list or a tuple of tensors.")
    if not tensors:
        raise (ValueError if name == "cat" else RuntimeError)(f"{name}: needs at least one tensor.")
    return tensors


def _of_one_rank(parts: Sequence[Tensor], dim: int) -> tuple[Sequence[Tensor], int]:
    """The parts and the dimension to join, given that an empty vector joins anything."""
    if not all(each.ndim for each in parts):
        raise ShapeError("cat: a 0-d tensor has no dimension to be joined along. Use stack.")
    model = next((each for each in parts if each.shape != (0,)), None)
    if model is None:
        return parts, 0
    empty = replaced(model.shape, dim := shapes.wrap_dim(dim, model.ndim), 0)
    return [x.reshape(empty) if x.shape == (0,) and model.ndim > 1 else x for x in parts], dim


def cat(
    tensors: Sequence[Tensor], dim: int = 0, *, axis: int | None = None, out: Tensor | None = None
) -> Tensor:
    """Join tensors along a dimension that they have."""
    parts, dim = checked_tensors("cat", tensors), dim if axis is None else shapes.by_name(dim, axis)
    for each in parts:
        if not (each._layout.ndim and each._layout.numel):
            parts, dim = _of_one_rank(parts, dim)
            break
    dim = shapes.wrap_dim(dim, parts[0]._layout.ndim)
    while len(parts) > _MOST_PARTS:
        parts = [
            _cat(*parts[at : at + _MOST_PARTS], dim=dim) for at in range(0, len(parts), _MOST_PARTS)
        ]
    return _cat.into(out, *parts, dim=dim)


concat = concatenate = cat


def stack(
    tensors: Sequence[Tensor], dim: int = 0, *, axis: int | None = None, out: Tensor | None = None
) -> Tensor:
    """Join tensors of one shape along a new dimension."""
    first = checked_tensors("stack", tensors)[0]._layout
    for at, each in enumerate(tensors):
        if each._layout.shape != first.shape:
            raise ShapeError(
                f"stack expects each tensor to be equal size, but tensor 0 is {first} and "
                f"tensor {at} is {each._layout}."
            )
    dim = shapes.wrap_dim(dim if axis is None else shapes.by_name(dim, axis), first.ndim + 1)
    if len(tensors) <= _MOST_PARTS:
        return _cat.into(out, *tensors, dim=dim, stacked=True)
    return cat([each.unsqueeze(dim) for each in tensors], dim, out=out)


def _cut(x: Tensor, dim: int, sizes: Sequence[int] | None) -> list[Tensor]:
    if sizes is None:
        return [selected(x, dim, at) for at in range(x.shape[dim])]
    starts = itertools.accumulate(sizes, initial=0)
    return [sliced(x, dim, size, 1, start) for size, start in zip(sizes, starts, strict=False)]


class SplitBackward(Node):
    """One node for all parts, so that their gradients are joined once and not padded one by one."""

    def __init__(self, edge: Edge, dim: int, parts: list[Tensor], unbound: bool) -> None:
        super().__init__((edge,))
        self.dim, self.layouts, self.unbound = dim, [each._layout for each in parts], unbound
        self.outputs = len(parts)

    def backward(self, grads: Gradients, keep: bool) -> Gradients:
        like = next((each for each in grads if each is not None), None)
        if like is None:
            return (None,)
        parts = [
            like._new_like(of, 0) if x is None else x
            for x, of in zip(grads, self.layouts, strict=True)
        ]
        return ((stack if self.unbound else cat)(parts, self.dim),)


def _split(x: Tensor, dim: int, sizes: Ints | None) -> tuple[Tensor, ...]:
    parts = _cut(x, dim, sizes)
    if local.state.grad_enabled and (edge := graph.edge_of(x)):
        node = SplitBackward(edge, dim, parts, unbound=sizes is None)
        for at, part in enumerate(parts):
            part._edge = node, at
    return tuple(parts)


def split(
    tensor: Tensor, split_size_or_sections: int | Sequence[int], dim: int = 0
) -> tuple[Tensor, ...]:
    """Views of consecutive parts along `dim`: of one size but the last, or of listed sizes."""
    if not tensor.ndim:
        raise ShapeError("split: a 0-d tensor has no dimension to be split along.")
    dim, given = shapes.wrap_dim(dim, tensor.ndim), split_size_or_sections
    extent = tensor.shape[dim]
    if isinstance(given, (list, tuple)):
        sizes = shapes.integers(given)
    else:
        size = operator.index(given)  # type: ignore[arg-type]
        sizes = (
            tuple(min(size, extent - at) for at in range(0, extent, size))
            if size > 0 and extent
            else (min(size, 0),)
        )
    if sum(sizes) != extent or min(sizes, default=0) < 0:
        raise ShapeError(
            f"split: {given} does not divide dimension {dim} of a {tensor._layout} tensor."
        )
    return _split(tensor, dim, sizes)


@public
def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """Views of at most `chunks` parts along `dim`, all of one size but the last."""
    if chunks < 1 or not input.ndim:
        raise ShapeError(f"chunk: a {input._layout} tensor cannot be cut into {chunks} chunks.")
    return split(input, shapes.ceil_div(input.size(dim), chunks) or [0] * chunks, dim)


@public
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """Views of all entries along `dim`, without that dimension."""
    return _split(input, input._existing(dim), None)


@tensor_methods
class JoiningMethods:
    chunk, unbind = chunk, unbind

    def split(self: Any, split_size: int | Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
        """Views of consecutive parts along `dim`."""
        return split(self, split_size, dim)

    def __iter__(self: Any) -> Iterator[Tensor]:
        if not self.ndim:
            raise TypeError("iteration over a 0-d tensor")
        if self.requires_grad:
            return iter(unbind(self))
        return (selected(self, 0, at) for at in range(len(self)))
