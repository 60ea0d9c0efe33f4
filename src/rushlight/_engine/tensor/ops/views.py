"""The primitive views: other shapes and strides over the same elements."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from ...core import shapes
from ...core.errors import ShapeError
from ...core.layout import Layout
from ...core.shapes import Ints, replaced
from .. import graph
from ..placement import to_logical_order
from ..state import local
from ..tensor import Tensor
from ..untyped_storage import placed
from ..viewing import ViewOp, share

Arranged = tuple[Ints, Ints | None]


class _Reshape(ViewOp):
    def arrange(self, shape: Ints, strides: Ints, target: Ints) -> Arranged:
        return target, shapes.reshaped_strides(shape, strides, target)

    def vjp(self, grad: Tensor, x: Layout, target: Ints) -> Tensor:
        return grad.reshape(x.shape)

    def batch(self, x: Tensor, target: Ints) -> Tensor:
        return x.reshape(len(x), *target)


@functools.lru_cache(maxsize=4096)
def resolve_shape(x: Layout, wanted: Ints) -> tuple[Ints, bool]:
    """`wanted` with its -1 filled in, and whether a view of `x` can have that shape."""
    known, target = math.prod(extent for extent in wanted if extent != -1), wanted
    if wanted.count(-1) == 1 and known > 0:
        target = replaced(wanted, wanted.index(-1), x.numel // known)
    if math.prod(target) != x.numel or min(target, default=0) < 0:
        raise ShapeError(
            f"shape '{list(wanted)}' is invalid for input of size {x.numel}, a {x} tensor."
        )
    return target, shapes.reshaped_strides(x.shape, x.strides, target) is not None


class _Permute(ViewOp):
    def arrange(self, shape: Ints, strides: Ints, dims: Ints) -> Arranged:
        if len(dims) != len(shape):
            raise ShapeError(
                f"permute: {dims} does not list all dimensions of shape {tuple(shape)}."
            )
        order = shapes.wrap_dims(dims, len(shape))
        return tuple([shape[dim] for dim in order]), tuple([strides[dim] for dim in order])

    def vjp(self, grad: Tensor, x: Layout, dims: Ints) -> Tensor:
        return self(grad, tuple(sorted(range(x.ndim), key=lambda at: dims[at] % x.ndim)))

    def batch(self, x: Tensor, dims: Ints) -> Tensor:
        return self(x, (0, *[dim + 1 for dim in shapes.wrap_dims(dims, x.ndim - 1)]))


class _Expand(ViewOp):
    def arrange(self, shape: Ints, strides: Ints, wanted: Ints) -> Arranged:
        lead = len(wanted) - len(shape)
        kept = list(zip(shape, wanted[lead:], strict=False))
        target = (*wanted[:lead], *[old if new == -1 else new for old, new in kept])
        if (
            lead < 0
            or min(target, default=0) < 0
            or any(old != 1 and new not in (-1, old) for old, new in kept)
        ):
            raise ShapeError(
                f"expand: shape {tuple(shape)} cannot expand to {wanted}; "
                "only an extent of 1 can grow."
            )
        return target, shapes.broadcast_strides(shape, strides, target)

    def vjp(self, grad: Tensor, x: Layout, wanted: Ints) -> Tensor:
        return grad.sum_to_size(x.shape)

    def batch(self, x: Tensor, wanted: Ints) -> Tensor:
        padded = x.reshape(len(x), *[1] * (len(wanted) + 1 - x.ndim), *x.shape[1:])
        return self(padded, (len(x), *wanted))


class _Part(ViewOp):
    """A view that shows each element at most once. Its first setting is a dimension."""

    def vjp(self, grad: Tensor, x: Layout, *settings: int) -> Tensor:
        whole = grad._new_like(x, 0)
        self(whole, *settings).copy_(grad)
        return whole

    def batch(self, x: Tensor, dim: int, *settings: int) -> Tensor:
        return self(x, dim + 1, *settings)


class _Slice(_Part):
    slides = True

    def arrange(self, shape: Ints, strides: Ints, dim: int, length: int, step: int) -> Arranged:
        return replaced(shape, dim, length), replaced(strides, dim, strides[dim] * step)


class _Select(_Part):
    slides = True

    def arrange(self, shape: Ints, strides: Ints, dim: int) -> Arranged:
        return replaced(shape, dim), replaced(strides, dim)


class _Diagonal(_Part):
    """Merges dimension `dim` with the next one, which is as long."""

    def arrange(self, shape: Ints, strides: Ints, dim: int) -> Arranged:
        merged = (*strides[:dim], strides[dim] + strides[dim + 1], *strides[dim + 2 :])
        return replaced(shape, dim), merged


class _Windows(ViewOp):
    """Windows of `size` taps `dilation` apart, one every `step`. Taps are the last dimension."""

    def arrange(
        self, shape: Ints, strides: Ints, dim: int, size: int, step: int, dilation: int
    ) -> Arranged:
        spare = shape[dim] - (size - 1) * dilation - 1
        if size < 0 or step < 1 or spare < 0:
            raise ShapeError(
                f"unfold: windows of {size}, {step} apart, do not fit an extent of {shape[dim]}."
            )
        new_strides = (*replaced(strides, dim, strides[dim] * step), strides[dim] * dilation)
        return (*replaced(shape, dim, spare // step + 1), size), new_strides

    def vjp(self, grad: Tensor, x: Layout, dim: int, *settings: int) -> Tensor:
        whole = grad._new_like(x, 0)
        sources = self(whole._positions(dim).reshape(-1), 0, *settings).reshape(-1)
        return whole.index_add_(dim, sources, grad.movedim(-1, dim + 1).flatten(dim, dim + 1))

    def batch(self, x: Tensor, dim: int, *settings: int) -> Tensor:
        return self(x, dim + 1, *settings)


reshaped, permuted, expanded = _Reshape("view"), _Permute("permute"), _Expand("expand")
sliced, selected, diagonal_of = _Slice("slice"), _Select("select"), _Diagonal("diagonal")
windows = _Windows("unfold")


def as_strided(
    input: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Tensor:
    """A view with any shape and strides over the tensor's storage."""
    if input._storage is None:
        raise RuntimeError("as_strided: one example of a batch has no storage of its own.")
    to_logical_order(input)
    start = input.storage_offset() if storage_offset is None else storage_offset
    new = placed("as_strided", input._storage, input.dtype, size, stride, start)
    view = share(input, new.on(input.device), start * input.dtype.itemsize)
    if local.state.grad_enabled and graph.edge_of(input):
        # Through the base, each element has one place, and none is out of reach.
        base = input._base
        graph.link_view(
            view, base if base is not None and base._requires_grad and input._edge else input
        )
    return view
