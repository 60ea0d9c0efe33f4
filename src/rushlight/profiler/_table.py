"""Lays events out as text."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rushlight.profiler._events import FunctionEvent

_MICROSECONDS = {"s": 1e6, "ms": 1e3, "us": 1.0}
_TEXT_COLUMNS = ("Name", "Input Shapes", "Source Location")


def format_table(
    rows: list[FunctionEvent], total: float, widths: Mapping[str, int], unit: str | None
) -> str:
    """Percentages are of `total`. A column that no row has a value for is left out."""
    if unit is not None and unit not in _MICROSECONDS:
        raise ValueError(f"table: time_unit is {unit!r}, but must be 's', 'ms', 'us' or None.")

    def time(value: float) -> str:
        chosen = unit or next((x for x, size in _MICROSECONDS.items() if value >= size), "us")
        return f"{value / _MICROSECONDS[chosen]:.3f}{chosen}"

    def rate(amount: int, event: FunctionEvent) -> str:
        return f"{amount / event.cpu_time_total / 1e3:.1f}" if amount and event.cpu_time else ""

    columns: dict[str, Callable[[FunctionEvent], str]] = {
        "Name": lambda x: x.name,
        "Self CPU %": lambda x: f"{x.self_cpu_time_total / (total or 1):.1%}",
        "Self CPU": lambda x: time(x.self_cpu_time_total),
        "CPU total": lambda x: time(x.cpu_time_total),
        "CPU time avg": lambda x: time(x.cpu_time),
        "CUDA total": lambda x: time(x.device_time_total) if x.device_time_total else "",
        "# of Calls": lambda x: str(x.count),
        "GFLOP/s": lambda x: rate(x.flops, x),
        "GB/s": lambda x: rate(x.bytes_moved, x),
        "CPU Mem": lambda x: f"{x.cpu_memory_usage:,} B" if x.cpu_memory_usage else "",
        "Input Shapes": lambda x: str(x.input_shapes or ""),
        "Source Location": lambda x: " < ".join(x.stack),
    }
    laid_out = [
        _column(title, cells, widths.get(title))
        for title, cell in columns.items()
        if any(cells := [cell(row) for row in rows])
    ]
    lines = ["  ".join(cells).rstrip() for cells in zip(*laid_out, strict=True)]
    return "\n".join([*lines, f"Self CPU time total: {time(total)}"])


def _column(title: str, cells: list[str], limit: int | None) -> list[str]:
    if limit is not None:
        cells = [x if len(x) <= limit else x[: max(limit - 3, 0)] + "..." for x in cells]
    width = max(map(len, [title, *cells]))
    align = str.ljust if title in _TEXT_COLUMNS else str.rjust
    return [align(each, width) for each in (title, "-" * width, *cells, "-" * width)]
