"""A model as the importer holds it. Every value has a name of its own, even across subgraphs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from rushlight._engine.core.dtypes import dtype as DType
from rushlight.onnx._import.table import Operator, Slot


@dataclass(eq=False)
class Node:
    """One use of an operator. An input or output that is left out has the name ""."""

    operator: Operator
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]
    label: str

    def slots(self) -> list[tuple[str, Slot]]:
        return [(name, self.operator.slot(at)) for at, name in enumerate(self.inputs)]

    def subgraphs(self) -> list[Graph]:
        return [each for each in self.attributes.values() if isinstance(each, Graph)]

    def needs(self) -> set[str]:
        """The inputs, and the values that its subgraphs take from outside."""
        return set(self.inputs).union(*[each.captured() for each in self.subgraphs()]) - {""}


@dataclass(eq=False)
class Graph:
    """Nodes in an order in which they can run."""

    inputs: list[str]
    nodes: list[Node]
    outputs: list[str]
    declared: list[Port]
    """What the file says of the outputs."""

    def captured(self) -> set[str]:
        own = set(self.inputs).union(*[node.outputs for node in self.nodes])
        return set(self.outputs).union(*[node.needs() for node in self.nodes]) - own

    def walk(self) -> Iterator[Node]:
        """All nodes, with those of a subgraph just before the node that holds it."""
        for node in self.nodes:
            for subgraph in node.subgraphs():
                yield from subgraph.walk()
            yield node

    def prune(self) -> None:
        """Drop the nodes and the outputs of nodes that nothing uses."""
        needed, kept = set(self.outputs), []
        for node in reversed(self.nodes):
            if needed.intersection(node.outputs):
                node.outputs = [name if name in needed else "" for name in node.outputs]
                needed |= node.needs()
                kept.append(node)
        self.nodes = kept[::-1]


class Port(NamedTuple):
    """An input or output as the file declares it. Extents that vary have a name, or None."""

    name: str
    dtype: DType | None
    shape: tuple[int | str | None, ...] | None
    is_sequence: bool = False
    is_optional: bool = False

    def __str__(self) -> str:
        text = self.dtype.name if self.dtype else "tensor"
        if self.shape is not None:
            text += f"[{', '.join('?' if each is None else str(each) for each in self.shape)}]"
        text = f"list of {text}" if self.is_sequence else text
        return f"{self.name}: {text}{' or None' * self.is_optional}"
