"""The largest and smallest elements, and where they are."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, overload

from ...core import dtypes, shapes
from ...core.errors import DTypeError
from ...core.shapes import Ints
from ...kernels.steps import Combine
from ..dispatch import Composite, composite
from ..tensor import Tensor, tensor_methods
from .arguments import Dims, all_written, public
from .comparison import maximum, minimum, where
from .reductions import Reduce, kept_shape, reduced_dims, spread

__all__ = ["amax", "amin", "argmax", "argmin", "max", "min"]

_amax, _amin = Reduce("amax", Combine.MAX), Reduce("amin", Combine.MIN)
_max, _min = Reduce("max", Combine.MAX), Reduce("min", Combine.MIN)


def _share(grad: Tensor, is_extreme: Tensor, dims: Ints) -> Tensor:
    count = is_extreme.sum(dims, True) if dims else is_extreme  # to `sum`, no dimension means all
    return grad.reshape(kept_shape(is_extreme.shape, dims)) / count


def _shared_among_equals(grad: Tensor, x: Tensor, out: Tensor, dims: Ints) -> Tensor:
    is_extreme = x == spread(out, x, dims)
    return is_extreme * _share(grad, is_extreme, dims)


def _shared_among_equals_or_nans(grad: Tensor, x: Tensor, out: Tensor, dims: Ints) -> Tensor:
    is_extreme = (x == spread(out, x, dims)) | (x != x)
    return where(is_extreme, _share(grad, is_extreme, dims), 0)


_amax.vjp = _amin.vjp = _shared_among_equals
_max.vjp = _min.vjp = _shared_among_equals_or_nans


def _of_all(op: Reduce) -> Composite[Tensor]:
    whole = Composite(lambda x: _reduced(op, x, None, False, None), op.name)
    whole.define_vjp(
        lambda grad, x, out: _shared_among_equals_or_nans(grad, x, out, reduced_dims(x, None))
    )
    return whole


_max_of_all, _min_of_all = _of_all(_max), _of_all(_min)


def _reduced(op: Reduce, x: Tensor, dim: Dims, keepdim: bool, out: Tensor | None) -> Tensor:
    return op.into(out, x, dims=reduced_dims(x, dim), keepdim=keepdim, dtype=x.dtype)


@public
def amax(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, out: Tensor | None = None
) -> Tensor:
    """The largest element along `dim`, or of all."""
    return _reduced(_amax, input, dim, keepdim, out)


@public
def amin(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, out: Tensor | None = None
) -> Tensor:
    """The smallest element along `dim`, or of all."""
    return _reduced(_amin, input, dim, keepdim, out)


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


@composite
def _first_extreme(x: Tensor, *, dim: int | None, keepdim: bool, largest: bool) -> Tensor:
    if x.dtype is dtypes.bool_:
        raise DTypeError("argmax and argmin are not defined for Booleans. Use .byte().")
    if dim is not None:
        return _located(x, dim, keepdim, largest).indices
    index = _located(x.reshape(-1), 0, False, largest).indices
    return index.reshape([1] * x.ndim) if keepdim else index


def _located(x: Tensor, dim: int, keepdim: bool, largest: bool) -> Located:
    dim = shapes.wrap_dim(dim, x.ndim)
    if not x.ndim:
        x, keepdim = x.reshape(1), False
    return Located(*_locate(x, dim=dim, keepdim=keepdim, largest=largest))


@public
def argmax(
    input: Tensor, dim: int | None = None, keepdim: bool = False, *, out: Tensor | None = None
) -> Tensor:
    """The index of the first largest element along `dim`, or in the flattened tensor."""
    return _first_extreme.into(out, input, dim=dim, keepdim=keepdim, largest=True)


@public
def argmin(
    input: Tensor, dim: int | None = None, keepdim: bool = False, *, out: Tensor | None = None
) -> Tensor:
    """The index of the first smallest element along `dim`, or in the flattened tensor."""
    return _first_extreme.into(out, input, dim=dim, keepdim=keepdim, largest=False)


def _max_or_min(
    largest: bool,
    input: Tensor,
    dim: Any = None,
    keepdim: bool = False,
    *,
    other: Tensor | None = None,
    out: Any = None,
) -> Any:
    if isinstance(dim, Tensor) or other is not None:
        return (maximum if largest else minimum)(input, dim if other is None else other, out=out)
    if dim is not None:
        return all_written(out, _located(input, dim, keepdim, largest))
    if keepdim:
        raise TypeError("max and min need a dim to go with keepdim. See amax and amin.")
    return (_max_of_all if largest else _min_of_all).into(out, input)


@overload
def max(input: Tensor, other: Tensor = ..., *, out: Tensor | None = None) -> Tensor: ...
@overload
def max(
    input: Tensor, dim: int, keepdim: bool = False, *, out: Sequence[Tensor] | None = None
) -> Located: ...
@public
def max(input: Tensor, *args: Any, **kwargs: Any) -> Any:
    """The largest element; with `dim`, the largest along it and their indices; or `maximum`."""
    return _max_or_min(True, input, *args, **kwargs) if args or kwargs else _max_of_all(input)


@overload
def min(input: Tensor, other: Tensor = ..., *, out: Tensor | None = None) -> Tensor: ...
@overload
def min(
    input: Tensor, dim: int, keepdim: bool = False, *, out: Sequence[Tensor] | None = None
) -> Located: ...
@public
def min(input: Tensor, *args: Any, **kwargs: Any) -> Any:
    """The smallest element; with `dim`, the smallest along it and their indices; or `minimum`."""
    return _max_or_min(False, input, *args, **kwargs) if args or kwargs else _min_of_all(input)


@tensor_methods
class ExtremeMethods:
    amax, amin, max, min, argmax, argmin = amax, amin, max, min, argmax, argmin
