"""A GPU's schedule with its memory planned: launches that a frame of words completes.

The frame holds a program's arguments, then the arena's address, and then a zero.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..core import shapes
from ..devices.cuda.gpu import Gpu
from ..devices.cuda.language import THREADS
from ..devices.cuda.schedule import Address, Call, Launch
from ..devices.storage import Storage, array_at
from ..kernels.expressions import Number, View
from ..kernels.steps import LibraryCall

ARENA, NOTHING = -2, -1
Locate = Callable[[Address, int], tuple[int, int]]
"""From an address and a turn to a place in the frame, and what to add to the word there."""


class KernelLaunch:
    def __init__(self, gpu: Gpu, launch: Launch, locate: Locate) -> None:
        kernel, self.name = launch.kernel, launch.name
        self.function, self.grid = gpu.load(kernel), (*launch.grid, len(launch.copies))
        place = {name: at * kernel.copies for at, name in enumerate(kernel.parameters)}
        self.words = np.zeros(len(place) * kernel.copies, np.int64)
        self.relocations: list[tuple[int, int, int, int]] = []
        """The places of an argument and of its base among the words, then its slot and offset."""
        for copy, arguments in enumerate(launch.copies):
            self.words[place["fault"] + copy] = gpu.fault_at
            for name, value in arguments.items():
                if name not in place:
                    continue
                if isinstance(value, Address):
                    at, base = place[name] + copy, place[f"{name}@"] + copy
                    slot, offset = locate(value, launch.turn)
                    self.words[[at, base]] = offset, gpu.zero_at
                    self.relocations += [(at, base, slot, offset)] * (slot != NOTHING)
                else:
                    self.words[place[name] + copy] = value
        self._writable, self._packed = self.words.data, _as_one_argument(self.words)

    def start(self, stream: Any, frame: Sequence[int]) -> None:
        words = self._writable
        for at, _, slot, offset in self.relocations:
            words[at] = frame[slot] + offset
        self.function(self.grid, (THREADS,), self._packed, 0, stream)

    def capture(self, stream: Any, frame: Sequence[int], frame_at: int) -> None:
        """The kernel will read the frame that is in the GPU's memory when the graph runs."""
        words = self.words.copy()
        for at, base, slot, offset in self.relocations:
            words[[at, base]] = offset, frame_at + 8 * (slot % len(frame))
        self.function(self.grid, (THREADS,), _as_one_argument(words), 0, stream)


def _as_one_argument(words: np.ndarray) -> tuple[np.ndarray]:
    """CuPy passes an array by value if it has one element."""
    return (words.view(f"V{words.nbytes}"),)


class LibraryLaunch:
    def __init__(self, call: Call, locate: Locate) -> None:
        self.name, self.function = call.name, call.function
        self.places = [locate(address, call.turn) for address in call.addresses]

    def start(self, stream: Any, frame: Sequence[int]) -> None:
        self.function(stream.ptr, *[frame[slot] + offset for slot, offset in self.places])

    def capture(self, stream: Any, frame: Sequence[int], frame_at: int) -> None:
        """The library will use the addresses that the frame has now."""
        self.start(stream, frame)


def call_library(
    gpu: Gpu, call: LibraryCall, locate: Locate, frame: Sequence[int], arguments: Sequence[Any]
) -> None:
    """Run a Python function on CuPy's arrays, or on copies in main memory."""

    def address(view: View) -> int:
        slot, offset = locate(Address.of(view), 0)
        return frame[slot] + offset

    @functools.cache
    def array(view: View, is_read: bool) -> Any:
        source, layout = view.source, (view.dtype, view.shape, view.strides)
        if isinstance(source, Number):
            return np.array(source.value if source.slot is None else arguments[source.slot])
        if not call.needs_numpy:
            return gpu.array_at(address(view), *layout, None)
        copy = Storage(view.nbytes)
        if is_read:
            gpu.move(copy.address, address(view), view.nbytes)
            gpu.synchronize()
        return array_at(copy.address, *layout, copy)

    with np.errstate(all="ignore"), gpu.cuda.Stream.null, gpu.cuda.using_allocator(gpu.pool.malloc):
        results = call.function(*[array(view, True) for view in call.reads])
        for view, result in zip(call.writes, results, strict=True):
            target = array(
                view, view in call.reads or not shapes.is_dense(view.shape, view.strides)
            )
            if target is not result:
                target[...] = result
            if call.needs_numpy:
                gpu.move(address(view), target.ctypes.data, view.nbytes)
