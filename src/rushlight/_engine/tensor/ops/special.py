"""The functions of probability and information: logarithms, error functions and gammas."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence

from numpy.polynomial import Polynomial

from ...core.dtypes import float64
from ...kernels import maths, values
from ...kernels.values import Value, intrinsic
from ...kernels.values import where as select
from ..dispatch import composite
from ..tensor import Tensor, tensor_methods
from .arguments import floating_type, public, widened
from .comparison import where
from .elementwise import FLOATS, Promotion, elementwise
from .forms import binary, in_place
from .functions import from_c, function

__all__ = [
    "digamma", "erfc", "erfinv", "exp2", "lgamma", "log2", "log10", "logaddexp", "logit",
    "polygamma", "sinc", "xlogy",
]  # fmt: skip

_ERF_SLOPE = 2 / math.sqrt(math.pi)
_BERNOULLI = 1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510


def _in_base(x: Value, base: int) -> Value:
    """Exact at the powers of the base, which is what `floor(log2(x))` relies on."""
    if x.dtype is float64:
        return maths.from_c_library(f"log{base}", x)
    return (maths.log(x.to(float64)) * (1 / math.log(base))).to(x.dtype)


def _log2(x: Value) -> Value:
    return _in_base(x, 2)


def _log10(x: Value) -> Value:
    return _in_base(x, 10)


def _erfinv(x: Value) -> Value:
    """Winitzki's estimate, refined by Halley's method."""
    y = abs(x).to(float64)
    depth = -maths.log((1 - y) * (1 + y))
    middle = 2 / (math.pi * 0.147) - depth * 0.5
    z = intrinsic("sqrt", abs(intrinsic("sqrt", middle * middle + depth / 0.147) - middle))
    for _ in range(3 if x.dtype is float64 else 2):
        excess = maths.from_c_library("erf", z) - y
        if x.dtype is float64:  # near 1, erf has no digits left
            excess = select(y < 0.5, excess, (1 - y) - maths.from_c_library("erfc", z))
        step = excess * maths.exp(z * z) / _ERF_SLOPE
        z = z - step / (1 + z * step)
    return intrinsic("copysign", select(y == 1, math.inf, z).to(x.dtype), x)


log2 = function(_log2, lambda grad, x: grad / (x * math.log(2)), "The base-2 logarithm.", cost=60)
log10 = function(
    _log10, lambda grad, x: grad / (x * math.log(10)), "The base-10 logarithm.", cost=60
)
exp2 = from_c("exp2", lambda grad, out: grad * out * math.log(2), "2 to the power of each element.")
erfc = from_c(
    "erfc", lambda grad, x: -_ERF_SLOPE * grad * (-x * x).exp(), "`1 - erf(input)`, exact near 0."
)
erfinv = function(
    _erfinv,
    lambda grad, out: grad * (out * out).exp() / _ERF_SLOPE,
    "The inverse of `erf`.",
    cost=800,
)
lgamma = from_c(
    "lgamma", lambda grad, x: grad * x.digamma(), "The logarithm of the gamma function's size."
)


def _polygamma_of_positive(x: Value, n: int) -> Value:
    """A recurrence carries `x` to where the asymptotic series is exact."""

    def power(base: Value, exponent: int) -> Value:
        return math.prod([base] * (exponent - 1), start=base)

    steps = 10 + n
    passed = sum((power(1 / (x + step), n + 1) for step in range(1, steps)), power(1 / x, n + 1))
    small = 1 / (x + steps)
    terms = [
        number * math.factorial(2 * at + n - 1) / math.factorial(2 * at)
        for at, number in enumerate(_BERNOULLI, 1)
    ]
    tail = small * (small * maths.polynomial(small * small, terms) + math.factorial(n) / 2)
    series = (tail + math.factorial(n - 1)) * power(small, n) if n else tail - maths.log(x + steps)
    return (series + passed * math.factorial(n)) * (-1) ** (n + 1)


@elementwise(Promotion.FLOATING, cost=400)
def _polygamma(x: Value, *, n: int) -> Value:
    wide, cotangent_derivative = x.to(float64), Polynomial([0, 1])
    for _ in range(n):
        cotangent_derivative = -Polynomial([1, 0, 1]) * cotangent_derivative.deriv()
    result = x.k.variable(_polygamma_of_positive(select(wide < 0, 1 - wide, wide), n))
    with x.k.when((wide < 0).any(), likely=False):
        fraction = wide - intrinsic("rint", wide)
        cotangent = 1 / maths.from_c_library("tan", fraction * math.pi)
        reflected = result.value * (-1) ** n - math.pi ** (n + 1) * maths.polynomial(
            cotangent, list(map(float, cotangent_derivative.coef))
        )
        reflected = reflected if n else select(fraction == 0, math.nan, reflected)
        result.value = select(wide < 0, reflected, result.value)
    return result.value.to(x.dtype)


_polygamma.define_vjp(lambda grad, x, n: grad * _polygamma(x, n=n + 1))


def polygamma(n: int, input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The `n`th derivative of `digamma`."""
    if n < 0:
        raise RuntimeError(f"polygamma: n must not be negative, but is {n}.")
    return _polygamma.into(out, input, n=operator.index(n))


