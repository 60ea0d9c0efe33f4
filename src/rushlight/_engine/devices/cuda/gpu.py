"""One GPU: its memory, copies to and from it, and the record in which its kernels report faults.

All work goes to CUDA's default stream. It therefore runs in the order in which it was asked for,
and memory can be handed out again as soon as Python lets go of it.
"""

from __future__ import annotations

import collections
import ctypes
import functools
import threading
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from ...core.device import CPU
from ...core.device import device as Device
from ...core.dtypes import dtype
from ...core.errors import OutOfMemoryError
from ...core.shapes import Ints, span
from ..cpu.allocator import Block
from . import driver
from .ptx import Ptx

if TYPE_CHECKING:
    from ..storage import Storage

DEFAULT_STREAM = 0
_FAULT_BYTES = 16


class _Home(NamedTuple):
    gpu: Gpu
    device: Device
    nbytes: int

    def take(self) -> Block:
        return self.gpu.allocate(self.nbytes)

    def give(self, block: Block) -> None:
        """CuPy's pool takes a block back when its owner goes."""


class Gpu:
    """In a `with` statement it is the selected GPU, and no other thread sends it work."""

    def __init__(self, device: Device) -> None:
        self.device, self.cuda = device, driver.cupy().cuda
        self.runtime = self.cuda.runtime
        self.properties = self.runtime.getDeviceProperties(device.index)
        self.processors: int = self.properties["multiProcessorCount"]
        self.pool = self.cuda.MemoryPool()
        self.peak_allocated = self.peak_reserved = 0
        self._arena, self._arena_bytes = Block(0, None), 0
        self._lock, self._selected_before = threading.RLock(), list[int]()
        self._uploads: collections.deque[tuple[Any, Storage]] = collections.deque()
        with self:
            self.capturing_stream = self.cuda.Stream(non_blocking=True)
            self._status = self.cuda.Memory(_FAULT_BYTES + 8)
            self._report = self.cuda.alloc_pinned_memory(_FAULT_BYTES)
            self._reported = self.cuda.Event(disable_timing=True)
            self.runtime.memsetAsync(self._status.ptr, 0, _FAULT_BYTES + 8, DEFAULT_STREAM)
        self.fault_at: int = self._status.ptr
        """The number of a failed check and the offending value. While set, kernels do nothing."""
        self.zero_at = self.fault_at + _FAULT_BYTES

    def __enter__(self) -> Self:
        driver.refuse_if_forked()
        before = self.runtime.getDevice()
        self._lock.acquire()
        self._selected_before.append(before)
        if before != self.device.index:
            self.runtime.setDevice(self.device.index)
        return self

    def __exit__(self, *exception: object) -> None:
        if (before := self._selected_before.pop()) != self.device.index:
            self.runtime.setDevice(before)
        self._lock.release()

    def synchronize(self) -> None:
        with self:
            self.runtime.streamSynchronize(DEFAULT_STREAM)

    @functools.lru_cache(maxsize=2048)  # noqa: B019 (a GPU lasts as long as the process)
    def load(self, ptx: Ptx) -> Any:
        with self:
            module = self.cuda.function.Module()
            module.load(ptx.code)
            return module.get_function(ptx.entry)

    # ---- Memory

    def home_for(self, nbytes: int) -> _Home:
        return _Home(self, self.device, nbytes)

    def allocate(self, nbytes: int) -> Block:
        with self:
            try:
                memory = self.pool.malloc(nbytes or 1)
            except MemoryError:
                raise OutOfMemoryError(
                    f"CUDA out of memory: could not allocate {nbytes:,} bytes on {self.device}, "
                    f"which has {self.properties['totalGlobalMem']:,}, with "
                    f"{self.pool.used_bytes():,} in use here. Try smaller batches or autocast."
                ) from None
            self.peak_allocated = max(self.peak_allocated, self.pool.used_bytes())
            return Block(memory.ptr, memory)

    def allocated(self) -> int:
        with self:
            return self.pool.used_bytes() - (self._arena.owner.mem.size if self._arena.owner else 0)

    def reserved(self) -> int:
        with self:
            return self.pool.total_bytes()

    def arena(self, nbytes: int) -> int:
        """Where a program's temporaries go. Programs take turns, so they share that memory."""
        if nbytes > self._arena_bytes:
            self._arena, self._arena_bytes = Block(0, None), 0
            self._arena, self._arena_bytes = self.allocate(nbytes), nbytes
        return self._arena.address

    def release_cache(self) -> None:
        with self:
            self.peak_reserved = max(self.peak_reserved, self.reserved())
            self._arena, self._arena_bytes = Block(0, None), 0
            self.pool.free_all_blocks()

    def array_at(self, address: int, of: dtype, shape: Ints, strides: Ints, owner: Any) -> Any:
        """A CuPy array over raw memory, which keeps `owner` alive."""
        with self:
            nbytes = span(shape, strides) * of.itemsize
            memory = self.cuda.UnownedMemory(address, nbytes, owner, self.device.index)
            steps = tuple([each * of.itemsize for each in strides])
            return driver.cupy().ndarray(shape, of.numpy, self.cuda.MemoryPointer(memory, 0), steps)

    # ---- Copies

    def move(self, target: int, source: int, nbytes: int) -> None:
        """Start a copy. Ordinary main memory has been read or written when this returns."""
        self.runtime.memcpyAsync(target, source, nbytes, self.runtime.memcpyDefault, DEFAULT_STREAM)

    def copy(self, target: Storage, source: Storage, start: int, nbytes: int, wait: bool) -> None:
        if target.device not in (CPU, self.device):
            gpu(target.device).synchronize()  # earlier work there may still use that memory
        with self:
            self.move(target.address, source.address + start, nbytes)
            while self._uploads and self._uploads[0][0].done:
                self._uploads.popleft()
            is_read_later = source.is_page_locked or (
                source.device is CPU  # another library may have page-locked it
                and source.home is None
                and self.cuda.pinned_memory.is_memory_pinned(source.address)
            )
            if target.device is not self.device or (is_read_later and wait):
                self.synchronize()
            elif is_read_later:
                self._uploads.append((self.cuda.Stream.null.record(), source))

    # ---- Faults

    def request_fault(self) -> None:
        """Have the record copied out once the work so far is done."""
        self.move(self._report.ptr, self.fault_at, _FAULT_BYTES)
        self._reported.record(self.cuda.Stream.null)

    def await_fault(self) -> tuple[int, int]:
        """The record that was requested. Work that was sent after that goes on meanwhile."""
        self._reported.synchronize()
        number, value = (ctypes.c_int64 * 2).from_address(self._report.ptr)
        return number, value

    def clear_fault(self) -> None:
        self.runtime.memsetAsync(self.fault_at, 0, _FAULT_BYTES, DEFAULT_STREAM)


_starting = threading.Lock()


def gpu(device: Device) -> Gpu:
    with _starting:
        if device not in driver.in_use:
            driver.in_use[device] = Gpu(device)
        return driver.in_use[device]
