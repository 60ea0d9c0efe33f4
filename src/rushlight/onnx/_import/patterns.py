"""Puts back together the layers that a writer took apart.

A whole layer is one call instead of up to nine, has a derivative that saves less, and rounds less.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from rushlight._engine.api import Tensor
from rushlight._engine.tensor.ops.copying import stored_as
from rushlight.onnx._import.graph import Graph, Node
from rushlight.onnx._import.host import numbers_of
from rushlight.onnx._import.roles import Roles
from rushlight.onnx._import.table import NEWEST_OPSET, Ints, find


class Made:
    """The result of an operator whose first inputs are others, constants, or any values by name."""

    def __init__(self, operator: str, *inputs: Made | float | str) -> None:
        self.operator, self.inputs = operator, inputs


Found = dict[Made | str, str]
Replacement = tuple[str, list[str], dict[str, Any]]
"""An operator, its inputs and its attributes."""


class Matcher:
    """Finds patterns in one graph."""

    def __init__(self, graph: Graph, roles: Roles) -> None:
        self.makers = {node.outputs[0]: node for node in graph.nodes}
        self.uses = Counter([*graph.outputs, *[x for node in graph.nodes for x in node.needs()]])
        self.constants = roles.constants
        self.tensors: dict[str, Tensor] = roles.constants | roles.buffers | roles.parameters

    def match(self, pattern: Made, name: str) -> Found | None:
        """The values that the pattern's parts stand for, if nothing else needs those within."""
        for found in self._matches(pattern, name, {}):
            inner = {value for part, value in found.items() if isinstance(part, Made)}
            uses = Counter(x for value in inner for x in self.makers[value].needs())
            if all(uses[value] == self.uses[value] for value in inner - {name}):
                return found
        return None

    def _matches(self, part: Made | float | str, name: str, found: Found) -> Iterator[Found]:
        if not isinstance(part, Made | str):
            if math.isclose(self.number(name) or 0, part, rel_tol=1e-7):
                yield found
        elif part in found or isinstance(part, str):
            if found.get(part, name) == name:
                yield found | {part: name}
        elif (node := self.makers.get(name)) and node.operator.name == part.operator:
            for order in (1, -1) if part.operator in ("Add", "Mul") else (1,):
                ways = [found | {part: name}]
                for each, value in zip(part.inputs, node.inputs[::order], strict=False):
                    ways = [way for old in ways for way in self._matches(each, value, old)]
                yield from ways

    def number(self, name: str) -> float | None:
        """The value of a 0-d floating-point constant."""
        x = self.constants.get(name)
        return x.item() if x is not None and not x.ndim and x.is_floating_point() else None

    def axes(self, name: str) -> Ints | None:
        """The constant axes of a reduction that keeps them."""
        node = self.makers[name]
        if not node.attributes.get("keepdims", 1):
            return None
        if len(node.inputs) > 1 and node.inputs[1] in self.constants:
            return numbers_of(self.constants[node.inputs[1]])
        return node.attributes.get("axes")


Rule = Callable[[Matcher, Found], Replacement | None]
_RULES: list[tuple[Made, Rule]] = []


def _rule(*patterns: Made) -> Callable[[Rule], Rule]:
    def enter(rule: Rule) -> Rule:
        _RULES.extend((pattern, rule) for pattern in patterns)
        return rule

    return enter


_MEAN = Made("ReduceMean", "x")
_CENTRED = Made("Sub", "x", _MEAN)
_VARIANCE = Made("ReduceMean", Made("Pow", _CENTRED, 2.0))
_UNIT = Made("Div", _CENTRED, Made("Sqrt", Made("Add", _VARIANCE, "epsilon")))


@_rule(Made("Add", Made("Mul", _UNIT, "scale"), "bias"))
def _layer_norm(graph: Matcher, found: Found) -> Replacement | None:
    epsilon, inputs = graph.number(found["epsilon"]), [found[k] for k in ("x", "scale", "bias")]
    if epsilon is None or not graph.axes(found[_MEAN]) == graph.axes(found[_VARIANCE]) == (-1,):
        return None
    return "LayerNormalization", inputs, {"epsilon": epsilon}


_TWICE_PHI = Made("Add", Made("Erf", Made("Div", "x", math.sqrt(2))), 1.0)


@_rule(
    Made("Mul", Made("Mul", "x", _TWICE_PHI), 0.5),
    Made("Mul", Made("Mul", "x", 0.5), _TWICE_PHI),
    Made("Mul", "x", Made("Mul", _TWICE_PHI, 0.5)),
)
def _gelu(graph: Matcher, found: Found) -> Replacement | None:
    return "Gelu", [found["x"]], {}


_PEAK = Made("ReduceMax", "x")
_SHIFTED = Made("Sub", "x", _PEAK)
_TOTAL = Made("ReduceSum", Made("Exp", _SHIFTED))


@_rule(Made("Sub", _SHIFTED, Made("Log", _TOTAL)))
def _log_softmax(graph: Matcher, found: Found) -> Replacement | None:
    axes = graph.axes(found[_PEAK])
    if not axes or len(axes) > 1 or graph.axes(found[_TOTAL]) != axes:
        return None
    return "LogSoftmax", [found["x"]], {"axis": axes[0]}


@_rule(Made("Add", Made("MatMul", "x", "weight"), "bias"))
def _linear(graph: Matcher, found: Found) -> Replacement | None:
    weight, bias = graph.tensors.get(found["weight"]), graph.tensors.get(found["bias"])
    if weight is None or bias is None or weight.ndim != 2 or bias.shape != weight.shape[1:]:
        return None
    return "Gemm", [found["x"], found["weight"], found["bias"]], {}


def store_by_output(graph: Graph, roles: Roles) -> None:
    """Keep each output's weights together in memory, as `nn.Linear` does. No stride shows it.

    A product with few rows is bound by reading its weights, and reads them fastest in this order.
    """
    for node in graph.walk():
        if node.operator.name in ("MatMul", "Gemm") and not node.attributes.get("transB"):
            weight = roles.parameters.get(node.inputs[1])
            if weight is not None and weight.ndim == 2:
                roles.parameters[node.inputs[1]] = stored_as(weight, (1, 0))


def join_layers(graph: Graph, roles: Roles) -> None:
    """Replace each pattern, here and in the subgraphs, by its layer."""
    matcher = Matcher(graph, roles)
    for at, node in enumerate(graph.nodes):
        for subgraph in node.subgraphs():
            join_layers(subgraph, roles)
        for pattern, rule in _RULES:
            found = pattern.operator == node.operator.name and matcher.match(
                pattern, node.outputs[0]
            )
            if found and (layer := rule(matcher, found)):
                name, inputs, attributes = layer
                operator = find(name, NEWEST_OPSET)
                assert operator
                graph.nodes[at] = Node(operator, inputs, node.outputs, attributes, node.label)
                break
    graph.prune()
