"""Powers. The common exponents become multiplications and roots."""

from __future__ import annotations

from collections.abc import Sequence

from ...core import dtypes
from ...core.errors import DTypeError
from ...kernels import maths
from ...kernels.values import Value, unify
from ...kernels.values import where as select
from ..dispatch import composite
from ..tensor import Tensor, tensor_methods
from .comparison import where
from .elementwise import NUMBERS, elementwise
from .forms import Operand, in_place, operators

__all__ = ["pow", "square"]


@elementwise(cost=40, kinds=NUMBERS)
def _pow(base: Value, exponent: Value) -> Value:
    if base.dtype.is_floating_point:
        return maths.power(base, exponent)
    base, exponent = unify(base, exponent)
    k = base.k
    result, square, bits = k.variable(base * 0 + 1), k.variable(base), k.variable(abs(exponent))
    with k.repeat_while(lambda: (bits.value != 0).any()):
        result.value = select((bits.value & 1) != 0, result.value * square.value, result.value)
        square.value *= square.value
        bits.value >>= 1
    return select((exponent < 0) & (abs(base) != 1), 0, result.value)


@_pow.define_vjp
def _pow_vjp(grad: Tensor, base: Tensor, exponent: Tensor, out: Tensor) -> Sequence[Tensor]:
    exponent = exponent.long() if exponent.dtype is dtypes.bool_ else exponent
    along_base = where(exponent == 0, 0, exponent * _pow(base, exponent - 1))
    along_exponent = out * where((base == 0) & (exponent >= 0), 1, base.to(out.dtype)).log()
    return grad * along_base, grad * along_exponent


@composite
def _small_power(x: Tensor, *, halves: int) -> Tensor:
    if halves < 0:
        return _small_power(x, halves=-halves).reciprocal()
    if halves == 1:
        return x.sqrt()
    result = x if halves else x.new_ones(x.shape)
    for _ in range(halves // 2 - 1):
        result = result * x
    return result


_small_power.name = "pow"
_small_power.define_vjp(
    lambda grad, x, halves: grad * (halves / 2 * pow(x, halves / 2 - 1) if halves else 0)
)
_SMALL_POWERS = {-3, -2, -1, -0.5, 0, 0.5, 1, 2, 3, 4}


def pow(input: Operand, exponent: Operand, *, out: Tensor | None = None) -> Tensor:
    """`input ** exponent`."""
    if isinstance(input, Tensor) and not isinstance(exponent, Tensor):
        if input.is_floating_point() and exponent in _SMALL_POWERS:
            return _small_power.into(out, input, halves=int(2 * exponent))
        if isinstance(exponent, int) and exponent < 0 and not input.is_floating_point():
            raise DTypeError("pow: integers cannot be raised to a negative integer power.")
    return _pow.into(out, input, exponent)


def square(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`input ** 2`."""
    return pow(input, 2, out=out)


@tensor_methods
class PowerMethods:
    __pow__, __rpow__, __ipow__ = operators(pow)
    pow, pow_, square, square_ = pow, in_place(pow), square, in_place(square)
