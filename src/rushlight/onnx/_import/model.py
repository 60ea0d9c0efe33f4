"""The module that holds an imported model's state, and runs its graph."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight._engine.core.errors import DTypeError, ShapeError
from rushlight._engine.tensor.state import local
from rushlight.nn import Module, Parameter
from rushlight.onnx._import.graph import Graph, Port
from rushlight.onnx._import.host import Placement
from rushlight.onnx._import.program import Program
from rushlight.onnx._import.roles import Roles
from rushlight.onnx._import.table import Run


class _Programs(dict[Placement, Program]):
    def __reduce__(self) -> tuple[Any, ...]:
        return _Programs, ()  # a copy builds its own


class Model(Module):
    """An ONNX model. It takes the file's inputs by position or by name.

    A model with one output returns it, and any other a tuple in the order of `output_names`.
    """

    _place: Tensor

    def __init__(self, graph: Graph, inputs: list[Port], roles: Roles) -> None:
        super().__init__()
        self.input_names = tuple([each.name for each in inputs])
        self.output_names = tuple([each.name for each in graph.declared])
        self._graph, self._inputs, self._constants = graph, inputs, roles.constants
        self._programs, self._generators = _Programs(), dict[Any, rl.Generator]()

        state = {name: Parameter(x) for name, x in roles.parameters.items()} | roles.buffers
        types = [*[x.dtype for x in state.values()], *[port.dtype for port in inputs]]
        self._stored = next((of for of in types if of and of.is_floating_point), rl.float32)
        # `to` and its relatives convert this, which shows what the constants must become.
        self.register_buffer("_place", rl.empty(0, dtype=self._stored), persistent=False)
        self._state: dict[str, attrgetter[Tensor]] = {}
        for name, tensor in state.items():
            self._state[name] = attrgetter(self._register(name, tensor))
        self._program()

    def _register(self, name: str, tensor: Tensor) -> str:
        """Dots make submodules, so that the keys of the state dict are the file's names."""
        *parents, leaf = name.split(".")
        owner: Module = self
        path = []
        for part in parents:
            while part not in owner._modules and (not part or hasattr(owner, part)):
                part += "_"
            if part not in owner._modules:
                owner.add_module(part, Module())
            owner = getattr(owner, part)
            path.append(part)
        while not leaf or hasattr(owner, leaf):
            leaf += "_"
        if isinstance(tensor, Parameter):
            owner.register_parameter(leaf, tensor)
        else:
            owner.register_buffer(leaf, tensor)
        return ".".join([*path, leaf])

    def _placement(self) -> Placement:
        return Placement(self._place.device, self._stored, self._place.dtype)

    def _program(self) -> Program:
        placement = self._placement()
        if placement not in self._programs:
            self._programs.clear()
            self._programs[placement] = Program(self._graph, self._constants, placement)
        return self._programs[placement]

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        """Run the graph. NumPy arrays may stand for tensors, and lists are ONNX's sequences."""
        if kwargs or len(args) != len(self._inputs):
            args = self._in_order(args, kwargs)
        inputs = list(map(self._accepted, self._inputs, args))
        run = Run({name: get(self) for name, get in self._state.items()})
        run.training, run.generators = self.training, self._generators
        outputs = self._program()(run, inputs)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _in_order(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        rest = self._inputs[len(args) :]
        missing = [each.name for each in rest if not (each.is_optional or each.name in kwargs)]
        unknown = sorted(kwargs.keys() - {each.name for each in rest})
        if missing or unknown or len(args) > len(self._inputs):
            raise TypeError(
                f"The model takes the inputs {list(self.input_names)}, but got {len(args)} by "
                f"position and {list(kwargs)} by name."
            )
        return *args, *[kwargs.get(each.name) for each in rest]

    def _accepted(self, port: Port, value: Any) -> Any:
        """Shapes are checked because a graph may have its fixed extents built in anywhere."""
        if value is None and port.is_optional:
            return None
        if port.is_sequence and isinstance(value, list | tuple):
            return [self._accepted(Port(port.name, port.dtype, None), each) for each in value]
        if isinstance(value, np.ndarray | np.generic):
            value = rl.tensor(value, device=self._place.device)
        if port.is_sequence or not isinstance(value, Tensor):
            raise TypeError(f"The model takes {port}, but got {type(value).__name__}.")
        needed = self._placement().dtype(port.dtype) or value.dtype
        if value.dtype is not needed and not (
            local.state.autocast and needed.is_floating_point and value.is_floating_point()
        ):
            raise DTypeError(
                f"The model's input {port.name!r} must be {needed}, but is {value.dtype}. "
                f"Convert it with .to({needed})."
            )
        if port.shape is not None and (
            value.ndim != len(port.shape)
            or any(type(n) is int and n != m for n, m in zip(port.shape, value.shape, strict=True))
        ):
            raise ShapeError(f"The model takes {port}, but got the shape {list(value.shape)}.")
        return value

    def extra_repr(self) -> str:
        lines = [f"input {each}" for each in self._inputs]
        return "\n".join(lines + [f"output {each}" for each in self._graph.declared])

    def _child_reprs(self) -> list[str]:
        return []  # they only hold tensors
