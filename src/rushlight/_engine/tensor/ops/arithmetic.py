"""Sums, products and quotients."""

from __future__ import annotations

from collections.abc import Iterable

from ...compiler.plan import Operands, Plan
from ...core import dtypes
from ...core.dtypes import Kind
from ...core.errors import DTypeError
from ...core.layout import Layout, result_type
from ...kernels import maths
from ...kernels.expressions import ADD, MULTIPLY, Expr, Rule, View
from ...kernels.values import Value, fma, intrinsic, unify
from ...kernels.values import where as select
from ..dispatch import Settings, composite
from ..exchange import as_tensor
from ..tensor import Tensor, tensor_methods
from . import queries
from .checks import guarded
from .elementwise import FLOATS, NUMBERS, Elementwise, Promotion, elementwise
from .forms import Operand, in_place, in_place_binary, operator, operators

__all__ = [
    "add", "addcdiv", "addcmul", "div", "divide", "floor_divide", "fmod", "lerp", "mul",
    "multiply", "remainder", "rsub", "sub", "subtract", "true_divide",
]  # fmt: skip


_add = Elementwise(ADD.function)


def _refuse_booleans(operands: Iterable[Layout | None]) -> None:
    if any(each and each.dtype is dtypes.bool_ for each in operands):
        raise DTypeError("sub: is not defined for Booleans. Use ~, ^ or .float().")


class _Subtraction(Elementwise):
    def make_plan(self, operands: Operands, settings: Settings) -> Plan:
        _refuse_booleans(operands)
        return super().make_plan(operands, settings)


@_Subtraction
def _sub(x: Value, y: Value) -> Value:
    return x - y


@elementwise(name="add")
def _add_scaled(x: Value, y: Value, alpha: Value) -> Value:
    return fma(y, alpha, x)


_mul = Elementwise(MULTIPLY.function, name="mul")

_add.define_vjp(lambda grad: (grad, grad))
_sub.define_vjp(lambda grad: (grad, -grad))
_add_scaled.define_vjp(lambda grad, y, alpha: (grad, grad * alpha, grad * y))
_mul.define_vjp(lambda grad, x, y: (grad * y, grad * x))


def _beside(input: Operand, other: Operand) -> Operand:
    """`input`, as a tensor if both operands are numbers."""
    if isinstance(input, Tensor) or isinstance(other, Tensor):
        return input
    return as_tensor(input, dtype=queries.result_type(input, other))


def add(
    input: Operand,
    other: Operand,
    scaled: Tensor | None = None,
    *,
    alpha: Operand = 1,
    out: Tensor | None = None,
) -> Tensor:
    """`input + alpha * other`. The older `add(input, alpha, other)` works too."""
    if scaled is not None:
        alpha, other = other, scaled
    input = _beside(input, other)
    if type(alpha) is int and alpha == 1:
        return _add.into(out, input, other)
    if not (isinstance(input, Tensor) and input.is_floating_point()):
        of = queries.result_type(input, other)
        if isinstance(alpha, float) and not of.is_floating_point:
            raise DTypeError(f"add: alpha must be an integer for integer tensors, but is {alpha}.")
        alpha = bool(alpha) if of is dtypes.bool_ else alpha
    return _add_scaled.into(out, input, other, alpha)


def sub(
    input: Operand,
    other: Operand,
    scaled: Tensor | None = None,
    *,
    alpha: Operand = 1,
    out: Tensor | None = None,
) -> Tensor:
    """`input - alpha * other`. The older `sub(input, alpha, other)` works too."""
    if scaled is not None:
        alpha, other = other, scaled
    input = _beside(input, other)
    if type(alpha) is int and alpha == 1:
        return _sub.into(out, input, other)
    _refuse_booleans(x._layout for x in (input, other) if isinstance(x, Tensor))
    return add(input, other, alpha=-alpha, out=out)


