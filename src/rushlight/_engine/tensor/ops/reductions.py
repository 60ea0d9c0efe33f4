"""Sums, products and truth over dimensions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ...core import dtypes, shapes
from ...core.dtypes import dtype as DType
from ...core.errors import DTypeError, ShapeError
from ...core.layout import Layout, dense
from ...core.shapes import Ints
from ...kernels.expressions import View, load
from ...kernels.steps import Combine, Loop, Step, Store
from ..autocast import casting, raised
from ..dispatch import Primitive, composite
from ..exchange import as_dtype
from ..tensor import Tensor, tensor_methods
from .arguments import Dims, public, total_type
from .comparison import where
from .forms import written

__all__ = ["all", "any", "mean", "prod", "sum"]


def kept_shape(shape: Sequence[int], dims: Ints) -> Ints:
    return tuple([1 if dim in dims else extent for dim, extent in enumerate(shape)])


class Reduce(Primitive):
    """Combines the elements along `dims`, as values of `dtype`."""

    def __init__(self, name: str, combine: Combine) -> None:
        super().__init__(name)
        self.combine = combine

    def infer(self, x: Layout, *, dims: Ints, keepdim: bool, dtype: DType) -> Layout:
        needs_elements = self.combine in (Combine.MAX, Combine.MIN) and dtype is not dtypes.bool_
        if needs_elements and 0 in [x.shape[dim] for dim in dims]:
            error = ShapeError if len(dims) == x.ndim else IndexError
            raise error(f"{self.name}: a {x} tensor has no elements along dimensions {dims}.")
        left = [dim for dim in range(x.ndim) if keepdim or dim not in dims]
        shape = [kept_shape(x.shape, dims)[dim] for dim in left]
        stored = tuple([left.index(dim) for dim in x.physical_order if dim in left])
        return dense(dtype, shape, physical_order=stored if x.permuted else None)

    def lower(self, out: View, x: View, *, dims: Ints, keepdim: bool, dtype: DType) -> list[Step]:
        if 0 in x.shape:
            return [Loop.copying(out, View.number(self.combine.identity(dtype), dtype))]
        left = [dim for dim in range(len(x.shape)) if keepdim or dim not in dims]
        order = tuple([left.index(d) for d in shapes.memory_order(x.shape, x.strides) if d in left])
        if not shapes.follows_order(out.shape, out.strides, order):
            # Far fewer results than terms have to be rearranged.
            results = View.temporary(dtype, out.shape, order)
            steps = self.lower(results, x, dims=dims, keepdim=keepdim, dtype=dtype)
            return [*steps, Loop.copying(out, results)]
        remaining = iter(out.strides)
        strides = [
            next(remaining) if keepdim or dim not in dims else 0 for dim in range(len(x.shape))
        ]
        target = out._replace(shape=kept_shape(x.shape, dims), strides=tuple(strides)).expanded(
            x.shape
        )
        combine = self.combine if math.prod(x.shape) > math.prod(out.shape) else None
        return [Loop([Store(target, load(x).to(dtype), combine)])]

    def batch(self, x: Tensor, *, dims: Ints, **settings: Any) -> Tensor:
        return self(x, dims=tuple([dim + 1 for dim in dims]), **settings)


_sum, _prod = Reduce("sum", Combine.SUM), Reduce("prod", Combine.PRODUCT)


def spread(reduced: Tensor, x: Tensor, dims: Ints) -> Tensor:
    """A reduction's result or its gradient, repeated to the shape of what was reduced."""
    return reduced.reshape(kept_shape(x.shape, dims)).expand(x.shape)


_sum.define_vjp(lambda grad, x, dims: spread(grad, x, dims))


@_prod.define_vjp
def _prod_vjp(grad: Tensor, x: Tensor, dims: Ints) -> Tensor:
    # The product of the others, without dividing by zero. Zeros stay in it as factors of their
    # own, which keeps the second derivative right.
    is_zero = x == 0
    factors, zeros = where(is_zero, 1, x), where(is_zero, x, 0)
    other_zeros = sum(is_zero, dims, True) - is_zero.long()
    zero_factor = where(
        other_zeros == 0, 1, where(other_zeros == 1, sum(zeros, dims, True) - zeros, 0)
    )
    product = _prod(factors, dims=dims, keepdim=True, dtype=grad.dtype)
    return spread(grad, x, dims) * product / factors * zero_factor


