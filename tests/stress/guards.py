"""Puts every storage and every temporary between two pages that may not be touched.

A buffer can lie flush with only one of them, so `flush_with_end` chooses, and a case runs both
ways. The rest of its pages, and the buffer itself, start out as NaN.
"""

import ctypes
import functools
import mmap
import random

from rushlight._engine.compiler import cpu_program, memory_plan
from rushlight._engine.core.device import CPU
from rushlight._engine.core.shapes import round_up
from rushlight._engine.devices import selection, storage
from rushlight._engine.devices.cpu.allocator import Block

PAGE = mmap.PAGESIZE
flush_with_end = True
chance = random.Random(0)
"""Places the temporaries, whose offsets are fixed when a program is built."""

_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def _fenced(nbytes, fences=()):
    """Whole pages, with a guard before, a guard after, and one at each offset in `fences`."""
    memory = mmap.mmap(-1, nbytes + 2 * PAGE, mmap.MAP_PRIVATE)
    start = ctypes.addressof(ctypes.c_char.from_buffer(memory)) + PAGE
    ctypes.memset(start, 0xFF, nbytes)
    for offset in (-PAGE, *fences, nbytes):
        assert _mprotect(start + offset, PAGE, 0) == 0
    return Block(start, memory)


@functools.lru_cache(maxsize=64)
def _spare(nbytes):
    return []


class Guarded:
    """Stands in for the allocator's bins."""

    device = CPU

    def __init__(self, nbytes):
        self.nbytes, self.room = int(nbytes), round_up(nbytes, PAGE)
        self.fences = getattr(nbytes, "fences", ())

    def take(self):
        if self.fences:
            return _fenced(self.room, self.fences)
        spare = _spare(self.room)
        pages = spare.pop() if spare else _fenced(self.room)
        ctypes.memset(pages.address, 0xFF, self.room)
        return Block(pages.address + flush_with_end * (self.room - self.nbytes), pages)

    def give(self, block):
        if not self.fences:
            _spare(self.room).append(block.owner)


class _ArenaSize(int):
    fences: list[int]


def _plan_apart(lifetimes, threads):
    """An arena with a guard after each buffer. One in four is packed as usual, to test that too."""
    if chance.random() < 0.25:
        return memory_plan.plan_memory(lifetimes, threads)
    offsets, fences, ends = {}, {False: [], True: []}, {False: 0, True: 0}
    planned = [buffer for buffer in lifetimes if buffer.slot is None]
    for buffer in sorted(planned, key=lambda each: each.private):
        start, room = sum(ends.values()), round_up(buffer.nbytes, PAGE)
        offsets[buffer] = start + chance.choice([0, room - buffer.nbytes, room - buffer.nbytes])
        fences[buffer.private].append(start + room)
        ends[buffer.private] += room + PAGE
    pitch = ends[True]
    size = _ArenaSize(ends[False] + threads * pitch)
    size.fences = fences[False] + [x + at * pitch for x in fences[True] for at in range(threads)]
    return memory_plan.MemoryPlan(offsets, pitch, size)


def install():
    """For the rest of the process. It must come before the first operation."""
    cpu_program.bin_for = selection.bin_for = storage.bin_for = Guarded
    cpu_program.plan_memory = _plan_apart
