"""Turns a graph into a list of steps, each of which is one call on the values of a run."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Hashable, Sequence
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

from rushlight._engine.api import Tensor, float32
from rushlight.onnx._import import host
from rushlight.onnx._import.graph import Graph, Node, Port
from rushlight.onnx._import.table import Place, Run, Slot

Name = Hashable
"""A value of the graph, or a pair that stands for one in another form."""

_RUN = ("", "run")


class Step(NamedTuple):
    function: Callable[..., Any]
    inputs: Sequence[Name]
    outputs: Sequence[Name]
    label: str
    captured: Sequence[Name] = ()
    is_conversion: bool = False
    """Whether a tuple that it returns is one setting, and not several outputs."""


class Block:
    """A graph that can be called. A subgraph reads and writes the run of the graph around it."""

    def __init__(
        self, graph: Graph, steps: list[Step], inputs: Sequence[Name], outputs: Sequence[Name]
    ) -> None:
        self.inputs, self.outputs = inputs, outputs
        self.declared: list[Port] = graph.declared
        own = {*inputs}.union(*[step.outputs for step in steps])
        # A value is dropped after its last use: `compile` stores whatever Python can still reach.
        needed, self.steps = set(outputs), []
        for step in reversed(steps):
            last = own.intersection([*step.inputs, *step.captured, *step.outputs]) - needed
            needed.update(step.inputs, step.captured)
            first = step.outputs[0]
            self.steps.append((step.function, _getter(step.inputs), first, last - {""}, step))
        self.steps.reverse()
        self.captured, self.left = needed - own, own.intersection(outputs)

    def __call__(self, run: Run, *inputs: Any) -> list[Any]:
        run.update(zip(self.inputs, inputs, strict=True))
        for function, arguments, first, last, step in self.steps:
            try:
                result = function(*arguments(run))
            except Exception as error:
                error.add_note(f"This happened in the ONNX model's {step.label}.")
                raise
            if type(result) is not tuple or step.is_conversion:
                run[first] = result
            else:
                run.update(zip(step.outputs, result, strict=False))
                run[""] = None
            for name in last:
                del run[name]
        outputs = [run[name] for name in self.outputs]
        for name in self.left:
            del run[name]
        return outputs


def _getter(names: Sequence[Name]) -> Callable[[Run], Sequence[Any]]:
    if len(names) == 1:
        (name,) = names
        return lambda run: (run[name],)
    return itemgetter(*names) if names else lambda run: ()


def _only(numbers: Sequence[Any]) -> Any:
    if len(numbers) != 1:
        raise ValueError(f"One number is needed, but there are {len(numbers)}.")
    return numbers[0]


_FROM_HOST: dict[Slot, Callable[..., Any]] = {
    Slot.NUMBERS: attrgetter("numbers"),
    Slot.NUMBER: lambda value: _only(value.numbers),
    Slot.NUMBER_OR_NUMBERS: lambda value: value.numbers if value.tensor.ndim else value.numbers[0],
}
_FROM_DEVICE: dict[Slot, Callable[..., Any]] = {
    Slot.NUMBERS: host.numbers_of,
    Slot.NUMBER: lambda x: _only(host.numbers_of(x)),
    Slot.NUMBER_OR_NUMBERS: lambda x: host.numbers_of(x) if x.ndim else x.item(),
}


class Program:
    """A model's graph for one placement. It knows in advance which values are on the host."""

    def __init__(
        self, graph: Graph, constants: dict[str, Tensor], placement: host.Placement
    ) -> None:
        self._placement, self._lift = placement, placement.lifter()
        self._numbers = itertools.count()
        self._on_host: set[Name] = set(constants)
        self._evaluators: dict[Hashable, Callable[..., Any]] = {}
        with host.at_once():
            self._ready: dict[Name, Any] = {"": None}
            self._ready |= {name: host.known(x, True) for name, x in constants.items()}
            self._block = self._block_of(graph)
        self._evaluators.clear()  # they remember what the constants were folded from
        self._ready = {name: self._ready[name] for name in self._block.captured & {*self._ready}}

    def __call__(self, run: Run, inputs: Sequence[Any]) -> list[Any]:
        run.update(self._ready)
        run[""], run[_RUN] = None, run
        run.device, run.float32 = self._placement.device, self._placement.dtype(float32)
        try:
            return [host.released(each) for each in self._block(run, *inputs)]
        finally:
            run.clear()

    def _block_of(self, graph: Graph, owner: Node | None = None) -> Block:
        steps: dict[Hashable, Step] = {}
        slots = [Slot.TENSOR] * len(graph.outputs)
        if owner and owner.operator.name == "Loop":  # its count and condition stay on the host
            self._on_host.update(graph.inputs[:2])
            slots[0] = Slot.NUMBER
        for node in graph.nodes:
            self._add(node, steps, is_top=owner is None)
        outputs = [
            self._converted(name, slot, "outputs", steps)
            for name, slot in zip(graph.outputs, slots, strict=True)
        ]
        return Block(graph, list(steps.values()), graph.inputs, outputs)

    def _add(self, node: Node, steps: dict[Hashable, Step], is_top: bool) -> None:
        operator, slots = node.operator, node.slots()
        is_host = (
            operator.place is Place.ANYWHERE
            and not operator.takes_run
            and all(name in self._on_host for name, slot in slots if name and not slot.is_setting)
        )
        inputs = [
            name
            if is_host and not slot.is_setting
            else self._converted(name, slot, node.label, steps)
            for name, slot in slots
        ]
        attributes = dict(node.attributes)
        if "wanted" in operator.hints:
            attributes["wanted"] = tuple(map(bool, node.outputs))
        if "node" in operator.hints:
            attributes["node"] = next(filter(None, node.outputs))
        captured: list[Name] = []
        for name, value in attributes.items():
            if isinstance(value, Graph):
                attributes[name] = block = self._block_of(value, node)
                captured += block.captured
            elif operator.is_dtype(name) and not is_host:
                attributes[name] = self._placement.dtype(value)
        function: Callable[..., Any] = operator.function
        if attributes:
            function = functools.partial(function, **attributes)

        is_constant = is_host and all(name in self._ready for name in inputs)
        if is_host:
            same_work = operator, is_constant, *[(k, _keyed(v)) for k, v in attributes.items()]
            function = self._evaluators.setdefault(
                same_work, host.remembering(function, keeps_large=is_constant)
            )
        elif operator.place is Place.MEASURES:
            function = _measuring(function)
        if is_host or operator.place is Place.MEASURES:
            self._on_host.update(filter(None, node.outputs))
        if is_constant and is_top:  # a branch may hold what is invalid unless it is taken
            result = function(*[self._ready[name] for name in inputs])
            results = result if isinstance(result, tuple) else (result,)
            self._ready |= {k: v for k, v in zip(node.outputs, results, strict=False) if k}
        else:
            inputs = [_RUN, *inputs] if operator.takes_run else inputs
            steps[node] = Step(function, inputs, node.outputs, node.label, captured)

    def _converted(self, name: str, slot: Slot, label: str, steps: dict[Hashable, Step]) -> Name:
        """The name of a value in the form that `slot` takes, which may need a step."""
        if slot is Slot.OPERAND and name in self._on_host and name in self._ready:
            slot = slot if self._ready[name].tensor.ndim else Slot.NUMBER
        if name in self._on_host:
            convert = _FROM_HOST.get(slot, self._lift)
        elif name and slot.is_setting:
            convert = _FROM_DEVICE[slot]
        else:
            return name
        form = slot if slot.is_setting else Slot.TENSOR
        if name in self._ready:
            self._ready[name, form.name] = convert(self._ready[name])
            return name, form.name
        if (name, form) not in steps:  # a subgraph makes its own, and so needs other names
            output = name, next(self._numbers)
            steps[name, form] = Step(convert, [name], [output], label, is_conversion=True)
        return steps[name, form].outputs[0]


def _keyed(attribute: Any) -> Hashable:
    return host.known(attribute, True) if isinstance(attribute, Tensor) else attribute


def _measuring(function: Callable[..., Any]) -> Callable[..., host.Known]:
    return lambda *inputs: host.measured(function(*inputs))
