"""Arithmetic on shapes and strides. Strides count elements and are never negative."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, SupportsIndex, TypeVar, overload

from .errors import ShapeError

T = TypeVar("T")
Ints = tuple[int, ...]


class Size(tuple[int, ...]):
    """A tensor's shape: a tuple of extents."""

    __slots__ = ()

    def numel(self) -> int:
        """The number of elements in a tensor of this shape."""
        return math.prod(self)

    @overload
    def __getitem__(self, index: SupportsIndex) -> int: ...
    @overload
    def __getitem__(self, index: slice) -> Size: ...
    def __getitem__(self, index: Any) -> Any:
        found = tuple.__getitem__(self, index)
        return Size(found) if type(index) is slice else found

    def __add__(self, other: tuple[Any, ...]) -> Size:
        return Size(tuple.__add__(self, other))

    def __repr__(self) -> str:
        return f"rushlight.Size({list(self)})"


def by_name(positional: object, named: T) -> T:
    """An argument that was given by a name, unless it was given the other way too."""
    if positional:
        raise TypeError(f"An argument was given twice: as {positional!r}, and as {named!r}.")
    return named


def integers(arguments: Sequence[Any]) -> Ints:
    """Read both `f(2, 3)` and `f((2, 3))`."""
    if len(arguments) == 1 and isinstance(arguments[0], (tuple, list)):
        arguments = arguments[0]
    return tuple(map(operator.index, arguments))


