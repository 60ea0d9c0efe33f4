"""Turns a graph into ONNX's message, for one opset."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rushlight._version import __version__
from rushlight.onnx._export.merging import Merged
from rushlight.onnx._export.nodes import ExportError, Node, array_of
from rushlight.onnx._library import ELEMENT_TYPES, library

_LARGEST_INLINE = 1024


class Writer:
    """Builds `model`. Weights and large constants are left out of it, and kept in `arrays`."""

    def __init__(
        self,
        graph: Merged,
        inputs: Sequence[Node],
        output_names: Mapping[str, Mapping[int, str]],
        weights: Mapping[str, np.ndarray],
        opset: int,
    ) -> None:
        """`output_names` also has the names that the caller gave to the outputs' axes."""
        self.onnx, self.graph, self.opset, self.weights = library(), graph, opset, weights
        helper = self.onnx.helper
        opsets = [helper.make_opsetid("", opset)]
        self.model = helper.make_model(
            helper.make_graph([], "main_graph", [], []),
            opset_imports=opsets,
            ir_version=helper.find_min_ir_version_for(opsets),
            producer_name="rushlight",
            producer_version=__version__,
        )
        self.arrays: dict[str, np.ndarray] = {}
        self.weight_names: list[str] = []
        self._names = {each: each.attributes["name"] for each in inputs}
        self._taken = {*self._names.values(), *output_names, *weights}
        self._known: dict[Any, Any] = {}
        self._results: dict[Node, list[str]] = {}
        self._axis_names: dict[bytes, str] = {}
        self._declare_inputs(inputs)
        outputs = list(zip(graph.outputs, output_names, strict=True))
        self._wanted = dict(reversed(outputs))
        for node in graph.nodes:
            if node.kind == "result":
                self._names[node] = self._results[node.inputs[0]][node.attributes["index"]]  # type: ignore[index]
            elif node.kind == "weight":
                self._names[node] = self._weight(node.attributes["name"])
            elif node.kind not in ("input", "constant"):
                self._add(node)
        for node, name in outputs:
            if self._name_of(node) != name:
                self.model.graph.node.append(
                    helper.make_node("Identity", [self._name_of(node)], [name])
                )
            self._declare_output(node, name, output_names[name])

    def _declare_inputs(self, inputs: Sequence[Node]) -> None:
        probes = self.graph.probes
        shapes: list[list[Any]] = [list(each.shape) for each in inputs]
        for axis, sizes in zip(probes.axes, np.array(list(probes.recordings)).T, strict=True):
            self._axis_names.setdefault(sizes.tobytes(), axis.name)
            for number, dim in axis.places:
                shapes[number][dim] = axis.name
        for node, shape in zip(inputs, shapes, strict=True):
            self.model.graph.input.append(self._typed(self._names[node], node, shape))

    def _declare_output(self, node: Node, name: str, given: Mapping[int, str]) -> None:
        """Axes of one name are equally long to a runtime, so a name that would lie is not used."""
        shape: list[Any] = []
        for dim, sizes in enumerate(self.graph.shapes[node].T):
            used = {axis.name for axis in self.graph.probes.axes} | {*self._axis_names.values()}
            own = given[dim] if dim in given and given[dim] not in used else f"{name}_{dim}"
            varies = np.ptp(sizes) > 0
            shape.append(
                self._axis_names.setdefault(sizes.tobytes(), own) if varies else int(sizes[0])
            )
        self.model.graph.output.append(self._typed(name, node, shape))

    def _typed(self, name: str, node: Node, shape: Sequence[int | str]) -> Any:
        return self.onnx.helper.make_tensor_value_info(name, ELEMENT_TYPES[node.dtype], shape)

    def _new_name(self, stem: str) -> str:
        name = f"{stem.lower()}_{len(self._taken)}"
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def _weight(self, name: str) -> str:
        if name not in self.arrays:
            self.arrays[name] = self.weights[name]
            self.weight_names.append(name)
        return name

    def _name_of(self, node: Node | None) -> str:
        if node is None:
            return ""
        if node not in self._names:
            array = array_of(node)
            key = node.dtype, array.shape, hashlib.sha256(array.tobytes()).digest()
            if key not in self._known:
                self._known[key] = name = self._new_name("constant")
                if array.nbytes > _LARGEST_INLINE:
                    self.arrays[name] = array
                else:
                    tensor = self.onnx.numpy_helper.from_array(array)
                    made = self.onnx.helper.make_node("Constant", [], [name], value=tensor)
                    self.model.graph.node.append(made)
            self._names[node] = self._known[key]
        return self._names[node]

    def _add(self, node: Node) -> None:
        inputs, attributes = list(node.inputs), dict(node.attributes)
        count = attributes.pop("results", 0)
        schema = self._schema(node.kind, self.opset)
        if schema and "axes" in schema.attributes and len(inputs) > schema.max_input:
            attributes["axes"] = tuple(array_of(inputs.pop()).tolist())  # type: ignore[arg-type]
        if not (schema and attributes.keys() <= schema.attributes.keys()):
            raise self._too_old(node, attributes)
        sources = [self._name_of(each) for each in inputs]
        while sources and not sources[-1]:
            sources.pop()
        key = node.kind, *sources, *attributes.items()
        if key not in self._known or node.kind.startswith("Random"):
            names = [self._new_name(node.kind) for _ in range(count or 1)]
            self._known[key] = names if count or node not in self._wanted else [self._wanted[node]]
            self.model.graph.node.append(
                self.onnx.helper.make_node(
                    node.kind, sources, self._known[key], names[0], **attributes
                )
            )
        self._results[node] = self._known[key]
        self._names[node] = self._known[key][0]

    def _schema(self, kind: str, opset: int) -> Any:
        defs = self.onnx.defs
        return defs.get_schema(kind, opset) if defs.has(kind, opset) else None

    def _too_old(self, node: Node, attributes: Mapping[str, Any]) -> ExportError:
        needed = next(
            opset
            for opset in range(self.opset, self.onnx.defs.onnx_opset_version() + 1)
            if (schema := self._schema(node.kind, opset))
            and attributes.keys() <= schema.attributes.keys()
        )
        return ExportError(
            f"onnx.export: {node.origin} needs the {node.kind} of opset {needed}, but "
            f"opset_version is {self.opset}."
        )
