"""The sizes of vectors and matrices, and the distances between vectors."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ....core import dtypes, shapes
from ....core.dtypes import dtype as DType
from ....core.errors import DTypeError, ShapeError
from ....core.shapes import Ints
from ...autocast import on_gpu, raised
from ...dispatch import composite
from ...tensor import Tensor
from ..arguments import Dims, public, require_floating, require_same_type, widened
from ..comparison import where
from ..forms import written
from ..reductions import count_of, kept_shape, reduced_dims
from .decompositions import svdvals

Order = float | str | None


@composite
def _vector_norm(x: Tensor, *, order: float, dims: Ints, keepdim: bool) -> Tensor:
    sizes = widened(x).abs()
    if not count_of(x, dims):
        if order < 0 or order == math.inf:
            raise ShapeError(f"A {x._layout} tensor has no {order} norm along dimensions {dims}.")
        return x.sum(dims, keepdim)
    if math.isinf(order):
        found = (sizes.amax if order > 0 else sizes.amin)(dims, keepdim)
    elif order == 0:
        found = (x != 0).sum(dims, keepdim)
    else:
        found = (sizes**order).sum(dims, keepdim) ** (1 / order)
    return found.to(x.dtype)


@_vector_norm.define_vjp
def _vector_norm_vjp(grad: Tensor, x: Tensor, out: Tensor, order: float, dims: Ints) -> Tensor:
    x, (grad, out) = (
        widened(x),
        (widened(y).reshape(kept_shape(x.shape, dims)) for y in (grad, out)),
    )
    if order in (0, 1):
        return grad * x.sign() * order
    if math.isinf(order):
        decides = (x.abs() == out) | x.isnan()
        return x.sign() * decides * (grad / decides.sum(dims, True))
    ratio = where(out == 0, 0, x / where(out == 0, 1, out))
    if order == 2:
        return grad * ratio
    return grad * ratio.sign() * where(ratio == 0, 1, ratio.abs()) ** (order - 1)


def _converted(name: str, x: Tensor, of: DType | None) -> Tensor:
    require_floating(name, x)
    if of is not None and dtypes.promote_types(x.dtype, of) is not of:
        raise DTypeError(f"{name}: {x.dtype} cannot be converted to {of} without loss.")
    return x.to(of)


@public
def vector_norm(
    x: Tensor,
    ord: float = 2,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """`(abs(x) ** ord).sum(dim) ** (1 / ord)`, or its limit for an `ord` of 0 or infinity."""
    if isinstance(ord, str):
        raise TypeError(f"linalg.vector_norm: ord must be a number, not {ord!r}.")
    x, dims = _converted("linalg.vector_norm", x, dtype), reduced_dims(x, dim)
    return _vector_norm.into(out, x, order=float(ord), dims=dims, keepdim=keepdim)


@public
@on_gpu(raised)
def matrix_norm(
    input: Tensor,
    ord: float | str = "fro",
    dim: Sequence[int] = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The norm of each matrix across `dim`: "fro", "nuc", or plus or minus 1, 2 or infinity."""
    x = _converted("linalg.matrix_norm", input, dtype)
    if x.ndim < 2 or len(dims := shapes.wrap_dims(dim, x.ndim)) != 2:
        raise ShapeError(f"linalg.matrix_norm: {x._layout} has no matrices across {dim}.")
    if ord == "fro":
        return vector_norm(x, 2, dims, keepdim, out=out)
    if ord not in ("nuc", 1, -1, 2, -2, math.inf, -math.inf):
        raise RuntimeError(f"linalg.matrix_norm: there is no norm of order {ord!r}.")
    x = x.movedim(dims, (-2, -1))
    sizes = svdvals(x) if ord in ("nuc", 2, -2) else x.abs().sum(-2 if ord in (1, -1) else -1)
    if isinstance(ord, str) or (ord > 0 and not sizes.shape[-1]):
        found = sizes.sum(-1)
    else:
        found = sizes.amax(-1) if ord > 0 else sizes.amin(-1)
    return written(out, found.reshape(kept_shape(input.shape, dims)) if keepdim else found)


