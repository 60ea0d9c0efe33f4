"""Comparisons, and operations on truth values and bits."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight.onnx._import.table import Fixed, Flag, binary, operator, unary

unary("Not", rl.logical_not)
unary("IsNaN", rl.isnan)
unary("BitwiseNot", rl.bitwise_not)
binary("And", rl.logical_and)
binary("Or", rl.logical_or)
binary("Xor", rl.logical_xor)
binary("BitwiseAnd", rl.bitwise_and)
binary("BitwiseOr", rl.bitwise_or)
binary("BitwiseXor", rl.bitwise_xor)


def _comparison(name: str, function: Callable[[Tensor, Tensor], Tensor]) -> None:
    @operator(name)
    def compare(a: Fixed, b: Fixed) -> Tensor:
        return function(a, b)


_comparison("Equal", rl.eq)
_comparison("Greater", rl.gt)
_comparison("GreaterOrEqual", rl.ge)
_comparison("Less", rl.lt)
_comparison("LessOrEqual", rl.le)


@operator("IsInf")
def is_inf(x: Fixed, *, detect_negative: Flag = 1, detect_positive: Flag = 1) -> Tensor:
    return (x.isneginf() & bool(detect_negative)) | (x.isposinf() & bool(detect_positive))


@operator("Where")
def where(condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return rl.where(condition, a, b)


@operator("BitShift")
def bit_shift(x: Tensor, by: Tensor, *, direction: Literal["LEFT", "RIGHT"]) -> Tensor:
    return x << by if direction == "LEFT" else x >> by
