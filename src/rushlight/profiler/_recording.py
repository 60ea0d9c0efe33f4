"""Collects what runs while a profiler is recording."""

from __future__ import annotations

import contextlib
import sys
import threading
import time
import traceback
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rushlight._engine.compiler.gpu_program import GpuProgram
from rushlight._engine.compiler.program import Program, observers
from rushlight._engine.tensor.state import flush
from rushlight.profiler._events import EventList, FunctionEvent
from rushlight.profiler._timings import events_of

_ENGINE = str(Path(__file__).parents[1] / "_engine")
_recordings: list[Recording] = []


def _now() -> float:
    return time.monotonic_ns() / 1e3


def _calling_lines() -> list[str]:
    return [
        f"{Path(frame.f_code.co_filename).name}({line}): {frame.f_code.co_name}"
        for frame, line in traceback.walk_stack(sys._getframe(2))
        if not frame.f_code.co_filename.startswith(_ENGINE)
    ]


def _calling_modules() -> str:
    """The classes whose `forward` is running, outermost first."""
    frames = [frame for frame, _ in traceback.walk_stack(sys._getframe(2))]
    owners = [x.f_locals.get("self") for x in reversed(frames) if x.f_code.co_name == "forward"]
    return ".".join(type(each).__name__ for each in owners if hasattr(each, "state_dict"))


class _Run(NamedTuple):
    """One run of a program, and where it came from."""

    program: Program
    timings: np.ndarray
    thread: int
    parent: FunctionEvent | None
    stack: list[str]
    modules: str


class Recording:
    """One unbroken stretch of profiling. It notes little as it goes, and makes events later."""

    def __init__(
        self, *, cpu: bool, shapes: bool, memory: bool, stacks: bool, modules: bool
    ) -> None:
        self.cpu, self.shapes, self.memory = cpu, shapes, memory
        self.stacks, self.modules = stacks, modules
        self.ranges: list[FunctionEvent] = []
        self.open_ranges: dict[int, list[FunctionEvent]] = {}
        self.runs: list[_Run] = []

    def start(self) -> None:
        flush()
        _recordings.append(self)
        observers.append(self._observe)

    def finish(self) -> EventList:
        try:
            flush()
        finally:
            _recordings.remove(self)
            observers.remove(self._observe)
        for thread, ranges in self.open_ranges.items():
            while ranges:
                self.close_range(thread)
        return self._events()

    def _innermost(self, thread: int) -> FunctionEvent | None:
        ranges = self.open_ranges.get(thread)
        return ranges[-1] if ranges else None

    def _observe(self, program: Program, timings: np.ndarray) -> None:
        if not (self.cpu or isinstance(program, GpuProgram)):
            return
        thread, stack = threading.get_native_id(), _calling_lines() if self.stacks else []
        modules = _calling_modules() if self.modules else ""
        self.runs.append(_Run(program, timings, thread, self._innermost(thread), stack, modules))

    def open_range(self, name: str, thread: int) -> None:
        event = FunctionEvent(name, "range", _now(), thread, cpu_parent=self._innermost(thread))
        self.ranges.append(event)
        self.open_ranges.setdefault(thread, []).append(event)

    def close_range(self, thread: int) -> None:
        if ranges := self.open_ranges.get(thread):  # it may have opened before the recording
            event = ranges.pop()
            event.cpu_time_total = event.self_cpu_time_total = _now() - event.start

    def _events(self) -> EventList:
        events = list(self.ranges)
        for program, timings, thread, parent, stack, modules in self.runs:
            for event in events_of(program, timings, thread):
                event.cpu_parent, event.stack, event.module_hierarchy = parent, stack, modules
                if isinstance(program, GpuProgram):
                    for each in (event, *event.kernels):
                        each.device_time_total = each.cpu_time_total
                event.input_shapes = event.input_shapes if self.shapes else []
                event.cpu_memory_usage *= self.memory
                events.append(event)
        for event in reversed(events):  # what lies inside a range comes after it
            if outer := event.cpu_parent:
                outer.self_cpu_time_total -= event.cpu_time_total
                outer.device_time_total += event.device_time_total
                outer.flops += event.flops
                outer.bytes_moved += event.bytes_moved
                outer.cpu_memory_usage += event.cpu_memory_usage
        return EventList(sorted(events, key=lambda event: event.start))


class record_function(contextlib.ContextDecorator):
    """Give a name to a stretch of code, in a `with` statement or as a decorator."""

    def __init__(self, name: str, args: str | None = None) -> None:
        self.name, self.args = name, args

    def __enter__(self) -> record_function:
        for recording in _recordings:
            recording.open_range(self.name, threading.get_native_id())
        return self

    def __exit__(self, *exception: object) -> None:
        for recording in _recordings:
            recording.close_range(threading.get_native_id())
