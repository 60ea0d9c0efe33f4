"""Makes one graph of recordings that are wired alike, and differ in their numbers."""

from __future__ import annotations

import copy
from collections.abc import Sequence

import numpy as np

from rushlight._engine.core import dtypes
from rushlight.onnx._export.formulas import Formula, Term, formula_for
from rushlight.onnx._export.nodes import (
    ExportError,
    Node,
    concat,
    constant,
    in_order,
    operator,
    reshape,
    same_bits,
)
from rushlight.onnx._export.probing import Probes
from rushlight.onnx._export.simplifying import Shapes, simplified, varying

_MOST_ROUNDS = 24
_MOST_VARYING = 64


class Merged:
    """A graph that is right for all of `probes`. `shapes` has a row for each recording."""

    def __init__(self, probes: Probes, inputs: Sequence[Node]) -> None:
        self.probes = probes
        self.shapes: Shapes = {}
        self.formulas: list[tuple[Formula, str]] = []
        self.rounded: list[np.ndarray] = []
        """The values of the formulas that round."""
        self._extents: dict[bytes, Term] = {}
        self._of_inputs: dict[bytes, Term] = {}
        self._inputs = {each.attributes["name"]: each for each in inputs}
        for axis, sizes in zip(probes.axes, np.array(list(probes.recordings)).T, strict=True):
            number, dim = axis.places[0]
            self._of_inputs.setdefault(sizes.tobytes(), _extent(inputs[number], dim, sizes))
        self.outputs = self._joined()
        nodes = sorted(in_order(self.outputs), key=lambda each: each.serial)
        _refuse_unsupported(nodes)
        self._numbers: dict[tuple[bytes, str], Node] = {}
        for node in nodes:
            node.inputs = tuple(
                self._computed(each, node) if each and each.kind == "varying" else each
                for each in node.inputs
            )
            self._note_extents(node)
            if node.attributes.pop("rounds", False):
                self.rounded.append(self.shapes[node].prod(1))
            if asks := node.attributes.pop("asks", None):
                self.formulas.append((Formula(node, asks, has_rivals=True), node.origin))
        self.nodes = in_order([each for each in nodes if each.kind != "varying"])

    def _joined(self) -> list[Node]:
        recordings = list(self.probes.recordings.values())
        merged: dict[Node, Node] = {}
        for twins in zip(*[each.nodes for each in recordings], strict=True):
            first = twins[0]
            merged[first] = self._one_of(twins, [each and merged[each] for each in first.inputs])
        return [merged[each] for each in recordings[0].outputs]

    def _one_of(self, twins: Sequence[Node], inputs: Sequence[Node | None]) -> Node:
        node = copy.copy(twins[0])
        node.inputs, node.attributes = tuple(inputs), dict(node.attributes)
        if node.kind == "input":
            node = self._inputs[node.attributes["name"]]
        elif node.kind == "constant":
            node = self._constant(node, [each.attributes["value"] for each in twins])
        elif node.kind == "either":
            conditions = {each.attributes["when"] for each in twins}
            node = inputs[0 if all(conditions) and len(conditions) == 1 else 1]  # type: ignore[assignment]
        elif changed := [
            name
            for x in twins
            for name in x.attributes
            if x.attributes[name] != node.attributes[name]
        ]:
            what = f"{node.kind} with a {changed[0]} that depends on a dynamic size"
            node.kind, node.attributes = "unsupported", {"what": what}
        self._note_shapes(node, twins)
        if node.kind == twins[0].kind:
            self._note_shapes(node := simplified(node, self.shapes), twins)
        return node

    def _note_shapes(self, node: Node, twins: Sequence[Node]) -> None:
        if twins[0].noted_shape is not None:
            self.shapes[node.shaped(twins[0].shape)] = np.array([x.shape for x in twins], np.int64)

    def _constant(self, node: Node, values: Sequence[np.ndarray]) -> Node:
        if all(same_bits(each, values[0]) for each in values[1:]):
            return node
        if values[0].size <= _MOST_VARYING:
            return varying(np.array(values), node.dtype)
        what = f"a constant of shape {values[0].shape} that is another one in each run"
        node.kind, node.attributes = "unsupported", {"what": what}
        return node

    def _note_extents(self, node: Node) -> None:
        for dim, sizes in enumerate(self.shapes.get(node, np.zeros((1, 0))).T):
            if np.ptp(sizes) and sizes.tobytes() not in self._of_inputs:
                self._extents.pop(sizes.tobytes(), None)  # the latest is the likeliest source
                self._extents[sizes.tobytes()] = _extent(node, dim, sizes)

    def _computed(self, node: Node, user: Node) -> Node:
        values = node.attributes["values"]
        parts = [
            self._number(each, user).to(node.dtype) for each in values.reshape(len(values), -1).T
        ]
        joined = concat(parts, 0) if len(parts) > 1 else parts[0]
        return joined if node.ndim == 1 else reshape(joined, node.shape)

    def _number(self, values: np.ndarray, user: Node) -> Node:
        if (values == values[0]).all():
            return constant(values[:1], dtypes.from_numpy(values.dtype))
        key = values.tobytes(), values.dtype.str
        if key not in self._numbers:
            extents = [*self._of_inputs.values(), *reversed(self._extents.values())]
            if not (formula := formula_for(values, extents)):
                seen = list(zip(values.tolist(), self.probes.recordings, strict=True))[:4]
                raise _no_formula(
                    user.origin, "; ".join(f"{x} with {self.probes.describe(at)}" for x, at in seen)
                )
            self.formulas.append((formula, user.origin))
            self.rounded += [values] * formula.rounds
            self._numbers[key] = formula.node
        return self._numbers[key]


def _extent(node: Node, dim: int, sizes: np.ndarray) -> Term:
    shape = operator("Shape", node, dtype=dtypes.int64)
    return Term(sizes, operator("Gather", shape, constant([dim]), axis=0))


def _no_formula(origin: str, detail: str) -> ExportError:
    return ExportError(
        f"onnx.export: {origin} gets a number from Python that changes with the dynamic axes, and "
        f"no formula for it was found ({detail}). Compute it with tensor operations, or make the "
        "axis static."
    )


def _refuse_unsupported(nodes: Sequence[Node]) -> None:
    found: dict[str, str] = {}
    for node in nodes:
        if node.kind == "unsupported":
            what = node.attributes["what"]
            found.setdefault(
                what, node.origin if node.origin.startswith(what) else f"{what}, in {node.origin}"
            )
    if found:
        raise ExportError(f"onnx.export: there is no ONNX form of {'; '.join(found.values())}.")


def merged(probes: Probes, inputs: Sequence[Node]) -> Merged:
    """Record at the sizes that put the formulas to the test, until none is in doubt."""
    if probes.axes:
        Merged(probes, inputs)  # an unsupported operation is reported first, and at once
        probes.explore()
    for _ in range(_MOST_ROUNDS):
        graph = Merged(probes, inputs)
        asks = [ask for formula, _ in graph.formulas for ask in formula.asks]
        news = [probes.sweep(each.tolist()) for each in graph.rounded]
        if not any(news + [probes.approach(extents.tolist(), target) for extents, target in asks]):
            break
    else:
        graph = Merged(probes, inputs)
    for formula, origin in graph.formulas:
        if formula.has_rivals:
            raise _no_formula(origin, "several fit all the sizes that could be tried")
    return graph
