"""Turns the timings of a program's kernel calls into events."""

from __future__ import annotations

import collections
from collections.abc import Iterator

import numpy as np

from rushlight._engine.compiler.program import Program
from rushlight._engine.devices.cpu.runner import ELAPSED, END, NEGATED_START
from rushlight._engine.kernels.expressions import Buffer, View
from rushlight._engine.kernels.nested import Tiles
from rushlight._engine.kernels.steps import Step
from rushlight.profiler._events import FunctionEvent

Calls = list[tuple[str, list[int]]]
"""The name and the timings of each of a step's kernel calls."""


def events_of(program: Program, timings: np.ndarray, thread: int) -> Iterator[FunctionEvent]:
    """An event for each step of one run.

    The kernels of a step, and the steps of a tile, take turns on several threads. Their events
    lie end to end, and share the time that the whole took by how long each kept the threads busy.
    """
    calls: dict[Step, Calls] = collections.defaultdict(list)
    listed = {step for whole in program.steps for runs in _parts(whole) for step, _ in runs}
    for (step, routine, _), row in zip(program.labels, timings.tolist(), strict=True):
        if step in listed:  # the others are fallbacks, scheduled within the step before them
            owner = step
        if row[END]:
            calls[owner].append((routine.name if routine else "numpy", row))
    allocated: set[Buffer] = set()
    for whole in program.steps:
        parts = [runs for runs in _parts(whole) if any(calls[step] for step, _ in runs)]
        rows = [row for runs in parts for step, _ in runs for _, row in calls[step]]
        if not rows:
            continue
        start, end = -max(x[NEGATED_START] for x in rows) / 1e3, max(x[END] for x in rows) / 1e3
        scale = (end - start) / (sum(x[ELAPSED] for x in rows) or 1)
        for runs in parts:
            event = FunctionEvent("+".join(runs[0][0].origins), "op", start, thread)
            _add_work(event, runs, allocated)
            _add_kernels(event, [each for step, _ in runs for each in calls[step]], scale)
            start += event.cpu_time_total
            yield event


def _parts(whole: Step) -> list[list[tuple[Step, int]]]:
    """For each event, the steps that it covers and how often each runs."""
    if not isinstance(whole, Tiles):
        return [[(whole, 1)]]
    body, last = [(step, whole.count) for step in whole.body], [(step, 1) for step in whole.last]
    if len(body) == len(last):
        return [list(pair) for pair in zip(body, last, strict=True)]
    return [[each] for each in body + last]


def _buffer(view: View) -> Buffer | None:
    return view.base if isinstance(view.base, Buffer) else None


def _add_work(event: FunctionEvent, runs: list[tuple[Step, int]], allocated: set[Buffer]) -> None:
    step = runs[0][0]
    event.flops = sum(each.flops * times for each, times in runs)
    event.bytes_moved = sum(each.traffic * times for each, times in runs)
    event.input_shapes = [list(view.shape) for view in step.reads if _buffer(view)]
    for buffer in filter(None, map(_buffer, step.writes)):
        if buffer.slot is not None and not buffer.preexisting and buffer not in allocated:
            allocated.add(buffer)
            event.cpu_memory_usage += buffer.nbytes


def _add_kernels(event: FunctionEvent, calls: Calls, scale: float) -> None:
    durations: dict[str, float] = collections.defaultdict(float)
    for name, row in calls:
        durations[f"{event.name}: {name}"] += row[ELAPSED] * scale
    for name, duration in durations.items():
        start = event.start + event.cpu_time_total
        event.kernels.append(FunctionEvent(name, "kernel", start, event.thread, duration, duration))
        event.cpu_time_total += duration
    event.self_cpu_time_total = event.cpu_time_total
    # Work is known by step. Its other kernels only pack operands or merge partial results.
    main = max(event.kernels, key=lambda kernel: kernel.cpu_time_total)
    main.flops, main.bytes_moved = event.flops, event.bytes_moved
