"""Functions of one number: signs, roots, exponentials, and those that networks use to activate."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from typing import Any

from ...kernels import maths
from ...kernels.values import Value, intrinsic
from ...kernels.values import where as select
from ..tensor import Tensor, tensor_methods
from .comparison import where
from .elementwise import NUMBERS, Elementwise, Promotion
from .forms import Unary, in_place, unary

__all__ = [
    "abs", "absolute", "cos", "erf", "exp", "expm1", "log", "log1p", "neg", "negative", "positive",
    "reciprocal", "relu", "rsqrt", "sgn", "sigmoid", "sign", "sin", "sqrt", "tanh",
]  # fmt: skip


def function(
    rule: Callable[[Value], Value],
    vjp: Callable[..., Tensor],
    doc: str,
    promotion: Promotion = Promotion.FLOATING,
    **options: Any,
) -> Unary:
    """A public function, from its rule on kernel values and its derivative."""
    op = Elementwise(rule, promotion, **options)
    op.define_vjp(vjp)
    return unary(op, doc)


def _c_library(x: Value, *, name: str) -> Value:
    return maths.from_c_library(name, x)


class _FromC(Elementwise):
    """Calls the C library, one element at a time."""

    def __init__(self, name: str) -> None:
        super().__init__(_c_library, Promotion.FLOATING, cost=200, name=name)

    def lower(self, *views: Any, **settings: Any) -> Any:
        return super().lower(*views, **settings, name=self.name)

    def signature(self) -> inspect.Signature:
        return inspect.signature(lambda x: None)


def from_c(name: str, vjp: Callable[..., Tensor], doc: str) -> Unary:
    """`function`, for one that the C library has under the same name."""
    op = _FromC(name)
    op.define_vjp(vjp)
    return unary(op, doc)


def _neg(x: Value) -> Value:
    return -x


def _abs(x: Value) -> Value:
    return x.__abs__()


def _sign(x: Value) -> Value:
    return (x > 0).to(x.dtype) - (x < 0).to(x.dtype)


def _relu(x: Value) -> Value:
    return select(x < 0, 0, x)


def _reciprocal(x: Value) -> Value:
    return 1 / x


def _sqrt(x: Value) -> Value:
    return intrinsic("sqrt", x)


def _rsqrt(x: Value) -> Value:
    return 1 / _sqrt(x)


_SAME = Promotion.SAME
neg = function(_neg, lambda grad: -grad, "`-input`.", _SAME, kinds=NUMBERS)
abs = function(
    _abs, lambda grad, x: grad * x.sign(), "The size of each element.", _SAME, kinds=NUMBERS
)
sign = function(_sign, lambda grad: grad.new_zeros(grad.shape), "-1, 0 or 1, by the sign.", _SAME)
relu = function(
    _relu,
    lambda grad, out: where(out <= 0, 0, grad),
    "Zero for what is negative.",
    _SAME,
    kinds=NUMBERS,
)
reciprocal = function(_reciprocal, lambda grad, out: -grad * out * out, "`1 / input`.", cost=4)
sqrt = function(_sqrt, lambda grad, out: grad / (2 * out), "The square root.", cost=6)
rsqrt = function(_rsqrt, lambda grad, out: -0.5 * grad * out**3, "`1 / sqrt(input)`.", cost=10)
exp = function(maths.exp, lambda grad, out: grad * out, "e to the power of each element.", cost=16)
expm1 = function(
    maths.expm1, lambda grad, out: grad * (out + 1), "`exp(input) - 1`, exact near 0.", cost=18
)
log = function(maths.log, lambda grad, x: grad / x, "The natural logarithm.", cost=24)
log1p = function(
    maths.log1p, lambda grad, x: grad / (x + 1), "`log(1 + input)`, exact near 0.", cost=32
)
sin = function(maths.sin, lambda grad, x: grad * x.cos(), "The sine, of radians.", cost=30)
cos = function(maths.cos, lambda grad, x: -grad * sin(x), "The cosine, of radians.", cost=30)
tanh = function(
    maths.tanh, lambda grad, out: grad * (1 - out * out), "The hyperbolic tangent.", cost=24
)
sigmoid = function(
    maths.sigmoid, lambda grad, out: grad * out * (1 - out), "`1 / (1 + exp(-input))`.", cost=22
)
erf = function(
    maths.erf,
    lambda grad, x: 2 / math.sqrt(math.pi) * grad * exp(-x * x),
    "The error function.",
    cost=40,
)

negative, absolute, sgn = neg, abs, sign


def positive(input: Tensor) -> Tensor:
    """`+input`, which is the tensor itself."""
    return input


@tensor_methods
class FunctionMethods:
    __neg__, __abs__ = neg, abs
    neg, neg_, abs, abs_ = neg, in_place(neg), abs, in_place(abs)
    sign, sign_, relu, relu_ = sign, in_place(sign), relu, in_place(relu)
    reciprocal, reciprocal_ = reciprocal, in_place(reciprocal)
    sqrt, sqrt_, rsqrt, rsqrt_ = sqrt, in_place(sqrt), rsqrt, in_place(rsqrt)
    exp, exp_, expm1, expm1_ = exp, in_place(exp), expm1, in_place(expm1)
    log, log_, log1p, log1p_ = log, in_place(log), log1p, in_place(log1p)
    sin, sin_, cos, cos_ = sin, in_place(sin), cos, in_place(cos)
    tanh, tanh_, sigmoid, sigmoid_ = tanh, in_place(tanh), sigmoid, in_place(sigmoid)
    erf, erf_ = erf, in_place(erf)
    negative, negative_, absolute, absolute_, sgn, sgn_ = neg, neg_, abs, abs_, sign, sign_
    __pos__ = positive = positive
