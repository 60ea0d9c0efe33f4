"""The transform that turns operations into nodes, and runs none of them."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Hashable, Mapping, Sequence
from types import FrameType
from typing import Any

import numpy as np

import rushlight
from rushlight._engine.core import layout as layouts
from rushlight._engine.core.layout import Layout
from rushlight._engine.devices.storage import Storage
from rushlight._engine.tensor.dispatch import Composite, Op, Settings
from rushlight._engine.tensor.exchange import values_of
from rushlight._engine.tensor.placement import to_logical_order
from rushlight._engine.tensor.state import local, using
from rushlight._engine.tensor.tensor import Tensor, alias
from rushlight._engine.tensor.viewing import ViewOp
from rushlight.onnx._export import rules
from rushlight.onnx._export.memory import Memory, Offset, Place
from rushlight.onnx._export.nodes import (
    ExportError,
    Node,
    coming_from,
    constant,
    origin,
    same_bits,
    unsupported,
)

_PACKAGE = os.path.dirname(rushlight.__file__) + os.sep


def identity_of(tensor: Tensor) -> Hashable:
    """Equal for tensors that show the same elements in the same way."""
    to_logical_order(tensor)
    return _identity_as_stored(tensor)


def _identity_as_stored(tensor: Tensor) -> Hashable:
    return tensor._storage, int(tensor._offset), tensor.dtype, tensor.shape, tensor.stride()


def _calling_line() -> str:
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_filename.startswith(_PACKAGE):
        if frame.f_code.co_name == "record":  # the model has no code but the library's
            return ""
        frame = frame.f_back
    return (
        f" ({os.path.basename(frame.f_code.co_filename)}, line {frame.f_lineno})" if frame else ""
    )


def _no_derivatives(name: str) -> ExportError:
    return ExportError(
        f"onnx.export: the model switches gradients on for {name}{_calling_line()}, but "
        "derivatives cannot be exported."
    )


class Recorder:
    """One run of a model.

    `names` are those of its weights, and `constants` the values of its other tensors, which all
    runs share. Both are by `identity_of`.
    """

    is_deviceless = True

    def __init__(
        self, names: Mapping[Hashable, str], constants: dict[Hashable, np.ndarray], opset: int
    ) -> None:
        self.names, self.constants, self.opset = names, constants, opset
        self.is_nested = False
        self._given: dict[Storage, dict[Hashable, Place]] = {}
        """The tensors that no recorded operation made."""
        self._addresses: dict[Storage, int] = {}
        """Of the storages with bytes that the model wrote to, and that are sealed for now."""

    def tensor(self, value: Node, of: Layout) -> Tensor:
        """A new tensor that stands for `value`."""
        memory = Memory.sealed(value.to(of.dtype), of)
        return self._placed(alias(memory.whole), Place(memory, memory.whole._layout))

    def _placed(self, tensor: Tensor, place: Place) -> Tensor:
        tensor._offset = offset = Offset(tensor._offset)
        offset.place, offset.recorder = place, self
        return tensor

    def place_of(self, tensor: Tensor) -> Place:
        offset = tensor._offset
        if isinstance(offset, Offset) and offset.recorder is self:
            of = offset.place.layout
            if (of.shape, of.strides, of.dtype) == (tensor.shape, tensor.stride(), tensor.dtype):
                return offset.place
        if place := self._given.get(tensor._storage, {}).get(_identity_as_stored(tensor)):
            return place
        return self._first_seen(tensor)

    def _first_seen(self, tensor: Tensor) -> Place:
        key = identity_of(tensor)
        if key in self.names:
            value = Node("weight", (), tensor.dtype, tensor.shape, name=self.names[key])
        else:
            if key not in self.constants or not same_bits(self.constants[key], values_of(tensor)):
                self.constants[key] = values_of(tensor).copy()
            value = constant(self.constants[key], tensor.dtype)
        memory = Memory(value, alias(tensor))
        memory.snapshot = self.constants.get(key)
        return self._given.setdefault(tensor._storage, {}).setdefault(
            key, Place(memory, tensor._layout)
        )

    def read(self, operand: Any) -> Any:
        """The present value of a tensor or a number."""
        if isinstance(operand, Tensor):
            return self.place_of(operand).read()
        of = layouts.of_number(type(operand))
        return of and constant(operand, of.dtype)

    def _write(self, target: Tensor, value: Node) -> None:
        place, storage = self.place_of(target), target._storage
        others = [x for x in self._given.get(storage, {}).values() if x.memory is not place.memory]
        if others or storage.exports:
            raise ExportError(
                f"onnx.export: {origin.get()} writes to a {target._layout} tensor whose memory "
                "NumPy or another tensor shares in a way that cannot be followed. Write to a "
                "clone()."
            )
        if storage.address is not None:
            self._addresses[storage] = storage.address
        place.write(value.to(target.dtype))

    def close(self) -> None:
        """Give the tensors that the model wrote to their earlier values back."""
        for storage, address in self._addresses.items():
            storage.address, storage.tape = address, None

    def concerns(self, op: Op | ViewOp, operands: Sequence[Any]) -> bool:
        return True

    def owns(self, operand: Any) -> bool:
        """Only `func`'s derivatives ask this of a transform that is not `vmap`."""
        raise _no_derivatives("func")

    def streams(self) -> tuple[int, int]:
        return 1, 0

    def view(self, op: ViewOp, x: Tensor, settings: tuple[Any, ...]) -> Tensor:
        self._refuse_derivatives(op.name, [x])
        parent = self.place_of(x)
        what = origin.get() if self.is_nested else op.name + _calling_line()
        with using(transform=None), coming_from(what):
            view = op(x, *settings)
            place = Place(parent.memory, view._layout, (parent, op, settings))
        place.read()  # from now on, the model may compute with its extents
        return self._placed(view, place)

    def _refuse_derivatives(self, name: str, operands: Sequence[Any]) -> None:
        if local.state.grad_enabled and any(getattr(x, "requires_grad", 0) for x in operands):
            raise _no_derivatives(name)

    def apply(self, op: Op, operands: Sequence[Any], settings: Settings) -> Any:
        if self.is_nested:
            return self._record(op, operands, settings)
        self._refuse_derivatives(op.name, operands)
        self.is_nested = True
        try:
            with using(autocast=None), coming_from(op.name + _calling_line()):
                result = self._record(op, operands, settings)
        finally:
            self.is_nested = False
        self._keep_readable(op, operands, settings, result)
        return result

    def _keep_readable(self, op: Op, operands: Sequence[Any], settings: Settings, out: Any) -> None:
        """What does not depend on the inputs is computed after all, if the model looks at it."""
        tensors = [each for each in operands if isinstance(each, Tensor)]
        if op in rules.RANDOM or not all(self.place_of(x).memory.is_known for x in tensors):
            return
        kept = [alias(each) if isinstance(each, Tensor) else each for each in operands]

        def compute(at: int) -> Tensor:
            given = [each.cpu() if isinstance(each, Tensor) else each for each in kept]
            return _several(op(*given, **settings))[at]

        for at, each in enumerate(_several(out)):
            if each is not None:
                self.place_of(each).memory.compute = functools.partial(compute, at)

    def _record(self, op: Op, operands: Sequence[Any], settings: Settings) -> Any:
        rule = rules.find(op, self.opset)
        if rule is None and isinstance(op, Composite):
            return self._opened(op, operands, settings)
        types: list[Layout | None]
        writes: Sequence[int]
        if rule and rule.infer:
            types, writes, is_tuple = [rule.infer(*operands, **settings)], (), False
        else:
            plan = op.plan_for(operands, settings)
            types = [each and each.layout for each in plan.results]
            writes, is_tuple = plan.writes, plan.returns_tuple
        values: Any = None
        if rule:
            call = rules.Call(op, operands, types, self.opset)
            nodes = list(map(self.read, operands))
            try:
                values = rule.translate(call, *nodes, **settings)
            except Exception as error:  # it must not pass for the model's refusal of a size
                raise ExportError(f"onnx.export: failed to translate {origin.get()}.") from error
        if values is None and isinstance(op, Composite):
            return self._opened(op, operands, settings)
        if writes:
            self._write(operands[0], values)
            return None
        found = iter(_several(values))
        tensors = [
            of and self.tensor(next(found, None) or unsupported(op.name, of.dtype), of)
            for of in types
        ]
        return tuple(tensors) if is_tuple else tensors[0]

    def _opened(self, op: Composite[Any], operands: Sequence[Any], settings: Settings) -> Any:
        """Record a composite's own code. As in a trace, it sees numbers as tensors."""
        given = [
            self.tensor(self.read(each), of) if (of := layouts.of_number(type(each))) else each
            for each in operands
        ]
        result = rules.PLAIN_FORMS.get(op, op.forward)(*given, **settings)
        copies = tuple(None if each is None else each.clone() for each in _several(result))
        return copies if isinstance(result, tuple) else copies[0]

    def recurrent_layer(
        self, mode: str, x: Tensor, state: Sequence[Tensor], weights: Any, reverse: bool
    ) -> tuple[Tensor, tuple[Tensor, ...]]:
        """One layer in one direction, which dispatch would only see in pieces."""
        given = [[self.read(each) for each in group] for group in (state, weights[:4])]
        with coming_from(mode + _calling_line()):
            output, *finals = rules.recurrent_layer(mode, self.read(x), given[0], given[1], reverse)
        rows, width = state[0].shape
        return self.tensor(output, layouts.layout(x.dtype, (len(x) * rows, width))), tuple(
            self.tensor(each, layouts.layout(x.dtype, (rows, width))) for each in finals
        )


def _several(result: Any) -> Sequence[Any]:
    return result if isinstance(result, (tuple, list)) else (result,)
