"""Decides what a file's tensors are: parameters, buffers or constants. The format does not say."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from rushlight._engine.api import Tensor
from rushlight._engine.tensor.exchange import values_of
from rushlight.onnx._import.graph import Graph, Node
from rushlight.onnx._import.table import Place, Slot

_LONGEST_SETTING = 64
_MASKING = 1e30


class Roles(NamedTuple):
    parameters: dict[str, Tensor]
    buffers: dict[str, Tensor]
    constants: dict[str, Tensor]


def assign_roles(
    graph: Graph,
    initializers: dict[str, Tensor],
    constants: dict[str, Tensor],
    trainable: Collection[str],
) -> Roles:
    """Sort the tensors that the graph uses. Those that are named `trainable` are parameters."""
    tensors, nodes = initializers | constants, list(graph.walk())
    stored = set(initializers)
    if not any(each.is_floating_point() and each.numel() > 1 for each in initializers.values()):
        stored = set(tensors)  # some converters write even the weights as Constant nodes
    statistics = _own_statistics(nodes, tensors)
    used = graph.captured()
    settings, learned, weights = _settings(nodes, tensors), _learned(graph, nodes), _weights(nodes)

    roles = Roles({}, {}, {})
    for name, tensor in tensors.items():
        is_small = tensor.numel() <= _LONGEST_SETTING
        is_state = name in stored and not (is_small and name in settings)
        if name not in used:
            continue
        if name in trainable:
            role = roles.parameters
        elif name in statistics:
            role = roles.buffers
        elif not tensor.is_floating_point():
            is_quantized = tensor.element_size() == 1 and tensor.numel() > 1
            role = roles.buffers if is_state and (is_quantized or not is_small) else roles.constants
        elif not (is_state and (tensor.numel() > 1 or _is_small_weight(name, tensor, weights))):
            role = roles.constants
        else:
            role = roles.parameters if name in learned and not _is_mask(tensor) else roles.buffers
        role[name] = tensor
    return roles


def _is_small_weight(name: str, tensor: Tensor, weights: set[str]) -> bool:
    """A single number is nearly always an epsilon or a factor, which training must not move."""
    return tensor.numel() == 1 and (
        (tensor.ndim > 0 and name in weights) or name.endswith((".weight", ".bias"))
    )


def _is_mask(tensor: Tensor) -> bool:
    return bool(values_of(tensor).min() <= np.float64(-_MASKING))


def _own_statistics(nodes: list[Node], tensors: dict[str, Tensor]) -> set[str]:
    """Give each batch norm statistics that it may update. Writers store equal tensors only once."""
    uses = Counter(name for node in nodes for name in node.inputs)
    names = {name for node in nodes for name in node.outputs} | uses.keys() | tensors.keys()
    statistics = set()
    for node in nodes:
        if node.operator.name == "BatchNormalization" and {*node.inputs[3:]} <= tensors.keys():
            node.attributes["tracks"] = True
            for at in (3, 4):
                name = shared = node.inputs[at]
                if uses[shared] > 1:
                    uses[shared] -= 1
                    name = f"{shared}_{uses[shared]}"
                    while name in names:
                        name += "_"
                    node.inputs[at], tensors[name] = name, tensors[shared].clone()
                statistics.add(name)
    return statistics


def _settings(nodes: list[Node], tensors: dict[str, Tensor]) -> set[str]:
    """The values that go into a shape or another setting, along with no input's values."""
    static, settings = {"", *tensors}, set[str]()
    for node in nodes:
        if node.operator.place is Place.MEASURES or static.issuperset(node.inputs):
            static.update(node.outputs)
    for node in reversed(nodes):
        settings.update(name for name, slot in node.slots() if name and slot.is_setting)
        feeds_one = settings.intersection(node.outputs) and static.issuperset(node.inputs)
        if feeds_one and node.operator.place is not Place.MEASURES:
            settings.update(filter(None, node.inputs))
    return settings


def _learned(graph: Graph, nodes: list[Node]) -> set[str]:
    """The values that a gradient of the outputs can reach."""
    reached = set(graph.outputs)
    for node in reversed(nodes):
        to = node.attributes.get("to")
        if reached.intersection(node.outputs) and (not to or to.is_floating_point):
            reached.update(*[each.outputs for each in node.subgraphs()])
            for name, slot in node.slots():
                if name and slot in (Slot.TENSOR, Slot.WEIGHT):
                    reached.add(name)
    return reached


def _weights(nodes: list[Node]) -> set[str]:
    """The values that stand where a layer has its weight or its bias."""
    products = {node.outputs[0] for node in nodes if node.operator.name == "MatMul"}
    return {
        name
        for node in nodes
        for name, slot in node.slots()
        if slot is Slot.WEIGHT or (node.operator.name == "Add" and products & {*node.inputs})
    }


def resolve_modes(graph: Graph, constants: dict[str, Tensor]) -> bool:
    """Tie dropout and batch norm to the module's mode, and say if the file is one for training.

    In such a file, the nodes that are marked for inference were frozen on purpose, and stay so.
    """
    trains: dict[Node, bool] = {}
    for node in graph.walk():
        if node.operator.name == "BatchNormalization":
            trains[node] = bool(node.attributes.get("training_mode", len(node.outputs) > 1))
        elif node.operator.name == "Dropout" and len(node.inputs) < 3:
            trains[node] = False
        elif node.operator.name == "Dropout" and node.inputs[2] in constants:
            trains[node] = bool(constants[node.inputs.pop()])
    is_for_training = any(trains.values())
    for node, is_on in trains.items():
        node.attributes["training_mode"] = is_on or not is_for_training
    return is_for_training
