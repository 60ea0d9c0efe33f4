"""The products of vectors, matrices and tensors that come down to `matmul` or to broadcasting."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ...core import dtypes, shapes
from ...core.errors import ShapeError
from ..autocast import casting, lowered, on_gpu, promoted, unchanged
from ..dispatch import composite
from ..tensor import Tensor, tensor_methods
from .arguments import public, require_same_type
from .forms import Operand, in_place, written
from .products import bmm, matmul, scaled_addend

__all__ = [
    "addbmm", "addmv", "addr", "baddbmm", "cross", "dot", "ger", "inner", "kron", "mv", "outer",
    "tensordot", "vdot",
]  # fmt: skip


def _check_ranks(name: str, a: Tensor, b: Tensor, ranks: tuple[int, int]) -> None:
    if not isinstance(b, Tensor):
        raise TypeError(f"{name}: needs two tensors, but got {type(b).__name__}.")
    if (a.ndim, b.ndim) != ranks:
        raise ShapeError(
            f"{name}: needs tensors of {ranks[0]} and {ranks[1]} dimensions, but got {a._layout} "
            f"and {b._layout}."
        )


@public
@on_gpu(promoted)
@casting(unchanged)
def dot(input: Tensor, tensor: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inner product of two vectors."""
    _check_ranks("dot", input, tensor, (1, 1))
    return matmul(input, tensor, out=out)


