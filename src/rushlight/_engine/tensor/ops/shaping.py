"""The public views: reshaping, reordering, repeating and narrowing."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from ...core import shapes
from ...core.dtypes import dtype as DType
from ...core.errors import ShapeError
from ...core.shapes import by_name, integers, replaced, wrap_dim, wrap_dims
from ..tensor import Tensor, alias, rebind, tensor_methods
from ..untyped_storage import reinterpreted
from .arguments import public
from .views import (
    as_strided,
    diagonal_of,
    expanded,
    permuted,
    reshaped,
    resolve_shape,
    selected,
    sliced,
    windows,
)

__all__ = [
    "as_strided", "broadcast_shapes", "broadcast_tensors", "broadcast_to", "diagonal", "flatten",
    "moveaxis", "movedim", "narrow", "permute", "ravel", "reshape", "select", "squeeze",
    "swapaxes", "swapdims", "t", "transpose", "unflatten", "unsqueeze",
]  # fmt: skip

Dims = int | Sequence[int]


def reshape(input: Tensor, *sizes: Dims, shape: Sequence[int] | None = None) -> Tensor:
    """The same elements in another shape: a view if the strides allow it, and else a copy."""
    target, is_view = resolve_shape(
        input._layout, integers(sizes if shape is None else by_name(sizes, shape))
    )
    return reshaped(input if is_view else input._arranged(tuple(range(input.ndim))), target)


def view(
    input: Tensor, *sizes: Any, size: Sequence[int] | None = None, dtype: DType | None = None
) -> Tensor:
    """The same memory, with its elements in another shape or its bytes read as another type."""
    if dtype or (sizes and type(sizes[0]) is DType):
        return reinterpreted(input, dtype or sizes[0])
    target, is_view = resolve_shape(
        input._layout, integers(sizes if size is None else by_name(sizes, size))
    )
    if not is_view:
        raise ShapeError(
            f"view size is not compatible with input tensor's size and stride: {input._layout} "
            f"with strides {input.stride()} cannot be seen as {list(target)}. Use .reshape(...)."
        )
    return reshaped(input, target)


def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merge the dimensions from `start_dim` to `end_dim` into one."""
    shape, first, last = (
        tuple(input.shape),
        wrap_dim(start_dim, input.ndim),
        wrap_dim(end_dim, input.ndim),
    )
    if first > last:
        raise ShapeError(f"flatten: start_dim {start_dim} comes after end_dim {end_dim}.")
    if shape and first == last:
        return input
    return reshape(input, (*shape[:first], math.prod(shape[first : last + 1]), *shape[last + 1 :]))


def ravel(input: Tensor) -> Tensor:
    """All elements in one contiguous dimension."""
    return view(input.contiguous(), -1)


