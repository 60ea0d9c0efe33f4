"""The diagonals and the triangles of matrices."""

from __future__ import annotations

import operator
from typing import Unpack

import numpy as np

from ...core import dtypes
from ...core.dtypes import dtype as DType
from ...core.errors import ShapeError
from ..autocast import casting, raised_on_cpu
from ..dispatch import composite
from ..exchange import from_values
from ..tensor import Number, Tensor, tensor_methods
from .arguments import public
from .creation import Options, chosen_device, chosen_type, empty, finished
from .forms import in_place, written
from .joining import cat

__all__ = [
    "block_diag", "diag", "diag_embed", "diagflat", "trace", "tril", "tril_indices", "triu",
    "triu_indices",
]  # fmt: skip


@composite
def _triangle(x: Tensor, diagonal: Tensor, *, upper: bool) -> Tensor:
    if x.ndim < 2:
        raise ShapeError(f"{'triu' if upper else 'tril'}: needs matrices, but got {x._layout}.")
    height = x._positions(-1) - x._positions(-2)
    return x.masked_fill(height < diagonal if upper else height > diagonal, 0).contiguous()


_triangle.define_vjp(lambda grad, diagonal, upper: _triangle(grad, diagonal, upper=upper))


@public
def tril(input: Tensor, diagonal: int = 0, *, out: Tensor | None = None) -> Tensor:
    """Zero above the diagonal that lies `diagonal` steps above the main one."""
    return _triangle.into(out, input, operator.index(diagonal), upper=False)


@public
def triu(input: Tensor, diagonal: int = 0, *, out: Tensor | None = None) -> Tensor:
    """Zero below the diagonal that lies `diagonal` steps above the main one."""
    return _triangle.into(out, input, operator.index(diagonal), upper=True)


def _indices(kept: np.ndarray, of: DType | None, options: Options) -> Tensor:
    found = from_values(
        np.argwhere(kept).T, chosen_type(of, options, dtypes.int64), chosen_device(options)
    )
    return finished(found, **options)


def tril_indices(
    row: int, col: int, offset: int = 0, *, dtype: DType | None = None, **options: Unpack[Options]
) -> Tensor:
    """The rows and, below them, the columns of the elements that `tril` keeps."""
    return _indices(np.tri(row, col, offset, bool), dtype, options)


def triu_indices(
    row: int, col: int, offset: int = 0, *, dtype: DType | None = None, **options: Unpack[Options]
) -> Tensor:
    """The rows and, below them, the columns of the elements that `triu` keeps."""
    return _indices(~np.tri(row, col, offset - 1, bool), dtype, options)


@composite
def _diag_embed(x: Tensor, *, offset: int, dim1: int, dim2: int) -> Tensor:
    size = x.size(-1) + abs(offset)
    whole = x.new_zeros(*x.shape[:-1], size, size)
    whole.diagonal(offset, -2, -1).copy_(x)
    return whole.movedim((-2, -1), (dim1, dim2)).contiguous()


_diag_embed.define_vjp(lambda grad, offset, dim1, dim2: grad.diagonal(offset, dim1, dim2))


@public
def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Matrices across `dim1` and `dim2` that have the last dimension on a diagonal."""
    return _diag_embed(input, offset=offset, dim1=dim1, dim2=dim2)


@public
def diag(input: Tensor, diagonal: int = 0, *, out: Tensor | None = None) -> Tensor:
    """A matrix with a vector on its diagonal, or a copy of a matrix's diagonal."""
    if input.ndim not in (1, 2):
        raise ShapeError(f"diag: needs a vector or a matrix, but got {input._layout}.")
    if input.ndim == 1:
        return written(out, diag_embed(input, diagonal))
    return written(out, input.diagonal(diagonal).clone())


@public
def diagflat(input: Tensor, offset: int = 0) -> Tensor:
    """A matrix with all elements on a diagonal."""
    return diag_embed(input.reshape(-1), offset)


@public
@casting(raised_on_cpu)
def trace(input: Tensor) -> Tensor:
    """The sum of a matrix's diagonal."""
    if input.ndim != 2:
        raise ShapeError(f"trace: needs a matrix, but got {input._layout}.")
    return input.diagonal().sum()


def block_diag(*tensors: Tensor) -> Tensor:
    """A matrix with the given ones along its diagonal. A vector counts as a row."""
    if any(each.ndim > 2 for each in tensors):
        raise ShapeError("block_diag: each block may have at most two dimensions.")
    blocks = [x if x.ndim == 2 else x.reshape(1, x.numel()) for x in tensors]
    rows, before, width = [], 0, sum(each.shape[1] for each in blocks)
    for block in blocks:
        height, after = len(block), width - before - block.shape[1]
        rows.append(
            cat([block.new_zeros(height, before), block, block.new_zeros(height, after)], 1)
        )
        before = width - after
    return cat(rows) if rows else empty(1, 0)


def fill_diagonal_(input: Tensor, fill_value: Number, wrap: bool = False) -> Tensor:
    """Set the main diagonal. With `wrap`, it starts again below itself in a tall matrix."""
    if input.ndim < 2 or (input.ndim > 2 and len(set(input.shape)) > 1):
        raise ShapeError(f"fill_diagonal_: needs a matrix or a cube, but got {input._layout}.")
    for start in range(0, len(input), input.shape[1] + 1) if wrap else [0]:
        line = input[start:]
        while line.ndim > 1:
            line = line.diagonal()
        line.fill_(fill_value)
    return input


@tensor_methods
class TriangleMethods:
    tril, tril_, triu, triu_ = tril, in_place(tril), triu, in_place(triu)
    diag, diag_embed, diagflat, trace = diag, diag_embed, diagflat, trace
    fill_diagonal_ = fill_diagonal_
