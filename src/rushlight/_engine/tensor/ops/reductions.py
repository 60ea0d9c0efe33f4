"""Sums, products and extremes over dimensions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, overload

from ...core import dtypes, shapes
from ...core.dtypes import dtype as DType
from ...core.errors import DTypeError, ShapeError
from ...core.layout import Layout, dense
from ...core.shapes import Ints
from ...kernels.expressions import View, load
from ...kernels.steps import Combine, Loop, Step, Store
from ..dispatch import Primitive, composite
from ..tensor import Tensor, tensor_methods
from .comparison import maximum, minimum, where
from .forms import written

__all__ = ["all", "amax", "amin", "any", "argmax", "argmin", "max", "mean", "min", "prod", "sum"]

Dims = int | Sequence[int] | None


def kept_shape(shape: Sequence[int], dims: Ints) -> Ints:
    return tuple([1 if dim in dims else extent for dim, extent in enumerate(shape)])


class _Reduce(Primitive):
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


_sum, _prod = _Reduce("sum", Combine.SUM), _Reduce("prod", Combine.PRODUCT)
_amax, _amin = _Reduce("amax", Combine.MAX), _Reduce("amin", Combine.MIN)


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


def _extreme_vjp(grad: Tensor, x: Tensor, out: Tensor, dims: Ints) -> Tensor:
    is_extreme = (x == spread(out, x, dims)) | (x != x)
    return where(
        is_extreme, grad.reshape(kept_shape(x.shape, dims)) / sum(is_extreme, dims, True), 0
    )


_amax.define_vjp(_extreme_vjp)
_amin.define_vjp(_extreme_vjp)


def reduced_dims(x: Tensor, dim: Dims, axis: Dims = None) -> Ints:
    """The dimensions that a `dim` argument names, in order. None and () name all."""
    if not isinstance(x, Tensor):
        raise TypeError(f"A reduction needs a Tensor, but got {type(x).__name__}.")
    dim, ndim = axis if dim is None else dim, x._layout.ndim
    chosen = () if dim is None else shapes.wrap_dims(dim, ndim)
    return tuple(sorted(chosen)) if chosen and ndim else tuple(range(ndim))


def _widened(x: Tensor) -> DType:
    return x.dtype if x.dtype.is_floating_point else dtypes.int64


def sum(
    input: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
    axis: Dims = None,
    keepdims: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """The sum along `dim`, or of everything. Integers are summed as int64."""
    dims = reduced_dims(input, dim, axis)
    return _sum.into(
        out, input, dims=dims, keepdim=keepdim or keepdims, dtype=dtype or _widened(input)
    )


def prod(
    input: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
    axis: Dims = None,
    keepdims: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """The product along `dim`, or of everything."""
    dims = reduced_dims(input, dim, axis)
    return _prod.into(
        out, input, dims=dims, keepdim=keepdim or keepdims, dtype=dtype or _widened(input)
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


def mean(
    input: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
    axis: Dims = None,
    keepdims: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """The mean along `dim`, or of everything."""
    dims = reduced_dims(input, dim, axis)
    return _mean.into(
        out, input, dims=dims, keepdim=keepdim or keepdims, dtype=dtype or input.dtype
    )


def _extreme(op: _Reduce, name: str, doc: str, of: DType | None = None) -> Any:
    def function(
        input: Tensor,
        dim: Dims = None,
        keepdim: bool = False,
        *,
        axis: Dims = None,
        keepdims: bool = False,
        out: Tensor | None = None,
    ) -> Tensor:
        dims = reduced_dims(input, dim, axis)
        result = op(input, dims=dims, keepdim=keepdim or keepdims, dtype=of or input.dtype)
        return written(out, result.byte() if input.dtype is dtypes.uint8 else result)

    function.__name__, function.__qualname__, function.__doc__ = name, name, doc
    return function


amax = _extreme(_amax, "amax", "The largest element along `dim`, or of all.")
amin = _extreme(_amin, "amin", "The smallest element along `dim`, or of all.")
any = _extreme(
    _amax, "any", "Whether any element along `dim`, or any at all, is nonzero.", dtypes.bool_
)
all = _extreme(
    _amin, "all", "Whether all elements along `dim`, or all there are, are nonzero.", dtypes.bool_
)


@composite
def _locate(x: Tensor, *, dim: int, keepdim: bool, largest: bool) -> tuple[Tensor, Tensor]:
    if not x.shape[dim]:
        raise IndexError(
            f"A {x._layout} tensor has no extreme along dimension {dim}, which is empty."
        )
    extreme = (amax if largest else amin)(x, dim, True)
    first = amin(where((x == extreme) | (x != x), x._positions(dim), x.shape[dim]), dim, keepdim)
    return extreme if keepdim else extreme.squeeze(dim), first


@_locate.define_vjp
def _locate_vjp(grad: Tensor, x: Tensor, extras: Sequence[Tensor], dim: int) -> Tensor:
    return where(x._positions(dim) == spread(extras[0], x, (dim,)), spread(grad, x, (dim,)), 0)


class Located(NamedTuple):
    """Values, and where along a dimension they were found."""

    values: Tensor
    indices: Tensor


def _located(x: Tensor, dim: int, keepdim: bool, largest: bool) -> Located:
    dim = shapes.wrap_dim(dim, x.ndim)
    if not x.ndim:
        x, keepdim = x.reshape(1), False
    return Located(*_locate(x, dim=dim, keepdim=keepdim, largest=largest))


def _index_of_extreme(x: Tensor, dim: int | None, keepdim: bool, largest: bool) -> Tensor:
    if dim is not None:
        return _located(x.detach(), dim, keepdim, largest).indices
    index = _located(x.detach().reshape(-1), 0, False, largest).indices
    return index.reshape([1] * x.ndim) if keepdim else index


def argmax(
    input: Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    axis: int | None = None,
    keepdims: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """The index of the first largest element along `dim`, or in the flattened tensor."""
    return written(
        out, _index_of_extreme(input, axis if dim is None else dim, keepdim or keepdims, True)
    )


def argmin(
    input: Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    axis: int | None = None,
    keepdims: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """The index of the first smallest element along `dim`, or in the flattened tensor."""
    return written(
        out, _index_of_extreme(input, axis if dim is None else dim, keepdim or keepdims, False)
    )


def _max_or_min(
    largest: bool,
    input: Tensor,
    dim: Any = None,
    keepdim: bool = False,
    *,
    other: Tensor | None = None,
    axis: int | None = None,
    keepdims: bool = False,
    out: Any = None,
) -> Any:
    dim = axis if dim is None else dim
    if isinstance(dim, Tensor) or other is not None:
        return (maximum if largest else minimum)(input, dim if other is None else other, out=out)
    if dim is None:
        return (amax if largest else amin)(input, out=out)
    found = _located(input, dim, keepdim or keepdims, largest)
    return found if out is None else Located(*map(written, out, found))


@overload
def max(input: Tensor, other: Tensor = ..., *, out: Tensor | None = None) -> Tensor: ...
@overload
def max(
    input: Tensor, dim: int, keepdim: bool = False, *, out: Sequence[Tensor] | None = None
) -> Located: ...
def max(input: Tensor, *args: Any, **kwargs: Any) -> Any:
    """The largest element; with `dim`, the largest along it and their indices; or `maximum`."""
    return _max_or_min(True, input, *args, **kwargs)


@overload
def min(input: Tensor, other: Tensor = ..., *, out: Tensor | None = None) -> Tensor: ...
@overload
def min(
    input: Tensor, dim: int, keepdim: bool = False, *, out: Sequence[Tensor] | None = None
) -> Located: ...
def min(input: Tensor, *args: Any, **kwargs: Any) -> Any:
    """The smallest element; with `dim`, the smallest along it and their indices; or `minimum`."""
    return _max_or_min(False, input, *args, **kwargs)


def sum_to_size(input: Tensor, *sizes: int | Sequence[int]) -> Tensor:
    """Sum along the dimensions in which a tensor of the given shape would broadcast to this one."""
    shape = shapes.integers(sizes)
    if shape == input.shape:
        return input
    if shapes.broadcast("sum_to_size", shape, input.shape) != input.shape:
        raise ShapeError(f"sum_to_size: shape {shape} does not broadcast to {tuple(input.shape)}.")
    padded = (1,) * (input.ndim - len(shape)) + shape
    dims = tuple([dim for dim, extent in enumerate(padded) if extent != input.shape[dim]])
    return (_sum(input, dims=dims, keepdim=True, dtype=_widened(input)) if dims else input).reshape(
        shape
    )


@tensor_methods
class ReductionMethods:
    sum, prod, mean, sum_to_size = sum, prod, mean, sum_to_size
    amax, amin, any, all = amax, amin, any, all
    max, min, argmax, argmin = max, min, argmax, argmin
