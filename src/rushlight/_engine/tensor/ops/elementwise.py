"""The elementwise primitive: a rule on kernel values, with broadcasting and type promotion."""

from __future__ import annotations

import enum
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ...compiler.plan import Operands, Plan
from ...core import dtypes, shapes
from ...core.dtypes import Kind, dtype
from ...core.errors import DTypeError
from ...core.layout import Layout, following, result_type
from ...kernels.expressions import Expr, Rule, View, load
from ...kernels.steps import Loop, Step, Store
from ...kernels.values import Value
from ..dispatch import Primitive, Settings
from ..tensor import Tensor

NUMBERS = Kind.INTEGER, Kind.FLOATING
WHOLE = Kind.BOOL, Kind.INTEGER
FLOATS = (Kind.FLOATING,)


class Promotion(enum.Enum):
    """How the types of the operands decide the type of the result."""

    SAME = enum.auto()
    FLOATING = enum.auto()
    """Integers become floats first."""
    COMPARISON = enum.auto()
    """The result is Boolean."""


class _Types(NamedTuple):
    operands: tuple[dtype, ...]
    """What each operand is rounded to before the rule sees it."""
    result: dtype


class Elementwise(Primitive):
    """Applies `function` to values of the operands' common type, which must be one of `kinds`.

    The first `masks` operands are Boolean, and take no part in the promotion. The result has
    the common type too, unless `result` names another.
    """

    def __init__(
        self,
        function: Callable[..., Value],
        promotion: Promotion = Promotion.SAME,
        cost: int = 1,
        kinds: Sequence[Kind] = tuple(Kind),
        masks: int = 0,
        result: dtype | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name or function.__name__.strip("_"))
        self.function, self.promotion, self.cost = function, promotion, cost
        self.kinds, self.masks = kinds, masks
        self.result = dtypes.bool_ if promotion is Promotion.COMPARISON else result
        self.differentiable = promotion is not Promotion.COMPARISON

    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    def make_plan(self, operands: Operands, settings: Settings) -> Plan:
        if not all(operands):
            raise TypeError(f"{self.name}: needs a Tensor or a number, but got None.")
        types = self._types([each for each in operands if each])
        return super().make_plan(operands, settings | {"types": types})

    def _types(self, operands: list[Layout]) -> _Types:
        masks, values = operands[: self.masks], operands[self.masks :]
        if any(each.dtype is not dtypes.bool_ for each in masks):
            raise DTypeError(
                f"{self.name}: the condition must be Boolean, but is {masks[0].dtype}."
            )
        common = result_type(values)
        if self.promotion is Promotion.FLOATING and not common.is_floating_point:
            common = dtypes.float64 if all(each.weak for each in values) else dtypes.default
        if (
            common.is_floating_point
            and all(x.weak for x in values)
            and not all(x.weak for x in masks)
        ):
            common = dtypes.default
        if common.kind not in self.kinds:
            raise DTypeError(f"{self.name}: is not defined for {common} tensors.")
        compares = self.promotion is Promotion.COMPARISON
        # A number keeps its float32 precision in arithmetic on halves.
        rounded = [dtypes.arithmetic(common) if x.weak and not compares else common for x in values]
        return _Types((*[dtypes.bool_] * len(masks), *rounded), self.result or common)

    def infer(self, *operands: Layout, types: _Types, **_: Any) -> Layout:
        shape = shapes.broadcast(self.name, *[each.shape for each in operands])
        return following(types.result, shape, operands)

    def lower(self, out: View, *operands: View, types: _Types, **settings: Any) -> list[Step]:
        values = [
            load(view.expanded(out.shape)).to(of)
            for view, of in zip(operands, types.operands, strict=True)
        ]
        rule = Rule(self.function, self.cost, **settings)
        return [Loop([Store(out, Expr(out.dtype, self.checked(values, out), rule=rule))])]

    def checked(self, values: list[Expr], out: View) -> tuple[Expr, ...]:
        """The rule's operands, with any checks that their values must pass."""
        return tuple(values)


def aligned(batches: Sequence[Any], ndim: int = 0) -> list[Any]:
    """Give all tensors one rank, by new dimensions behind the batch, so that examples broadcast."""
    ndim = max(ndim, *[each.ndim for each in batches if isinstance(each, Tensor)])
    return [
        each.reshape(len(each), *[1] * (ndim - each.ndim), *each.shape[1:])
        if isinstance(each, Tensor)
        else each
        for each in batches
    ]


def elementwise(
    promotion: Promotion = Promotion.SAME, **options: Any
) -> Callable[[Callable[..., Value]], Elementwise]:
    """Make a rule an operation. See `Elementwise` for the options."""
    return lambda function: Elementwise(function, promotion, **options)