@public
def norm(
    input: Tensor,
    ord: Order = None,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """`vector_norm` along one dimension, `matrix_norm` across two; by default the 2-norm of all."""
    dims = tuple(range(input.ndim)) if dim is None else shapes.integers((dim,))
    if len(dims) not in (1, 2) and (ord is not None or dim is not None):
        raise ShapeError(f"linalg.norm: needs one or two dimensions, but got {len(dims)}.")
    if isinstance(ord, str) or (ord is not None and len(dims) == 2):
        return matrix_norm(input, ord, dims, keepdim, dtype=dtype, out=out)
    return vector_norm(input, 2 if ord is None else ord, dims, keepdim, dtype=dtype, out=out)


@public
def flat_norm(
    input: Tensor,
    p: Order = "fro",
    dim: Dims = None,
    keepdim: bool = False,
    out: Tensor | None = None,
    dtype: DType | None = None,
) -> Tensor:
    """The `p`-norm of the elements along `dim`, or of all. Only "nuc" treats them as a matrix."""
    if isinstance(p, str) and p != "fro":
        return norm(input, p, dim, keepdim, dtype=dtype, out=out)
    order = 2 if p is None or isinstance(p, str) else p
    return vector_norm(input, order, dim, keepdim, dtype=dtype, out=out)


@public
@on_gpu(raised)
def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    """The `p`-norm of `input - other`."""
    return vector_norm(input - other, p)


@composite
def _largest_gap(gaps: Tensor) -> Tensor:
    return gaps.abs().amax(-1)


@_largest_gap.define_vjp
def _largest_gap_vjp(grad: Tensor, gaps: Tensor, out: Tensor) -> Tensor:
    """Unlike in a norm, each of several equal gaps gets the whole gradient."""
    return grad.unsqueeze(-1) * gaps.sign() * (gaps.abs() == out.unsqueeze(-1))


@composite
def _cdist(a: Tensor, b: Tensor, *, order: float, by_product: bool) -> Tensor:
    require_floating("cdist", a, b)
    require_same_type("cdist", a, b)
    if min(a.ndim, b.ndim) < 2 or a.shape[-1] != b.shape[-1]:
        raise ShapeError(f"cdist: needs rows of one length, but got {a._layout} and {b._layout}.")
    if by_product:  # its terms nearly cancel for close points, hence float64
        rows, columns = a.double(), b.double().mT
        squares = rows.square().sum(-1, True) + columns.square().sum(-2, True) - 2 * rows @ columns
        return where(squares <= 0, 0, where(squares <= 0, 1, squares).sqrt()).to(a.dtype)
    gaps = a.unsqueeze(-2) - b.unsqueeze(-3)
    if order == math.inf and a.shape[-1]:
        return _largest_gap(gaps)
    return vector_norm(gaps, order if a.shape[-1] else 1, -1)


_MODES = (
    "use_mm_for_euclid_dist_if_necessary",
    "use_mm_for_euclid_dist",
    "donot_use_mm_for_euclid_dist",
)


@public
def cdist(x1: Tensor, x2: Tensor, p: float = 2.0, compute_mode: str = _MODES[0]) -> Tensor:
    """The `p`-norm distance from each row of `x1` to each row of `x2`.

    For `p` 2 and more than 25 rows it comes from a matrix product, unless `compute_mode` objects.
    """
    if compute_mode not in _MODES:
        raise ValueError(f"cdist: compute_mode must be one of {_MODES}, not {compute_mode!r}.")
    if not p >= 0:
        raise RuntimeError(f"cdist: p must not be negative, but is {p}.")
    is_large = max(x1.shape[-2:-1] + x2.shape[-2:-1], default=0) > 25
    by_product = p == 2 and (is_large, True, False)[_MODES.index(compute_mode)]
    return _cdist(x1, x2, order=float(p), by_product=by_product)


@composite
def _renorm(x: Tensor, limit: Tensor, *, order: float, dim: int) -> Tensor:
    sizes = vector_norm(x, order, shapes.replaced(range(x.ndim), dim), True)
    return x * where(sizes > limit, limit / (sizes + 1e-7), 1)


@public
@on_gpu(raised)
def renorm(
    input: Tensor, p: float, dim: int, maxnorm: float, *, out: Tensor | None = None
) -> Tensor:
    """Scale down each entry along `dim` whose `p`-norm exceeds `maxnorm`."""
    if input.ndim < 2 or not p > 0 or not maxnorm >= 0:
        raise RuntimeError(
            f"renorm: needs 2 or more dimensions, p above 0 and maxnorm not below, but got "
            f"{input._layout}, {p} and {maxnorm}."
        )
    return _renorm.into(out, input, maxnorm, order=p, dim=shapes.wrap_dim(dim, input.ndim))
