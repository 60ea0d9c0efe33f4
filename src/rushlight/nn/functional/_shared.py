"""What several families of functions have in common."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight._engine.core import dtypes, shapes
from rushlight._engine.core.errors import DTypeError
from rushlight._engine.core.layout import Layout
from rushlight._engine.tensor.ops.windows import channels_first, channels_last

R = TypeVar("R")
PerAxis = int | Sequence[int]
"""A setting that is given once for all axes, or for each."""
_UNCHANGING = frozenset((int, float, bool, str, type(None), Layout))


def remembered(read: Callable[..., R]) -> Callable[..., R]:
    """Cache a function that checks and spells out settings, unless they hold lists or tensors."""
    cached = functools.lru_cache(maxsize=1024, typed=True)(read)

    def function(*settings: Any) -> R:
        for each in settings:
            if type(each) not in _UNCHANGING and not (
                isinstance(each, tuple) and _UNCHANGING.issuperset(map(type, each))
            ):
                return read(*settings)
        return cached(*settings)

    return function


def named(function: Callable[..., R], name: str, doc: str) -> Callable[..., R]:
    """One of a family of functions, such as `conv2d`, under its own name."""
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


def widened(name: str, x: Tensor) -> Tensor:
    """`x` in the type that arithmetic on it is done in, so that halves are rounded only once."""
    if not isinstance(x, Tensor) or x._layout.weak:
        raise TypeError(f"{name}: needs a Tensor, but got a number or None.")
    if not x.is_floating_point():
        raise DTypeError(f"{name}: needs floating-point values, but got {x.dtype}. Use .float().")
    return x.to(dtypes.arithmetic(x.dtype))


def image_format(x: Tensor) -> rl.memory_format:
    """The format of a result made from images `x`: channels last if they are, else contiguous."""
    of = x._layout
    if x.ndim in (4, 5) and of.order == shapes.channels_last_order(x.ndim) and not of.is_contiguous:
        return rl.channels_last if x.ndim == 4 else rl.channels_last_3d
    return rl.contiguous_format


def in_stored_order(x: Tensor, axes: int, change: Callable[[Tensor, int], Tensor]) -> Tensor:
    """Change the last `axes` dimensions of `x` by `change(y, dim)`, where `y` has them from `dim`.

    Channels that lie side by side in memory stay so, as convolutions like them.
    """
    if x.ndim == axes + 2 and x._layout.physical_order == shapes.channels_last_order(x.ndim):
        return channels_first(change(channels_last(x), 1), x)
    return change(x, x.ndim - axes).contiguous()


def along_axes(x: Tensor, axes: int, change: Callable[[Tensor, int, int], Tensor]) -> Tensor:
    """Apply `change(x, dim, axis)` to each of the last `axes` dimensions of `x`, the last first."""

    def change_each(y: Tensor, first: int) -> Tensor:
        for axis in reversed(range(axes)):
            y = change(y, first + axis, axis)
        return y

    return in_stored_order(x, axes, change_each)


def picked(x: Tensor, sources: Sequence[Tensor]) -> Tensor:
    """The elements at all combinations of `sources`: a list for each of the last dimensions."""
    grid = [each[:, *[None] * (len(sources) - axis)] for axis, each in enumerate(sources, 1)]
    return in_stored_order(x, len(grid), lambda y, first: y[*[slice(None)] * first, *grid])
