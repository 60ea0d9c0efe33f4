"""Running sums, products and extremes along a dimension, and the differences that undo a sum."""

from __future__ import annotations

import numpy as np

from ...core import dtypes, shapes
from ...core.dtypes import dtype as DType
from ...core.errors import ShapeError
from ...core.layout import layout
from ...kernels.steps import Combine
from ..dispatch import Primitive
from ..tensor import Tensor, tensor_methods
from .along_rows import Scan
from .arguments import (
    Outs,
    all_written,
    at_least_vector,
    from_end,
    public,
    require_floating,
    total_type,
    widened,
)
from .comparison import where
from .extremes import Located
from .forms import in_place, written
from .joining import cat
from .library import library, like_last

__all__ = ["cummax", "cummin", "cumprod", "cumsum", "diff", "logcumsumexp"]


_cumsum, _cumprod = Scan("cumsum", Combine.SUM), Scan("cumprod", Combine.PRODUCT)


@library(like_last)
def _logcumsumexp(x: np.ndarray, *, dim: int) -> tuple[np.ndarray]:
    return (np.logaddexp.accumulate(x, dim, np.float64),)


_cumsum.define_vjp(lambda grad, dim, backwards: _cumsum(grad, dim=dim, backwards=not backwards))


def _from_the_end(terms: Tensor, factors: Tensor, dim: int) -> Tensor:
    """Solve `total[i] = terms[i] + factors[i + 1] * total[i + 1]`, by doubling the reach.

    It divides by nothing, so it and its derivatives hold where a factor is zero.
    """
    count, reach = terms.shape[dim], 1

    def ahead(x: Tensor, by: int) -> Tensor:
        end = x.new_zeros(shapes.replaced(x.shape, dim % x.ndim, by))
        return cat([x.narrow(dim, by, count - by), end], dim)

    factors = ahead(factors, min(count, 1))
    while reach < count:
        terms, factors = terms + factors * ahead(terms, reach), factors * ahead(factors, reach)
        reach *= 2
    return terms


@_cumprod.define_vjp
def _cumprod_vjp(grad: Tensor, x: Tensor, out: Tensor, dim: int) -> Tensor:
    before = where(x._positions(dim) == 0, 1, out.roll(1, dim))
    return before * _from_the_end(grad.double(), x.double(), dim)


@_logcumsumexp.define_vjp
def _logcumsumexp_vjp(grad: Tensor, x: Tensor, out: Tensor, dim: int) -> Tensor:
    x, out = widened(x), widened(out)
    shrinking = where(x._positions(dim) == 0, 0, out.roll(1, dim) - out).exp()
    return (x - out).exp() * _from_the_end(widened(grad), shrinking, dim)


def _scanned(op: Primitive, x: Tensor, dim: int, of: DType | None, out: Tensor | None) -> Tensor:
    of = of or (total_type(x) if out is None else out.dtype)
    x = x if of is x._layout.dtype else x.to(of)
    if x.ndim:
        return op.into(out, x, dim=from_end(x, dim))
    return written(out, op(x.reshape(1).clone(), dim=from_end(x, dim)).reshape(()))


@public
def cumsum(
    input: Tensor, dim: int, *, dtype: DType | None = None, out: Tensor | None = None
) -> Tensor:
    """The running sum along `dim`. Integers are summed as int64."""
    return _scanned(_cumsum, input, dim, dtype, out)


@public
def cumprod(
    input: Tensor, dim: int, *, dtype: DType | None = None, out: Tensor | None = None
) -> Tensor:
    """The running product along `dim`."""
    return _scanned(_cumprod, input, dim, dtype, out)


@public
def logcumsumexp(input: Tensor, dim: int, *, out: Tensor | None = None) -> Tensor:
    """The running `logsumexp` along `dim`."""
    require_floating("logcumsumexp", input)
    return _scanned(_logcumsumexp, input, dim, None, out)


@library(lambda x, **_: layout(dtypes.int64, x.shape))
def _last_record(x: np.ndarray, *, dim: int, step: np.ufunc) -> tuple[np.ndarray]:
    x = np.moveaxis(x, dim, -1)
    sets_record = (x == step.accumulate(x, -1)) | (x != x)
    return (np.moveaxis(np.maximum.accumulate(sets_record * np.arange(x.shape[-1]), -1), -1, dim),)


def _records(x: Tensor, dim: int, step: np.ufunc) -> Located:
    values = widened(at_least_vector(x.detach()))
    indices = _last_record(values, dim=from_end(x, dim), step=step).reshape(x.shape)
    return Located(x.gather(dim, indices), indices)


@public
def cummax(input: Tensor, dim: int, *, out: Outs = None) -> Located:
    """The largest element so far along `dim`, and where it last occurred."""
    return all_written(out, _records(input, dim, np.maximum))


@public
def cummin(input: Tensor, dim: int, *, out: Outs = None) -> Located:
    """The smallest element so far along `dim`, and where it last occurred."""
    return all_written(out, _records(input, dim, np.minimum))


@public
def diff(
    input: Tensor,
    n: int = 1,
    dim: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Each element less the one before it along `dim`, `n` times over."""
    if n < 0 or not input.ndim:
        raise ShapeError(f"diff: a {input._layout} tensor has no differences of order {n}.")
    x = cat([each for each in (prepend, input, append) if each is not None] if n else [input], dim)
    for _ in range(min(n, x.shape[dim])):
        later, earlier = (x.narrow(dim, start, x.shape[dim] - 1) for start in (1, 0))
        x = later ^ earlier if x.dtype is dtypes.bool_ else later - earlier
    return written(out, x)


@tensor_methods
class ScanMethods:
    cumsum, cumsum_, cumprod, cumprod_ = cumsum, in_place(cumsum), cumprod, in_place(cumprod)
    cummax, cummin, logcumsumexp, diff = cummax, cummin, logcumsumexp, diff
