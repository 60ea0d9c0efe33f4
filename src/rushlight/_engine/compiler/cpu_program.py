"""Programs for the CPU: native segments, with library calls between them."""

from __future__ import annotations

import ctypes
import struct
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.cache import cached_property
from ..devices.cpu import ctrl_c, runner, threads
from ..devices.cpu.allocator import bin_for
from ..devices.cpu.backend import schedule_step
from ..devices.cpu.schedule import Schedule, assemble
from ..devices.storage import Storage, array_at
from ..kernels.expressions import Buffer, Number, View
from ..kernels.steps import LibraryCall, Step
from .memory_plan import plan_memory
from .program import Program, observers, stopped

_TOO_LARGE = "An integer operand does not fit in 64 bits."


class CpuProgram(Program):
    def __init__(self, steps: list[Step], formats: str) -> None:
        self.steps, self.pool = steps, threads.pool()
        self.library_calls = []
        self.step_of_check: list[int] = []
        s = Schedule(self.pool.size)
        works = [step.work for step in steps]
        left = sum(works)
        self._is_long = left >= ctrl_c.LONG_WORK
        for at, step in enumerate(steps):
            if self._is_long:  # near its end it finishes, and so does a write in place
                s.allow_stop(~at if left >= ctrl_c.LONG_WORK else 0)
                left -= works[at]
                if step.changes_state:
                    s.allow_stop(0)
            if isinstance(step, LibraryCall):
                self.library_calls.append((step, len(s.labels)))
                s.labels.append((step, None, 1))
                s.touch([*step.buffers_read, *step.buffers_written])
                s.start_segment()
            else:
                schedule_step(s, step)
                self.step_of_check += [at] * (len(s.checks) - len(self.step_of_check))
        self.labels, self.checks, self._constants = s.labels, s.checks, s.constants
        self.memory = plan_memory(s.lifetimes, self.pool.size if s.is_parallel else 1)
        self._arena = bin_for(self.memory.nbytes) if self.memory.nbytes else None
        self._segments = [self._encode(assemble(each, *self.memory[:2])) for each in s.segments]
        self._first = self._segments[0].ctypes.data
        self._needs_python = bool(self.library_calls) or self._is_long
        self._native, self._loaded = runner.entry_point()
        self._pack = struct.Struct("8xqqq" + formats).pack
        self._report = ctypes.c_int64()
        self._report_at = ctypes.addressof(self._report)
        self.pool.prepare(start=s.is_parallel)

    def _encode(self, instructions: list[int]) -> np.ndarray:
        header = [runner.FIRST_INSTRUCTION + len(instructions), self.pool.address, 0, 0]
        return np.array(header + instructions, np.int64)

    def run(self, arguments: Sequence[Any]) -> None:
        if observers or self._needs_python:
            self._run_with_python(arguments)
            return
        home = self._arena
        arena = home and home.take()
        try:
            failed = self._native(
                self._pack(self._first, arena[0] if arena else 0, self._report_at, *arguments)
            )
        except struct.error:
            raise OverflowError(_TOO_LARGE) from None
        finally:
            if home and arena:
                home.give(arena)
        if failed:
            raise self._failure(failed)

    def _failure(self, number: int) -> BaseException:
        if number < 0:
            return stopped(KeyboardInterrupt(), ~number)
        check, _ = self.checks[number - 1]
        return stopped(
            check.error(check.message.format(self._report.value)), self.step_of_check[number - 1]
        )

    @cached_property
    def _heeding(self) -> list[np.ndarray]:
        return _with_word(self._segments, runner.HEEDS_CTRL_C, 1)

    def _run_with_python(self, arguments: Sequence[Any]) -> None:
        arena = Storage(0, self._arena) if self._arena else None
        segments = self._heeding if self._is_long and ctrl_c.is_awaited() else self._segments
        if not observers:
            self._run_segments(segments, arena, arguments)
            return
        timings = np.zeros((len(self.labels), runner.TIMING_WORDS), np.int64)
        timings[:, runner.NEGATED_START] = np.iinfo(np.int64).min
        timed = _with_word(segments, runner.TIMINGS, timings.ctypes.data)
        try:
            self._run_segments(timed, arena, arguments, timings)
        finally:
            for observe in observers:
                observe(self, timings)

    def _run_segments(
        self,
        segments: Sequence[np.ndarray],
        arena: Storage | None,
        arguments: Sequence[Any],
        timings: np.ndarray | None = None,
    ) -> None:
        base = arena.address if arena else 0
        for at, segment in enumerate(segments):
            if at:
                (call, label), start = self.library_calls[at - 1], time.monotonic_ns()
                self._call_library(call, base, arguments)
                if timings is not None:
                    timings[label] = (end := time.monotonic_ns()) - start, -start, end
            try:
                frame = self._pack(segment.ctypes.data, base, self._report_at, *arguments)
            except struct.error:
                raise OverflowError(_TOO_LARGE) from None
            if failed := self._native(frame):
                raise self._failure(failed)

    def _call_library(self, call: LibraryCall, arena: int, arguments: Sequence[Any]) -> None:
        def array(view: View) -> np.ndarray:
            source = view.source
            if isinstance(source, Number):
                return np.array(source.value if source.slot is None else arguments[source.slot])
            assert isinstance(source, Buffer)
            start = (
                arena + self.memory.offsets[source]
                if source.slot is None
                else arguments[source.slot]
            )
            return array_at(start + view.offset, view.dtype, view.shape, view.strides)

        try:
            with np.errstate(all="ignore"):
                results = call.function(*map(array, call.reads))
                for view, result in zip(call.writes, results, strict=True):
                    array(view)[...] = result
        except Exception as error:
            stopped(error, self.steps.index(call))
            raise


def _with_word(segments: Sequence[np.ndarray], word: int, value: int) -> list[np.ndarray]:
    """Copies of the code that differ in one word of its header."""
    copies = [each.copy() for each in segments]
    for each in copies:
        each[word] = value
    return copies
