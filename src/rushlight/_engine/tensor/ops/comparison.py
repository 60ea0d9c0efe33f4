"""Comparisons, and the choices that are made by them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, overload

from ...core import dtypes
from ...core.errors import DTypeError, ShapeError
from ...kernels import values
from ...kernels.values import Value
from ..dispatch import composite
from ..exchange import check_representable
from ..tensor import Tensor, tensor_methods
from .elementwise import Elementwise, Promotion, elementwise
from .forms import Binary, Operand, binary, in_place, operator

__all__ = [
    "clamp", "clamp_max", "clamp_min", "clip", "eq", "fmax", "fmin", "ge", "greater",
    "greater_equal", "gt", "le", "less", "less_equal", "lt", "masked_fill", "maximum", "minimum",
    "ne", "not_equal", "where",
]  # fmt: skip


def _comparison(name: str, rule: Callable[[Value, Value], Value], symbol: str) -> Binary:
    return binary(Elementwise(rule, Promotion.COMPARISON, name=name), f"`input {symbol} other`.")


eq, ne = _comparison("eq", Value.__eq__, "=="), _comparison("ne", Value.__ne__, "!=")
lt, le = _comparison("lt", Value.__lt__, "<"), _comparison("le", Value.__le__, "<=")
gt, ge = _comparison("gt", Value.__gt__, ">"), _comparison("ge", Value.__ge__, ">=")


@elementwise(masks=1)
def _where(condition: Value, x: Value, y: Value) -> Value:
    return values.where(condition, x, y)


_where.define_vjp(
    lambda grad, condition: (None, _where(condition, grad, 0), _where(condition, 0, grad))
)


@overload
def where(condition: Tensor) -> tuple[Tensor, ...]: ...
@overload
def where(
    condition: Tensor, input: Operand, other: Operand, *, out: Tensor | None = None
) -> Tensor: ...
def where(
    condition: Tensor, input: Any = None, other: Any = None, *, out: Tensor | None = None
) -> Any:
    """`input` where `condition` holds and `other` elsewhere; alone, the indices where it holds."""
    if input is None and other is None and out is None:
        return condition.nonzero(as_tuple=True)
    if isinstance(condition, Tensor) and condition.dtype is dtypes.uint8:
        condition = condition.bool()
    return _where.into(out, condition, input, other)


@composite
def filled(x: Tensor, mask: Tensor, value: Tensor) -> Tensor:
    if value.ndim:
        raise ShapeError(f"masked_fill: the value must be a number or 0-d, but is {value._layout}.")
    if mask.dtype is not dtypes.bool_:
        raise DTypeError(f"masked_fill: the mask must be Boolean, but is {mask.dtype}.")
    return _where(~mask, x, value.to(x.dtype))  # this way round, the result is laid out as `x` is


filled.name = "masked_fill"


def masked_fill(
    input: Tensor, mask: Tensor, value: Operand, *, out: Tensor | None = None
) -> Tensor:
    """`input`, with `value` wherever `mask` is true."""
    check_representable("masked_fill", value, input.dtype)
    return (
        filled(input, mask, value).contiguous()
        if out is None
        else filled.into(out, input, mask, value)
    )


def _shared_on_ties(grad: Tensor, loses: Tensor, ties: Tensor) -> Tensor:
    return _where(loses, 0, _where(ties, grad / 2, grad))


_maximum, _minimum = Elementwise(values.maximum), Elementwise(values.minimum)
_maximum.define_vjp(
    lambda grad, running, new: [
        _shared_on_ties(grad, a < b, a == b) for a, b in ((running, new), (new, running))
    ]
)
_minimum.define_vjp(
    lambda grad, running, new: [
        _shared_on_ties(grad, a > b, a == b) for a, b in ((running, new), (new, running))
    ]
)
maximum = binary(_maximum, "The larger of each pair of elements, or NaN if either is.")
minimum = binary(_minimum, "The smaller of each pair of elements, or NaN if either is.")


@composite
def _fmax(x: Tensor, y: Tensor) -> Tensor:
    return _where((x >= y) | (y != y), x, y)


@composite
def _fmin(x: Tensor, y: Tensor) -> Tensor:
    return _where((x <= y) | (y != y), x, y)


fmax = binary(_fmax, "The larger of each pair of elements, or the one that is not NaN.")
fmin = binary(_fmin, "The smaller of each pair of elements, or the one that is not NaN.")


@elementwise()
def _clamp_min(x: Value, low: Value) -> Value:
    return values.maximum(x, low)


@elementwise()
def _clamp_max(x: Value, high: Value) -> Value:
    return values.minimum(x, high)


@composite
def _clamp(x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    return _clamp_max(_clamp_min(x, low), high)


@_clamp.define_vjp
def _clamp_vjp(grad: Tensor, x: Tensor, low: Tensor, high: Tensor) -> list[Tensor]:
    chosen = (x >= low) & (x <= high), (x < low) & (low < high), (x > high) | (high < low)
    return [_where(each, grad, 0) for each in chosen]


_clamp_min.define_vjp(lambda grad, x, low: (_where(x >= low, grad, 0), _where(x < low, grad, 0)))
_clamp_max.define_vjp(lambda grad, x, high: (_where(x <= high, grad, 0), _where(x > high, grad, 0)))


def clamp(
    input: Tensor,
    min: Operand | None = None,
    max: Operand | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Raise what is below `min` to it, and then lower what is above `max` to that."""
    if min is None and max is None:
        raise RuntimeError("clamp: needs at least one of min and max.")
    if isinstance(input, Tensor) and not input.is_floating_point():
        for bound in (min, max):
            if isinstance(bound, int):  # it would wrap around
                check_representable("clamp", bound, input.dtype)
    if min is None:
        return _clamp_max.into(out, input, max)
    return _clamp_min.into(out, input, min) if max is None else _clamp.into(out, input, min, max)


def clamp_min(input: Tensor, min: Operand, *, out: Tensor | None = None) -> Tensor:
    """Raise what is below `min` to it."""
    return clamp(input, min, out=out)


def clamp_max(input: Tensor, max: Operand, *, out: Tensor | None = None) -> Tensor:
    """Lower what is above `max` to it."""
    return clamp(input, None, max, out=out)


clip = clamp
not_equal, less, less_equal, greater, greater_equal = ne, lt, le, gt, ge


@tensor_methods
class ComparisonMethods:
    __eq__, __ne__ = operator(eq), operator(ne)  # type: ignore[assignment]
    __lt__, __le__, __gt__, __ge__ = operator(lt), operator(le), operator(gt), operator(ge)
    eq, eq_, ne, ne_ = eq, in_place(eq), ne, in_place(ne)
    lt, lt_, le, le_ = lt, in_place(lt), le, in_place(le)
    gt, gt_, ge, ge_ = gt, in_place(gt), ge, in_place(ge)
    not_equal, less, less_equal, greater, greater_equal = ne, lt, le, gt, ge
    not_equal_, less_, less_equal_, greater_, greater_equal_ = ne_, lt_, le_, gt_, ge_
    maximum, minimum, fmax, fmin = maximum, minimum, fmax, fmin
    clamp, clamp_ = clip, clip_ = clamp, in_place(clamp)
    clamp_min, clamp_min_ = clamp_min, in_place(clamp_min)
    clamp_max, clamp_max_ = clamp_max, in_place(clamp_max)
    masked_fill, masked_fill_ = masked_fill, in_place(masked_fill)

    def where(self: Any, condition: Tensor, other: Operand) -> Tensor:
        """This tensor where `condition` holds, and `other` elsewhere."""
        return where(condition, self, other)
