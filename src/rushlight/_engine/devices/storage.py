"""Storages: the memory behind tensors."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.device import CPU
from ..core.device import device as Device
from ..core.dtypes import dtype
from ..core.shapes import Ints
from .cpu.allocator import Block, Home, bin_for
from .selection import gpu_of, home_for

if TYPE_CHECKING:
    from ..compiler.tape import Tape
    from ..core.layout import Layout

_DO_NOTHING = tuple


class Storage:
    """A run of bytes that goes back to the allocator when its last tensor does.

    `address` is None whenever the bytes cannot simply be used: a `tape` has yet to write them, a
    tape failed to (`failure`), or they have `moved` into logical order. Fast paths need no test
    for that, since arithmetic on None raises and sends them down the slow path.
    """

    __slots__ = (
        "__del__",
        "__dict__",
        "__weakref__",
        "address",
        "anchor",
        "block",
        "home",
        "nbytes",
        "slot",
        "tape",
    )

    __del__: Callable[[], object]
    """Built-in callables only: a Ctrl-C that arrived in a finalizer's Python would be lost."""
    address: Any
    block: Block | None
    home: Home | None
    tape: Tape | None
    slot: int
    """The storage's number on its tape."""
    anchor: int
    """The offset that the tape's offsets into this storage count from."""

    arrangement: Layout | None = None
    """The layout of the whole storage, if its physical order is not the logical one."""
    moved: Storage | None = None
    failure: str | None = None
    exports: list[None] | None = None
    """An item for each NumPy array that may read or write these bytes behind our back."""
    is_page_locked = False
    _borrowed_on = CPU

    def __init__(self, nbytes: int, home: Home | None = None, tape: Tape | None = None) -> None:
        """With a `tape`, the memory is claimed only if that tape turns out to need it."""
        self.nbytes = nbytes
        self.tape = tape
        self.address = self.block = None
        self.home = home = home or bin_for(nbytes)
        if tape is None:
            self.block = block = home.take()
            self.address = block[0]
            self.__del__ = partial(home.give, block)
        else:
            self.__del__ = _DO_NOTHING

    def allocate(self) -> int:
        self.block = block = self.home.take()  # type: ignore[union-attr]
        self.address = address = block[0]
        self.__del__ = partial(self.home.give, block)  # type: ignore[union-attr]
        return address

    @property
    def device(self) -> Device:
        return self.home.device if self.home else self._borrowed_on

    @classmethod
    def on(cls, device: Device, nbytes: int) -> Storage:
        return cls(nbytes, home_for(device, nbytes))

    def copy_from(self, source: Storage, start: int, nbytes: int, wait: bool = True) -> None:
        """Overwrite the first bytes with those from `start` on of a storage on any device.

        Unless it has to `wait`, a copy from page-locked memory may still be under way.
        """
        if self.device is CPU and source.device is CPU:
            ctypes.memmove(self.address, source.address + start, nbytes)
        else:
            gpu_of(self.device if source.device is CPU else source.device).copy(
                self, source, start, nbytes, wait
            )

    @classmethod
    def borrowed(cls, address: int, nbytes: int, owner: Any, device: Device = CPU) -> Storage:
        """Memory that belongs to `owner`, which is kept alive."""
        storage = cls.__new__(cls)
        storage.nbytes, storage.address, storage.block = nbytes, address, Block(address, owner)
        storage.home = storage.tape = None
        storage.__del__ = _DO_NOTHING
        storage.exports, storage._borrowed_on = [None], device
        return storage


class _Window:
    def __init__(self, interface: dict[str, Any], owner: Any) -> None:
        self.__array_interface__, self.owner = interface, owner


def array_at(address: int, of: dtype, shape: Ints, strides: Ints, owner: Any = None) -> np.ndarray:
    """A NumPy array over raw memory, which keeps `owner` alive."""
    interface = {
        "version": 3,
        "data": (address, False),
        "typestr": f"|V{of.itemsize}",  # the interface has no spelling for bfloat16
        "shape": tuple(shape),
        "strides": tuple([stride * of.itemsize for stride in strides]),
    }
    return np.asarray(_Window(interface, owner)).view(of.numpy)
