"""How much a core can keep close at hand, which sets the size of blocks and tiles."""

from __future__ import annotations

import functools
from pathlib import Path

from ...core.shapes import ceil_div

LINE_BYTES = 64


@functools.cache
def private_bytes() -> int:
    """The size of a core's second-level cache, or a common one where the system does not tell."""
    try:
        kilobytes = int(
            Path("/sys/devices/system/cpu/cpu0/cache/index2/size").read_text().strip("K\n")
        )
    except (OSError, ValueError):
        kilobytes = 1024
    return min(max(kilobytes, 256), 2048) << 10


def odd_lines(count: int, itemsize: int) -> int:
    """A pitch of at least `count` elements at which rows spread over all sets of a cache."""
    per_line = LINE_BYTES // itemsize
    return (ceil_div(count, per_line) | 1) * per_line
