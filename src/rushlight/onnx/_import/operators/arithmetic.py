"""Elementwise arithmetic, and conversion between types."""

from __future__ import annotations

import functools
from typing import Literal

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight._engine.core.dtypes import dtype as DType
from rushlight.onnx._import.table import Fixed, Flag, Operand, binary, operator, unary

_AS_IN_RUSHLIGHT = (
    "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Exp Expm1 Floor Log Log1p Neg Reciprocal "
    "Round Sin Sinh Sqrt Tan Tanh"
)
for _name in _AS_IN_RUSHLIGHT.split():
    unary(_name, getattr(rl, _name.lower()))

unary("Erf", lambda x: x.erf().to(x.dtype))
unary("Sign", lambda x: x.sign().where(x == x, x))  # NaN stays
binary("Add", rl.add)
binary("Sub", rl.sub)
binary("Mul", rl.mul)


@operator("Div")
def div(a: Tensor, b: Tensor) -> Tensor:
    return a / b if a.is_floating_point() else rl.div(a, b, rounding_mode="trunc")


@operator("Mod")
def mod(a: Tensor, b: Tensor, *, fmod: Flag = 0) -> Tensor:
    if fmod:
        return rl.fmod(a, b)
    rest = rl.remainder(a, b)
    return rest.copysign(b) if rest.is_floating_point() else rest  # for the sign of a zero


@operator("Pow")
def power(base: Tensor, exponent: Operand) -> Tensor:
    if base.is_floating_point():
        return rl.pow(base, exponent).to(base.dtype)
    exponent = rl.as_tensor(exponent, device=base.device)
    wide = rl.float64 if exponent.is_floating_point() else rl.int64
    return rl.pow(base.to(wide), exponent.to(wide)).to(base.dtype)


@operator("Sum")
def total(*terms: Tensor) -> Tensor:
    return functools.reduce(rl.add, terms)


@operator("Mean")
def mean(*terms: Tensor) -> Tensor:
    return total(*terms) / len(terms)


@operator("Max")
def largest(*values: Tensor) -> Tensor:
    return functools.reduce(rl.maximum, values)


@operator("Min")
def smallest(*values: Tensor) -> Tensor:
    return functools.reduce(rl.minimum, values)


@operator("Clip")
def clip(x: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    if isinstance(min, Tensor) or isinstance(max, Tensor):
        x = x if min is None else x.clamp(min=min)
        return x if max is None else x.clamp(max=max)
    return x if min is None and max is None else x.clamp(min, max)


Rounding = Literal["up", "down", "nearest"]


# `saturate` and `round_mode` concern only the 8-bit floating-point types, which are refused.
@operator("Cast", since=6)
def cast(x: Tensor, *, to: DType, saturate: Flag = 1, round_mode: Rounding = "up") -> Tensor:
    return x.to(to)


@operator("CastLike")
def cast_like(x: Tensor, like: Fixed, *, saturate: Flag = 1, round_mode: Rounding = "up") -> Tensor:
    return x.to(like.dtype)


@operator("BitCast")
def bit_cast(x: Fixed, *, to: DType) -> Tensor:
    if to.itemsize != x.element_size():
        raise TypeError(f"BitCast: {x.dtype} and {to} differ in width.")
    return x.detach().view(to)
