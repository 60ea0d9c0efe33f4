"""The part of CuPy that rushlight uses, for two GPUs that are simulated on the host.

Work is queued and runs only when something waits for it, so a missing wait gives wrong results.
Fresh memory holds NaNs, and the bytes around each block are checked when it is freed.
"""

import contextlib
import ctypes
import threading
import types
import weakref

import numpy as np
from cuda.simulated_grid import TAG, SimulatedKernel

from rushlight._engine.devices.storage import array_at
from rushlight._engine.tensor.dlpack import _header, _Offer

GPUS, TOTAL_BYTES, _MARGIN = 2, 8 << 30, 256
sources = {}
"""The IR behind each PTX that has been made."""
overruns = []
counts = {"launches": 0, "graphs": 0, "waits": 0}
_queue, _streams, _page_locked = [], {}, weakref.WeakValueDictionary()
_selected = threading.local()
_running = threading.RLock()


def submit(stream, work):
    """Queue `work()`, or add it to the graph that `stream` is capturing."""
    (_streams[stream].captured if stream else _queue).append(work)


def drain():
    with _running:
        while _queue:
            _queue.pop(0)()


def on_host(address):
    assert address & TAG, "an address in main memory was given for one of the GPU's"
    return address ^ TAG


class Memory:
    def __init__(self, size):
        self.size, self._room = size, np.empty(size + 3 * _MARGIN, np.uint8)
        start = _MARGIN + -self._room.ctypes.data % _MARGIN
        self.ptr, self.mem = (
            (self._room.ctypes.data + start) | TAG,
            types.SimpleNamespace(size=size),
        )
        self._room[: start + min(size, 1 << 20)] = self._room[start + size :] = 255
        self._margins = self._room[:start], self._room[start + size :]

    def __del__(self):
        def check(margins=self._margins):  # which keep the memory until earlier work has run
            if any((each != 255).any() for each in margins):
                overruns.append("a kernel wrote outside its tensor")

        _queue.append(check)


class MemoryPool:
    def __init__(self):
        self._used = self._most = 0

    def malloc(self, size):
        if self._used + size > TOTAL_BYTES:
            raise MemoryError
        if len(_queue) > 2000:
            drain()
        self._count(size)
        weakref.finalize(memory := Memory(size), self._count, -size)
        return memory

    def _count(self, change):
        self._used += change
        self._most = max(self._most, self._used)

    def used_bytes(self):
        return self._used

    def total_bytes(self):
        return self._most

    def free_all_blocks(self):
        self._most = self._used


class PinnedMemory:
    def __init__(self, size):
        self._room = np.zeros(size, np.uint8)
        self.ptr, self.size = self._room.ctypes.data, size
        _page_locked[self.ptr] = self

    def __del__(self):
        self._room[:] = 255  # a copy that is still queued will show it
        _queue.append(lambda room=self._room: None)


def is_memory_pinned(data):
    return any(0 <= data - start < each.size for start, each in list(_page_locked.items()))


def memcpyAsync(dst, src, size, kind, stream):
    assert kind == runtime.memcpyDefault and (dst | src) & TAG
    source = src & ~TAG
    if not (src & TAG or is_memory_pinned(src)):
        source = ctypes.string_at(src, size)
    submit(stream, lambda: ctypes.memmove(dst & ~TAG, source, size))
    if not (dst & TAG or is_memory_pinned(dst)):
        streamSynchronize(stream)


def memsetAsync(ptr, value, size, stream):
    submit(stream, lambda: ctypes.memset(on_host(ptr), value, size))


def streamSynchronize(stream):
    counts["waits"] += 1
    drain()


class Event:
    def __init__(self, block=False, disable_timing=False, interprocess=False):
        self.done, self.time = True, 0

    def record(self, stream=None):
        def happen():
            self.done, self.time = True, counts["launches"]

        self.done = False
        submit(stream.ptr, happen)

    def synchronize(self):
        counts["waits"] += 1
        with _running:
            while not self.done:
                _queue.pop(0)()


