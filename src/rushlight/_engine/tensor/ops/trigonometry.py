"""Angles: the circular and hyperbolic functions that networks seldom use, and their inverses."""

from __future__ import annotations

import math

from ...kernels import maths
from ...kernels.values import Value, intrinsic
from ..tensor import Tensor, tensor_methods
from .comparison import where
from .elementwise import FLOATS, Promotion, elementwise
from .forms import binary, in_place
from .functions import from_c, function

__all__ = [
    "acos", "acosh", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh",
    "asin", "asinh", "atan", "atan2", "atanh", "copysign", "cosh", "deg2rad", "hypot", "rad2deg",
    "sinh", "tan",
]  # fmt: skip


tan = from_c("tan", lambda grad, out: grad * (1 + out * out), "The tangent, of radians.")
asin = from_c("asin", lambda grad, x: grad * (1 - x * x).rsqrt(), "The inverse of `sin`.")
acos = from_c("acos", lambda grad, x: -grad * (1 - x * x).rsqrt(), "The inverse of `cos`.")
atan = from_c("atan", lambda grad, x: grad / (1 + x * x), "The inverse of `tan`.")
sinh = from_c("sinh", lambda grad, x: grad * x.cosh(), "The hyperbolic sine.")
cosh = from_c("cosh", lambda grad, x: grad * x.sinh(), "The hyperbolic cosine.")
asinh = from_c("asinh", lambda grad, x: grad * (x * x + 1).rsqrt(), "The inverse of `sinh`.")
acosh = from_c("acosh", lambda grad, x: grad * (x * x - 1).rsqrt(), "The inverse of `cosh`.")
atanh = from_c("atanh", lambda grad, x: grad / (1 - x * x), "The inverse of `tanh`.")


def _deg2rad(x: Value) -> Value:
    return x * (math.pi / 180)


def _rad2deg(x: Value) -> Value:
    return x * (180 / math.pi)


deg2rad = function(_deg2rad, lambda grad: grad.deg2rad(), "Degrees as radians.")
rad2deg = function(_rad2deg, lambda grad: grad.rad2deg(), "Radians as degrees.")


@elementwise(Promotion.FLOATING, cost=200)
def _atan2(y: Value, x: Value) -> Value:
    return maths.from_c_library("atan2", y, x)


@_atan2.define_vjp
def _atan2_vjp(grad: Tensor, y: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    square = x * x + y * y
    scale = where(square == 0, 0, square.reciprocal())
    return grad * x * scale, -grad * y * scale


@elementwise(cost=100, kinds=FLOATS)
def _hypot(x: Value, y: Value) -> Value:
    return maths.from_c_library("hypot", x, y)


@elementwise(Promotion.FLOATING)
def _copysign(x: Value, sign: Value) -> Value:
    return intrinsic("copysign", x, sign)


_hypot.define_vjp(lambda grad, x, y, out: (grad * (x / out), grad * (y / out)))
_copysign.define_vjp(
    lambda grad, x, out: (grad * where(x == 0, 0, out / x), grad.new_zeros(grad.shape))
)
atan2 = binary(_atan2, "The angle of the point (`other`, `input`), from -pi to pi.")
hypot = binary(_hypot, "`sqrt(input**2 + other**2)`, without overflow on the way.")
copysign = binary(_copysign, "The size of `input` with the sign of `other`.")
arcsin, arccos, arctan, arctan2 = asin, acos, atan, atan2
arcsinh, arccosh, arctanh = asinh, acosh, atanh


@tensor_methods
class TrigonometryMethods:
    tan, tan_ = tan, in_place(tan)
    sinh, sinh_, cosh, cosh_ = sinh, in_place(sinh), cosh, in_place(cosh)
    asin, asin_ = arcsin, arcsin_ = asin, in_place(asin)
    acos, acos_ = arccos, arccos_ = acos, in_place(acos)
    atan, atan_ = arctan, arctan_ = atan, in_place(atan)
    atan2, atan2_ = arctan2, arctan2_ = atan2, in_place(atan2)
    asinh, asinh_ = arcsinh, arcsinh_ = asinh, in_place(asinh)
    acosh, acosh_ = arccosh, arccosh_ = acosh, in_place(acosh)
    atanh, atanh_ = arctanh, arctanh_ = atanh, in_place(atanh)
    deg2rad, deg2rad_, rad2deg, rad2deg_ = deg2rad, in_place(deg2rad), rad2deg, in_place(rad2deg)
    hypot, hypot_, copysign, copysign_ = hypot, in_place(hypot), copysign, in_place(copysign)