def per_axis(value: int | Sequence[int], axes: int, name: str) -> Ints:
    """Spell out a setting that may be given once for all `axes`."""
    values = integers((value,))
    if len(values) not in (1, axes):
        raise ShapeError(f"{name} must be one integer or {axes} of them, got {value}.")
    return values * (axes // len(values))


def wrap_dim(dim: int, ndim: int) -> int:
    """Resolve a negative dimension. A 0-d tensor answers to 0 and -1."""
    dim, count = operator.index(dim), ndim or 1
    if not -count <= dim < count:
        raise IndexError(
            f"Dimension out of range (expected to be in range of [{-count}, {count - 1}], "
            f"but got {dim})"
        )
    return dim % count


def wrap_dims(dims: int | Sequence[int], ndim: int) -> Ints:
    wrapped = tuple(wrap_dim(dim, ndim) for dim in integers((dims,)))
    if len(set(wrapped)) != len(wrapped):
        raise ShapeError(f"A dimension appears more than once in {dims}.")
    return wrapped


def replaced(values: Sequence[int], at: int, *new: int) -> Ints:
    """`values` with the entry `at` replaced by any number of `new` ones."""
    values = tuple(values)
    return (*values[:at], *new, *values[at + 1 :])


def broadcast(name: str, *shapes: Sequence[int]) -> Ints:
    """The shape that all of `shapes` expand to. `name` opens the error message."""
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for dim, extent in enumerate(shape, len(result) - len(shape)):
            if result[dim] == 1:
                result[dim] = extent
            elif extent not in (1, result[dim]):
                listed = " and ".join(str(tuple(shape)) for shape in shapes)
                raise ShapeError(
                    f"{name}: shapes {listed} do not broadcast: in dimension {dim}, "
                    f"{result[dim]} must match {extent} or one of them must be 1."
                )
    return tuple(result)


def broadcast_strides(shape: Sequence[int], strides: Sequence[int], target: Ints) -> Ints:
    lead = len(target) - len(shape)
    kept = zip(shape, strides, target[lead:], strict=True)
    return (0,) * lead + tuple(stride if old == new else 0 for old, stride, new in kept)


def dense_strides(shape: Sequence[int], order: Sequence[int] | None = None) -> Ints:
    """Strides without gaps. `order` lists the dimensions from outermost to innermost."""
    strides, step = [0] * len(shape), 1
    for dim in reversed(range(len(shape)) if order is None else order):
        strides[dim] = step
        step *= shape[dim] or 1
    return tuple(strides)


def memory_order(shape: Sequence[int], *candidates: Sequence[int]) -> Ints:
    """Dimensions from outermost to innermost, as the first strides to tell them apart have it."""

    def outside(dim: int, other: int) -> bool | None:
        for strides in candidates:
            if strides[dim] and strides[other]:
                if strides[dim] != strides[other]:
                    return strides[dim] > strides[other]
                if shape[dim] > shape[other]:
                    return True
        return None

    # An insertion sort, because broadcast dimensions leave the order partial.
    order = list(range(len(shape)))
    for position in reversed(range(len(order) - 1)):
        for inner in range(position + 1, len(order)):
            verdict = outside(order[inner], order[position])
            if verdict:
                order[position], order[inner] = order[inner], order[position]
                position = inner
            elif verdict is not None:
                break
    return tuple(order)


def channels_last_order(ndim: int) -> Ints:
    return (0, *range(2, ndim), 1)


def span(shape: Sequence[int], strides: Sequence[int]) -> int:
    """How many elements lie between the first and the last one, inclusive."""
    if 0 in shape:
        return 0
    return 1 + sum(map(operator.mul, shape, strides)) - sum(strides)


def follows_order(shape: Sequence[int], strides: Sequence[int], order: Iterable[int]) -> bool:
    """Whether the strides are dense in `order`. Dimensions of extent 1 may have any stride."""
    dense = dense_strides(shape, tuple(order))
    return 0 in shape or all(
        n == 1 or a == b for n, a, b in zip(shape, strides, dense, strict=True)
    )


def is_dense(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """Whether the elements fill their span exactly once, in some order."""
    step = 1
    for stride, extent in sorted(zip(strides, shape, strict=True)):
        if extent > 1:
            if stride != step:
                return 0 in shape
            step *= extent
    return True


def may_overlap_itself(shape: Sequence[int], strides: Sequence[int]) -> bool:
    reach = 0
    for stride, extent in sorted(zip(strides, shape, strict=True)):
        if extent > 1:
            if stride <= reach:
                return 0 not in shape
            reach += stride * (extent - 1)
    return False


def coalesce(shape: Sequence[int], all_strides: Sequence[Sequence[int]]) -> tuple[Ints, list[Ints]]:
    """Drop dimensions of extent 1, and merge neighbours that all strides step through evenly."""
    extents: list[int] = []
    kept: list[int] = []
    for dim, extent in enumerate(shape):
        if extent == 1:
            continue
        if kept and all(strides[kept[-1]] == strides[dim] * extent for strides in all_strides):
            extents[-1] *= extent
            kept[-1] = dim
        else:
            extents.append(extent)
            kept.append(dim)
    return tuple(extents), [tuple([strides[dim] for dim in kept]) for strides in all_strides]


def reshaped_strides(shape: Sequence[int], strides: Sequence[int], target: Ints) -> Ints | None:
    """Strides that show the same elements in shape `target`, or None if that needs a copy."""
    if 0 in target:
        return tuple(strides) if tuple(shape) == target else dense_strides(target)
    runs, (run_strides,) = coalesce(shape, [strides])
    result, run = [], len(runs) - 1
    left, step = (runs[run], run_strides[run]) if runs else (1, 1)
    for extent in reversed(target):
        if left == 1 and extent > 1:
            run -= 1
            left, step = runs[run], run_strides[run]
        if left % extent:
            return None
        result.append(step)
        left, step = left // extent, step * extent
    return tuple(reversed(result))


def translate(
    region: Sequence[int],
    source: Sequence[int],
    targets: Sequence[Sequence[int]],
    offset: int,
    shape: Sequence[int],
    strides: Sequence[int],
) -> list[tuple[int, Ints]] | None:
    """Carry a view over to other arrangements of the same elements.

    A block of shape `region` is laid out with strides `source`, and (`offset`, `shape`,
    `strides`) is a view into it. Returns the offset and strides that select the same elements
    under each of the strides in `targets`, or None if no strides can.
    """
    order = sorted((d for d in range(len(region)) if source[d]), key=lambda d: -source[d])
    arranged = [[each[dim] for dim in order] for each in (source, *targets)]
    extents, (pitches, *others) = coalesce([region[dim] for dim in order], arranged)

    def coordinates(distance: int) -> list[int] | None:
        found = []
        for pitch in pitches:
            count, distance = divmod(distance, pitch)
            found.append(count)
        return None if distance or min(found, default=0) < 0 else found

    start = coordinates(offset)
    if start is None:
        return None
    moves, furthest = [], start
    for extent, stride in zip(shape, strides, strict=True):
        move = coordinates(stride if extent > 1 else 0)
        if move is None:
            return None
        moves.append(move)
        furthest = [at + by * (extent - 1) for at, by in zip(furthest, move, strict=True)]
    if any(map(operator.ge, furthest, extents)):
        return None
    return [(dot(start, each), tuple([dot(move, each) for move in moves])) for each in others]


def dot(first: Iterable[int], second: Iterable[int]) -> int:
    return sum(map(operator.mul, first, second))


def ceil_div(numerator: int, denominator: int) -> int:
    return -(-numerator // denominator)


def round_up(value: int, multiple: int) -> int:
    return ceil_div(value, multiple) * multiple
