"""Whole numbers near a value, and values that are not finite."""

from __future__ import annotations

import math
from collections.abc import Callable

from ...core import dtypes
from ...core.errors import DTypeError
from ...kernels.values import Value, intrinsic
from ..dispatch import composite
from ..tensor import Tensor, tensor_methods
from .arguments import public
from .comparison import where
from .elementwise import FLOATS, NUMBERS, Elementwise, Promotion, elementwise
from .forms import Unary, in_place, unary
from .functions import function

__all__ = [
    "ceil", "fix", "floor", "frac", "isfinite", "isinf", "isnan", "isneginf", "isposinf",
    "nan_to_num", "round", "signbit", "trunc",
]  # fmt: skip


def _whole(name: str, x: Value) -> Value:
    return intrinsic(name, x) if x.dtype.is_floating_point else x


def _floor(x: Value) -> Value:
    return _whole("floor", x)


def _ceil(x: Value) -> Value:
    return _whole("ceil", x)


def _trunc(x: Value) -> Value:
    return _whole("trunc", x)


def _frac(x: Value) -> Value:
    return x - _trunc(x)


def _flat(grad: Tensor) -> Tensor:
    return grad.new_zeros(grad.shape)


_SAME = Promotion.SAME
floor = function(_floor, _flat, "Round down.", _SAME, kinds=NUMBERS)
ceil = function(_ceil, _flat, "Round up.", _SAME, kinds=NUMBERS)
fix = trunc = function(_trunc, _flat, "Round towards zero.", _SAME, kinds=NUMBERS)
frac = function(_frac, lambda grad: grad, "What `trunc` cuts off.", _SAME, kinds=FLOATS)


@elementwise(kinds=NUMBERS)
def _round(x: Value, *, decimals: int) -> Value:
    if not decimals:
        return _whole("rint", x)
    scale = 10.0 ** abs(decimals)
    return _whole("rint", x * scale) / scale if decimals > 0 else _whole("rint", x / scale) * scale


_round.define_vjp(_flat)


@public
def round(input: Tensor, *, decimals: int = 0, out: Tensor | None = None) -> Tensor:
    """Round to the nearest number with that many `decimals`; a half goes to the even one."""
    if decimals and not input.is_floating_point():
        raise DTypeError(f"round: decimals needs floating-point elements, not {input.dtype}.")
    return _round.into(out, input, decimals=decimals)


def _isnan(x: Value) -> Value:
    return x != x


def _isposinf(x: Value) -> Value:
    return x == math.inf if x.dtype.is_floating_point else x != x


def _isneginf(x: Value) -> Value:
    return x == -math.inf if x.dtype.is_floating_point else x != x


def _isinf(x: Value) -> Value:
    return _isposinf(x) | _isneginf(x)


def _isfinite(x: Value) -> Value:
    return abs(x) < math.inf if x.dtype.is_floating_point else x == x


def _signbit(x: Value) -> Value:
    return (intrinsic("copysign", 1, x) if x.dtype.is_floating_point else x) < 0


def _test(rule: Callable[[Value], Value], what: str) -> Unary:
    return unary(Elementwise(rule, Promotion.COMPARISON), f"Whether each element {what}.")


isnan, isinf = _test(_isnan, "is NaN"), _test(_isinf, "is infinite")
isposinf, isneginf = _test(_isposinf, "is infinity"), _test(_isneginf, "is minus infinity")
isfinite = _test(_isfinite, "is neither infinite nor NaN")
signbit = _test(_signbit, "is negative or -0.0")


@composite
def _nan_to_num(x: Tensor, nan: Tensor, high: Tensor | None, low: Tensor | None) -> Tensor:
    if not x.is_floating_point():
        return x
    largest = dtypes.finfo(x.dtype).max
    tamed = where(isposinf(x), largest if high is None else high, where(isnan(x), nan, x))
    return where(isneginf(x), -largest if low is None else low, tamed)


@public
def nan_to_num(
    input: Tensor,
    nan: float | None = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Replace NaN and the infinities, by default with zero and the most extreme finite numbers."""
    return _nan_to_num.into(out, input, nan or 0.0, posinf, neginf)


@tensor_methods
class RoundingMethods:
    floor, floor_, ceil, ceil_ = floor, in_place(floor), ceil, in_place(ceil)
    trunc, trunc_ = fix, fix_ = trunc, in_place(trunc)
    round, round_, frac, frac_ = round, in_place(round), frac, in_place(frac)
    isnan, isinf, isfinite, signbit = isnan, isinf, isfinite, signbit
    isposinf, isneginf = isposinf, isneginf
    nan_to_num, nan_to_num_ = nan_to_num, in_place(nan_to_num)
