"""Turns a model's messages into a graph, with the model's own functions written out."""

from __future__ import annotations

import graphlib
from collections import ChainMap, Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from rushlight._engine.api import Tensor
from rushlight._engine.tensor.exchange import from_values
from rushlight.onnx._import.files import Source
from rushlight.onnx._import.graph import Graph, Node
from rushlight.onnx._import.support import Attribute, Attributes, Support
from rushlight.onnx._import.table import find


class Scope(NamedTuple):
    """What a node's text refers to."""

    names: ChainMap[str, str]
    """From the file's names to ours."""
    opset: int
    attributes: Attributes
    """Those of the function that is being written out."""
    is_nested: bool = False

    def look_up(self, name: str) -> str:
        if name and name not in self.names:
            raise ValueError(f"the value {name!r} is used, but nothing defines it")
        return name and self.names[name]

    def bind(self, name: str, ours: str) -> None:
        if name in self.names.maps[0]:
            raise ValueError(f"the value {name!r} is defined twice")
        if name:
            self.names[name] = ours


class Reader:
    """Reads one model."""

    def __init__(self, source: Source) -> None:
        self.source, self.support = source, Support()
        self.initializers: dict[str, Tensor] = {}
        self.constants: dict[str, Tensor] = {}
        self._names = Counter[str]()

        model = source.model()
        self._functions = {(x.domain, x.name, x.overload): x for x in model.functions}
        scope = Scope(ChainMap(), self.support.opset(model.opset_import), {})
        self.graph = self._graph(model.graph, scope)
        self.inputs = [self.support.port(x.name, x.type) for x in _true_inputs(model.graph)]

    def _define(self, name: str, scope: Scope) -> str:
        unique = name
        while name and unique in self._names:
            self._names[name] += 1
            unique = f"{name}_{self._names[name]}"
        self._names[unique] = 0
        scope.bind(name, unique)
        return unique

    def _graph(self, proto: Any, scope: Scope) -> Graph:
        for each in proto.initializer:
            self.initializers[self._define(each.name, scope)] = self._tensor(each)
        for each in proto.sparse_initializer:
            self.initializers[self._define(each.values.name, scope)] = self._tensor(each)
        inputs = [self._define(each.name, scope) for each in _true_inputs(proto)]
        nodes = list(self._nodes(proto.node, scope))
        outputs = [scope.look_up(each.name) for each in proto.output]
        declared = [self.support.port(each.name, each.type) for each in proto.output]
        graph = Graph(inputs, nodes, outputs, declared)
        graph.prune()
        if any(x.operator.name == "BatchNormalization" and any(x.outputs[3:]) for x in graph.nodes):
            self.support.refuse("outputs", "BatchNormalization's saved_mean and saved_var")
        return graph

    def _nodes(self, protos: Sequence[Any], scope: Scope) -> Iterator[Node]:
        for proto in _in_order(protos):
            inputs = [scope.look_up(name) for name in proto.input]
            while inputs and not inputs[-1]:
                inputs.pop()
            attributes = self._attributes(proto.attribute, scope)
            if function := self._functions.get((proto.domain, proto.op_type, proto.overload)):
                yield from self._written_out(function, inputs, proto.output, attributes, scope)
            elif node := self._node(proto, inputs, attributes, scope):
                yield node

    def _written_out(
        self,
        function: Any,
        inputs: list[str],
        outputs: Sequence[str],
        attributes: Attributes,
        caller: Scope,
    ) -> Iterator[Node]:
        """`onnx.inliner` would lose the defaults of attributes, and keep to a single opset."""
        if len(inputs) > len(function.input) or len(outputs) > len(function.output):
            raise ValueError(f"a call of {function.name!r} has too many inputs or outputs")
        names = dict.fromkeys(function.input, "") | dict(zip(function.input, inputs, strict=False))
        attributes = self._attributes(function.attribute_proto, caller) | attributes
        scope = Scope(ChainMap(names), self.support.opset(function.opset_import), attributes, True)
        yield from self._nodes(function.node, scope)
        for name, own in zip(outputs, function.output, strict=False):
            caller.bind(name, scope.look_up(own))

    def _node(
        self, proto: Any, inputs: list[str], attributes: Attributes, scope: Scope
    ) -> Node | None:
        kind, outputs = proto.op_type, [self._define(name, scope) for name in proto.output]
        label = f"{kind} node {proto.name or ''.join(outputs[:1])!r}"
        if not self.support.accepts(proto, scope.opset, attributes, label):
            return None
        if operator := find(kind, scope.opset):
            keywords = self.support.keywords(operator, attributes)
            return Node(operator, inputs, outputs, keywords, label)
        if kind == "Constant":
            self.constants[outputs[0]] = self._constant(attributes, label)
        elif not scope.is_nested and inputs[0] in self.initializers:
            # PyTorch stores equal tensors once, and an Identity stands for each further one.
            self.initializers[outputs[0]] = self.initializers[inputs[0]].clone()
        else:
            scope.names[proto.output[0]] = inputs[0] if inputs else ""
        return None

    def _attributes(self, protos: Sequence[Any], scope: Scope) -> Attributes:
        attributes = {}
        for each in protos:
            if not each.ref_attr_name:
                attributes[each.name] = Attribute(each.type, self._value(each, scope))
            elif each.ref_attr_name in scope.attributes:
                attributes[each.name] = scope.attributes[each.ref_attr_name]
        return attributes

    def _value(self, attribute: Any, scope: Scope) -> Any:
        value = self.source.onnx.helper.get_attribute_value(attribute)
        match attribute.type:
            case attribute.GRAPH:
                inner = scope._replace(names=scope.names.new_child(), is_nested=True)
                return self._graph(value, inner)
            case attribute.TENSOR | attribute.SPARSE_TENSOR:
                return self._tensor(value)
            case attribute.TYPE_PROTO:
                return self.support.port(attribute.name, value)
            case attribute.STRING:
                return value.decode(errors="replace")
            case attribute.STRINGS:
                return tuple([each.decode(errors="replace") for each in value])
        return tuple(value) if isinstance(value, list) else value

    def _constant(self, attributes: Attributes, label: str) -> Tensor:
        if len(attributes) != 1:
            raise ValueError(f"the {label} must have exactly one value")
        ((name, (_, value)),) = attributes.items()
        if "string" in name:
            self.support.refuse("dtypes", "string")
            value = 0
        if isinstance(value, Tensor):
            return value
        return from_values(np.array(value, np.float32 if "float" in name else np.int64))

    def _tensor(self, proto: Any) -> Tensor:
        is_sparse = isinstance(proto, self.source.onnx.SparseTensorProto)
        number = (proto.values if is_sparse else proto).data_type
        if not number:
            raise ValueError("a tensor has no element type")
        if not self.support.dtype(number):
            return from_values(np.empty(0))
        return from_values(self.source.dense(proto) if is_sparse else self.source.array(proto))


def _true_inputs(graph: Any) -> list[Any]:
    """Older files list their initializers among the inputs."""
    stored = {each.name for each in graph.initializer}
    stored |= {each.values.name for each in graph.sparse_initializer}
    return [each for each in graph.input if each.name not in stored]


def _mentioned(node: Any) -> Iterator[str]:
    """The names that a node and its subgraphs take from the graph around it."""
    yield from node.input
    for graph in (each.g for each in node.attribute if each.type == each.GRAPH):
        own = {each.name for each in (*graph.input, *graph.initializer)}
        own.update(name for each in graph.node for name in each.output)
        used = {name for each in graph.node for name in _mentioned(each)}
        yield from used.union(each.name for each in graph.output) - own


def _in_order(nodes: Sequence[Any]) -> Sequence[Any]:
    """The format asks for sorted nodes, but tools that edit graphs often just append theirs."""
    makers = {name: at for at, node in enumerate(nodes) for name in node.output if name}
    before = [{makers[name] for name in _mentioned(node) if name in makers} for node in nodes]
    if all(max(others, default=-1) < at for at, others in enumerate(before)):
        return nodes
    return [nodes[at] for at in graphlib.TopologicalSorter(dict(enumerate(before))).static_order()]
