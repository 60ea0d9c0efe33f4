"""Checks on values that run inside kernels, so that compiled code need not stop for them."""

from __future__ import annotations

import functools

from ...core import dtypes
from ...kernels.expressions import Check, Expr, Rule, View, load
from ...kernels.values import Value
from ..tensor import Tensor
from .elementwise import Elementwise


def _first(x: Value, _: Value) -> Value:
    return x


def guarded(value: Expr, faults: Expr, shape: tuple[int, ...], message: str) -> Expr:
    """`value`, unless one of the int64 `faults` is nonzero, which raises a RuntimeError."""
    bounds = [load(View.number(bound, dtypes.int64, shape)) for bound in (0, 1)]
    passed = Expr(dtypes.int64, (faults, *bounds), check=Check(RuntimeError, message))
    return Expr(value.dtype, (value, passed), rule=Rule(_first, cost=0))


def _second(fails: Value, x: Value) -> Value:
    return x


class _Checked(Elementwise):
    def __init__(self, message: str) -> None:
        super().__init__(_second, masks=1, name=message.partition(":")[0])
        self.message = message
        self.define_vjp(lambda grad: (None, grad))

    def checked(self, values: list[Expr], out: View) -> tuple[Expr, ...]:
        fails, x = values
        return fails, guarded(x, fails.to(dtypes.int64), out.shape, self.message)


_with_message = functools.cache(_Checked)


def checked(x: Tensor, holds: Tensor, message: str) -> Tensor:
    """`x`, or a RuntimeError if `holds` is false anywhere. The message must be a constant."""
    return _with_message(message)(~holds, x)
