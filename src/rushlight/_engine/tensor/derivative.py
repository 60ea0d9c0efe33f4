"""Turns an operation's `vjp` into a fused backward operation, and records nodes that call it.

The `vjp` is traced to see which values it really reads, and only those are saved.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from ..compiler.plan import Plan
from ..compiler.tape import Tape
from ..core.cache import cached_property
from ..core.layout import Layout
from . import backward as engine
from . import graph
from .graph import Edge, Gradients, Node
from .state import local, using
from .tensor import Tensor, alias

if TYPE_CHECKING:
    from .dispatch import Composite, Op

signature_of = functools.lru_cache(maxsize=1024)(inspect.signature)


class Derivative:
    """How to differentiate one plan, for one choice of operands that `needs` a gradient.

    *Values* are the operands followed by the results; `kept` numbers those that are saved.
    """

    def __init__(
        self,
        op: Op,
        plan: Plan,
        needs: tuple[bool, ...],
        settings: dict[str, Any],
        composite: type[Composite],
    ) -> None:
        self.op, self.needs, self.settings, self._composite = op, needs, settings, composite
        self.name, self.operands = graph.backward_name(op.name), len(needs)
        self.device = plan.device
        results = [each and each.layout for each in plan.results]
        self.layouts = [*plan.operands, *results]
        self.asks = list(signature_of(op.vjp).parameters) if op.vjp else ["grads"]
        candidates = results if "grads" in self.asks else results[:1]
        self.outputs = [
            at for at, each in enumerate(candidates) if each and each.dtype.is_floating_point
        ]
        self.kept: list[int] = []
        if not (self.outputs and any(needs) and op.differentiable):
            return
        if op.vjp is None and not isinstance(op, composite):
            raise NotImplementedError(f"{op.name} has no derivative; detach its operands.")

        values = {at: each for at, each in enumerate(self.layouts) if each}
        probe = self._as_op(self._by_vjp if op.vjp else self._by_forward, list(values))
        reads = probe.make_plan([values[at] for at in (*self.output_values(), *values)], {}).reads
        read = [at for number, at in enumerate(values, len(self.outputs)) if number in reads]
        # An extra result, such as a saved mean, depends on the operands in a way that the `vjp`
        # does not show. Higher derivatives then go through the forward code instead.
        extras = [at for at in read if at >= self.operands and at not in self.output_values()]
        self._hides_dependence = any(values[at].dtype.is_floating_point for at in extras)
        self.kept = [
            at
            for at, each in values.items()
            if at in read or each.weak or (self._hides_dependence and at < self.operands)
        ]
        self.backward = self._as_op(self._by_vjp if op.vjp else self._by_forward, self.kept)

    def output_values(self) -> list[int]:
        return [self.operands + at for at in self.outputs]

    @cached_property
    def differentiable_backward(self) -> Op:
        return self._as_op(self._by_forward, self.kept) if self._hides_dependence else self.backward

    def _as_op(
        self, differentiate: Callable[[list[Any], list[Any]], Sequence[Any]], kept: list[int]
    ) -> Op:
        """An operation from the results' gradients and the `kept` values to the operands'."""

        def backward(*operands: Any) -> tuple[Tensor | None, ...]:
            given, saved = operands[: len(self.outputs)], operands[len(self.outputs) :]
            like = next(each for each in given if each is not None)
            values: list[Any] = [
                saved[kept.index(at)] if at in kept else each and like._new_like(each)
                for at, each in enumerate(self.layouts)
            ]
            grads: list[Any] = [None] * (len(values) - self.operands)
            for at, grad in zip(self.outputs, given, strict=True):
                of = self.layouts[self.operands + at]
                if grad is None or grad._layout.weak:
                    grad = like._new_like(of, 0 if grad is None else grad)
                grads[at] = grad
            found = [*differentiate(values, grads), *[None] * self.operands]
            return tuple(
                _conformed(grad, layout) if needed and layout else None
                for grad, layout, needed in zip(found, self.layouts, self.needs, strict=False)
            )

        name = f"{self.op.name}_backward"
        return self._composite(backward, name, is_derivative=True, device=self.device)

    def _by_vjp(self, values: list[Any], grads: list[Any]) -> Sequence[Any]:
        assert self.op.vjp
        outs = values[self.operands :]
        bound = self.op.signature().bind(*values[: self.operands], **self.settings)
        bound.apply_defaults()
        named = {**bound.arguments, "grad": grads[0], "grads": grads, "out": outs[0], "outs": outs}
        named |= {"extras": outs[1:], "needs": self.needs}
        found = self.op.vjp(**{name: named[name] for name in self.asks})
        return found if isinstance(found, (tuple, list)) else [found]

    def _by_forward(self, values: list[Any], grads: list[Any]) -> Sequence[Any]:
        """Run the forward code again, and differentiate that."""
        higher = local.state.grad_enabled

        def stand_in(x: Tensor) -> Tensor:
            return x.view_as(x) if higher and x.requires_grad else alias(x).requires_grad_()

        with using(grad_enabled=True):
            pairs = zip(values, self.needs, strict=False)
            operands = [stand_in(each) if needed else each for each, needed in pairs]
            returned = self.op.forward(*operands, **self.settings)  # type: ignore[attr-defined]
        outs = returned if isinstance(returned, tuple) else (returned,)
        used = [at for at in self.outputs if outs[at].requires_grad]
        inputs = [each for each, needed in zip(operands, self.needs, strict=True) if needed]
        found = iter(
            engine.gradients(
                [outs[at] for at in used], [grads[at] for at in used], inputs, higher, higher
            )
        )
        return [next(found) if needed else None for needed in self.needs]

    def record(
        self, edges: list[Edge | None], operands: Sequence[Any], result: Any, tape: Tape | None
    ) -> None:
        """Give the results of a call their history."""
        if self.outputs:
            results = result if type(result) is tuple else (result,)
            node, number = self.node(edges, operands, results, tape), 0
            for at in self.outputs:
                each = results[at]
                each._edge, each._requires_grad = (node, number), True
                number += 1  # noqa: SIM113 (a hot path)

    def node(
        self,
        edges: list[Edge | None],
        operands: Sequence[Any],
        results: Sequence[Any],
        tape: Tape | None,
    ) -> Node:
        node, count = OpNode(edges), self.operands
        node.derivative = self
        node.saved, node.versions = saved, versions = [], []
        for at in self.kept:
            # A result would hold the node that holds it, so it is saved without its history.
            each = operands[at] if at < count else alias(results[at - count])
            saved.append(each)
            if isinstance(each, Tensor):
                versions.append((each, each._counter[0]))
        if tape:
            node.replayer = tape.run
        if len(self.outputs) > 1:
            node.outputs = len(self.outputs)
        return node


def _conformed(grad: Tensor | None, operand: Layout) -> Tensor | None:
    """Undo broadcasting and promotion."""
    return None if grad is None else grad.sum_to_size(operand.shape).to(operand.dtype)


class OpNode(Node):
    __slots__ = ("derivative", "saved", "versions")

    takes_numbers = True
    derivative: Derivative
    saved: list[Any] | None
    versions: list[tuple[Tensor, int]]

    def name(self) -> str:
        return self.derivative.name

    def backward(self, grads: Gradients, keep: bool) -> Gradients:
        saved, derivative = self.saved, self.derivative
        if saved is None:
            raise graph.already_freed(self.name())
        for tensor, version in self.versions:
            if tensor._counter[0] != version:
                raise graph.changed_in_place(self.name(), tensor, version)
        if not keep and self.versions:
            self.saved, self.versions = None, []
        if not local.state.grad_enabled:
            return derivative.backward(*grads, *saved)
        saved = list(saved)
        for number, at in enumerate(derivative.output_values()):
            if at in derivative.kept:
                saved[derivative.kept.index(at)] = result = alias(saved[derivative.kept.index(at)])
                result._edge, result._requires_grad = (self, number), True
        return derivative.differentiable_backward(*grads, *saved)
