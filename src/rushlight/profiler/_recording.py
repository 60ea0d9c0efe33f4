"""Collects what runs while a profiler is recording."""

from __future__ import annotations

import contextlib
import sys
import threading
import time
import traceback
from pathlib import Path

import numpy as np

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


class Recording:
    """One unbroken stretch of profiling. It notes little as it goes, and makes events later."""

    def __init__(self, shapes: bool, memory: bool, stacks: bool) -> None:
        self.shapes, self.memory, self.stacks = shapes, memory, stacks
        self.ranges: list[FunctionEvent] = []
        self.open_ranges: dict[int, list[FunctionEvent]] = {}
        self.runs: list[tuple[Program, np.ndarray, int, FunctionEvent | None, list[str]]] = []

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
        thread, stack = threading.get_native_id(), _calling_lines() if self.stacks else []
        self.runs.append((program, timings, thread, self._innermost(thread), stack))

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
        for program, timings, thread, parent, stack in self.runs:
            for event in events_of(program, timings, thread):
                event.cpu_parent, event.stack = parent, stack
                event.input_shapes = event.input_shapes if self.shapes else []
                event.cpu_memory_usage *= self.memory
                events.append(event)
        for event in reversed(events):  # what lies inside a range comes after it
            if outer := event.cpu_parent:
                outer.self_cpu_time_total -= event.cpu_time_total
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
