"""Elementary functions on vectors, within 4 ulp, with IEEE's answers at the edges.

Each reduces its argument to a short interval and sums a series there. What is rare or has no
short series in float64 goes to the C library, one lane at a time.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from ..core.dtypes import float32, float64, int32, int64
from .values import Value, fma, intrinsic, scaled, unify, where

# ln 2 in two parts. The first is so short that its product with any exponent is exact.
_LN2_HIGH = 0.693359375
_LN2_LOW = -2.1219444005469058277e-4
_HALF_PI_LOW = math.cos(math.pi / 2)  # what the float64 nearest to pi / 2 misses


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Evaluate a polynomial whose coefficients run from the constant term up."""
    total = x.k.constant(coefficients[-1], x.dtype)
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


def from_c_library(name: str, *operands: Value) -> Value:
    values = unify(*operands)
    first, builder = values[0], values[0].k.builder
    name += "f" if first.dtype is float32 else ""
    if first.lanes == 1:
        return first.like(first.k.call_external(name, first.ir.type, *[x.ir for x in values]))
    result = first.ir
    for lane in range(first.lanes):
        one = first.k.call_external(name, result.type.element, *[x.lane(lane).ir for x in values])
        result = builder.insert_element(result, one, first.k.constant(lane, int32).ir)
    return first.like(result)


class _Format:
    """The bit fields of a value's floating-point type."""

    def __init__(self, x: Value) -> None:
        self.single = x.dtype is float32
        self.floats, self.bits = (float32, int32) if self.single else (float64, int64)
        self.fraction, self.bias = (23, 127) if self.single else (52, 1023)

    def two_to(self, whole: Value) -> Value:
        """2 ** `whole`, for a float that holds an exponent of a normal number."""
        biased = whole + float(2**self.fraction + self.bias)  # lands in the low bits
        return (biased.reinterpret(self.bits) << self.fraction).reinterpret(self.floats)


def _clamped(x: Value, low: float, high: float) -> Value:
    x = where(x < low, low, x)
    return where(x > high, high, x)


def _exp_parts(x: Value) -> tuple[Value, Value]:
    """(n, f) such that exp(x) = 2 ** n * (1 + f)."""
    n = intrinsic("rint", x * math.log2(math.e))
    r = fma(n, -_LN2_LOW, fma(n, -_LN2_HIGH, x))
    terms = 8 if x.dtype is float32 else 14
    return n, fma(r * r, polynomial(r, [1 / math.factorial(i) for i in range(2, terms)]), r)


def exp(x: Value) -> Value:
    form = _Format(x)
    n, excess = _exp_parts(_clamped(x, *((-104.0, 89.0) if form.single else (-746.0, 710.0))))
    if x.k.target.name == "avx512":  # which has an instruction for it
        return scaled(excess + 1, n)
    half = intrinsic("floor", n * 0.5)  # two steps reach both the subnormals and infinity
    scale = form.two_to(half)
    return fma(excess, scale, scale) * form.two_to(n - half)


def expm1(x: Value) -> Value:
    form = _Format(x)
    n, excess = _exp_parts(_clamped(x, -40.0, 89.0 if form.single else 710.0))
    half_scale = form.two_to(n - 1)  # 2 ** n itself may overflow
    return where(abs(x) < 1e-20, x, fma(excess, half_scale, half_scale - 0.5) * 2)


def log(x: Value) -> Value:
    form = _Format(x)
    subnormal = x < 2.0 ** (1 - form.bias)
    bits = where(subnormal, x * 2.0**form.fraction, x).reinterpret(form.bits)
    root_half = int(np.array(math.sqrt(0.5), form.floats.numpy).view(form.bits.numpy))
    shifted = bits + ((form.bias << form.fraction) - root_half)
    n = ((shifted >> form.fraction).to(int32) - form.bias).to(form.floats)
    n = where(subnormal, n - form.fraction, n)
    mantissa = ((shifted & (2**form.fraction - 1)) + root_half).reinterpret(form.floats)
    # With f = mantissa - 1 and s = f / (2 + f), log(mantissa) = 2 atanh(s) = f - s (f - tail).
    f = mantissa - 1
    s = f / (f + 2)
    square = s * s
    tail = square * polynomial(square, [2 / i for i in range(3, 11 if form.single else 23, 2)])
    result = fma(n, _LN2_HIGH, fma(n, _LN2_LOW, fma(s, tail - f, f)))
    result = where(x < math.inf, result, x)
    return where(x <= 0, where(x == 0, -math.inf, x.k.constant(math.nan, x.dtype)), result)


