"""The nodes of a graph. Each knows its inputs, so a graph is its outputs.

A kind is the name of an ONNX operator, or one of these, which are gone when the file is written:

- `input` and `weight` have a name, and `constant` has a value;
- `result` is one of the results of an operator that has several;
- `either` stands for one of its two inputs, and `unsupported` for what ONNX cannot say.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from rushlight._engine.core import dtypes
from rushlight._engine.core.dtypes import dtype as DType
from rushlight._engine.core.shapes import Ints
from rushlight.onnx._library import ELEMENT_TYPES

origin: ContextVar[str] = ContextVar("origin", default="the model")
"""The operation that is being recorded and the line that called it, for error messages."""

_serials = itertools.count()
_FOR_ANY_TYPE = {
    "And", "BitwiseAnd", "BitwiseNot", "BitwiseOr", "BitwiseXor", "Cast", "Concat", "Gather",
    "GatherElements", "GatherND", "Identity", "Not", "Or", "Reshape", "Shape", "Slice", "Squeeze",
    "Transpose", "Unsqueeze", "Xor",
}  # fmt: skip


class ExportError(RuntimeError):
    """No ONNX graph was found that is sure to do what the model does."""


@contextlib.contextmanager
def coming_from(what: str) -> Iterator[None]:
    """Set the `origin` of the nodes that are made meanwhile."""
    token = origin.set(what)
    try:
        yield
    finally:
        origin.reset(token)


class Node:
    """A value. Only those that the model saw as tensors are sure to have their `shape` noted."""

    def __init__(
        self,
        kind: str,
        inputs: Sequence[Node | None],
        dtype: DType,
        shape: Sequence[int] | None = None,
        **attributes: Any,
    ) -> None:
        self.kind, self.inputs, self.attributes = kind, tuple(inputs), attributes
        self.dtype, self.noted_shape = dtype, None if shape is None else tuple(shape)
        self.serial, self.origin = next(_serials), origin.get()

    @property
    def shape(self) -> Ints:
        assert self.noted_shape is not None, self.kind
        return self.noted_shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def number(self) -> Any:
        """The Python number that the model passed, or None if this is computed."""
        is_number = self.kind == "constant" and not self.shape
        return self.attributes["value"].item() if is_number else None

    def shaped(self, shape: Iterable[int]) -> Node:
        shape = tuple(shape)
        assert self.noted_shape in (None, shape), self.kind
        self.noted_shape = shape
        return self

    def to(self, dtype: DType) -> Node:
        if dtype is self.dtype:
            return self
        if self.number is not None:  # it stays exact for as long as it can, to be recognised
            value = self.attributes["value"]
            is_exact = self.dtype is dtypes.float64 or self.number == _stored(value, self.dtype)
            return constant(value if is_exact else _stored(value, self.dtype), dtype)
        return Node("Cast", [self], dtype, self.noted_shape, to=ELEMENT_TYPES[dtype])

    def beside(self, other: Operand) -> Node:
        return other if isinstance(other, Node) else constant(other, self.dtype)

    def test(self, kind: str, other: Operand) -> Node:
        return operator(kind, self, self.beside(other), dtype=dtypes.bool_)

    def equals(self, other: Operand) -> Node:
        return self.test("Equal", other)

    def __lt__(self, other: Operand) -> Node:
        return self.test("Less", other)

    def __gt__(self, other: Operand) -> Node:
        return self.test("Greater", other)

    def __add__(self, other: Operand) -> Node:
        return operator("Add", self, self.beside(other))

    def __sub__(self, other: Operand) -> Node:
        return operator("Sub", self, self.beside(other))

    def __mul__(self, other: Operand) -> Node:
        return operator("Mul", self, self.beside(other))

    def __truediv__(self, other: Operand) -> Node:
        return operator("Div", self, self.beside(other))

    def __rsub__(self, other: float) -> Node:
        return self.beside(other) - self

    def __rtruediv__(self, other: float) -> Node:
        return self.beside(other) / self

    def __neg__(self) -> Node:
        return operator("Neg", self)

    def __abs__(self) -> Node:
        return operator("Abs", self)

    def __and__(self, other: Node) -> Node:
        return operator("And", self, other)

    def __or__(self, other: Node) -> Node:
        return operator("Or", self, other)

    def __xor__(self, other: Node) -> Node:
        return operator("Xor", self, other)

    def __invert__(self) -> Node:
        return operator("Not", self)


Operand = Node | float


def _stored(value: np.ndarray, dtype: DType) -> np.ndarray:
    with np.errstate(all="ignore"):
        return value.astype(dtype.numpy, copy=False)


def constant(value: Any, dtype: DType = dtypes.int64) -> Node:
    """`value` keeps its own type until `array_of` rounds it."""
    value = np.asarray(value)
    return Node("constant", (), dtype, value.shape, value=value)


def array_of(node: Node) -> np.ndarray:
    return _stored(node.attributes["value"], node.dtype)


def same_bits(first: np.ndarray, second: np.ndarray) -> bool:
    if first is second or first.dtype != second.dtype:
        return first is second
    return np.array_equal(first.view(f"u{first.itemsize}"), second.view(f"u{first.itemsize}"))


def working_type(dtype: DType) -> DType:
    """The type to compute in: ONNX or its runtimes lack most operators for the narrow ones."""
    if dtype is dtypes.bfloat16:
        return dtypes.float32
    return dtypes.int32 if dtype.itemsize < 4 and not dtype.is_floating_point else dtype


def operator(
    kind: str, *inputs: Node | None, dtype: DType | None = None, **attributes: Any
) -> Node:
    """An ONNX operator. Its result has the type of the first input, unless `dtype` is given."""
    assert inputs[0] is not None
    dtype = dtype or inputs[0].dtype
    if kind in _FOR_ANY_TYPE:
        return Node(kind, inputs, dtype, **attributes)
    masks = int(kind == "Where")
    wide = [each and each.to(working_type(each.dtype)) for each in inputs[masks:]]
    is_test = dtype is dtypes.bool_ and kind.startswith(("Equal", "Less", "Greater", "Is"))
    computed = dtype if is_test else working_type(dtype)
    return Node(kind, (*inputs[:masks], *wide), computed, **attributes).to(dtype)


def results(kind: str, inputs: Sequence[Node | None], *types: DType, **settings: Any) -> list[Node]:
    """The results of an ONNX operator that has several."""
    wide = [each and each.to(working_type(each.dtype)) for each in inputs]
    whole = Node(kind, wide, working_type(types[0]), results=len(types), **settings)
    return [
        Node("result", [whole], working_type(of), index=at).to(of) for at, of in enumerate(types)
    ]


def either(special: Node, general: Node, *, when: Hashable) -> Node:
    """`special` if `when` is true and the same at every size of the inputs, and else `general`."""
    return Node("either", [special, general], general.dtype, when=when)


def unsupported(what: str, dtype: DType) -> Node:
    """A value that stops the export, if an output turns out to depend on it."""
    return Node("unsupported", (), dtype, what=what)


def where(condition: Node, x: Operand, y: Operand) -> Node:
    like = x if isinstance(x, Node) else y
    assert isinstance(like, Node)
    return operator("Where", condition, like.beside(x), like.beside(y), dtype=like.dtype)


def reshape(x: Node, shape: Sequence[int]) -> Node:
    return operator("Reshape", x, constant(shape)).shaped(shape)


def expand(x: Node, shape: Sequence[int]) -> Node:
    wide = x.to(working_type(x.dtype)) if x.dtype is dtypes.bfloat16 else x
    return Node("Expand", [wide, constant(shape)], wide.dtype, shape).to(x.dtype)


def transpose(x: Node, order: Sequence[int]) -> Node:
    if list(order) == sorted(order):
        return x
    return operator("Transpose", x, perm=tuple(order)).shaped(x.shape[dim] for dim in order)


def sliced(x: Node, dim: int, start: int, stop: int, step: int = 1) -> Node:
    shape = [*x.shape[:dim], len(range(start, stop, step)), *x.shape[dim + 1 :]]
    bounds = [constant([each]) for each in (start, stop, dim, step)]
    return operator("Slice", x, *bounds).shaped(shape)


def concat(parts: Sequence[Node], dim: int) -> Node:
    return operator("Concat", *parts, axis=dim)


def unsqueeze(x: Node, *dims: int) -> Node:
    return operator("Unsqueeze", x, constant(dims)) if dims else x


def positions(count: int, step: int = 1) -> Node:
    return operator("Range", constant(0), constant(count * step), constant(step)).shaped([count])


def in_order(outputs: Sequence[Node]) -> list[Node]:
    """All that `outputs` depend on, inputs first. The order follows from the wiring alone."""
    found: dict[Node, None] = {}
    pending = [(each, False) for each in reversed(outputs)]
    while pending:
        node, is_ready = pending.pop()
        if is_ready:
            found[node] = None
        elif node not in found:
            pending += [(node, True), *[(each, False) for each in reversed(node.inputs) if each]]
    return list(found)
