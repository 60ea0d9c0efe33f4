"""Follows storages and views, so that writes in place become new values of the graph."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from rushlight._engine.core.layout import Layout, layout
from rushlight._engine.devices.storage import Storage
from rushlight._engine.tensor.exchange import values_of
from rushlight._engine.tensor.state import using
from rushlight._engine.tensor.tensor import Tensor, wrap
from rushlight._engine.tensor.viewing import ViewOp
from rushlight.onnx._export.nodes import ExportError, Node, coming_from, constant, origin, same_bits
from rushlight.onnx._export.rules.views import overwritten, viewed

_MOST_COMPUTED = 1 << 28
"""In bytes. The sizes that are tried for a dynamic axis can be far too large to compute with."""
_PLUMBING = {
    "address_of", "exported", "flush", "moved", "pinned", "refuse_read", "settle",
    "to_logical_order", "values_of",
}  # fmt: skip


def refuse_read() -> NoReturn:
    """Raise an error that names the function which asked for a tensor's values."""
    names = (frame.function for frame in inspect.stack(0))
    reader = next(
        name
        for name in names
        if name not in _PLUMBING and (name[0] != "_" or name.startswith("__"))
    )
    raise ExportError(
        f"onnx.export: {reader} needs the values or the memory of a tensor that the graph is to "
        "compute, and would freeze those of the example. Branch with where() and masked_fill(), "
        "and keep shapes independent of values."
    )


class Memory:
    """What a whole storage holds, as a value of the graph.

    A storage whose bytes are not that value is sealed: this object poses as the tape that has yet
    to write it. Whatever reads the tensor therefore calls `flush`, at no cost to other tensors.
    """

    def __init__(self, value: Node, whole: Tensor) -> None:
        self.value, self.whole = value, whole
        self.compute: Callable[[], Tensor] | None = None
        """Gives the values, if they do not depend on the inputs."""
        self.snapshot: np.ndarray | None = None
        """The values that `value` stands for, if NumPy could change them unseen."""

    @classmethod
    def sealed(cls, value: Node, of: Layout) -> Memory:
        """New memory, which has no bytes."""
        of = layout(of.dtype, of.shape, of.strides, weak=of.weak)
        memory = cls(value.shaped(of.shape), wrap(Storage(0), of))
        memory.whole._storage = Storage(of.nbytes, tape=memory)  # type: ignore[arg-type]
        return memory

    @property
    def is_known(self) -> bool:
        return self.compute is not None or self.whole._storage.address is not None

    def flush(self) -> None:
        if self.compute is None or self.whole._layout.nbytes > _MOST_COMPUTED:
            refuse_read()
        with using(transform=None, tape=None, autocast=None, grad_enabled=False):
            values, storage = values_of(self.compute()), self.whole._storage
        storage.tape = self.compute = None
        storage.allocate()
        values_of(self.whole)[...] = values
        self.snapshot = values.copy()

    def read(self) -> Node:
        if self.snapshot is not None and not same_bits(self.snapshot, values_of(self.whole)):
            self.snapshot = values_of(self.whole).copy()
            self.value = constant(self.snapshot, self.whole.dtype)
        return self.value

    def write(self, value: Node) -> None:
        storage: Any = self.whole._storage
        self.value, self.compute, self.snapshot = value, None, None
        storage.address, storage.tape = None, self


class Place:
    """The elements that a tensor shows: a whole memory, or a view of another place."""

    def __init__(
        self,
        memory: Memory,
        of: Layout,
        view: tuple[Place, ViewOp, tuple[Any, ...]] | None = None,
    ) -> None:
        self.memory, self.layout, self.view = memory, of, view
        self.origin = origin.get()
        self._latest: tuple[Node, Node] | None = None
        """What the memory held when this was last read or written, and what this held."""

    def read(self) -> Node:
        whole = self.memory.read()
        if self.view is None:
            return whole
        if self._latest is None or self._latest[0] is not whole:
            parent, op, settings = self.view
            source = parent.read()
            with coming_from(self.origin):
                self._latest = whole, viewed(op, source, settings, self.layout.shape)
        return self._latest[1]

    def write(self, value: Node) -> None:
        value = value.shaped(self.layout.shape)
        if self.view is None:
            self.memory.write(value)
        else:
            parent, op, settings = self.view
            parent.write(overwritten(op, parent.read(), settings, value))
            self._latest = self.memory.value, value


class Offset(int):
    """A tensor's offset that also says its place. `detach` and `.data` hand it on unasked."""

    place: Place
    recorder: object