def log1p(x: Value) -> Value:
    total = x + 1
    lost = where((total > 0) & (total < math.inf), (x - (total - 1)) / total, 0)
    return where(total == 1, x, log(total) + lost)


def tanh(x: Value) -> Value:
    grown = expm1(_clamped(abs(x), 0.0, 20.0) * 2)
    return intrinsic("copysign", grown / (grown + 2), x)


def sigmoid(x: Value) -> Value:
    small = exp(-abs(x))  # exp(-x) would overflow where the result is still subnormal
    return where(x < 0, small, 1) / (small + 1)


@functools.cache
def _log_erfc_over_x() -> list[float]:
    """A polynomial for [0, 4], closest where its error would show most in erf."""
    points = 2 + 2 * np.cos(np.linspace(0, np.pi, 400, endpoint=False))
    erfc = np.vectorize(math.erfc)(points)
    fit = np.polynomial.Polynomial.fit(
        points, np.log(erfc) / points, 7, w=points * erfc / (1 - erfc)
    )
    return [float(each) for each in fit.convert().coef]


def erf(x: Value) -> Value:
    if x.dtype is float64:
        return from_c_library("erf", x)
    size = where(abs(x) > 4, 4, abs(x))
    n, excess = _exp_parts(size * polynomial(size, _log_erfc_over_x()))
    scale = _Format(x).two_to(n)
    return intrinsic("copysign", fma(excess, scale, scale - 1), x)


def _sine(x: Value, quarter_turns: int, name: str) -> Value:
    """sin(x + quarter_turns * pi / 2)."""
    if x.dtype is float64:
        return from_c_library(name, x)
    wide = x.to(float64)
    n = intrinsic("rint", wide * (2 / math.pi))
    high = float(np.float32(math.pi / 2))  # short, so that n * high is exact
    r = fma(n, -((math.pi / 2 - high) + _HALF_PI_LOW), fma(n, -high, wide)).to(float32)
    quadrant = n.to(int32) + quarter_turns
    square = r * r
    series = [(-1) ** (i // 2) / math.factorial(i) for i in range(11)]
    odd = fma(r * square, polynomial(square, series[3::2]), r)
    value = where((quadrant & 1) == 0, odd, polynomial(square, series[::2]))
    result = x.k.variable(where((quadrant & 2) == 0, value, -value))
    huge = abs(x) > 1e5
    with x.k.when(huge.any(), likely=False):
        result.value = where(huge, from_c_library(name, x), result.value)
    return result.value


def sin(x: Value) -> Value:
    return where(x == 0, x, _sine(x, 0, "sin"))  # keeps the sign of zero


def cos(x: Value) -> Value:
    return _sine(x, 1, "cos")


def power(base: Value, exponent: Value) -> Value:
    base, exponent = unify(base, exponent)
    if base.dtype is float64:
        return from_c_library("pow", base, exponent)
    size = exp(log(abs(base).to(float64)) * exponent.to(float64)).to(float32)
    size = where((exponent == 0) | (abs(base) == 1) & ~exponent.isnan() | (base == 1), 1, size)
    whole = intrinsic("trunc", exponent) == exponent
    odd = whole & (intrinsic("trunc", exponent * 0.5) * 2 != exponent)
    signed = where(odd, intrinsic("copysign", size, base), size)
    return where((base < 0) & (base > -math.inf) & ~whole, math.nan, signed)


def philox(counter: Value, key: Value) -> list[Value]:
    """Philox4x32-10: four random 32-bit words for a 64-bit counter and key, each in an int64."""
    low = 0xFFFFFFFF
    zero = counter.k.constant(0, int64)
    words, keys = [counter & low, counter >> 32, zero, zero], [key & low, key >> 32]
    for _ in range(10):
        first, second = words[0] * 0xD2511F53, words[2] * 0xCD9E8D57
        words = [
            (second >> 32) ^ words[1] ^ keys[0],
            second & low,
            (first >> 32) ^ words[3] ^ keys[1],
            first & low,
        ]
        keys = [(keys[0] + 0x9E3779B9) & low, (keys[1] + 0xBB67AE85) & low]
    return words
