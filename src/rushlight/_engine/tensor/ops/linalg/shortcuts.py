"""The linear algebra that also has names at the top level, and methods."""

from __future__ import annotations

from typing import Any, NamedTuple

from ....core.dtypes import dtype as DType
from ...tensor import Tensor, tensor_methods
from ..arguments import Dims, Outs, all_written, public
from ..forms import in_place
from . import decompositions, solving
from .norms import Order, cdist, dist, renorm
from .norms import flat_norm as norm
from .solving import cholesky_inverse, cholesky_solve, logdet, matrix_power

__all__ = [
    "cdist", "cholesky_inverse", "cholesky_solve", "det", "dist", "inverse", "logdet",
    "matrix_power", "norm", "pinverse", "renorm", "slogdet", "svd",
]  # fmt: skip


def inverse(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`linalg.inv`."""
    return solving.inv(input, out=out)


def det(input: Tensor) -> Tensor:
    """`linalg.det`."""
    return solving.det(input)


def slogdet(input: Tensor, *, out: Outs = None) -> solving.SignedLog:
    """`linalg.slogdet`."""
    return solving.slogdet(input, out=out)


def pinverse(input: Tensor, rcond: float = 1e-15) -> Tensor:
    """`linalg.pinv`."""
    return decompositions.pinv(input, rcond)


class SVD(NamedTuple):
    """Left and right singular vectors as columns, with the singular values between them."""

    U: Tensor
    S: Tensor
    V: Tensor


def svd(input: Tensor, some: bool = True, compute_uv: bool = True, *, out: Outs = None) -> SVD:
    """Each matrix as `U @ diag(S) @ V.mT`. Without `compute_uv`, U and V are squares of zeros."""
    u, values, vh = decompositions.svd(input, not (some and compute_uv))
    if not compute_uv:
        u, vh = u.new_zeros(u.shape), vh.new_zeros(vh.shape)
    return all_written(out, SVD(u, values, vh.mT))


@tensor_methods
class LinalgMethods:
    dist, renorm, renorm_ = dist, renorm, in_place(renorm)
    inverse, pinverse, matrix_power, svd = inverse, pinverse, matrix_power, svd
    det, slogdet, logdet = det, slogdet, logdet
    cholesky_solve, cholesky_inverse = cholesky_solve, cholesky_inverse

    @public
    def norm(
        self: Any,
        p: Order = "fro",
        dim: Dims = None,
        keepdim: bool = False,
        dtype: DType | None = None,
    ) -> Tensor:
        """The `p`-norm of the elements along `dim`, or of all."""
        return norm(self, p, dim, keepdim, dtype=dtype)
