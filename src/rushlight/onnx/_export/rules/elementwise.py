"""Elementwise operations, by name. Each gets operands of one type."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from rushlight._engine.core import dtypes
from rushlight._engine.core import layout as layouts
from rushlight._engine.tensor.ops import checks, comparison
from rushlight._engine.tensor.ops.elementwise import Elementwise
from rushlight._engine.tensor.tensor import Tensor
from rushlight.onnx._export.nodes import Node, constant, expand, operator, where, working_type
from rushlight.onnx._export.rules.registry import Call, rule

_SAME_NAME = (
    "abs acos acosh asin asinh atan atanh cos cosh erf exp log mul neg reciprocal sigmoid sin sinh "
    "sqrt sub tan tanh"
)


def _onnx(kind: str) -> Callable[..., Node]:
    return functools.partial(operator, kind)


def _for_floats(rule: Callable[[Node], Node], otherwise: Callable[[Node], Node]) -> Any:
    return lambda x: rule(x) if x.dtype.is_floating_point else otherwise(x)


def _never(x: Node) -> Node:
    return x < x


def isnan(x: Node) -> Node:
    return operator("IsNaN", x, dtype=dtypes.bool_) if x.dtype.is_floating_point else _never(x)


def _is_infinite(sign: int) -> Any:
    return _for_floats(lambda x: (x if sign else abs(x)).equals((sign or 1) * math.inf), _never)


def _extreme(kind: str, x: Node, y: Node) -> Node:
    if x.dtype.is_floating_point:
        return operator(kind, x, y)
    return where(x > y if kind == "Max" else x < y, x, y)  # early opsets have them for floats only


def _trunc(x: Node) -> Node:
    return where(x < 0, operator("Ceil", x), operator("Floor", x))


def _round(x: Node, *, decimals: int) -> Node:
    if not (decimals and x.dtype.is_floating_point):
        return operator("Round", x) if x.dtype.is_floating_point else x
    scale = 10.0 ** abs(decimals)
    if decimals > 0:
        return operator("Round", x * scale) / scale
    return operator("Round", x / scale) * scale


def _divided(x: Node, y: Node, floored: bool) -> tuple[Node, Node]:
    if x.dtype.is_floating_point:
        rest = operator("Mod", x, y, fmod=1)
        exact = operator("Round", (x - rest) / y) if floored else _trunc(x / y)
        quotient = where(y.equals(0), x / y, exact)
    else:
        quotient = x / y
        rest = x - quotient * y
    if not floored:
        return quotient, rest
    overshoots = ((rest < 0) & (y > 0)) | ((rest > 0) & (y < 0))
    return where(overshoots, quotient - 1, quotient), where(overshoots, rest + y, rest)


def _lerp(start: Node, end: Node, weight: Node) -> Node:
    gap = end - start
    return where(abs(weight) < 0.5, start + weight * gap, end + (weight - 1) * gap)


def _log1p(x: Node) -> Node:
    """The ratio undoes the rounding of `1 + x`."""
    total = x + 1
    corrected = operator("Log", total) * (x / (total - 1))
    return where(total.equals(1) | total.equals(math.inf), x, corrected)


def _expm1(x: Node) -> Node:
    half = operator("Tanh", x / 2)
    return where(abs(x) < 0.5, half * 2 / (1 - half), operator("Exp", x) - 1)


def _signbit(x: Node) -> Node:
    return (x < 0) | (1 / x < 0) if x.dtype.is_floating_point else x < 0


def _copysign(x: Node, sign: Node) -> Node:
    return abs(x) * where(_signbit(sign), x.beside(-1), 1)


def _atan2(y: Node, x: Node) -> Node:
    slope = where(y.equals(0) & ~isnan(x), 0, where(abs(y).equals(abs(x)), 1, abs(y / x)))
    angle = operator("Atan", slope)
    return _copysign(where(_signbit(x), math.pi - angle, angle), y)


def _hypot(x: Node, y: Node) -> Node:
    large, small = _extreme("Max", abs(x), abs(y)), _extreme("Min", abs(x), abs(y))
    ratio = where(large.equals(0), 0, small / large)
    is_infinite = abs(x).equals(math.inf) | abs(y).equals(math.inf)
    return where(is_infinite, math.inf, large * operator("Sqrt", ratio * ratio + 1))


def _logaddexp(x: Node, y: Node) -> Node:
    gap = where(x.equals(y), 0, abs(x - y))
    return _extreme("Max", x, y) + _log1p(operator("Exp", -gap))


def _first_match(wanted: Node, *taps: Node) -> Node:
    found = expand(constant(len(taps) - 1), wanted.shape)
    for number in reversed(range(len(taps) - 1)):
        found = where(taps[number].equals(wanted), number, found)
    for number, tap in enumerate(taps):
        found = where(isnan(tap), number, found)
    return found


def _shifted(x: Node, count: Node, left: bool) -> Node:
    """By multiplying or dividing, since ONNX shifts only unsigned integers."""
    wide, count = x.to(dtypes.int64), count.to(dtypes.int64)
    fits = ~(count < 0) & (count < 63 + left)
    powers = constant([*[2**each for each in range(63)], -(2**63)])
    power = operator("Gather", powers, where(fits, count, 0), axis=0)
    if left:
        return where(fits, wide * power, 0)
    return where(fits, _divided(wide, power, floored=True)[0], -(wide < 0).to(dtypes.int64))


_RULES: dict[str, Callable[..., Node]] = {
    **{name: _onnx(name.capitalize()) for name in _SAME_NAME.split()},
    "add": lambda x, y, alpha=None: x + (y * alpha if alpha else y),
    "div": lambda x, y, floored=None: x / y if floored is None else _divided(x, y, floored)[0],
    "remainder": lambda x, y, floored: _divided(x, y, floored)[1],
    "pow": _onnx("Pow"),
    "lerp": _lerp,
    "relu": _for_floats(_onnx("Relu"), lambda x: where(x < 0, 0, x)),
    "sign": lambda x: (x > 0).to(x.dtype) - (x < 0).to(x.dtype),
    "rsqrt": lambda x: operator("Reciprocal", operator("Sqrt", x)),
    "exp2": lambda x: operator("Pow", x.beside(2), x),
    "expm1": _expm1,
    "log1p": _log1p,
    "log2": lambda x: operator("Log", x.to(dtypes.float64)) / math.log(2),
    "log10": lambda x: operator("Log", x.to(dtypes.float64)) / math.log(10),
    "logaddexp": _logaddexp,
    "xlogy": lambda x, y: where(x.equals(0) & ~isnan(y), 0, x * operator("Log", y)),
    "atan2": _atan2,
    "hypot": _hypot,
    "copysign": _copysign,
    "deg2rad": lambda x: x * (math.pi / 180),
    "rad2deg": lambda x: x * (180 / math.pi),
    "floor": _for_floats(_onnx("Floor"), lambda x: x),
    "ceil": _for_floats(_onnx("Ceil"), lambda x: x),
    "trunc": _for_floats(_trunc, lambda x: x),
    "frac": lambda x: x - _trunc(x),
    "round": _round,
    "maximum": functools.partial(_extreme, "Max"),
    "minimum": functools.partial(_extreme, "Min"),
    "clamp_min": functools.partial(_extreme, "Max"),
    "clamp_max": functools.partial(_extreme, "Min"),
    "largest": lambda *taps: functools.reduce(functools.partial(_extreme, "Max"), taps),
    "first_match": _first_match,
    "where": where,
    "eq": Node.equals,
    "ne": lambda x, y: ~x.equals(y),
    "lt": Node.__lt__,
    "gt": Node.__gt__,
    "le": lambda x, y: x.test("LessOrEqual", y),
    "ge": lambda x, y: x.test("GreaterOrEqual", y),
    "isnan": isnan,
    "isinf": _is_infinite(0),
    "isposinf": _is_infinite(1),
    "isneginf": _is_infinite(-1),
    "isfinite": _for_floats(lambda x: abs(x) < math.inf, lambda x: x.equals(x)),
    "signbit": _signbit,
    "bitwise_left_shift": functools.partial(_shifted, left=True),
    "bitwise_right_shift": functools.partial(_shifted, left=False),
}
_IN_OPSET_11: dict[str, Callable[..., Node]] = {
    "le": lambda x, y: (x < y) | x.equals(y),
    "ge": lambda x, y: (x > y) | x.equals(y),
}


@rule(Elementwise)
def _elementwise(call: Call, *nodes: Node, **settings: Any) -> Node | None:
    op = call.op
    given = [
        x._layout if isinstance(x, Tensor) else layouts.of_number(type(x)) for x in call.operands
    ]
    types = op._types(given).operands
    rounded = [each.to(of) for each, of in zip(nodes, types, strict=True)]
    family, _, connective = op.name.partition("_")
    if family in ("logical", "bitwise") and connective in ("and", "or", "xor", "not"):
        if family == "bitwise" and types[0] is not dtypes.bool_:
            return operator("Bitwise" + connective.capitalize(), *rounded)
        return operator(connective.capitalize(), *[each.to(dtypes.bool_) for each in rounded])
    translate = _RULES.get(op.name)
    if call.opset < 12:
        translate = _IN_OPSET_11.get(op.name, translate)
    common = working_type(functools.reduce(dtypes.promote_types, types[op.masks :]))
    values = [each.to(common) for each in rounded[op.masks :]]
    return translate(*rounded[: op.masks], *values, **settings) if translate else None


@rule(checks._Checked)
def _checked(call: Call, fails: Node, x: Node) -> Node:
    """A graph cannot raise, and takes it on trust that its input is valid."""
    return expand(x, call.out.shape)


@rule(comparison._clamp)
def _clamp(call: Call, x: Node, low: Node, high: Node) -> Node | None:
    if None in (low.number, high.number) or not x.dtype.is_floating_point:
        return None
    if not -math.inf < low.number <= high.number < math.inf:
        return None
    return operator("Clip", x, low.to(x.dtype), high.to(x.dtype))


@rule(comparison.filled)
def _masked_fill(call: Call, x: Node, mask: Node, value: Node) -> Node:
    return where(mask, value.to(x.dtype), x)