def reduced_dims(x: Tensor, dim: Dims) -> Ints:
    """The dimensions that a `dim` argument names, in order. None and () name all."""
    ndim = x._layout.ndim
    if type(dim) is int and -ndim <= dim < ndim:
        return (dim % ndim,)
    chosen = () if dim is None else shapes.wrap_dims(dim, ndim)
    return tuple(sorted(chosen)) if chosen and ndim else tuple(range(ndim))


def _chosen(of: DType | None, out: Tensor | None) -> DType | None:
    return as_dtype(of) if of else None if out is None else out.dtype


@public
def sum(
    input: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The sum along `dim`, or of everything. Integers are summed as int64."""
    dims = reduced_dims(input, dim)
    return _sum.into(
        out, input, dims=dims, keepdim=keepdim, dtype=_chosen(dtype, out) or total_type(input)
    )


@public
@casting(raised)
def prod(
    input: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The product along `dim`, or of everything."""
    dims = reduced_dims(input, dim)
    return _prod.into(
        out, input, dims=dims, keepdim=keepdim, dtype=_chosen(dtype, out) or total_type(input)
    )


@composite
def _mean(x: Tensor, *, dims: Ints, keepdim: bool, dtype: DType) -> Tensor:
    if not dtype.is_floating_point:
        raise DTypeError(
            f"mean: needs floating-point elements, but got {dtype}. Use .float().mean()."
        )
    total = _sum(x, dims=dims, keepdim=keepdim, dtype=dtypes.arithmetic(dtype))
    return (total / count_of(x, dims)).to(dtype)


_mean.define_vjp(lambda grad, x, dims: spread(grad / count_of(x, dims), x, dims))


def count_of(x: Tensor, dims: Ints) -> int:
    return math.prod([x.shape[dim] for dim in dims])


@public
def mean(
    input: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The mean along `dim`, or of everything."""
    dims = reduced_dims(input, dim)
    return _mean.into(
        out, input, dims=dims, keepdim=keepdim, dtype=_chosen(dtype, out) or input.dtype
    )


def _logical(op: Reduce, x: Tensor, dim: Dims, keepdim: bool, out: Tensor | None) -> Tensor:
    dims = () if isinstance(dim, Sequence) and not dim else reduced_dims(x, dim)
    result = op(x, dims=dims, keepdim=keepdim, dtype=dtypes.bool_)
    return written(out, result.byte() if x.dtype is dtypes.uint8 else result)


_any, _all = Reduce("any", Combine.MAX), Reduce("all", Combine.MIN)


@public
def any(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, out: Tensor | None = None
) -> Tensor:
    """Whether any element along `dim`, or any at all, is nonzero."""
    return _logical(_any, input, dim, keepdim, out)


@public
def all(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, out: Tensor | None = None
) -> Tensor:
    """Whether all elements along `dim`, or all there are, are nonzero."""
    return _logical(_all, input, dim, keepdim, out)


def sum_to_size(input: Tensor, *sizes: int | Sequence[int]) -> Tensor:
    """Sum along the dimensions in which a tensor of the given shape would broadcast to this one."""
    shape = shapes.integers(sizes)
    if shape == input.shape:
        return input
    if shapes.broadcast("sum_to_size", shape, input.shape) != input.shape:
        raise ShapeError(f"sum_to_size: shape {shape} does not broadcast to {tuple(input.shape)}.")
    padded = (1,) * (input.ndim - len(shape)) + shape
    dims = tuple([dim for dim, extent in enumerate(padded) if extent != input.shape[dim]])
    return (
        _sum(input, dims=dims, keepdim=True, dtype=total_type(input)) if dims else input
    ).reshape(shape)


@tensor_methods
class ReductionMethods:
    sum, prod, mean, sum_to_size = sum, prod, mean, sum_to_size
    any, all = any, all
