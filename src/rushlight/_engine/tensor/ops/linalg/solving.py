"""Linear systems, inverses and determinants."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ....core import shapes
from ....core.errors import ShapeError
from ...autocast import casting, raised
from ...dispatch import composite
from ...tensor import Tensor
from ..arguments import Outs, all_written, public, require_same_type
from ..forms import written
from ..library import library, like_last
from ..products import scaled_addend
from .matrices import check_matrices, explaining, identity_like, per_matrix

_SINGULAR = "the matrix is singular, so it has no inverse."


@library(like_last)
@explaining(_SINGULAR)
def _inv(a: np.ndarray) -> tuple[np.ndarray]:
    return (np.linalg.inv(a),)


@library(like_last)
@explaining(_SINGULAR)
def _solve(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray]:
    return (np.linalg.solve(a, b),)


_inv.define_vjp(lambda grad, out: -out.mT @ grad @ out.mT)


@_solve.define_vjp
def _solve_vjp(grad: Tensor, a: Tensor, out: Tensor) -> Sequence[Tensor]:
    for_b = _solve(a.mT, grad)
    return -for_b @ out.mT, for_b


@public
@casting(raised)
def inv(A: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse of each matrix."""
    check_matrices("inv", A, square=True)
    return _inv.into(out, A)


def _system(name: str, a: Tensor, b: Tensor, left: bool) -> tuple[Tensor, Tensor]:
    """The operands with one batch shape, and transposed if the unknown stands on the left."""
    check_matrices(name, a, square=True)
    require_same_type(f"linalg.{name}", a, b)
    if b.ndim < 2 or b.shape[-2 if left else -1] != a.shape[-1]:
        equation = "AX = B" if left else "XA = B"
        raise ShapeError(f"linalg.{name}: {a._layout} and {b._layout} do not fit in {equation}.")
    batch = shapes.broadcast(f"linalg.{name}", a.shape[:-2], b.shape[:-2])
    a, b = a.expand(*batch, -1, -1), b.expand(*batch, -1, -1)
    return (a, b) if left else (a.mT, b.mT)


@public
@casting(raised)
def solve(A: Tensor, B: Tensor, *, left: bool = True, out: Tensor | None = None) -> Tensor:
    """The X for which `A @ X` is `B`, or unless `left`, `X @ A`. `B` may hold vectors."""
    vectors = B.ndim == 1 or B.shape == A.shape[:-1]
    found = _solve(*_system("solve", A, B.unsqueeze(-1) if vectors else B, left))
    found = found if left else found.mT
    return written(out, found.squeeze(-1) if vectors else found)


def _substitute(a: np.ndarray, x: np.ndarray, unit: bool) -> None:
    """Turn `x` into the solution for a lower triangle. Halving puts the work into products."""
    half = a.shape[-1] // 2
    if half:
        _substitute(a[..., :half, :half], x[..., :half, :], unit)
        x[..., half:, :] -= a[..., half:, :half] @ x[..., :half, :]
        _substitute(a[..., half:, half:], x[..., half:, :], unit)
    elif not unit:
        x /= a if a.shape[-1] else 1


@library(like_last)
def _solve_triangular(a: np.ndarray, b: np.ndarray, *, upper: bool, unit: bool) -> Any:
    order = slice(None, None, -1 if upper else 1)
    x = b[..., order, :].copy()
    _substitute(np.ascontiguousarray(a[..., order, order]), x, unit)
    return (x[..., order, :],)


@_solve_triangular.define_vjp
def _triangular_vjp(grad: Tensor, a: Tensor, out: Tensor, upper: bool, unit: bool) -> Any:
    for_b = _solve_triangular(a.mT, grad, upper=not upper, unit=unit)
    for_a = -for_b @ out.mT
    return for_a.triu(int(unit)) if upper else for_a.tril(-int(unit)), for_b