def vdot(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inner product of two vectors."""
    return dot(input, other, out=out)


@public
@on_gpu(lowered)
@casting(unchanged)
def mv(input: Tensor, vec: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The product of a matrix and a vector."""
    _check_ranks("mv", input, vec, (2, 1))
    return matmul(input, vec, out=out)


@public
def outer(input: Tensor, vec2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The matrix of all products between the elements of two vectors."""
    _check_ranks("outer", input, vec2, (1, 1))
    return input.unsqueeze(1).mul(vec2, out=out)


ger = outer


def _added(x: Tensor, product: Tensor, beta: Operand, alpha: Operand, out: Tensor | None) -> Tensor:
    """`beta * x + alpha * product`. Both factors take the type of the result."""
    x, of = x.expand(product.shape), dtypes.promote_types(x.dtype, product.dtype)
    if not of.is_floating_point:
        beta, alpha = map(bool if of is dtypes.bool_ else int, (beta, alpha))
    total = scaled_addend(x, beta).add(product, alpha=alpha, out=out)
    return total.contiguous() if out is None else total


@public
@on_gpu(lowered)
def addmv(
    input: Tensor,
    mat: Tensor,
    vec: Tensor,
    *,
    beta: Operand = 1,
    alpha: Operand = 1,
    out: Tensor | None = None,
) -> Tensor:
    """`beta * input + alpha * mv(mat, vec)`."""
    require_same_type("addmv", input, mat)
    return _added(input, mv(mat, vec), beta, alpha, out)


@public
@on_gpu(lowered)
def addr(
    input: Tensor,
    vec1: Tensor,
    vec2: Tensor,
    *,
    beta: Operand = 1,
    alpha: Operand = 1,
    out: Tensor | None = None,
) -> Tensor:
    """`beta * input + alpha * outer(vec1, vec2)`."""
    return _added(input, outer(vec1, vec2), beta, alpha, out)


@public
@casting(lowered)
def baddbmm(
    input: Tensor,
    batch1: Tensor,
    batch2: Tensor,
    *,
    beta: Operand = 1,
    alpha: Operand = 1,
    out: Tensor | None = None,
) -> Tensor:
    """`beta * input + alpha * bmm(batch1, batch2)`."""
    require_same_type("baddbmm", input, batch1)
    return _added(input, bmm(batch1, batch2), beta, alpha, out)


@public
@casting(lowered)
def addbmm(
    input: Tensor,
    batch1: Tensor,
    batch2: Tensor,
    *,
    beta: Operand = 1,
    alpha: Operand = 1,
    out: Tensor | None = None,
) -> Tensor:
    """`beta * input + alpha * bmm(batch1, batch2).sum(0)`."""
    require_same_type("addbmm", input, batch1)
    return _added(input, bmm(batch1, batch2).sum(0, dtype=input.dtype), beta, alpha, out)


@public
@on_gpu(promoted)
def tensordot(a: Tensor, b: Tensor, dims: Any = 2, out: Tensor | None = None) -> Tensor:
    """Sum products over the last `dims` of `a` and the first of `b`, or over two lists of them."""
    if isinstance(dims, Tensor):
        dims = dims.item() if dims.numel() == 1 else dims.tolist()
    if not isinstance(dims, Sequence):
        if not 0 <= dims <= min(a.ndim, b.ndim):
            raise ShapeError(f"tensordot: {a._layout} and {b._layout} lack {dims} dimensions.")
        dims = list(range(-dims, 0)), list(range(dims))
    left, right = shapes.wrap_dims(dims[0], a.ndim), shapes.wrap_dims(dims[1], b.ndim)
    count = len(left)
    a, b = a.movedim(left, tuple(range(-count, 0))), b.movedim(right, tuple(range(count)))
    rows, columns = a.shape[: a.ndim - count], b.shape[count:]
    depth = shapes.broadcast("tensordot", a.shape[len(rows) :], b.shape[:count])
    a = a.expand((*rows, *depth)).reshape(math.prod(rows), math.prod(depth))
    b = b.expand((*depth, *columns)).reshape(math.prod(depth), math.prod(columns))
    return written(out, (a @ b).reshape(rows + columns))


@public
def inner(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inner products of all pairs of rows."""
    if not (input.ndim and other.ndim):
        return input.mul(other, out=out)
    if input.shape[-1] != other.shape[-1]:
        raise ShapeError(f"inner: {input._layout} and {other._layout} have unequal rows.")
    return tensordot(input, other, ([-1], [-1]), out)


@composite
def _kron(a: Tensor, b: Tensor) -> Tensor:
    ndim = max(a.ndim, b.ndim)
    outside, inside = ((1,) * (ndim - x.ndim) + tuple(x.shape) for x in (a, b))
    a = a.reshape([n for extent in outside for n in (extent, 1)])
    b = b.reshape([n for extent in inside for n in (1, extent)])
    return (a * b).reshape([m * n for m, n in zip(outside, inside, strict=True)])


@public
def kron(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The Kronecker product: a copy of `other` for each element of `input`, scaled by it."""
    return _kron.into(out, input, other)


@composite
def _cross(a: Tensor, b: Tensor, *, dim: int) -> Tensor:
    require_same_type("cross", a, b)
    if a.ndim != b.ndim or (a.size(dim), b.size(dim)) != (3, 3):
        raise ShapeError(f"cross: {a._layout} and {b._layout} need extent 3 in dimension {dim}.")
    return a.roll(2, dim) * b.roll(1, dim) - a.roll(1, dim) * b.roll(2, dim)


@public
@on_gpu(promoted)
def cross(
    input: Tensor, other: Tensor, dim: int | None = None, *, out: Tensor | None = None
) -> Tensor:
    """The cross products of the vectors along `dim`, by default the first of extent 3."""
    if dim is None:
        dim = input.shape.index(3) if 3 in input.shape else 0
    return _cross.into(out, input, other, dim=dim)


@tensor_methods
class AlgebraMethods:
    dot, vdot, mv, outer, ger, inner, kron, cross = dot, vdot, mv, outer, ger, inner, kron, cross
    addmv, addmv_, addr, addr_ = addmv, in_place(addmv), addr, in_place(addr)
    baddbmm, baddbmm_, addbmm, addbmm_ = baddbmm, in_place(baddbmm), addbmm, in_place(addbmm)
