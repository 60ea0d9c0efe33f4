"""How a `Function` that is called inside `vmap` joins the graphs outside it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight._engine.tensor import graph
from rushlight._engine.tensor.batching import Batching
from rushlight._engine.tensor.graph import Gradients, Node
from rushlight._engine.tensor.state import local, using
from rushlight._engine.tensor.tensor import Tensor, alias


def edges_by_level(operands: Sequence[Any]) -> list[list[graph.Edge | None]]:
    """The operands' edges in each graph that they are in, from the innermost `vmap` outwards."""
    found = []
    for level in _levels(operands):
        found.append(graph.edges_of([each if level.owns(each) else None for each in operands]))
        operands = list(map(level.behind, operands))
    return [*found, graph.edges_of(operands)]


def _levels(operands: Sequence[Any]) -> list[Batching]:
    found, level = [], local.state.transform
    while isinstance(level, Batching):  # any other transform is the outermost
        if any(map(level.owns, operands)):
            found.append(level)
            operands = list(map(level.behind, operands))
        level = level.outer
    return found


class _Across(Node):
    """Runs a node of one example on the gradients of a batch."""

    def __init__(
        self, inner: Node, level: Batching, varying: list[bool], edges: Sequence[Any]
    ) -> None:
        super().__init__(edges)
        self.inner, self.level, self.varying = inner, level, varying
        self.hooks, self.replayer = {}, inner.replayer

    def name(self) -> str:
        return self.inner.name()

    def backward(self, grads: Gradients, keep: bool) -> Gradients:
        with self.level.entered() as level:
            found = level.unwrap(self.inner.backward(level.wrap(grads), keep))
        return [
            grad if grad is None or varies else grad.sum(0)
            for grad, varies in zip(found, self.varying, strict=True)
        ]


def attach_outside(
    node: Node, operands: Sequence[Any], results: Sequence[Any], constant: Sequence[bool]
) -> list[Any]:
    """The results as examples of batches whose history leads through `node`."""
    if not (levels := _levels(operands)):
        return list(results)
    level, behind = levels[0], list(map(levels[0].behind, operands))
    across = _Across(node, level, list(map(level.varies, operands)), edges_by_level(behind)[0])
    across.outputs = len(results)
    with using(grad_enabled=False, transform=level.outer):
        batches = [level.unwrap(x.detach()) if isinstance(x, Tensor) else x for x in results]
        batches = attach_outside(across, behind, batches, constant)
    for number, each in enumerate(batches):
        if any(across.edges) and not constant[number]:
            batches[number] = alias(each)
            graph.set_history(batches[number], (across, number))
    return [level.wrap(each) if isinstance(each, Tensor) else each for each in batches]
