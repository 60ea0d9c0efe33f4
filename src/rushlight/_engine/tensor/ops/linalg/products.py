"""The products that `linalg` spells in a way of its own."""

from __future__ import annotations

from collections.abc import Sequence

from ....core.errors import ShapeError
from ...autocast import casting, lowered
from ...tensor import Tensor
from .. import algebra
from ..arguments import public, require_floating, require_same_type
from ..forms import written


@public
def cross(input: Tensor, other: Tensor, *, dim: int = -1, out: Tensor | None = None) -> Tensor:
    """The cross products of the vectors along `dim`."""
    return algebra.cross(input, other, dim, out=out)


@public
@casting(lowered)
def vecdot(x: Tensor, y: Tensor, *, dim: int = -1, out: Tensor | None = None) -> Tensor:
    """The inner products of the vectors along `dim`."""
    require_floating("linalg.vecdot", x)
    require_same_type("linalg.vecdot", x, y)
    return (x * y).sum(dim, out=out)


@public
def diagonal(A: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """A view of the diagonal of each matrix."""
    return A.diagonal(offset, dim1, dim2)


def multi_dot(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """The product of several matrices, longest sums first. Either end may be a vector."""
    count = len(tensors)
    if count < 2 or any(x.ndim != 2 for x in tensors[1:-1]) or max(x.ndim for x in tensors) > 2:
        raise ShapeError("linalg.multi_dot: needs two or more matrices, or vectors at the ends.")
    chain = list(tensors)
    while len(chain) > 1:
        at = max(range(len(chain) - 1), key=lambda at: chain[at].size(-1))
        chain[at : at + 2] = [chain[at] @ chain[at + 1]]
    return written(out, chain[0])
