"""Writes at listed places: the reverse of `gather`, `index_select` and masks."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ...core import dtypes, shapes
from ...core.errors import DTypeError, ShapeError
from ...kernels.steps import Combine
from ..dispatch import composite
from ..exchange import check_representable
from ..tensor import Tensor, tensor_methods
from .arguments import at_least_vector, public, require_same_type, writable_copy
from .comparison import where
from .forms import Operand, in_place, written
from .lookup import check_entries, elementwise_target, listed_target, put
from .shaping import broadcast_tensors

__all__ = [
    "index_add", "index_copy", "index_fill", "index_reduce", "masked_scatter", "masked_select",
    "scatter", "scatter_add", "scatter_reduce",
]  # fmt: skip

_COMBINES = {
    "sum": Combine.SUM,
    "mean": Combine.SUM,
    "prod": Combine.PRODUCT,
    "amax": Combine.MAX,
    "amin": Combine.MIN,
}


def _on_a_copy(in_place_form: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The function that leaves its first operand as it is."""

    @functools.wraps(in_place_form)
    def function(input: Tensor, *args: Any, out: Tensor | None = None, **kwargs: Any) -> Tensor:
        copy = writable_copy(input, *args, *kwargs.values())
        return written(out, in_place_form(copy, *args, **kwargs))

    function.__name__ = function.__qualname__ = in_place_form.__name__.rstrip("_")
    function.__doc__ = f"`{in_place_form.__name__}`, on a copy."
    return public(function)


def _part_for(index: Tensor, source: Tensor) -> Tensor:
    """The corner of `source` that `index` has entries for."""
    source, shape = at_least_vector(source), index.shape or (1,)
    if source.ndim != len(shape) or any(a < b for a, b in zip(source.shape, shape, strict=True)):
        raise ShapeError(
            f"scatter: the source is {source._layout}, but must have the rank of the index "
            f"{index._layout} and be no smaller."
        )
    return source[tuple(map(slice, shape))]


@composite
def _scatter_(
    x: Tensor, index: Tensor, source: Tensor, *, dim: int, is_number: bool, combine: Combine | None
) -> None:
    if not is_number:
        require_same_type("scatter", x, source)
    shapes.wrap_dim(dim, x.ndim)
    if index.numel():
        values = source if is_number else _part_for(index, source)
        target = elementwise_target("scatter", x, dim, index)
        put(target, values, index, what="scatter", combine=combine)


def _write(
    x: Tensor, dim: int, index: Tensor, source: Any, combine: Combine | None = None
) -> Tensor:
    _scatter_(x, index, source, dim=dim, is_number=not isinstance(source, Tensor), combine=combine)
    return x


def scatter_(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Operand | None = None,
    *,
    value: Operand | None = None,
    reduce: str | None = None,
) -> Tensor:
    """Write each element of `src`, or one number, to the place that `index` names along `dim`."""
    if (src is None) == (value is None):
        raise TypeError("scatter: needs either src or value.")
    if reduce not in (None, "add", "multiply"):
        raise RuntimeError(f"scatter: reduce must be 'add' or 'multiply', not {reduce!r}.")
    source = value if src is None else src
    check_representable("scatter", source, input.dtype)
    if reduce == "multiply":
        factors = source if isinstance(source, Tensor) else input.new_full(index.shape, source)
        return scatter_reduce(input, dim, index, factors, "prod", out=input)
    return _write(input, dim, index, source, Combine.SUM if reduce else None)


