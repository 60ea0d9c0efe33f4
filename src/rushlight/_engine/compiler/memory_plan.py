"""Places a program's temporaries in one arena, reusing memory whose contents are dead."""

from __future__ import annotations

import bisect
from collections.abc import Mapping
from typing import NamedTuple

from ..core.shapes import round_up
from ..devices.cpu.allocator import ALIGNMENT
from ..kernels.expressions import Buffer

Lifetimes = Mapping[Buffer, tuple[int, int]]

_MOST_GROWTH, _SPARE_BYTES = 1.15, 4 << 20
"""How much larger than a tight packing an arena may be, to keep each thread in its own memory."""
_STAGGER = (12 << 10) + 320
"""Large buffers that lie a power of two apart would compete for the same sets of the caches."""


class MemoryPlan(NamedTuple):
    offsets: dict[Buffer, int]
    """For a private buffer, where the first thread's lies."""
    thread_pitch: int
    nbytes: int


def plan_memory(lifetimes: Lifetimes, threads: int, alignment: int = ALIGNMENT) -> MemoryPlan:
    """Shared buffers come first, and then a region of private ones for each thread."""
    planned = {buffer: span for buffer, span in lifetimes.items() if buffer.slot is None}
    common = {x: span for x, span in planned.items() if not x.private}
    shared, start = _pack(common, alignment)
    if threads > 1 and len(common) > 1:
        centred, size = _centre(common, alignment)
        if size <= start * _MOST_GROWTH + _SPARE_BYTES:
            shared, start = centred, size
    private, pitch = _pack({x: span for x, span in planned.items() if x.private}, alignment)
    offsets = shared | {buffer: start + offset for buffer, offset in private.items()}
    return MemoryPlan(offsets, pitch, start + threads * pitch)


def _centre(lifetimes: Lifetimes, alignment: int) -> tuple[dict[Buffer, int], int]:
    """Largest first, each buffer takes the middle of the smallest room that is free while it lives.

    Threads take the parts of a buffer in order, so each then writes where it or a near neighbour
    wrote before. Taking a line from a distant core's cache is slower than fetching it from memory.
    """
    rooms: list[tuple[int, list[tuple[int, int]]]] = []
    offsets: dict[Buffer, int] = {}
    end = 0
    for buffer in sorted(lifetimes, key=lambda each: -each.nbytes):
        (born, dies), half = lifetimes[buffer], round_up(buffer.nbytes, 2 * alignment) // 2
        for middle, stays in reversed(rooms):  # noqa: B007
            if not any(first <= dies and born <= last for first, last in stays):
                break
        else:
            middle, stays = end + half, []
            rooms.append((middle, stays))
            end += 2 * half + _STAGGER * (half > 2 * _STAGGER)
        stays.append((born, dies))
        offsets[buffer] = middle - half
    return offsets, end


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
