"""The GPU's kernel and schedule for rules that work on whole rows: a thread takes a row."""

from __future__ import annotations

import math

from ...core import dtypes, shapes
from ...core.dtypes import dtype
from ...kernels import rows
from ...kernels.expressions import Expr, Number, Rule, View, load
from ...kernels.memory import Pointer
from ...kernels.steps import ByRows, Combine, Loop, Store
from ...kernels.values import Value
from .language import THREADS, GpuKernel
from .loops import schedule_elementwise
from .ptx import gpu_kernel
from .schedule import Address, Schedule

_LONG_ROW = 1024


class _OwnRow(rows.Rows):
    """An operand as one thread sees it: as a single row."""

    def __init__(self, k: GpuKernel, name: str, of: dtype, index: list[Value]) -> None:
        super().__init__(k, name, of)
        self.start = k.pointer(name, of)
        for dim, each in enumerate(index):
            self.start += each * k.argument(f"{name}_pitch{dim}")

    def __getitem__(self, row: Value) -> Pointer:
        return self.start


@gpu_kernel
def by_rows(k: GpuKernel, rule: Rule, lead: int, operands: tuple[tuple[dtype, bool], ...]) -> None:
    flat, index = k.block(0) * THREADS + k.thread, list[Value]()
    with k.when(flat < k.argument("count")):
        for dim in reversed(range(lead)):
            index.insert(0, flat % k.argument(f"extent{dim}"))
            flat //= k.argument(f"extent{dim}")
        given = [
            k.relocated(f"operand{at}", of) if is_number else _OwnRow(k, f"operand{at}", of, index)
            for at, (of, is_number) in enumerate(operands)
        ]
        rule.function(k, k.constant(1, dtypes.int64), *given, **rule.settings)


def schedule_by_rows(s: Schedule, step: ByRows) -> None:
    views, lead, rule = [*step.writes, *step.reads], step.lead, step.rule
    shape, pitches = shapes.coalesce(views[0].shape[:lead], [view.strides for view in views])
    count = math.prod(shape)
    if rule.function is rows.scan:
        if views[0].shape[-1] > max(_LONG_ROW, count):
            _scan_by_doubling(
                s, views[0], views[1], rule.settings["combine"], rule.settings["backwards"]
            )
            return
        rule = Rule(rows.scan, **rule.settings | {"adjacent": False})  # the threads are the lanes
    arguments: dict[str, int | Address] = {"count": count}
    arguments |= {f"extent{dim}": extent for dim, extent in enumerate(shape)}
    for at, view in enumerate(views):
        name = f"operand{at}"
        arguments[name] = s.address(view)
        arguments |= {f"{name}_pitch{dim}": pitch for dim, pitch in enumerate(pitches[at])}
        for dim in range(lead, len(view.shape)):
            arguments[f"{name}_extent{dim - lead}"] = view.shape[dim]
            arguments[f"{name}_stride{dim - lead}"] = view.strides[dim]
    operands = tuple([(view.dtype, isinstance(view.source, Number)) for view in views])
    kernel = by_rows(1, rule, len(shape), operands)
    s.launch(kernel, (shapes.ceil_div(count, THREADS), 1), arguments)


def _combined(earlier: Value, later: Value, *, combine: Combine) -> Value:
    return combine(earlier, later)


def _scan_by_doubling(s: Schedule, out: View, x: View, combine: Combine, backwards: bool) -> None:
    """For a few long rows. Each pass doubles the stretch that every total covers."""
    of, dim, length = combine.accumulator(x.dtype), len(x.shape) - 1, x.shape[-1]
    old, new = (View.temporary(of, x.shape) for _ in range(2))
    schedule_elementwise(s, [Loop.copying(old, x)])
    for distance in [1 << bit for bit in range((length - 1).bit_length())]:
        count = length - distance
        done, start, source = (count, 0, distance) if backwards else (0, distance, 0)
        pair = tuple(load(old.narrowed(dim, at, count)) for at in (source, start))
        total = Expr(of, pair, rule=Rule(_combined, combine=combine))
        kept = Loop.copying(*[each.narrowed(dim, done, distance) for each in (new, old)])
        schedule_elementwise(s, [kept, Loop([Store(new.narrowed(dim, start, count), total)])])
        old, new = new, old
    schedule_elementwise(s, [Loop.copying(out, old)])
