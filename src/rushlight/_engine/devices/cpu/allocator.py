"""A caching allocator. Fresh pages cost a fault each, so freed blocks are kept for reuse."""

from __future__ import annotations

import collections
import functools
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...core.device import CPU
from ...core.device import device as Device
from ...core.errors import OutOfMemoryError
from ...core.shapes import round_up

ALIGNMENT = 64
_PAGE = 4 << 10
"""Larger blocks start on a page. Back to back, each would lie a power of two and a line or two past
the last, where a processor takes the loads from one for the stores to the other, and waits."""
_SMALL = 4 << 10
_FEW_PAGES = 1 << 20
_SMALL_BIN_BYTES = 2 << 20
_LARGE_BIN_BYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 4
_ALLOWANCE = 64 << 20


class Block(NamedTuple):
    address: int
    owner: Any


class Home(Protocol):
    """Hands out blocks of one size on one device."""

    @property
    def device(self) -> Device: ...

    def take(self) -> Block: ...

    @property
    def give(self) -> Callable[[Block], None]: ...


class Bin:
    """The free blocks of one size. It keeps only so many of them."""

    __slots__ = ("_alive", "free", "give", "nbytes")
    device = CPU

    def __init__(self, nbytes: int) -> None:
        self.nbytes = nbytes
        most = (_SMALL_BIN_BYTES if nbytes <= _SMALL else _LARGE_BIN_BYTES) // nbytes
        self.free: collections.deque[Block] = collections.deque(maxlen=most)
        self.give = self.free.append  # built in, since it is a storage's finalizer
        self._alive: dict[int, weakref.ref[np.ndarray]] = {}

    @property
    def owned(self) -> int:
        """How many blocks a large bin has, free or in use."""
        return len(self._alive)

    def take(self) -> Block:
        try:
            return self.free.pop()
        except IndexError:
            return self.grow()

    def grow(self) -> Block:
        """Get one more block from the system."""
        peak = _large.peak_in_use
        if self.nbytes > _SMALL:
            _large.make_room(self)
        alignment = ALIGNMENT if self.nbytes < 8 * _PAGE else _PAGE
        for _ in range(2):  # the cached blocks may be all that is in the way
            try:
                memory = np.empty(self.nbytes + alignment, np.uint8)
            except (MemoryError, ValueError):
                release_cache()
            else:
                address = round_up(memory.ctypes.data, alignment)
                if self.nbytes > _SMALL:
                    forget = functools.partial(self._alive.pop, address)
                    self._alive[address] = weakref.ref(memory, forget)
                return Block(address, memory)
        _large.peak_in_use = peak  # or the cache could grow to the size that was refused
        raise OutOfMemoryError(f"Out of memory: could not allocate {self.nbytes:,} bytes.")

    def shrink(self) -> bool:
        """Hand one free block back to the system, if there is one."""
        try:
            self.free.pop()
        except IndexError:
            return False
        return True


class _LargeBins:
    """Keeps what is reserved within a fixed factor of the most that was ever in use."""

    def __init__(self) -> None:
        self.by_last_growth: collections.OrderedDict[Bin, None] = collections.OrderedDict()
        self.peak_in_use = 0
        self.lock = threading.Lock()

    def make_room(self, growing: Bin) -> None:
        with self.lock:
            bins = self.by_last_growth
            bins[growing] = None
            bins.move_to_end(growing)
            reserved = growing.nbytes + sum(each.owned * each.nbytes for each in bins)
            in_use = reserved - sum(len(each.free) * each.nbytes for each in bins)
            self.peak_in_use = max(self.peak_in_use, in_use)
            excess = reserved - (self.peak_in_use * 3 // 2 + _ALLOWANCE)
            for each in bins:
                while excess > 0 and each.shrink():
                    excess -= each.nbytes


_large = _LargeBins()
os.register_at_fork(after_in_child=lambda: setattr(_large, "lock", threading.Lock()))
_bin_of_size = functools.cache(Bin)


def bin_for(nbytes: int) -> Bin:
    """Sizes are rounded up to eight steps per doubling, which wastes at most an eighth.

    Those of a few pages take two steps, so that a tensor that keeps growing meets few fresh ones.
    Pages that it never touches cost nothing.
    """
    bits = 2 if _SMALL < nbytes <= _FEW_PAGES else 4
    step = max(ALIGNMENT, 1 << max(nbytes.bit_length() - bits, 0))
    return _bin_of_size(round_up(nbytes or 1, step))


def release_cache() -> None:
    """Hand all large free blocks back to the system."""
    for each in list(_large.by_last_growth):
        while each.shrink():
            pass
