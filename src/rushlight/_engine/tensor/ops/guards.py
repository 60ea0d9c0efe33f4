"""Checks on values that run inside kernels, so that they do not interrupt a compiled step."""

from __future__ import annotations

from ...core import dtypes
from ...kernels.expressions import Check, Expr, Rule, View, load
from ...kernels.values import Value
from .elementwise import Elementwise


def _passed_on(condition: Value, x: Value) -> Value:
    return x


def _fails(condition: Value) -> Value:
    return (~condition).to(dtypes.int64)


class Guard(Elementwise):
    """`guard(condition, x)` is `x`, but raises `error` if any of `condition` is false."""

    def __init__(self, message: str, error: type[Exception] = RuntimeError) -> None:
        super().__init__(_passed_on, masks=1, name="guard")
        self.check = Check(error, message)
        self.define_vjp(lambda grad: (None, grad))

    def checked(self, values: list[Expr], out: View) -> tuple[Expr, ...]:
        condition, x = values
        bounds = [load(View.number(bound, dtypes.int64, out.shape)) for bound in (0, 1)]
        failures = Expr(dtypes.int64, (condition,), rule=Rule(_fails))
        return Expr(dtypes.int64, (failures, *bounds), check=self.check), x