def digamma(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The derivative of `lgamma`."""
    return _polygamma.into(out, input, n=0)


@composite
def _logit(x: Tensor, eps: Tensor | None) -> Tensor:
    wide = widened(x.to(floating_type(x)))
    if eps is not None:
        wide = where(wide < eps, eps, where(wide > 1 - eps, 1 - eps, wide))
    return (wide / (1 - wide)).log().to(floating_type(x))


@_logit.define_vjp
def _logit_vjp(grad: Tensor, x: Tensor, eps: Tensor | None) -> Tensor:
    low, outside = (0, math.nan) if eps is None else (eps, 0.0)
    return where((x >= low) & (x <= 1 - low), grad / (x * (1 - x)), outside)


@public
def logit(input: Tensor, eps: float | None = None, *, out: Tensor | None = None) -> Tensor:
    """The inverse of `sigmoid`. With `eps`, the input is first clamped to `[eps, 1 - eps]`."""
    return _logit.into(out, input, eps)


@composite
def _sinc(x: Tensor) -> Tensor:
    wide = widened(x.to(floating_type(x)))
    angle = math.pi * where(wide == 0, 1, wide)
    return where(wide == 0, 1 - (math.pi * wide) ** 2 / 6, angle.sin() / angle).to(floating_type(x))


@public
def sinc(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`sin(pi * input) / (pi * input)`, and 1 at 0."""
    return _sinc.into(out, input)


@elementwise(Promotion.FLOATING, cost=28)
def _xlogy(x: Value, y: Value) -> Value:
    return select((x == 0) & ~y.isnan(), 0, x * maths.log(y))


_xlogy.define_vjp(lambda grad, x, y: (where((x == 0) & (y <= 0), 0, _xlogy(grad, y)), grad * x / y))


@elementwise(cost=50, kinds=FLOATS)
def _logaddexp(x: Value, y: Value) -> Value:
    gap = select(x == y, 0, abs(x - y))  # equal infinities have no difference
    return values.maximum(x, y) + maths.log1p(maths.exp(-gap))


@_logaddexp.define_vjp
def _logaddexp_vjp(grad: Tensor, x: Tensor, y: Tensor) -> Sequence[Tensor]:
    gap = x.to(grad.dtype) - y.to(grad.dtype)
    return grad * gap.sigmoid(), grad * (-gap).sigmoid()


xlogy = binary(_xlogy, "`input * log(other)`, and 0 where `input` is 0.")
logaddexp = binary(_logaddexp, "`log(exp(input) + exp(other))`, without overflow on the way.")


def _polygamma_method(input: Tensor, n: int, *, out: Tensor | None = None) -> Tensor:
    """The `n`th derivative of `digamma`."""
    return polygamma(n, input, out=out)


@tensor_methods
class SpecialMethods:
    log2, log2_, log10, log10_ = log2, in_place(log2), log10, in_place(log10)
    exp2, exp2_, sinc, sinc_ = exp2, in_place(exp2), sinc, in_place(sinc)
    erfc, erfc_, erfinv, erfinv_ = erfc, in_place(erfc), erfinv, in_place(erfinv)
    lgamma, lgamma_, digamma, digamma_ = lgamma, in_place(lgamma), digamma, in_place(digamma)
    polygamma, polygamma_ = _polygamma_method, in_place(_polygamma_method)
    logit, logit_, xlogy, xlogy_ = logit, in_place(logit), xlogy, in_place(xlogy)
    logaddexp = logaddexp
