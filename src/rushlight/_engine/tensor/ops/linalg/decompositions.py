"""Matrices as products of simpler ones, and what follows from their singular values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ....core import dtypes
from ....core.layout import Layout
from ...autocast import casting, raised
from ...tensor import Tensor
from ..arguments import Outs, all_written, public
from ..checks import checked
from ..comparison import where
from ..forms import Operand, written
from ..joining import cat
from ..library import library, like_last
from .matrices import check_matrices, explaining, identity_like, per_matrix
from .solving import solve_triangular

_DIVERGED = "the algorithm did not converge; the matrix may hold NaN or infinity."
Tensors = Sequence[Tensor]


@library(like_last)
@explaining("the matrix is not positive-definite.")
def _cholesky(a: np.ndarray) -> tuple[np.ndarray]:
    lower = np.linalg.cholesky(a)
    if np.isnan(lower).any():
        raise np.linalg.LinAlgError
    return (lower,)


@_cholesky.define_vjp
def _cholesky_vjp(grad: Tensor, out: Tensor) -> Tensor:
    inner = (out.mT @ grad).tril()
    inner = solve_triangular(out.mT, (inner + inner.tril(-1).mT) / 2, upper=True)
    return solve_triangular(out, inner, upper=False, left=False)


@public
@casting(raised)
def cholesky(input: Tensor, *, upper: bool = False, out: Tensor | None = None) -> Tensor:
    """The triangular L for which `L @ L.mT` is the given symmetric, positive-definite matrix."""
    check_matrices("cholesky", input, square=True)
    return written(out, _cholesky(input.mT).mT if upper else _cholesky(input))


def _qr_layouts(a: Layout, *, mode: str) -> tuple[Layout, ...]:
    rows, columns = a.shape[-2:]
    inner = rows if mode == "complete" else min(rows, columns)
    return per_matrix(a, (rows, inner), (inner, columns))


@library(_qr_layouts)
def _qr(a: np.ndarray, *, mode: Any) -> Any:
    return np.linalg.qr(a, mode)


@_qr.define_vjp
def _qr_vjp(grads: Tensors, a: Tensor, outs: Tensors) -> Tensor:
    inner, (for_q, for_r) = min(a.shape[-2:]), grads
    q, r = outs[0][..., :inner], outs[1][..., :inner, :]
    if for_q.shape[-1] > inner:
        message = "linalg.qr: the columns that mode 'complete' adds to Q have no derivative."
        for_q = checked(for_q[..., :inner], (for_q[..., inner:] == 0).all(), message)
        for_r = for_r[..., :inner, :]
    # In a wide matrix, the columns beyond the leading square are just `q @ r` of theirs.
    for_q = for_q + a[..., inner:] @ for_r[..., inner:].mT
    square, for_square = r[..., :inner], for_r[..., :inner].triu()
    mixed = square @ for_square.mT - for_q.mT @ q
    mirrored = mixed.tril() + mixed.tril(-1).mT
    leading = solve_triangular(square.mT, for_q + q @ mirrored, upper=False, left=False)
    return cat([leading, q @ for_r[..., inner:]], -1)


class QR(NamedTuple):
    """Orthonormal columns, and an upper triangle."""

    Q: Tensor
    R: Tensor


@public
@casting(raised)
def qr(A: Tensor, mode: str = "reduced", *, out: Outs = None) -> QR:
    """Each matrix as `Q @ R`. Q is square in mode "complete", and left empty in mode "r"."""
    check_matrices("qr", A)
    if mode not in ("reduced", "complete", "r"):
        raise RuntimeError(f"linalg.qr: mode must be 'reduced', 'complete' or 'r', not {mode!r}.")
    q, r = _qr(A, mode="reduced" if mode == "r" else mode)
    return all_written(out, QR(A.new_empty(0) if mode == "r" else q, r))


def _over_gaps(x: Tensor, values: Tensor) -> Tensor:
    """`x[i, j] / (values[j] - values[i])`, with zeros on the diagonal and wherever `x` has them."""
    gaps = values.unsqueeze(-2) - values.unsqueeze(-1)
    unused = identity_like(gaps).bool() | ((x == 0) & (gaps == 0))
    return where(unused, 0, x / where(unused, 1, gaps))


@library(lambda a, triangle: per_matrix(a, a.shape[-1:], a.shape[-2:]))
@explaining(_DIVERGED)
def _eigh(a: np.ndarray, *, triangle: Any) -> Any:
    return np.linalg.eigh(a, triangle)


@_eigh.define_vjp
def _eigh_vjp(grads: Tensors, outs: Tensors) -> Tensor:
    values, vectors = outs
    turning = vectors.mT @ grads[1]
    inner = _over_gaps((turning - turning.mT) / 2, values) + grads[0].diag_embed()
    return vectors @ inner @ vectors.mT


class Eigen(NamedTuple):
    """Eigenvalues in ascending order, and their eigenvectors as columns."""

    eigenvalues: Tensor
    eigenvectors: Tensor


@public
@casting(raised)
def eigh(input: Tensor, UPLO: str = "L", *, out: Outs = None) -> Eigen:
    """The eigenvalues and eigenvectors of symmetric matrices, read from the "L" or "U" triangle."""
    check_matrices("eigh", input, square=True)
    if UPLO.upper() not in ("L", "U"):
        raise RuntimeError(f"linalg.eigh: UPLO must be 'L' or 'U', not {UPLO!r}.")
    return all_written(out, Eigen(*_eigh(input, triangle=UPLO.upper())))


def eigvalsh(input: Tensor, UPLO: str = "L", *, out: Tensor | None = None) -> Tensor:
    """The eigenvalues of symmetric matrices, in ascending order."""
    return written(out, eigh(input, UPLO).eigenvalues)


def _svd_layouts(a: Layout, *, full: bool) -> tuple[Layout, ...]:
    (rows, columns), rank = a.shape[-2:], min(a.shape[-2:])
    return per_matrix(
        a, (rows, rows if full else rank), (rank,), (columns if full else rank, columns)
    )


@library(_svd_layouts)
@explaining(_DIVERGED)
def _svd(a: np.ndarray, *, full: bool) -> Any:
    if not np.isfinite(a).all():  # LAPACK may never return from these
        raise np.linalg.LinAlgError
    return np.linalg.svd(a, full)


@_svd.define_vjp
def _svd_vjp(grads: Tensors, outs: Tensors) -> Tensor:
    values, rank = outs[1], outs[1].shape[-1]
    u, for_u, v, for_v = (x[..., :rank] for x in (outs[0], grads[0], outs[2].mT, grads[2].mT))
    row, column = values.unsqueeze(-2), values.unsqueeze(-1)

    def turning(basis: Tensor, grad: Tensor) -> Tensor:
        return _over_gaps(basis.mT @ grad - grad.mT @ basis, values * values)

    def leaving(basis: Tensor, grad: Tensor) -> Tensor:
        scaled = grad / where((grad == 0) & (row == 0), 1, row)
        return scaled - basis @ (basis.mT @ scaled)

    inner = turning(u, for_u) * row + column * turning(v, for_v) + grads[1].diag_embed()
    found = u @ inner @ v.mT
    if u.shape[-2] > rank:
        return found + leaving(u, for_u) @ v.mT
    return found + u @ leaving(v, for_v).mT if v.shape[-2] > rank else found


class SVD(NamedTuple):
    """Left singular vectors as columns, singular values in descending order, right ones as rows."""

    U: Tensor
    S: Tensor
    Vh: Tensor


@public
@casting(raised)
def svd(A: Tensor, full_matrices: bool = True, *, driver: None = None, out: Outs = None) -> SVD:
    """Each matrix as `U @ diag(S) @ Vh`. With `full_matrices`, U and Vh are square."""
    check_matrices("svd", A)
    if driver is not None:
        raise RuntimeError(f"linalg.svd: there is no choice of driver on the CPU, got {driver!r}.")
    return all_written(out, SVD(*_svd(A, full=bool(full_matrices))))


def svdvals(A: Tensor, *, driver: None = None, out: Tensor | None = None) -> Tensor:
    """The singular values of each matrix, in descending order."""
    return written(out, svd(A, False, driver=driver).S)


def _significant(a: Tensor, values: Tensor, atol: Operand | None, rtol: Operand | None) -> Tensor:
    """Which singular values count as nonzero."""
    if not values.shape[-1]:
        return values.bool()
    floor = values.new_zeros(values.shape[:-1]) + (0 if atol is None else atol)
    if rtol is None:
        rtol = (floor <= 0).to(a.dtype) * (dtypes.finfo(a.dtype).eps * max(a.shape[-2:]))
    return values > (values.amax(-1) * rtol).maximum(floor).unsqueeze(-1)


def _symmetric(a: Tensor, hermitian: bool) -> Tensor:
    """A `hermitian` matrix is read from its lower triangle, but has the gradient of a full one."""
    return a + (a.tril() + a.tril(-1).mT - a).detach() if hermitian else a


@library(lambda a, u, inverted, vh: per_matrix(a, a.shape[-2:][::-1])[0])
def _pinv(a: np.ndarray, u: np.ndarray, inverted: np.ndarray, vh: np.ndarray) -> Any:
    return (((u * inverted[..., None, :]) @ vh).swapaxes(-2, -1),)


@_pinv.define_vjp
def _pinv_vjp(grad: Tensor, a: Tensor, out: Tensor) -> Tensor:
    """Unlike the way through `svd`, this holds where singular values repeat."""
    left, right = grad @ a @ out - grad, out @ a @ grad - grad
    return -(out @ grad.mT @ out).mT - (out @ out.mT @ left).mT - (right @ out.mT @ out).mT


@public
@casting(raised)
def pinv(
    input: Tensor,
    rcond: Operand | None = None,
    hermitian: bool = False,
    *,
    atol: Operand | None = None,
    rtol: Operand | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The pseudoinverse. Singular values up to `atol`, or `rtol` of the largest, count as zero."""
    check_matrices("pinv", input, square=hermitian)
    if rcond is not None and rtol is not None:
        raise TypeError("linalg.pinv: takes either rcond or rtol, but got both.")
    a = _symmetric(input, hermitian)
    u, values, vh = svd(a.detach(), False)
    kept = _significant(a, values, atol, rtol if rcond is None else rcond)
    return _pinv.into(out, a, u, where(kept, values.reciprocal(), 0), vh)


@public
@casting(raised)
def matrix_rank(
    input: Tensor,
    tol: Operand | None = None,
    hermitian: bool = False,
    *,
    atol: Operand | None = None,
    rtol: Operand | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """How many singular values lie above both `atol`, and `rtol` of the largest."""
    check_matrices("matrix_rank", input, square=hermitian)
    if tol is not None and atol is not None:
        raise TypeError("linalg.matrix_rank: takes either tol or atol, but got both.")
    values = svdvals(_symmetric(input.detach(), hermitian))
    return _significant(input, values, atol if tol is None else tol, rtol).sum(-1, out=out)
