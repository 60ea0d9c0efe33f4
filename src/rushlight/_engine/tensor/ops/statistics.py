"""Spread, counts, and sums that leave out NaN."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from ...core import dtypes
from ...core.dtypes import dtype as DType
from ...core.errors import DTypeError, ShapeError
from ...core.shapes import Ints
from ..autocast import on_gpu, unchanged
from ..dispatch import composite
from ..tensor import Tensor, tensor_methods
from .arguments import Dims, Outs, all_written, public, require_floating, widened
from .checks import checked
from .comparison import where
from .forms import written
from .reductions import count_of, kept_shape, reduced_dims

__all__ = [
    "aminmax", "corrcoef", "count_nonzero", "cov", "nanmean", "nansum", "std", "std_mean", "var",
    "var_mean",
]  # fmt: skip


def _freedom(x: Tensor, dims: Ints, correction: float) -> float:
    return max(count_of(x, dims) - correction, 0)


@composite
def _var(x: Tensor, *, dims: Ints, keepdim: bool, correction: float, root: bool) -> Tensor:
    require_floating("std" if root else "var", x)
    wide = x.to(dtypes.float64)  # a rounded mean would add to the spread
    centred = wide - wide.mean(dims, True)
    variance = (centred * centred).sum(dims, keepdim) / _freedom(x, dims, correction)
    return (variance.sqrt() if root else variance).to(x.dtype)


@_var.define_vjp
def _var_vjp(
    grad: Tensor, x: Tensor, out: Tensor, dims: Ints, correction: float, root: bool
) -> Tensor:
    grad, x = widened(grad), widened(x)
    scale = where(out == 0, 0, grad / where(out == 0, 1, out)) if root else 2 * grad
    scale = scale.reshape(kept_shape(x.shape, dims)) / _freedom(x, dims, correction)
    return scale * (x - x.mean(dims, True))


def _spread(name: str, doc: str) -> Callable[..., Any]:
    def function(
        input: Tensor,
        dim: Dims = None,
        unbiased: bool | None = None,
        keepdim: bool = False,
        *,
        correction: float | None = None,
        out: Tensor | None = None,
    ) -> Any:
        if isinstance(dim, bool):
            dim, unbiased = None, dim
        if correction is None:
            correction = 1 if unbiased is None else int(unbiased)
        elif unbiased is not None:
            raise TypeError(f"{name}: takes either unbiased or correction, but got both.")
        dims, root = reduced_dims(input, dim), name.startswith("std")
        found = _var.into(out, input, dims=dims, keepdim=keepdim, correction=correction, root=root)
        return (found, input.mean(dims, keepdim)) if name.endswith("mean") else found

    function.__name__, function.__qualname__, function.__doc__ = name, name, doc
    return public(function)


var = _spread("var", "The variance along `dim`, or of all: squares over `count - correction`.")
std = _spread("std", "The square root of `var`.")
var_mean = _spread("var_mean", "`var` and `mean`.")
std_mean = _spread("std_mean", "`std` and `mean`.")


@public
@on_gpu(unchanged)
def nansum(
    input: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The sum of the elements that are not NaN."""
    return input.masked_fill(input.isnan(), 0).sum(dim, keepdim, dtype=dtype, out=out)


@public
def nanmean(
    input: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The mean of the elements that are not NaN."""
    require_floating("nanmean", input)
    of = dtype or input.dtype
    total = nansum(input, dim, keepdim, dtype=dtypes.arithmetic(of))
    return written(out, (total / (~input.isnan()).sum(dim, keepdim)).to(of))


@public
def count_nonzero(input: Tensor, dim: Dims = None) -> Tensor:
    """How many elements along `dim`, or of all, are not zero."""
    return (input != 0).sum(dim)


class Extremes(NamedTuple):
    """The smallest and the largest elements."""

    min: Tensor
    max: Tensor


@public
def aminmax(
    input: Tensor, *, dim: int | None = None, keepdim: bool = False, out: Outs = None
) -> Extremes:
    """`amin` and `amax`."""
    return all_written(out, Extremes(input.amin(dim, keepdim), input.amax(dim, keepdim)))


@public
def cov(
    input: Tensor,
    *,
    correction: int = 1,
    fweights: Tensor | None = None,
    aweights: Tensor | None = None,
) -> Tensor:
    """The covariances of the rows. Each column may have a frequency and a weight."""
    rows = input.reshape(1, -1) if input.ndim < 2 else input
    given = [each for each in (fweights, aweights) if each is not None]
    if rows.ndim > 2 or any(each.shape != rows.shape[1:] for each in given):
        raise ShapeError(f"cov: needs a matrix and a weight per column, but got {input._layout}.")
    if fweights is not None and fweights.is_floating_point():
        raise DTypeError(f"cov: fweights must be integers, but are {fweights.dtype}.")
    weights = rows.new_ones(rows.shape[1])
    for each in given:
        weights = weights * checked(each, each >= 0, "cov: weights must not be negative.")
    total = weights.sum()
    centred = rows - (rows * weights).sum(1, True) / total
    lost = 1 if aweights is None else (weights * aweights).sum() / total
    return (centred @ (centred * weights).T / (total - correction * lost).clamp_min(0)).squeeze()


@public
def corrcoef(input: Tensor) -> Tensor:
    """The correlation coefficients of the rows."""
    covariances = cov(input)
    if not covariances.ndim:
        return covariances / covariances
    deviations = covariances.diagonal().sqrt()
    return (covariances / deviations.unsqueeze(1) / deviations).clamp(-1, 1)


@tensor_methods
class StatisticsMethods:
    var, std, nansum, nanmean = var, std, nansum, nanmean
    count_nonzero, aminmax, cov, corrcoef = count_nonzero, aminmax, cov, corrcoef
