"""Measurements, their totals by name, and their export as a trace."""

from __future__ import annotations

import dataclasses
import gzip
import json
import os
from collections.abc import Iterator
from typing import Literal

from rushlight.profiler._table import format_table


@dataclasses.dataclass(eq=False)
class FunctionEvent:
    """A named range, an operation or a kernel: one run of it, or the total of `count` runs.

    Times are in microseconds. Operations that were fused are one event, named `first+second`.
    """

    name: str
    kind: Literal["range", "op", "kernel"]
    start: float
    thread: int
    cpu_time_total: float = 0
    self_cpu_time_total: float = 0
    """The part of the time that no range or operation inside it accounts for."""
    device_time_total: float = 0
    """The part of the time that the processor spent waiting for a GPU's launches."""
    count: int = 1
    flops: int = 0
    bytes_moved: int = 0
    cpu_memory_usage: int = 0
    """Bytes of new tensors, with `profile_memory`."""
    input_shapes: list[list[int]] = dataclasses.field(default_factory=list)
    stack: list[str] = dataclasses.field(default_factory=list)
    """The calling lines, innermost first, with `with_stack`."""
    module_hierarchy: str = ""
    """The calling modules, as in `Sequential.Linear`, with `with_modules`."""
    cpu_parent: FunctionEvent | None = dataclasses.field(default=None, repr=False)
    kernels: list[FunctionEvent] = dataclasses.field(default_factory=list, repr=False)

    @property
    def key(self) -> str:
        """The name."""
        return self.name

    @property
    def cpu_time(self) -> float:
        """The average time of one run."""
        return self.cpu_time_total / self.count

    @property
    def self_device_time_total(self) -> float:
        """The time of an operation's launches on a GPU; a range launches none itself."""
        return 0 if self.kind == "range" else self.device_time_total

    @property
    def self_cpu_memory_usage(self) -> int:
        """The bytes of new tensors that an operation made; a range makes none itself."""
        return 0 if self.kind == "range" else self.cpu_memory_usage


_SUMMED = (
    "count", "cpu_time_total", "self_cpu_time_total", "device_time_total", "flops", "bytes_moved",
    "cpu_memory_usage",
)  # fmt: skip


class EventList(list[FunctionEvent]):
    """Events that can be totalled, printed and exported."""

    def key_averages(
        self, group_by_input_shapes: bool = False, group_by_stack_n: int = 0
    ) -> EventList:
        """One total for each name, or also for each set of shapes or of innermost calling lines."""
        totals: dict[object, FunctionEvent] = {}
        for event in self:
            shapes = event.input_shapes if group_by_input_shapes else []
            stack = event.stack[:group_by_stack_n]
            key = event.kind, event.name, str(shapes), *stack
            if total := totals.get(key):
                for field in _SUMMED:
                    setattr(total, field, getattr(total, field) + getattr(event, field))
                total.kernels += event.kernels
                total.cpu_parent = total.cpu_parent and event.cpu_parent
            else:
                totals[key] = dataclasses.replace(
                    event, input_shapes=shapes, stack=stack, kernels=list(event.kernels)
                )
        return EventList(totals.values())

    def by_kernel(self) -> EventList:
        """One total for each kernel of each operation, named `operation: kernel`."""
        return EventList(kernel for event in self for kernel in event.kernels).key_averages()

    def table(
        self,
        sort_by: str | None = None,
        row_limit: int = 100,
        max_src_column_width: int = 75,
        max_name_column_width: int = 55,
        max_shapes_column_width: int = 80,
        header: str | None = None,
        top_level_events_only: bool = False,
        time_unit: str | None = None,
    ) -> str:
        """The events as text, largest `sort_by` first. A negative `row_limit` shows them all."""
        rows = [each for each in self if not (top_level_events_only and each.cpu_parent)]
        if sort_by is not None:
            field = sort_by.replace("cuda", "device")  # its older name
            rows.sort(key=lambda event: getattr(event, field), reverse=True)
        widths = {
            "Name": max_name_column_width,
            "Input Shapes": max_shapes_column_width,
            "Source Location": max_src_column_width,
        }
        total = sum(each.self_cpu_time_total for each in self)
        text = format_table(rows if row_limit < 0 else rows[:row_limit], total, widths, time_unit)
        return text if header is None else f"{header}\n{text}"

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write a trace for Perfetto or chrome://tracing, gzipped if `path` ends in `.gz`."""
        trace = {"displayTimeUnit": "ms", "traceEvents": list(self._slices())}
        with (gzip.open if os.fspath(path).endswith(".gz") else open)(path, "wt") as file:
            json.dump(trace, file)

    def _slices(self) -> Iterator[dict[str, object]]:
        for event in (each for outer in self for each in (outer, *outer.kernels)):
            details = {
                "flops": event.flops,
                "bytes moved": event.bytes_moved,
                "bytes allocated": event.cpu_memory_usage,
                "Input Dims": event.input_shapes,
                "Call stack": event.stack,
                "Module Hierarchy": event.module_hierarchy,
            }
            yield {
                "ph": "X",
                "name": event.name,
                "cat": event.kind,
                "ts": event.start,
                "dur": event.cpu_time_total,
                "pid": os.getpid(),
                "tid": event.thread,
                "args": {name: value for name, value in details.items() if value},
            }
