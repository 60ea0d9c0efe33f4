"""Kernels for contiguous runs of memory: filling one, and merging several."""

from __future__ import annotations

from ...core import dtypes
from ...core.dtypes import dtype, int64
from ...kernels.jit import kernel
from ...kernels.language import Kernel
from ...kernels.steps import Combine


@kernel
def fill(k: Kernel, combine: Combine, of: dtype) -> None:
    """Set accumulators to the value that a reduction starts from."""
    target, lanes = k.pointer("target", of), k.target.lanes(dtypes.float32)
    for start, mask in k.vectors(k.argument("count"), lanes):
        (target + start).store(k.constant(combine.identity(of), of, lanes), mask)


@kernel
def fill_run(k: Kernel, given: dtype, of: dtype) -> None:
    """Set a long run to a number. The C library zeroes cache lines without reading them first."""
    target, count = k.pointer("target", of), k.argument("count")
    lanes = k.target.lanes(dtypes.float32)
    number = k.argument("number", dtypes.float64 if given.is_floating_point else int64)
    is_zero = number.reinterpret(int64) == 0
    with k.when(is_zero):
        k.call_system("memset", target, 0, count * of.itemsize)
    with k.when(~is_zero):
        value = number.to(given).to(of).spread(lanes)
        for start, mask in k.vectors(count, lanes):
            (target + start).store(value, mask)


@kernel
def merge(k: Kernel, combine: Combine, partial: dtype, result: dtype) -> None:
    """Combine `parts` rows of partial results, `pitch` apart, into one."""
    source, target = k.pointer("source", partial), k.pointer("target", result)
    count, parts, pitch = k.arguments("count", "parts", "pitch")
    lanes = k.target.lanes(dtypes.float32)
    for start, mask in k.vectors(count, lanes):
        total = k.variable((source + start).load(lanes, mask))
        with k.loop(parts, start=1) as part:
            total.value = combine(total.value, (source + start + part * pitch).load(lanes, mask))
        (target + start).store(total.value, mask)