@public
def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """Split one dimension into several."""
    dim, parts = input._existing(dim), integers(sizes)
    if parts.count(-1) == 1 and all(parts):
        parts = replaced(parts, parts.index(-1), input.shape[dim] // -math.prod(parts))
    if not parts or math.prod(parts) != input.shape[dim]:
        raise ShapeError(
            f"unflatten: sizes {tuple(sizes)} do not make up an extent of {input.shape[dim]}."
        )
    return view(input, replaced(input.shape, dim, *parts))


def squeeze(
    input: Tensor, *dims: Dims, dim: Dims | None = None, axis: Dims | None = None
) -> Tensor:
    """Drop those of the given dimensions, or of all, that have extent 1."""
    named = dim if axis is None else by_name(dim, axis)
    given = (integers(dims) if dims else None) if named is None else by_name(dims, named)
    chosen = range(input.ndim) if given is None else wrap_dims(given, input.ndim)
    return reshaped(
        input, tuple([n for at, n in enumerate(input.shape) if n != 1 or at not in chosen])
    )


@public
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """Insert a dimension of extent 1."""
    shape, dim = tuple(input.shape), wrap_dim(dim, input.ndim + 1)
    return reshaped(input, (*shape[:dim], 1, *shape[dim:]))


def permute(input: Tensor, *order: Dims, dims: Sequence[int] | None = None) -> Tensor:
    """The dimensions in another order."""
    return permuted(input, integers(order if dims is None else by_name(order, dims)))


def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """Swap two dimensions."""
    ndim = input.ndim
    first, second, order = wrap_dim(dim0, ndim), wrap_dim(dim1, ndim), list(range(ndim))
    if ndim:
        order[first], order[second] = second, first
    return permuted(input, tuple(order))


def t(input: Tensor) -> Tensor:
    """Swap the rows and the columns of a matrix."""
    if input.ndim > 2:
        raise ShapeError(
            f"t: needs at most 2 dimensions, but got {input._layout}. Use transpose()."
        )
    return transpose(input, 0, -1)


def movedim(input: Tensor, source: Dims, destination: Dims) -> Tensor:
    """Move dimensions to new places, and keep the order of the others."""
    moved, places = wrap_dims(source, input.ndim), wrap_dims(destination, input.ndim)
    if len(moved) != len(places):
        raise ShapeError(f"movedim: {source} and {destination} must list equally many dimensions.")
    order = [dim for dim in range(input.ndim) if dim not in moved]
    for place, dim in sorted(zip(places, moved, strict=True)):
        order.insert(place, dim)
    return permuted(input, tuple(order[: input.ndim]))


def broadcast_to(input: Tensor, size: Sequence[int]) -> Tensor:
    """Repeat dimensions of extent 1, and add new ones in front, without copying."""
    return expanded(input, integers(size))


def broadcast_shapes(*all_shapes: Dims) -> shapes.Size:
    """The shape that all the given ones expand to."""
    return shapes.Size(shapes.broadcast("broadcast_shapes", *[integers((x,)) for x in all_shapes]))


def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """The tensors, expanded to one shape."""
    shape = shapes.broadcast("broadcast_tensors", *[each.shape for each in tensors])
    return tuple(expanded(each, shape) for each in tensors)


@public
def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    """`length` entries along `dim`, from `start` on."""
    if not input.ndim:
        raise ShapeError("narrow: a 0-d tensor has no dimension to narrow.")
    dim, start, length = input._existing(dim), operator.index(start), operator.index(length)
    extent = input.shape[dim]
    if not -extent <= start <= extent:
        raise IndexError(f"narrow: start {start} is out of range for an extent of {extent}.")
    start += extent if start < 0 else 0
    if not 0 <= length <= extent - start:
        raise ShapeError(
            f"narrow: {length} entries from {start} on do not fit an extent of {extent}."
        )
    return sliced(input, dim, length, 1, start)


def select(input: Tensor, dim: int, index: int) -> Tensor:
    """One entry along `dim`, without that dimension."""
    dim, index = input._existing(dim), operator.index(index)
    extent = input._layout.shape[dim]
    if not -extent <= index < extent:
        raise IndexError(f"index {index} is out of bounds for dimension {dim} with size {extent}")
    return selected(input, dim, index % extent)


def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """The diagonal across two dimensions, `offset` above the main one, as a new last dimension."""
    x = movedim(input, (dim1, dim2), (-2, -1))
    rows = x[..., max(-offset, 0) :, max(offset, 0) :]
    length = min(rows.shape[-2:])
    return diagonal_of(rows[..., :length, :length], x.ndim - 2)


def swapaxes(input: Tensor, axis0: int, axis1: int) -> Tensor:
    """`transpose`."""
    return transpose(input, axis0, axis1)


swapdims, moveaxis = transpose, movedim


def _in_place(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def method(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if self._storage is None:
            raise RuntimeError(f"{function.__name__}_: one example of a batch cannot change shape.")
        if self.is_leaf:
            rebind(self, function(alias(self), *args, **kwargs))
            return self
        before = alias(self)  # takes over the tensor's place in the graph
        before._edge, before._requires_grad, before._base, before._seen = (
            self._edge,
            True,
            self._base,
            self._seen,
        )
        after = function(before, *args, **kwargs)
        rebind(self, after)
        self._edge = after._edge or self._edge
        return self

    method.__doc__ = f"`{function.__name__}`, in place."
    return method


@tensor_methods
class ShapingMethods:
    view, reshape, flatten, unflatten, ravel = view, reshape, flatten, unflatten, ravel
    squeeze, squeeze_, unsqueeze, unsqueeze_ = (
        squeeze,
        _in_place(squeeze),
        unsqueeze,
        _in_place(unsqueeze),
    )
    transpose, transpose_, t, t_ = transpose, _in_place(transpose), t, _in_place(t)
    permute, movedim, moveaxis = permute, movedim, movedim
    swapaxes, swapaxes_, swapdims, swapdims_ = swapaxes, _in_place(swapaxes), transpose, transpose_
    narrow, select, diagonal, as_strided, broadcast_to = (
        narrow,
        select,
        diagonal,
        as_strided,
        broadcast_to,
    )

    @property
    def T(self: Any) -> Tensor:
        """The dimensions in reverse order."""
        return permuted(self, tuple(range(self.ndim - 1, -1, -1)))

    @property
    def mT(self: Any) -> Tensor:
        """The last two dimensions swapped."""
        if self.ndim == 1:
            raise ShapeError("mT: needs a matrix or a batch of them, but got a vector.")
        return transpose(self, -1, -2 if self.ndim else 0)

    H, mH = T, mT

    def adjoint(self: Any) -> Tensor:
        """`mT`, as a method."""
        return self.mT

    def expand(self: Any, *sizes: Dims, size: Sequence[int] | None = None) -> Tensor:
        """Repeat dimensions of extent 1 without copying. -1 keeps an extent."""
        return expanded(self, integers(sizes if size is None else by_name(sizes, size)))

    def expand_as(self: Any, other: Tensor) -> Tensor:
        """`expand` to the shape of `other`."""
        return expanded(self, tuple(other.shape))

    def view_as(self: Any, other: Tensor) -> Tensor:
        """`view` in the shape of `other`."""
        return view(self, other.shape)

    def reshape_as(self: Any, other: Tensor) -> Tensor:
        """`reshape` to the shape of `other`."""
        return reshape(self, other.shape)

    def unfold(self: Any, dimension: int, size: int, step: int) -> Tensor:
        """Windows of `size` along a dimension, one every `step`, as a new last dimension."""
        if not self.ndim:
            return windows(reshape(self, 1), 0, size, step, 1)[0]
        return windows(self, wrap_dim(dimension, self.ndim), size, step, 1)
