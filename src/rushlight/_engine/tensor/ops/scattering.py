"""Writes at listed places: the reverse of `gather`, `index_select` and masks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...core import dtypes, shapes
from ...core.errors import DTypeError, ShapeError
from ...kernels.steps import Combine
from ..autocast import on_gpu, promoted
from ..dispatch import Composite, Settings, composite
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


def _write(
    op: Composite[None], out: Tensor | None, x: Tensor, *others: Any, **named: Any
) -> Tensor:
    """Apply `op`, which changes its first operand, to `x` if that is `out` and else to a copy."""
    if out is not x:
        return op._on_a_copy.into(out, x, *others, **named)
    op(x, *others, **named)
    return x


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


@_scatter_._on_a_copy.define_vjp
def _scatter_vjp(
    grad: Tensor, others: Sequence[Tensor], settings: Settings
) -> tuple[Tensor, None, Tensor | None]:
    (index, source), dim = others, settings["dim"]
    for_x = grad if settings["combine"] else scatter(grad, dim, index, 0)
    return for_x, None, None if settings["is_number"] else _padded(grad.gather(dim, index), source)


def _padded(corner: Tensor, source: Tensor) -> Tensor:
    """The gradient of `source`, from that of the `corner` which was scattered."""
    if corner.shape == source.shape:
        return corner
    whole = corner.new_zeros(source.shape)
    if corner.numel():
        _part_for(corner, whole).copy_(corner)
    return whole


def _scattered(
    out: Tensor | None, x: Tensor, dim: int, index: Tensor, source: Any, combine: Combine | None
) -> Tensor:
    is_number = not isinstance(source, Tensor)
    return _write(_scatter_, out, x, index, source, dim=dim, is_number=is_number, combine=combine)


@public
def scatter(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Operand | None = None,
    *,
    value: Operand | None = None,
    reduce: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """`input` with each element of `src`, or one number, where `index` says along `dim`."""
    if (src is None) == (value is None):
        raise TypeError("scatter: needs either src or value.")
    if reduce not in (None, "add", "multiply"):
        raise RuntimeError(f"scatter: reduce must be 'add' or 'multiply', not {reduce!r}.")
    source = value if src is None else src
    check_representable("scatter", source, input.dtype)
    if reduce == "multiply":
        factors = source if isinstance(source, Tensor) else input.new_full(index.shape, source)
        return scatter_reduce(input, dim, index, factors, "prod", out=out)
    return _scattered(out, input, dim, index, source, Combine.SUM if reduce else None)


@public
@on_gpu(promoted)
def scatter_add(
    input: Tensor, dim: int, index: Tensor, src: Tensor, *, out: Tensor | None = None
) -> Tensor:
    """`input` with each element of `src` added to the place that `index` names along `dim`."""
    return _scattered(out, input, dim, index, src, Combine.SUM)


def _counted(x: Tensor, dim: int, index: Tensor, counts: Tensor | int, start: Any) -> Tensor:
    total = writable_copy(x.new_zeros(x.shape, dtype=dtypes.int64) + start, index, counts)
    return _scattered(total, total, dim, index, counts, Combine.SUM)


@composite
def _scatter_reduce(
    x: Tensor, index: Tensor, source: Tensor, *, dim: int, reduce: str, include_self: bool
) -> Tensor:
    combine, result = _COMBINES[reduce], writable_copy(x, index, source)
    if not include_self:
        _scattered(result, result, dim, index, combine.identity(x.dtype), None)
    _scattered(result, result, dim, index, source, combine)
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
    for_x = for_x if include_self else scatter(for_x, dim, index, 0)
    return for_x, None, _padded(for_used, source)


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
    x: Tensor, index: Tensor, source: Tensor, *, dim: int, what: str, combine: Combine | None
) -> None:
    target, listed = listed_target(what, x, dim, index)
    if what != "index_fill":
        check_entries(what, x, dim, index, source)
    elif source.ndim:
        raise ShapeError(f"index_fill: the value must be a number or 0-d, but is {source._layout}.")
    put(target, source, listed, what=what, wraps=what == "index_fill", combine=combine)


@_index_write_._on_a_copy.define_vjp
def _index_write_vjp(
    grad: Tensor, others: Sequence[Tensor], settings: Settings
) -> tuple[Tensor, None, Tensor | None]:
    (index, source), dim = others, settings["dim"]
    for_x = grad if settings["combine"] else index_fill(grad, dim, index, 0)
    if settings["what"] == "index_fill":
        return for_x, None, None
    return for_x, None, at_least_vector(grad).index_select(dim, index).reshape(source.shape)


@public
def index_add(
    input: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    *,
    alpha: Operand = 1,
    out: Tensor | None = None,
) -> Tensor:
    """`input` plus `alpha` times the entries of `source`, where `index` lists along `dim`."""
    scaled = source if isinstance(alpha, int) and alpha == 1 else source * alpha
    return _write(
        _index_write_, out, input, index, scaled, dim=dim, what="index_add", combine=Combine.SUM
    )


@public
def index_copy(
    input: Tensor, dim: int, index: Tensor, source: Tensor, *, out: Tensor | None = None
) -> Tensor:
    """`input` with the entries of `source` along `dim` in place of those that `index` lists."""
    return _write(
        _index_write_, out, input, index, source, dim=dim, what="index_copy", combine=None
    )


@public
def index_fill(
    input: Tensor, dim: int, index: Tensor, value: Operand, *, out: Tensor | None = None
) -> Tensor:
    """`input` with the entries along `dim` that `index` lists set to `value`."""
    check_representable("index_fill", value, input.dtype)
    if isinstance(value, Tensor) and value.requires_grad:  # an entry listed twice counts once
        listed = index.new_zeros(at_least_vector(input).size(dim), dtype=dtypes.bool_)
        chosen = listed.index_fill_(0, index, True)[at_least_vector(input)._positions(dim)]
        return written(out, input.masked_fill(chosen if input.ndim else chosen[0], value))
    return _write(_index_write_, out, input, index, value, dim=dim, what="index_fill", combine=None)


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


@tensor_methods
class ScatteringMethods:
    scatter, scatter_ = scatter, in_place(scatter)
    scatter_add, scatter_add_ = scatter_add, in_place(scatter_add)
    scatter_reduce, scatter_reduce_ = scatter_reduce, in_place(scatter_reduce)
    index_add, index_add_ = index_add, in_place(index_add)
    index_copy, index_copy_ = index_copy, in_place(index_copy)
    index_fill, index_fill_ = index_fill, in_place(index_fill)
    index_reduce, index_reduce_ = index_reduce, in_place(index_reduce)
    masked_scatter, masked_scatter_ = masked_scatter, in_place(masked_scatter)
    masked_select = masked_select
