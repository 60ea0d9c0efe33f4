"""The table of rules."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from rushlight._engine.core.layout import Layout
from rushlight._engine.tensor.dispatch import Op

F = TypeVar("F", bound=Callable[..., Any])


class Call(NamedTuple):
    """One use of an operation, with its operands as the model gave them."""

    op: Any
    operands: Sequence[Any]
    results: Sequence[Layout | None]
    opset: int

    @property
    def out(self) -> Layout:
        assert self.results[0] is not None
        return self.results[0]


class Rule(NamedTuple):
    translate: Callable[..., Any]
    since: int
    infer: Callable[..., Layout] | None


_RULES: dict[Op | type, Rule] = {}

PLAIN_FORMS: dict[Op, Callable[..., Any]] = {}
"""Tensor code to record in place of a composite's own, where that is shaped by sizes."""


def rule(
    *ops: Op | type, since: int = 0, infer: Callable[..., Layout] | None = None
) -> Callable[[F], F]:
    """Register `translate(call, *nodes, **settings)` for operations or classes, `since` an opset.

    It gives the results, or the new value of the operand that is written to, or None to decline.
    Its wiring must not depend on any extent, which may be dynamic: `either` makes such choices.
    `infer` gives the result's layout, where the operation's own plan would be costly.
    """

    def register(translate: F) -> F:
        _RULES.update(dict.fromkeys(ops, Rule(translate, since, infer)))
        return translate

    return register


def find(op: Op, opset: int) -> Rule | None:
    found = next((_RULES[each] for each in (op, *type(op).__mro__) if each in _RULES), None)
    return found if found and found.since <= opset else None
