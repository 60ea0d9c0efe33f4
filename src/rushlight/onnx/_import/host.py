"""Values that depend on constants and shapes alone, which are worked out beside the tape.

They come from the same operators as all others, run at once and remembered. So shape arithmetic
costs a dictionary lookup for each node, and `compile` never has to stop for its result.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight._engine.core.cache import remember
from rushlight._engine.core.dtypes import dtype as DType
from rushlight._engine.devices.storage import Storage
from rushlight._engine.tensor.exchange import from_values, values_of
from rushlight._engine.tensor.state import using

_LARGEST_REMEMBERED = 1024  # elements
_MOST_REMEMBERED = 1024
_kept: weakref.WeakSet[Storage] = weakref.WeakSet()


def at_once() -> Any:
    """Steps outside of whatever the caller is recording or transforming."""
    return using(tape=None, transform=None, autocast=None)


class Known:
    """A tensor on the host. It is `lasting` if it will be seen again, as this very object."""

    def __init__(self, tensor: Tensor, lasting: bool = True) -> None:
        self.tensor, self.lasting = tensor, lasting

    @functools.cached_property
    def numbers(self) -> tuple[Any, ...]:
        with at_once():
            return numbers_of(self.tensor)


def numbers_of(x: Tensor) -> tuple[Any, ...]:
    return tuple(values_of(x).ravel().tolist())


@functools.lru_cache(maxsize=4 * _MOST_REMEMBERED)
def _interned(of: DType, shape: tuple[int, ...], data: bytes) -> Known:
    return Known(from_values(np.frombuffer(data, of.numpy).reshape(shape)))


def known(x: Tensor, lasting: bool) -> Known:
    """Small tensors of equal values give the same object, so results are remembered by identity."""
    if x.numel() > _LARGEST_REMEMBERED:
        return Known(x, lasting)
    return _interned(x.dtype, tuple(x.shape), values_of(x).tobytes())


@functools.lru_cache(maxsize=_MOST_REMEMBERED, typed=True)
def measured(value: int | tuple[int, ...]) -> Known:
    """A shape, a count or a truth value."""
    return Known(from_values(np.array(value, bool if isinstance(value, bool) else np.int64)))


def remembering(function: Callable[..., Any], keeps_large: bool) -> Callable[..., Any]:
    """An operator for `Known` values and settings."""
    memory: dict[tuple[Any, ...], Any] = {}

    def evaluate(*arguments: Any) -> Any:
        if found := memory.get(arguments):
            return found
        with at_once():
            result = function(*[x.tensor if isinstance(x, Known) else x for x in arguments])
            is_single = isinstance(result, Tensor)
            results = [
                x if x is None else known(x, keeps_large)
                for x in ((result,) if is_single else result)
            ]
        found = results[0] if is_single else tuple(results)
        if all(x.lasting for x in (*arguments, *results) if isinstance(x, Known)):
            remember(memory, arguments, found, _MOST_REMEMBERED)
        return found

    return evaluate


class Placement(NamedTuple):
    """Where the module is now, and what has become of the file's floating-point type."""

    device: Any
    stored: DType
    current: DType

    def dtype(self, of: Any) -> Any:
        return self.current if of is self.stored else of

    def lifter(self) -> Callable[[Known], Tensor]:
        """Makes operands of values from the host."""
        memory: dict[Known, Tensor] = {}

        def lift(value: Known) -> Tensor:
            if (x := memory.get(value)) is not None:
                return x
            with at_once():
                x, of = value.tensor, self.dtype(value.tensor.dtype)
                if of.itemsize <= x.element_size() and of is not x.dtype:
                    limit = min(rl.finfo(of).max, rl.finfo(x.dtype).max)
                    x = x.where(x.isinf(), x.clamp(-limit, limit))  # 0 * a mask's fill must be 0
                x = x.to(self.device, of)
            _kept.add(x._storage)
            return remember(memory, value, x, _MOST_REMEMBERED) if value.lasting else x

        return lift


def released(value: Any) -> Any:
    """An output that the caller may write to without changing a constant."""
    if isinstance(value, list):
        return [released(each) for each in value]
    return value.clone() if value is not None and value._storage in _kept else value