@public
def solve_triangular(
    A: Tensor,
    B: Tensor,
    *,
    upper: bool,
    left: bool = True,
    unitriangular: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """`solve`, reading one triangle of `A`. If `unitriangular`, its diagonal counts as ones."""
    system = _system("solve_triangular", A, B, left)
    found = _solve_triangular(*system, upper=upper == left, unit=unitriangular)
    return written(out, found if left else found.mT)


@composite
def _cholesky_solve(lower: Tensor, b: Tensor) -> Tensor:
    return solve_triangular(lower.mT, solve_triangular(lower, b, upper=False), upper=True)


@_cholesky_solve.define_vjp
def _cholesky_solve_vjp(grad: Tensor, lower: Tensor, out: Tensor) -> Sequence[Tensor]:
    for_b = _cholesky_solve(lower, grad)
    return -(for_b @ out.mT + out @ for_b.mT) @ lower, for_b


@public
@casting(raised)
def cholesky_solve(
    input: Tensor, input2: Tensor, upper: bool = False, *, out: Tensor | None = None
) -> Tensor:
    """`solve` for right-hand sides `input`, given the matrix's Cholesky factor."""
    system = _system("cholesky_solve", input2.mT if upper else input2, input, left=True)
    return _cholesky_solve.into(out, *system)


@public
@casting(raised)
def cholesky_inverse(input: Tensor, upper: bool = False, *, out: Tensor | None = None) -> Tensor:
    """The inverse of a matrix, given its Cholesky factor."""
    return cholesky_solve(identity_like(input), input, upper, out=out)


@library(lambda a: per_matrix(a, ())[0])
def _det(a: np.ndarray) -> tuple[np.ndarray]:
    return (np.linalg.det(a),)


@library(like_last)
def _cofactors(a: np.ndarray) -> tuple[np.ndarray]:
    """The determinant's derivative, which a singular matrix has too."""
    finite = np.isfinite(a).all((-2, -1), keepdims=True)
    u, values, vh = np.linalg.svd(np.where(finite, a, 0).astype(np.float64))
    others = np.where(np.eye(a.shape[-1], dtype=bool), 1, values[..., None, :]).prod(-1)
    signed = others * np.sign(np.linalg.det(u @ vh))[..., None]
    return (np.where(finite, (u * signed[..., None, :]) @ vh, np.nan),)


@_cofactors.define_vjp
def _cofactors_vjp(grad: Tensor, a: Tensor, out: Tensor) -> Tensor:
    inverse = _inv(a).mT
    return (grad * out).sum((-2, -1), True) * inverse - out @ grad.mT @ inverse


_det.define_vjp(lambda grad, a: grad[..., None, None] * _cofactors(a))


@public
def det(A: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The determinant of each matrix."""
    check_matrices("det", A, square=True)
    return _det.into(out, A)


@library(lambda a: per_matrix(a, (), ()))
def _slogdet(a: np.ndarray) -> Any:
    return np.linalg.slogdet(a)


@_slogdet.define_vjp
def _slogdet_vjp(grads: Sequence[Tensor], a: Tensor, outs: Sequence[Tensor]) -> Tensor:
    singular = (outs[0] == 0)[..., None, None]
    inverse = _inv(a.where(~singular, identity_like(a))).masked_fill(singular, np.nan)
    return grads[1][..., None, None] * inverse.mT


class SignedLog(NamedTuple):
    """A determinant's sign, and the logarithm of its size."""

    sign: Tensor
    logabsdet: Tensor


@public
def slogdet(A: Tensor, *, out: Outs = None) -> SignedLog:
    """The determinant of each matrix, in a form that does not overflow."""
    check_matrices("slogdet", A, square=True)
    return all_written(out, SignedLog(*_slogdet(A)))


@public
def logdet(input: Tensor) -> Tensor:
    """The logarithm of each determinant; NaN if that is negative."""
    sign, size = slogdet(input)
    return size.masked_fill(sign < 0, np.nan)


@public
def matrix_power(input: Tensor, n: int, *, out: Tensor | None = None) -> Tensor:
    """The product of `n` copies of each matrix, or of its inverse if `n` is negative."""
    if input.ndim < 2 or input.shape[-1] != input.shape[-2]:
        raise ShapeError(f"linalg.matrix_power: needs square matrices, but got {input._layout}.")
    if not operator.index(n):
        return written(out, scaled_addend(input, 0) + identity_like(input))
    result = base = inv(input) if n < 0 else input.clone()
    for digit in f"{abs(n):b}"[1:]:
        result = result @ result @ base if digit == "1" else result @ result
    return written(out, result)
