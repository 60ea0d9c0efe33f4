"""The loop IR's values: functions from a loop's index to a number, the same on every device."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from ..core import dtypes, shapes
from ..core.dtypes import dtype
from ..core.shapes import Ints
from .values import Value


@dataclasses.dataclass(eq=False, slots=True)
class Buffer:
    """Memory. With a `slot`, its address is an argument of the program; otherwise it is planned."""

    nbytes: int = 0
    slot: int | None = None
    preexisting: bool = False
    """It holds a value before the program starts, and its size is unknown."""
    private: bool = False
    """Each thread has one of its own."""


@dataclasses.dataclass(eq=False, slots=True)
class Number:
    """A scalar argument of kernels: from the program's `slot`, or a fixed `value`."""

    value: float = 0
    slot: int | None = None


@dataclasses.dataclass(eq=False, slots=True)
class Positions:
    """Imaginary int64 memory in which each element holds its own position."""


POSITIONS = Positions()


@dataclasses.dataclass(eq=False, slots=True)
class Sliding:
    """A buffer seen from a tile: it starts `pitch` bytes further on for each tile."""

    source: Buffer | Positions
    pitch: int
    part_pitch: int = 0
    """In a loop over time, how much further on it starts for each part of the rows."""


Source = Buffer | Number | Positions | Sliding


@functools.lru_cache(maxsize=256)
def _touched(shape: Ints, strides: Ints, reach: int) -> int:
    pairs = zip(shape, strides, strict=True)
    indices = math.prod([extent for extent, stride in pairs if stride or reach])
    return min(indices, shapes.span(shape, strides) + reach)


class View(NamedTuple):
    """Strided elements of a source. `offset` counts bytes and `strides` count elements."""

    source: Source
    dtype: dtype
    offset: int
    shape: Ints
    strides: Ints
    reach: int = 0
    """How many elements past its strided position an indexed access may land."""

    @classmethod
    def temporary(cls, of: dtypes.dtype, shape: Ints, order: Ints | None = None) -> View:
        buffer = Buffer(math.prod(shape) * of.itemsize)
        return cls(buffer, of, 0, shape, shapes.dense_strides(shape, order))

    @classmethod
    def number(cls, value: float, of: dtypes.dtype, shape: Ints = ()) -> View:
        return cls(Number(value), of, 0, shape, (0,) * len(shape))

    @property
    def base(self) -> Source:
        """The source, whichever tile it is seen from."""
        return self.source.source if isinstance(self.source, Sliding) else self.source

    @property
    def nbytes(self) -> int:
        """The distance from the first byte to the last."""
        return (shapes.span(self.shape, self.strides) + self.reach) * self.dtype.itemsize

    @property
    def traffic(self) -> int:
        """Roughly how many bytes of memory it touches."""
        if isinstance(self.source, (Number, Positions)):
            return 0
        return _touched(self.shape, self.strides, self.reach) * self.dtype.itemsize

    def expanded(self, shape: Ints) -> View:
        if shape == self.shape:
            return self
        strides = shapes.broadcast_strides(self.shape, self.strides, shape)
        return self._replace(shape=shape, strides=strides)

    def permuted(self, order: Iterable[int]) -> View:
        order = tuple(order)
        shape, strides = (
            tuple([each[dim] for dim in order]) for each in (self.shape, self.strides)
        )
        return self._replace(shape=shape, strides=strides)

    def narrowed(self, dim: int, start: int, length: int) -> View:
        offset = self.offset + start * self.strides[dim] * self.dtype.itemsize
        return self._replace(offset=offset, shape=shapes.replaced(self.shape, dim, length))

    def as_matrix(self) -> View:
        """A contiguous view with all dimensions but the last merged."""
        return self._replace(
            shape=(math.prod(self.shape[:-1]), self.shape[-1]), strides=(self.shape[-1], 1)
        )

    def same_elements(self, other: View) -> bool:
        """Whether both give the same element for every index."""
        return (
            self[:4] == other[:4]
            and not (self.reach or other.reach)
            and all(
                n == 1 or a == b
                for n, a, b in zip(self.shape, self.strides, other.strides, strict=True)
            )
        )

    def lies_beside(self, other: View) -> bool:
        """Whether both are blocks of one shape in the same rows, with no element in common."""
        if (self.dtype, *self[3:]) != (other.dtype, *other[3:]) or self.reach:
            return False
        dims = sorted((x, n) for x, n in zip(self.strides, self.shape, strict=True) if n > 1)
        size, apart, width = self.dtype.itemsize, abs(self.offset - other.offset), 1
        for at, (stride, extent) in enumerate(dims):
            pitch = math.gcd(*[x for x, _ in dims[at:]]) * size
            if pitch and width * size <= apart % pitch <= pitch - width * size:
                return True
            width += stride * (extent - 1)
        return width * size <= apart