def mul(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """`input * other`."""
    return _mul.into(out, _beside(input, other), other)


@elementwise(Promotion.FLOATING, cost=4)
def _div(x: Value, y: Value) -> Value:
    return x / y


_div.define_vjp(lambda grad, x, y: (grad / y, -grad * (x / y / y)))


def _is_zero(x: Value) -> Value:
    return (x == 0).to(dtypes.int64)


class _Division(Elementwise):
    """A rounded quotient or its remainder. For integers, a zero divisor is an error."""

    def checked(self, values: list[Expr], out: View) -> tuple[Expr, ...]:
        dividend, divisor = values
        if not out.dtype.is_floating_point:
            is_zero = Expr(dtypes.int64, (divisor,), rule=Rule(_is_zero))
            message = f"{self.name}: ZeroDivisionError: an integer divisor is 0."
            divisor = guarded(divisor, is_zero, out.shape, message)
        return dividend, divisor


def _divided(x: Value, y: Value, floored: bool) -> tuple[Value, Value]:
    """The quotient, rounded down or towards zero, and the remainder."""
    x, y = unify(x, y)
    if x.dtype.is_floating_point:
        rest = maths.from_c_library("fmod", x, y)
        exact = intrinsic("rint", (x - rest) / y) if floored else intrinsic("trunc", x / y)
        quotient = select(y == 0, x / y, exact)
    else:  # the processor traps on 0, which unused lanes hold, and on the lowest number over -1
        negates = (y == -1) & x.dtype.is_signed
        safe = select((y == 0) | negates, 1, y)
        quotient, rest = select(negates, -x, x // safe), x % safe
    if not floored:
        return quotient, rest
    overshoots = (rest != 0) & ((rest < 0) != (y < 0)) & (y != 0)
    return select(overshoots, quotient - 1, quotient), select(overshoots, rest + y, rest)


def _quotient(x: Value, y: Value, *, floored: bool) -> Value:
    return _divided(x, y, floored)[0]


def _remainder(x: Value, y: Value, *, floored: bool) -> Value:
    return _divided(x, y, floored)[1]


_rounded_div = _Division(_quotient, cost=20, kinds=NUMBERS, name="div")
_rest = _Division(_remainder, cost=20, kinds=NUMBERS)
_rounded_div.define_vjp(lambda grad: (grad.new_zeros(grad.shape),) * 2)
_rest.define_vjp(lambda grad, x, y, floored: (grad, -grad * _rounded_div(x, y, floored=floored)))


def div(
    input: Operand, other: Operand, *, rounding_mode: str | None = None, out: Tensor | None = None
) -> Tensor:
    """`input / other`, rounded to a whole number if `rounding_mode` is "trunc" or "floor"."""
    input = _beside(input, other)
    if rounding_mode is None:
        return _div.into(out, input, other)
    if rounding_mode not in ("trunc", "floor"):
        raise RuntimeError(
            f"div: rounding_mode must be None, 'trunc' or 'floor', not {rounding_mode!r}."
        )
    return _rounded_div.into(out, input, other, floored=rounding_mode == "floor")


def floor_divide(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """`input // other`."""
    return _rounded_div.into(out, _beside(input, other), other, floored=True)


def remainder(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """`input % other`, with the sign of `other`."""
    return _rest.into(out, input, other, floored=True)


def fmod(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """What is left of `input` after a division towards zero, with the sign of `input`."""
    return _rest.into(out, input, other, floored=False)


@elementwise(cost=4, kinds=FLOATS)
def _lerp(start: Value, end: Value, weight: Value) -> Value:
    is_near_start = abs(weight) < 0.5  # from the nearer end, so that both ends are exact
    return fma(
        select(is_near_start, weight, weight - 1), end - start, select(is_near_start, start, end)
    )


_lerp.define_vjp(
    lambda grad, start, end, weight: (grad * (1 - weight), grad * weight, grad * (end - start))
)


def lerp(input: Tensor, end: Tensor, weight: Operand, *, out: Tensor | None = None) -> Tensor:
    """`input + weight * (end - input)`."""
    if isinstance(end, Tensor) and end.dtype is not input.dtype:
        raise DTypeError(f"lerp: end must be {input.dtype} as the input is, but is {end.dtype}.")
    return _lerp.into(out, input, end, weight)


def _common_type(*operands: Tensor) -> dtypes.dtype:
    return result_type([each._layout for each in operands])


@composite
def _addcmul(x: Tensor, first: Tensor, second: Tensor, value: Tensor) -> Tensor:
    of = _common_type(x, first, second)
    wide = dtypes.arithmetic(of)
    return (x.to(wide) + value.to(wide) * first.to(wide) * second.to(wide)).to(of)


@composite
def _addcdiv(x: Tensor, first: Tensor, second: Tensor, value: Tensor) -> Tensor:
    if _common_type(first, second).kind is not Kind.FLOATING:
        raise DTypeError("addcdiv: is not defined for integer tensors.")
    of = _common_type(x, first, second)
    wide = dtypes.arithmetic(of)
    return (x.to(wide) + value * first.to(wide) / second.to(wide)).to(of)


def addcmul(
    input: Tensor,
    tensor1: Operand,
    tensor2: Tensor,
    tensor3: Tensor | None = None,
    *,
    value: Operand = 1,
    out: Tensor | None = None,
) -> Tensor:
    """`input + value * tensor1 * tensor2`. The older order, with `value` second, works too."""
    if tensor3 is not None:
        value, tensor1, tensor2 = tensor1, tensor2, tensor3
    return _addcmul.into(out, input, tensor1, tensor2, value)


def addcdiv(
    input: Tensor,
    tensor1: Operand,
    tensor2: Tensor,
    tensor3: Tensor | None = None,
    *,
    value: Operand = 1,
    out: Tensor | None = None,
) -> Tensor:
    """`input + value * tensor1 / tensor2`. The older order, with `value` second, works too."""
    if tensor3 is not None:
        value, tensor1, tensor2 = tensor1, tensor2, tensor3
    return _addcdiv.into(out, input, tensor1, tensor2, value)


def rsub(input: Tensor, other: Operand, *, alpha: Operand = 1) -> Tensor:
    """`other - alpha * input`."""
    return sub(other, input, alpha=alpha)


subtract, multiply, divide, true_divide = sub, mul, div, div


@tensor_methods
class ArithmeticMethods:
    __add__, __radd__, __iadd__ = (
        operator(_add),
        operator(_add, reflected=True),
        operator(_add.update),
    )
    __sub__, __rsub__, __isub__ = (
        operator(_sub),
        operator(_sub, reflected=True),
        operator(_sub.update),
    )
    __mul__, __rmul__, __imul__ = (
        operator(_mul),
        operator(_mul, reflected=True),
        operator(_mul.update),
    )
    __truediv__, __rtruediv__, __itruediv__ = operators(div)
    __floordiv__, __rfloordiv__, __ifloordiv__ = operators(floor_divide)
    __mod__, __rmod__, __imod__ = operators(remainder)
    add, add_ = add, in_place_binary(add, _add)
    sub, sub_ = subtract, subtract_ = sub, in_place_binary(sub, _sub)
    mul, mul_ = multiply, multiply_ = mul, in_place_binary(mul, _mul)
    div, div_ = divide, divide_ = true_divide, true_divide_ = div, in_place(div)
    floor_divide, floor_divide_ = floor_divide, in_place(floor_divide)
    remainder, remainder_ = remainder, in_place(remainder)
    fmod, fmod_ = fmod, in_place(fmod)
    lerp, lerp_ = lerp, in_place(lerp)
    addcmul, addcmul_ = addcmul, in_place(addcmul)
    addcdiv, addcdiv_ = addcdiv, in_place(addcdiv)