def scatter_add_(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """Add each element of `src` to the place that `index` names along `dim`."""
    return _write(input, dim, index, src, Combine.SUM)


def _counted(x: Tensor, dim: int, index: Tensor, counts: Tensor | int, start: Any) -> Tensor:
    total = writable_copy(x.new_zeros(x.shape, dtype=dtypes.int64) + start, index, counts)
    return _write(total, dim, index, counts, Combine.SUM)


@composite
def _scatter_reduce(
    x: Tensor, index: Tensor, source: Tensor, *, dim: int, reduce: str, include_self: bool
) -> Tensor:
    combine, result = _COMBINES[reduce], writable_copy(x, index, source)
    if not include_self:
        _write(result, dim, index, combine.identity(x.dtype))
    _write(result, dim, index, source, combine)
    if reduce != "mean":
        return result
    counts = _counted(x, dim, index, 1, int(include_self)).clamp_min(1)
    return (result / counts if x.is_floating_point() else result // counts).to(x.dtype)


@_scatter_reduce.define_vjp
def _scatter_reduce_vjp(
    grad: Tensor,
    x: Tensor,
    index: Tensor,
    source: Tensor,
    out: Tensor,
    dim: int,
    reduce: str,
    include_self: bool,
) -> tuple[Tensor, None, Tensor]:
    if not index.numel():
        return grad, None, grad.new_zeros(source.shape)
    used = _part_for(index, source).reshape(index.shape)
    if reduce == "prod":
        own = x if include_self else scatter(x, dim, index, 1)
        for_x, for_used = _through_product(grad, own, dim, index, used)
    elif reduce in ("amax", "amin"):
        wins = used == out.gather(dim, index)
        share = grad / _counted(x, dim, index, wins.long(), x == out)
        for_x, for_used = (x == out) * share, wins * share.gather(dim, index)
    else:
        counts = _counted(x, dim, index, 1, int(include_self)).clamp_min(1)
        for_x = grad / counts if reduce == "mean" else grad
        for_used = for_x.gather(dim, index)
    for_source = grad.new_zeros(source.shape)
    _part_for(index, for_source).copy_(for_used)
    return for_x if include_self else scatter(for_x, dim, index, 0), None, for_source


def _through_product(
    grad: Tensor, x: Tensor, dim: int, index: Tensor, used: Tensor
) -> tuple[Tensor, Tensor]:
    """Each factor's gradient is the product of the others, found without dividing by zero."""
    is_zero = used == 0
    factors, ones = where(is_zero, 1, used), x.new_ones(x.shape)
    others = (grad * x * scatter_reduce(ones, dim, index, factors, "prod")).gather(dim, index)
    other_zeros = _counted(x, dim, index, is_zero.long(), 0).gather(dim, index) - is_zero.long()
    for_x = grad * scatter_reduce(ones, dim, index, used, "prod")
    zeros = where(is_zero, used, 0)  # kept as factors, for the second derivative
    other_zero = scatter_add(x.new_zeros(x.shape), dim, index, zeros).gather(dim, index) - zeros
    scale = where(other_zeros == 0, 1, where(other_zeros == 1, other_zero, 0))
    return for_x, others / factors * scale


@public
def scatter_reduce(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
    out: Tensor | None = None,
) -> Tensor:
    """Merge what `index` sends to each place by "sum", "prod", "mean", "amax" or "amin"."""
    reduce = {"max": "amax", "min": "amin"}.get(reduce, reduce)
    if reduce not in _COMBINES:
        raise RuntimeError(f"reduce must be one of {', '.join(_COMBINES)}, not {reduce!r}.")
    return _scatter_reduce.into(
        out, input, index, src, dim=dim, reduce=reduce, include_self=include_self
    )


@composite
def _index_write_(
    x: Tensor, index: Tensor, source: Tensor, *, dim: int, what: str, combine: Combine | None = None
) -> None:
    target, listed = listed_target(what, x, dim, index)
    if what != "index_fill":
        check_entries(what, x, dim, index, source)
    elif source.ndim:
        raise ShapeError(f"index_fill: the value must be a number or 0-d, but is {source._layout}.")
    put(target, source, listed, what=what, wraps=what == "index_fill", combine=combine)


def index_add_(
    input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Operand = 1
) -> Tensor:
    """Add `alpha` times the entries of `source` along `dim` to those that `index` lists."""
    scaled = source if isinstance(alpha, int) and alpha == 1 else source * alpha
    _index_write_(input, index, scaled, dim=dim, what="index_add", combine=Combine.SUM)
    return input


def index_copy_(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """Write the entries of `source` along `dim` to those that `index` lists."""
    _index_write_(input, index, source, dim=dim, what="index_copy")
    return input


def index_fill_(input: Tensor, dim: int, index: Tensor, value: Operand) -> Tensor:
    """Set the entries along `dim` that `index` lists to `value`."""
    check_representable("index_fill", value, input.dtype)
    if isinstance(value, Tensor) and value.requires_grad:  # an entry listed twice counts once
        listed = index.new_zeros(at_least_vector(input).size(dim), dtype=dtypes.bool_)
        chosen = index_fill_(listed, 0, index, True)[at_least_vector(input)._positions(dim)]
        return input.masked_fill_(chosen if input.ndim else chosen[0], value)
    _index_write_(input, index, value, dim=dim, what="index_fill")
    return input


@public
def index_reduce(
    input: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
    out: Tensor | None = None,
) -> Tensor:
    """`scatter_reduce` for whole entries along `dim`."""
    check_entries("index_reduce", input, dim, index, source)
    spread = listed_target("index_reduce", input, dim, index)[1].expand(source.shape or (1,))
    return scatter_reduce(input, dim, spread, source, reduce, include_self=include_self, out=out)


def _require_mask(name: str, mask: Tensor) -> None:
    if mask.dtype is not dtypes.bool_:
        raise DTypeError(f"{name}: the mask must be Boolean, but is {mask.dtype}.")


@public
def masked_select(input: Tensor, mask: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The elements where `mask` is true, as a vector."""
    _require_mask("masked_select", mask)
    x, mask = broadcast_tensors(input, mask)
    return written(out, x[mask])


@public
def masked_scatter(
    input: Tensor, mask: Tensor, source: Tensor, *, out: Tensor | None = None
) -> Tensor:
    """`input`, with one element of `source` after another wherever `mask` is true."""
    _require_mask("masked_scatter", mask)
    require_same_type("masked_scatter", input, source)
    x, mask = broadcast_tensors(input, mask)
    needed = int(mask.sum())
    if needed > source.numel():
        raise ShapeError(f"masked_scatter: {needed} places cannot be filled from {source._layout}.")
    return written(out, x.contiguous().index_put((mask,), source.reshape(-1)[:needed]))


scatter, scatter_add = _on_a_copy(scatter_), _on_a_copy(scatter_add_)
index_add, index_copy, index_fill = map(_on_a_copy, (index_add_, index_copy_, index_fill_))


@tensor_methods
class ScatteringMethods:
    scatter, scatter_, scatter_add, scatter_add_ = scatter, scatter_, scatter_add, scatter_add_
    scatter_reduce, scatter_reduce_ = scatter_reduce, in_place(scatter_reduce)
    index_add, index_add_, index_copy, index_copy_ = index_add, index_add_, index_copy, index_copy_
    index_fill, index_fill_ = index_fill, index_fill_
    index_reduce, index_reduce_ = index_reduce, in_place(index_reduce)
    masked_scatter, masked_scatter_ = masked_scatter, in_place(masked_scatter)
    masked_select = masked_select