class Rule:
    """A function on kernel values, with the settings it is specialised for."""

    def __init__(self, function: Callable[..., Any], cost: int = 1, **settings: Any) -> None:
        self.function, self.cost, self.settings = function, cost, settings
        self.name = function.__name__.strip("_")
        self._key = f"{function.__module__}.{function.__qualname__}{settings}"

    def __call__(self, *operands: Value) -> Value:
        return self.function(*operands, **self.settings)

    def __repr__(self) -> str:
        return self._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Rule) and self._key == other._key


class Check(NamedTuple):
    """What to raise when an index is out of range. `message` has a `{}` for the index."""

    error: type[Exception]
    message: str


@dataclasses.dataclass(eq=False, slots=True)
class Expr:
    """One node of a loop's body.

    - With a `view` and no operands it loads; with one operand it gathers, at that extra offset.
    - With a `rule` it applies the rule to its operands, and converts the result to `dtype`.
    - With a `check` it is its first operand, which must lie between the other two.
    """

    dtype: dtype
    operands: tuple[Expr, ...] = ()
    view: View | None = None
    rule: Rule | None = None
    check: Check | None = None

    def to(self, of: dtypes.dtype) -> Expr:
        return self if of is self.dtype else Expr(of, (self,), rule=IDENTITY)


def _identity(x: Value) -> Value:
    return x


def _add(x: Value, y: Value) -> Value:
    return x + y


def _multiply(x: Value, y: Value) -> Value:
    return x * y


def _advance(offset: Value, index: Value, extent: Value, stride: Value) -> Value:
    negative = (index < 0).to(dtypes.int64)
    return offset + (index + negative * extent) * stride


IDENTITY, ADVANCE = Rule(_identity, cost=0), Rule(_advance)
ADD, MULTIPLY = Rule(_add), Rule(_multiply)


def load(view: View) -> Expr:
    return Expr(view.dtype, view=view)


def walk(roots: Iterable[Expr]) -> list[Expr]:
    """Every node under `roots` once, operands before their users."""
    return list(_visit(roots, {}))


def _visit(nodes: Iterable[Expr], seen: dict[Expr, None]) -> dict[Expr, None]:
    for node in nodes:
        if node not in seen:
            if node.operands:
                _visit(node.operands, seen)
            seen[node] = None
    return seen


def rewrite(roots: list[Expr], change: Callable[[Expr], Expr]) -> list[Expr]:
    """Rebuild expressions from the leaves up, passing each node through `change`."""
    new: dict[Expr, Expr] = {}
    for node in walk(roots):
        operands = tuple([new[each] for each in node.operands])
        if operands == node.operands:
            new[node] = change(node)
        else:
            new[node] = change(Expr(node.dtype, operands, node.view, node.rule, node.check))
    return [new[root] for root in roots]


def with_views(roots: list[Expr], change: Callable[[View], View]) -> list[Expr]:
    def move(node: Expr) -> Expr:
        return node if node.view is None else Expr(node.dtype, node.operands, change(node.view))

    return rewrite(roots, move)
