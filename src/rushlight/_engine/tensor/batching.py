"""Runs code written for one example on a whole batch, through the primitives' batching rules."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..core import layout as layouts
from . import graph
from .dispatch import Composite, Op, Primitive, Settings
from .examples import Place, example, place_of
from .ops.copying import _assign, _overwritten
from .ops.creation import _fill, positions
from .ops.elementwise import Elementwise, aligned
from .ops.products import contract
from .state import is_tracing, local, using
from .tensor import Tensor
from .viewing import ViewOp, adopt

Flags = tuple[bool, ...]
"""For each operand, whether it has the batch in front."""


class UnbatchedTarget(RuntimeError):
    """A write needs a target that differs between the examples."""


class Batching:
    """One level of batching. Levels nest: rules run under the transform that was there before."""

    def __init__(self, size: int, randomness: str = "error", is_sealed: bool = False) -> None:
        """An example says that it requires grad if its batch does, unless the level `is_sealed`."""
        self.size, self.randomness, self.is_sealed = size, randomness, is_sealed
        self.outer: Batching | None = None

    @contextlib.contextmanager
    def entered(self) -> Iterator[Batching]:
        self.outer = local.state.transform
        with using(transform=self):
            yield self

    def owns(self, operand: Any) -> bool:
        place = place_of(operand)
        return place is not None and place.level is self

    def varies(self, operand: Any) -> bool:
        return self.owns(operand) and not operand._offset.shared

    def wrap(self, values: Any, shared: bool = False) -> Any:
        """An example of each batch among `values`. Numbers stay as they are."""
        if type(values) in (tuple, list):
            return tuple([self.wrap(each, shared) for each in values])
        if not isinstance(values, Tensor) or values._layout.weak:
            return values
        return example(Place(values, self, shared))

    def behind(self, operand: Any) -> Any:
        """What `operand` is outside this level."""
        return operand._offset.values if self.owns(operand) else operand

    def unwrap(self, operand: Any) -> Any:
        """What `operand` is outside this level, with the batch in front even if it is shared."""
        if type(operand) in (tuple, list):
            return tuple(map(self.unwrap, operand))
        values = self.behind(operand)
        if self.varies(operand) or not isinstance(values, Tensor):
            return values
        with using(transform=self.outer):
            return values.expand((self.size, *values.shape))

    def streams(self) -> tuple[int, Any]:
        """How many random streams a draw needs, and the number of this example's."""
        if self.randomness == "error":
            raise RuntimeError(
                "vmap: the function draws random numbers. Pass randomness='different' for each "
                "example to draw its own, or 'same' for all to share one draw."
            )
        count, number = self.outer.streams() if self.outer else (1, 0)
        if self.randomness == "same":
            return count, number
        return count * self.size, number * self.size + self.wrap(positions(self.size))

    def concerns(self, op: Op | ViewOp, operands: Sequence[Any]) -> bool:
        if op is _fill or any(map(place_of, operands)):
            return True
        return self.outer is not None and self.outer.concerns(op, operands)

    def apply(self, op: Op, operands: Sequence[Any], settings: Settings) -> Any:
        """Do `op` to the batches, and give the examples that result their own history."""
        state = local.state
        if state.autocast and state.autocast.concerns(op):
            return state.autocast.apply(op, operands, settings)
        if op is _fill and operands[1] is None and self.randomness == "different":
            # An empty tensor may be filled by a draw, as in `randn_like`, so each example has one.
            with using(transform=self.outer):
                like = self.unwrap(positions(1)[0] if operands[0] is None else operands[0])
            operands = self.wrap(like), None
        if not any(map(self.owns, operands)):
            with using(transform=self.outer):
                return op(*operands, **settings)
        plan = op.plan_for(operands, settings)
        if plan.has_strays and not is_tracing():
            return op(*op.brought(plan, operands), **settings)
        self._check_targets(op.name, operands, plan.writes)
        edges = [graph.edge_of(each) if self.owns(each) else None for each in operands]
        if not (state.grad_enabled and op.differentiable and any(edges)):
            return self._run(op, operands, settings)
        if op is _assign:
            return self._assign_with_history(*operands)
        if plan.writes:
            return op.write_with_history(*operands, **settings)
        result = self._run(op, operands, settings)
        op.derivative(plan, edges, settings).record(edges, operands, result, state.tape)
        return result

    def _check_targets(self, name: str, operands: Sequence[Any], writes: Sequence[int]) -> None:
        for target in [operands[at] for at in writes]:
            if not self.varies(target) and any(map(self.varies, operands)):
                raise UnbatchedTarget(
                    f"vmap: {name} cannot write a batch of values to a {target._layout} tensor "
                    f"that all examples share. Use the out-of-place form, or make the tensor from "
                    f"a mapped one, as by new_zeros. Batch norm needs eval() or no running "
                    f"statistics."
                )

    def _assign_with_history(self, target: Tensor, source: Any) -> None:
        if not self.owns(target):
            raise UnbatchedTarget(
                f"vmap: a value that is being differentiated cannot be written to a "
                f"{target._layout} tensor that all examples share. Make it by value.new_zeros."
            )
        graph.check_writable(target)
        written = _overwritten(target, source)
        self._run(_assign, (target, written), {})
        if edge := graph.edge_of(written):
            graph.rewrite_history(target, edge)

    def _run(self, op: Op, operands: Sequence[Any], settings: Settings) -> Any:
        flags, values = tuple(map(self.varies, operands)), list(map(self.behind, operands))
        with using(transform=self.outer, autocast=None):
            if not any(flags):
                return self.wrap(op(*values, **settings), shared=True)
            if isinstance(op, Composite):
                return self.wrap(_mapped(op, flags)(*values, **settings))
            if isinstance(op, Elementwise):
                return self.wrap(op(*_broadcasting(op, operands, values, flags), **settings))
            if op is contract and flags[:2] == (True, False) and not settings.get("batch"):
                return self.wrap(_more_rows(values, flags, settings))
            assert isinstance(op, Primitive)
            return self.wrap(op.batch(*self.unwrap(operands), **settings))

    def view(self, op: ViewOp, x: Tensor, settings: tuple[Any, ...]) -> Tensor:
        with using(transform=self.outer):
            if not self.owns(x):
                return op(x, *settings)
            shared = not self.varies(x)
            view = self.wrap((op if shared else op.batch)(self.behind(x), *settings), shared)
        adopt(view, x)
        op.record(view, x, settings)
        return view


