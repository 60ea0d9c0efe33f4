"""Logical and bitwise operations."""

from __future__ import annotations

from ...kernels.values import Value, unify, where
from ..tensor import tensor_methods
from .elementwise import WHOLE, Elementwise, Promotion, elementwise
from .forms import binary, in_place, operators, unary

__all__ = [
    "bitwise_and", "bitwise_left_shift", "bitwise_not", "bitwise_or", "bitwise_right_shift",
    "bitwise_xor", "logical_and", "logical_not", "logical_or", "logical_xor",
]  # fmt: skip


@elementwise(Promotion.COMPARISON)
def _logical_and(x: Value, y: Value) -> Value:
    return (x != 0) & (y != 0)


@elementwise(Promotion.COMPARISON)
def _logical_or(x: Value, y: Value) -> Value:
    return (x != 0) | (y != 0)


@elementwise(Promotion.COMPARISON)
def _logical_xor(x: Value, y: Value) -> Value:
    return (x != 0) ^ (y != 0)


@elementwise(Promotion.COMPARISON)
def _logical_not(x: Value) -> Value:
    return x == 0


@elementwise(kinds=WHOLE[1:])
def _bitwise_left_shift(x: Value, count: Value) -> Value:
    x, count = unify(x, count)
    return where(count.below(8 * x.dtype.itemsize), x << count, 0)


@elementwise(kinds=WHOLE[1:])
def _bitwise_right_shift(x: Value, count: Value) -> Value:
    x, count = unify(x, count)
    sign = -(x < 0).to(x.dtype)
    return where(count.below(8 * x.dtype.itemsize), (x ^ sign) >> count, 0) ^ sign


logical_and = binary(_logical_and, "Whether both elements are nonzero.")
logical_or = binary(_logical_or, "Whether either element is nonzero.")
logical_xor = binary(_logical_xor, "Whether exactly one of the elements is nonzero.")
logical_not = unary(_logical_not, "Whether each element is zero.")
bitwise_and = binary(
    Elementwise(Value.__and__, kinds=WHOLE, name="bitwise_and"), "`input & other`."
)
bitwise_or = binary(Elementwise(Value.__or__, kinds=WHOLE, name="bitwise_or"), "`input | other`.")
bitwise_xor = binary(
    Elementwise(Value.__xor__, kinds=WHOLE, name="bitwise_xor"), "`input ^ other`."
)
bitwise_not = unary(Elementwise(Value.__invert__, kinds=WHOLE, name="bitwise_not"), "`~input`.")
bitwise_left_shift = binary(_bitwise_left_shift, "`input << other`.")
bitwise_right_shift = binary(_bitwise_right_shift, "`input >> other`, keeping the sign.")


@tensor_methods
class LogicMethods:
    __and__, __rand__, __iand__ = operators(bitwise_and)
    __or__, __ror__, __ior__ = operators(bitwise_or)
    __xor__, __rxor__, __ixor__ = operators(bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = operators(bitwise_left_shift)
    __rshift__, __rrshift__, __irshift__ = operators(bitwise_right_shift)
    __invert__ = bitwise_not
    logical_and, logical_and_ = logical_and, in_place(logical_and)
    logical_or, logical_or_ = logical_or, in_place(logical_or)
    logical_xor, logical_xor_ = logical_xor, in_place(logical_xor)
    logical_not, logical_not_ = logical_not, in_place(logical_not)
    bitwise_and, bitwise_and_ = bitwise_and, in_place(bitwise_and)
    bitwise_or, bitwise_or_ = bitwise_or, in_place(bitwise_or)
    bitwise_xor, bitwise_xor_ = bitwise_xor, in_place(bitwise_xor)
    bitwise_not, bitwise_not_ = bitwise_not, in_place(bitwise_not)
    bitwise_left_shift, bitwise_left_shift_ = bitwise_left_shift, in_place(bitwise_left_shift)
    bitwise_right_shift, bitwise_right_shift_ = bitwise_right_shift, in_place(bitwise_right_shift)
