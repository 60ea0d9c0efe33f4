"""Runs code written for one example on a whole batch, through the primitives' batching rules."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..core.layout import layout
from .dispatch import Composite, Op, Primitive
from .state import local, using
from .tensor import Tensor, alias
from .viewing import ViewOp


class Batched(Tensor):
    """Looks like one example, and stands for `values`, which has the batch in front."""

    values: Tensor
    batching: Batching

    @property
    def requires_grad(self) -> bool:
        return self.values.requires_grad

    @property
    def data(self) -> Tensor:  # type: ignore[override]
        return self.batching.wrap(self.values.data)

    def detach(self) -> Tensor:
        return self.batching.wrap(self.values.detach())


class Batching:
    """One level of batching. Levels nest: rules run under the transform that was there before."""

    def __init__(self, size: int) -> None:
        self.size, self.outer = size, local.state.transform

    def concerns(self, op: Op | ViewOp, operands: Sequence[Any]) -> bool:
        return any(isinstance(each, Batched) for each in operands)

    def _owns(self, operand: Any) -> bool:
        return isinstance(operand, Batched) and operand.batching is self

    def wrap(self, values: Any) -> Any:
        if isinstance(values, tuple):
            return tuple(map(self.wrap, values))
        if values is None:
            return None
        example = alias(values)
        example.__class__ = Batched
        assert isinstance(example, Batched)
        example._layout = layout(values.dtype, values.shape[1:], values.stride()[1:])
        example._storage = None  # type: ignore[assignment]
        example.values, example.batching = values, self
        return example

    def unwrap(self, operand: Any) -> Any:
        if self._owns(operand):
            return operand.values
        return operand.expand(self.size, *operand.shape) if isinstance(operand, Tensor) else operand

    def apply(self, op: Op, operands: Sequence[Any], settings: dict[str, Any]) -> Any:
        if not any(map(self._owns, operands)):
            with using(transform=self.outer):
                return op(*operands, **settings)
        if isinstance(op, Composite):
            return op.unfused(*operands, **settings)
        assert isinstance(op, Primitive)
        if not all(self._owns(operands[at]) for at in op.writes):
            raise RuntimeError(
                f"{op.name}: a batch of values cannot be written to a single tensor."
            )
        with using(transform=self.outer):
            return self.wrap(op.batch(*map(self.unwrap, operands), **settings))

    def view(self, op: ViewOp, x: Tensor, settings: tuple[Any, ...]) -> Tensor:
        with using(transform=self.outer):
            if not self._owns(x):
                return op(x, *settings)
            return self.wrap(op.batch(self.unwrap(x), *settings))


def batched(function: Callable[..., Any], *arguments: Tensor) -> Any:
    """Apply `function` to each index of the arguments' first dimension, and stack the results."""
    batching = Batching(len(arguments[0]))
    with using(transform=batching):
        result = function(*map(batching.wrap, arguments))
    return (
        tuple(map(batching.unwrap, result))
        if isinstance(result, tuple)
        else batching.unwrap(result)
    )