class Graph:
    def __init__(self, work):
        self._work = work

    def launch(self, stream=None):
        counts["graphs"] += 1
        for each in self._work:
            submit(stream.ptr, each)


class Stream:
    def __init__(self, null=False, non_blocking=False):
        self.ptr, self.captured = len(_streams), None
        _streams[self.ptr] = self

    def __enter__(self):
        return self

    def __exit__(self, *args):
        pass

    def record(self, event=None):
        (event := event or Event()).record(self)
        return event

    def begin_capture(self, mode=None):
        assert self.ptr, "the default stream cannot be captured"
        self.captured = []

    def end_capture(self):
        graph, self.captured = Graph(self.captured), None
        return graph


Stream.null = Stream(null=True)


class Function:
    def __init__(self, kernel):
        self._kernel, self._device = kernel, runtime.getDevice()

    def __call__(self, grid, block, args, shared_mem=0, stream=None):
        (packed,) = args
        assert packed.size == 1 and packed.nbytes == 8 * self._kernel.words <= 32764
        assert min(grid) > 0 and grid[0] < 2**31 and max(grid[1:]) < 2**16 and block == (256,)
        assert self._device == runtime.getDevice(), "a kernel belongs to the GPU that loaded it"
        words = np.frombuffer(packed.tobytes(), np.int64)

        def run():
            counts["launches"] += 1
            self._kernel.run(grid, words)

        submit(stream.ptr, run)


class Module:
    def load(self, cubin):
        self._kernel = SimulatedKernel(sources[cubin])

    def get_function(self, name):
        assert f'@"{name}"' in self._kernel.source
        return Function(self._kernel)


class Array(np.ndarray):
    """CuPy's array. Its operations run at once, so the queue is drained before it is made."""

    @property
    def data(self):
        return types.SimpleNamespace(ptr=self.ctypes.data | TAG)

    def __dlpack__(self, stream=None, **options):
        capsule = np.asarray(self).__dlpack__(**options)
        _header(capsule).device_type = 2
        return capsule


def ndarray(shape, dtype, memptr, strides):
    from rushlight._engine.core.dtypes import from_numpy

    drain()
    (address, owner), steps = memptr, [each // dtype.itemsize for each in strides]
    return array_at(on_host(address), from_numpy(dtype), shape, steps, owner).view(Array)


def from_dlpack(array):
    _header(array).device_type = 1
    return np.from_dlpack(_Offer(array)).view(Array)


def getDeviceProperties(device):
    return {
        "name": b"Simulated GPU",
        "major": 9,
        "minor": 0,
        "totalGlobalMem": TOTAL_BYTES,
        "multiProcessorCount": 2,
        "maxThreadsPerMultiProcessor": 2048,
        "l2CacheSize": 0,
    }


runtime = types.SimpleNamespace(
    CUDARuntimeError=type("CUDARuntimeError", (RuntimeError,), {}),
    getDevice=lambda: getattr(_selected, "index", 0),
    getDeviceCount=lambda: GPUS,
    getDeviceProperties=getDeviceProperties,
    memGetInfo=lambda: (TOTAL_BYTES, TOTAL_BYTES),
    memcpyAsync=memcpyAsync,
    memcpyDefault=4,
    memsetAsync=memsetAsync,
    setDevice=lambda device: setattr(_selected, "index", device),
    streamSynchronize=streamSynchronize,
)
cuda = types.SimpleNamespace(
    Event=Event,
    Memory=Memory,
    MemoryPointer=lambda mem, offset: (mem[0] + offset, mem[1]),
    MemoryPool=MemoryPool,
    Stream=Stream,
    UnownedMemory=lambda ptr, size, owner, device_id: (ptr, owner),
    alloc_pinned_memory=PinnedMemory,
    function=types.SimpleNamespace(Module=Module),
    get_elapsed_time=lambda start_event, end_event: end_event.time - start_event.time,
    pinned_memory=types.SimpleNamespace(is_memory_pinned=is_memory_pinned),
    runtime=runtime,
    using_allocator=contextlib.nullcontext,
)
argsort = np.argsort
