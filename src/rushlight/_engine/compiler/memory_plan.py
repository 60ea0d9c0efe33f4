"""Places a program's temporaries in one arena, reusing memory whose contents are dead."""

from __future__ import annotations

import bisect
from collections.abc import Mapping
from typing import NamedTuple

from ..core.shapes import round_up
from ..devices.cpu.allocator import ALIGNMENT
from ..kernels.expressions import Buffer

Lifetimes = Mapping[Buffer, tuple[int, int]]


class MemoryPlan(NamedTuple):
    offsets: dict[Buffer, int]
    """For a private buffer, where the first thread's lies."""
    thread_pitch: int
    nbytes: int


def plan_memory(lifetimes: Lifetimes, threads: int, alignment: int = ALIGNMENT) -> MemoryPlan:
    """Shared buffers come first, and then a region of private ones for each thread."""
    planned = {buffer: span for buffer, span in lifetimes.items() if buffer.slot is None}
    shared, start = _pack({x: span for x, span in planned.items() if not x.private}, alignment)
    private, pitch = _pack({x: span for x, span in planned.items() if x.private}, alignment)
    offsets = shared | {buffer: start + offset for buffer, offset in private.items()}
    return MemoryPlan(offsets, pitch, start + threads * pitch)


def _pack(lifetimes: Lifetimes, alignment: int) -> tuple[dict[Buffer, int], int]:
    """Largest first, each buffer takes the lowest gap among those that are alive with it."""
    placed: list[tuple[int, int, int, int]] = []
    offsets: dict[Buffer, int] = {}
    for buffer in sorted(lifetimes, key=lambda each: -each.nbytes):
        (born, dies), size, offset = lifetimes[buffer], round_up(buffer.nbytes, alignment), 0
        for start, end, first, last in placed:
            if first <= dies and born <= last:
                if start >= offset + size:
                    break
                offset = max(offset, end)
        offsets[buffer] = offset
        bisect.insort(placed, (offset, offset + size, born, dies))
    return offsets, max((end for _, end, _, _ in placed), default=0)
