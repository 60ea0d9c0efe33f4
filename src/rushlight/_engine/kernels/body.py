"""A loop's body with numbers in place of references, so that it can be a kernel's specification."""

from __future__ import annotations

from typing import Literal, NamedTuple

from ..core.dtypes import dtype
from .expressions import Check, Expr, Number, Positions, Rule, View
from .steps import Combine, Loop

ZERO, UNIT, OTHER = range(3)
"""What a kernel's code knows of a stride."""

Kind = Literal["memory", "number", "position"]


class Node(NamedTuple):
    """An `Expr`. With neither an operand nor a rule it is a check."""

    dtype: dtype
    inputs: tuple[int, ...]
    operand: int | None = None
    rule: Rule | None = None


class Output(NamedTuple):
    """A `Store`."""

    operand: int
    value: int
    combine: Combine | None = None
    offset: int | None = None


class Body:
    """The operands are `views`: those that the loop loads, and then those that it stores to."""

    def __init__(self, loop: Loop) -> None:
        loaded = list({node.view: None for node in loop.nodes if node.view})
        self.views, self.first_output = [*loaded, *loop.writes], len(loaded)
        numbered: dict[Node, int] = {}  # equal nodes get one number, and are computed once
        number: dict[Expr, int] = {}
        self.checks: dict[int, Check] = {}
        for expr in loop.nodes:
            operand = loaded.index(expr.view) if expr.view else None
            node = Node(expr.dtype, tuple([number[x] for x in expr.operands]), operand, expr.rule)
            number[expr] = numbered.setdefault(node, len(numbered))
            if expr.check:
                self.checks[number[expr]] = expr.check
        self.nodes = tuple(numbered)
        self.outputs = tuple(
            Output(at, number[x.value], x.combine, number[x.offset] if x.offset else None)
            for at, x in enumerate(loop.stores, self.first_output)
        )


def kind_of(view: View) -> Kind:
    if isinstance(view.base, Number):
        return "number"
    return "position" if isinstance(view.base, Positions) else "memory"
