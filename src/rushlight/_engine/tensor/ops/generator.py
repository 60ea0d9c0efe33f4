"""Random bits. They depend on a seed and a count alone, so fused and eager code draw the same."""

from __future__ import annotations

import secrets
import threading
from typing import Any, Self

import numpy as np

from ...core import dtypes
from ...core.device import CPU, DeviceLike
from ...core.dtypes import dtype as DType
from ...core.layout import Layout, layout
from ...core.shapes import ceil_div, dense_strides
from ...devices.selection import available
from ...kernels import maths
from ...kernels.expressions import POSITIONS, Expr, Rule, View, load
from ...kernels.steps import Loop, Step, Store
from ...kernels.values import Value
from ..dispatch import Primitive
from ..exchange import from_values, values_of
from ..state import local
from ..tensor import Tensor

__all__ = [
    "Generator",
    "default_generator",
    "get_rng_state",
    "initial_seed",
    "manual_seed",
    "seed",
    "set_rng_state",
]

_BLOCK_BYTES = 16
_claiming = threading.Lock()


class Generator:
    """A stream of random numbers: a seed, and how much has been used. It serves any device."""

    def __init__(self, device: DeviceLike = None) -> None:
        self.device = available(CPU if device is None else device)
        self.manual_seed(67280421310721)

    def manual_seed(self, seed: int) -> Self:
        """Start the stream of `seed` from its beginning."""
        seed = int(seed)
        if not -(2**63) <= seed < 2**64:
            raise ValueError(f"manual_seed: {seed} does not fit in 64 bits.")
        self._seed, self._used = seed % 2**64, 0
        return self

    def seed(self) -> int:
        """Start a stream that the operating system picks, and return its seed."""
        return self.manual_seed(secrets.randbits(64))._seed

    def initial_seed(self) -> int:
        """The seed of the current stream."""
        return self._seed

    @property
    def _position(self) -> tuple[int, int]:
        """The state as numbers. Reading the tensor of `get_state` would stop a compiled step."""
        return self._seed, self._used

    @_position.setter
    def _position(self, position: tuple[int, int]) -> None:
        self._seed, self._used = position

    def get_state(self) -> Tensor:
        """The position in the stream, as bytes for `set_state`."""
        return from_values(np.array([self._seed, self._used], "<u8").view(np.uint8))

    def set_state(self, new_state: Tensor) -> Self:
        """Go to a position that `get_state` gave."""
        if new_state.dtype is not dtypes.uint8 or new_state.shape != (16,):
            raise RuntimeError(
                f"set_state: needs the 16 bytes of get_state, but got {new_state._layout}."
            )
        self._seed, self._used = values_of(new_state).copy().view("<u8").tolist()
        return self


default_generator = Generator()
default_generator.seed()


def claim(generator: Generator | None, words: int) -> tuple[int, Any]:
    """Reserve enough of a stream for `words` words of any type. Returns the operands for `bits`."""
    generator, blocks = generator or default_generator, ceil_div(8 * words, _BLOCK_BYTES)
    transform = local.state.transform
    streams, own = transform.streams() if transform else (1, 0)
    with _claiming:
        start = generator._used
        generator._used = start + streams * blocks
    return (generator._seed + 2**63) % 2**64 - 2**63, start + own * blocks


def _philox(position: Value, key: Value, start: Value, *, half: int) -> Value:
    low, high = maths.philox(position + start, key)[2 * half : 2 * half + 2]
    return high << 32 | low


class _Bits(Primitive):
    def infer(self, key: Layout, start: Layout, *, blocks: int, dtype: DType) -> Layout:
        return layout(dtype, (*start.shape, blocks * _BLOCK_BYTES // dtype.itemsize))

    def lower(self, out: View, key: View, start: View, *, blocks: int, dtype: DType) -> list[Step]:
        shape, strides = (*start.shape, blocks), dense_strides((*start.shape, 2 * blocks))
        plane = out._replace(dtype=dtypes.int64, shape=shape, strides=strides)
        counts = plane._replace(source=POSITIONS, shape=(blocks,), strides=(1,))
        seeds = [x._replace(shape=(*x.shape, 1), strides=(*x.strides, 0)) for x in (key, start)]
        operands = tuple(load(x.expanded(shape)) for x in (counts, *seeds))
        halves = [
            Expr(dtypes.int64, operands, rule=Rule(_philox, 60, half=half)) for half in (0, 1)
        ]
        return [
            Loop([Store(plane._replace(offset=8 * blocks * at), x) for at, x in enumerate(halves)])
        ]

    def batch(self, key: Tensor, start: Tensor, **settings: Any) -> Tensor:
        return self(key, start, **settings)


_bits = _Bits("random")


def bits(key: Tensor, start: Tensor, count: int, of: DType) -> Tensor:
    """`count` random int32 or int64 words, from what `claim` reserved."""
    return _bits(key, start, blocks=ceil_div(count * of.itemsize, _BLOCK_BYTES), dtype=of)[:count]


def manual_seed(seed: int) -> Generator:
    """Make the random numbers that follow repeatable."""
    return default_generator.manual_seed(seed)


def seed() -> int:
    """Make the random numbers that follow unpredictable, and return their seed."""
    return default_generator.seed()


def initial_seed() -> int:
    """The seed of the default generator."""
    return default_generator.initial_seed()


def get_rng_state() -> Tensor:
    """The default generator's position, for `set_rng_state`."""
    return default_generator.get_state()


def set_rng_state(new_state: Tensor) -> None:
    """Take the default generator back to a position that `get_rng_state` gave."""
    default_generator.set_state(new_state)