def _broadcasting(
    op: Elementwise, examples: Sequence[Any], values: Sequence[Any], flags: Flags
) -> list[Any]:
    """Operands that broadcast and promote as the examples do. Shared ones are not expanded."""
    kinds = [x._layout if isinstance(x, Tensor) else layouts.of_number(type(x)) for x in examples]
    known = [each for each in kinds if each]
    common, ndim = layouts.result_type(known[op.masks :]), max(each.ndim for each in known)
    found = []
    for at, (each, of, varies) in enumerate(zip(values, known, flags, strict=True)):
        if at >= op.masks and not (of.ndim or of.weak):  # its batch would have a greater say
            each = each.to(common)
        found.append(aligned([each], ndim + 1)[0] if varies else each)
    return found


def _more_rows(values: Sequence[Any], flags: Flags, settings: Settings) -> Tensor:
    """Against a shared matrix, a batch of products is one product."""
    a, b, addend = values
    if flags[2]:
        (addend,) = aligned([addend], a.ndim + b.ndim - 2 * settings.get("depth", 1))
    return contract(a, b, addend, **settings)


class _Mapped(Composite[Any]):
    """A composite for a batch, which is traced and fused like any other."""

    def __init__(self, op: Composite[Any], flags: Flags) -> None:
        super().__init__(self._forward, op.name, op.is_derivative)
        self.op, self.flags, self.differentiable = op, flags, op.differentiable
        if op.vjp:
            of_all = "grads" in inspect.signature(op.vjp).parameters
            self.vjp = self._vjp_of_all if of_all else self._vjp_of_first

    def _within(self, values: Sequence[Any], work: Callable[..., Any]) -> Any:
        """Call `work(level, examples)`, and unwrap what it returns."""
        # A derivative asks `requires_grad` to learn about the graph that it builds of examples.
        level = Batching(len(values[self.flags.index(True)]), is_sealed=self.is_derivative)
        pairs = list(zip(values, self.flags, strict=True))
        with level.entered():
            examples = [level.wrap(x, shared=not varies) for x, varies in pairs]
            try:
                return level.unwrap(work(level, examples))
            except UnbatchedTarget:  # a temporary took after a shared operand
                numbers = [x if level.owns(x) else None for x in examples]
                expanded = level.wrap(level.unwrap(numbers))
                examples = [x if y is None else y for x, y in zip(examples, expanded, strict=True)]
                return level.unwrap(work(level, examples))

    def _forward(self, *values: Any, **settings: Any) -> Any:
        return self._within(values, lambda _, examples: self.op.forward(*examples, **settings))

    def _vjp_of_all(self, values: Any, grads: Any, outs: Any, needs: Any, settings: Any) -> Any:
        def pull_back(level: Batching, examples: list[Any]) -> Any:
            derivative = self.op.derivative(self.op.plan_for(examples, settings), needs, settings)
            given, known = level.wrap(grads), [*examples, *level.wrap(outs)]
            return derivative.backward(
                *[given[at] for at in derivative.outputs], *[known[at] for at in derivative.kept]
            )

        return self._within(values, pull_back)

    def _vjp_of_first(self, values: Any, grad: Any, outs: Any, needs: Any, settings: Any) -> Any:
        return self._vjp_of_all(values, [grad], outs, needs, settings)


_mapped = functools.lru_cache(maxsize=2048)(_Mapped)


def batched(function: Callable[..., Any], *arguments: Tensor) -> Any:
    """Apply `function` to each index of the arguments' first dimension, and stack the results."""
    with Batching(len(arguments[0]), "same").entered() as level:
        return level.unwrap(function(*level.wrap(arguments)))
