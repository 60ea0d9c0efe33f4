"""Programs for a GPU. A long one that is run again is captured, and replayed as CUDA graphs."""

from __future__ import annotations

import dataclasses
import itertools
import struct
import time
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from ..core.cache import remember
from ..core.device import device as Device
from ..devices.cpu import runner
from ..devices.cuda.backend import schedule_step
from ..devices.cuda.gpu import Gpu, gpu
from ..devices.cuda.schedule import ALIGNMENT, Address, Launch, Schedule
from ..kernels.expressions import Buffer
from ..kernels.steps import LibraryCall, Step
from .gpu_checks import drop_repeated_checks
from .gpu_grouping import group
from .gpu_launches import ARENA, NOTHING, KernelLaunch, LibraryLaunch, call_library
from .memory_plan import plan_memory
from .program import Program, observers, stopped

_WORTH_A_GRAPH = 8
"""Fewer launches than this cost less than copying a frame and starting a graph."""
_MOST_VARIANTS = 8
_ARENA_ALIGNMENT = 256


@dataclasses.dataclass
class _Stretch:
    """Launches that need nothing of the processor in between, from step number `first` on."""

    first: int
    launches: list[KernelLaunch | LibraryLaunch] = dataclasses.field(default_factory=list)
    has_checks: bool = False
    then: LibraryCall | None = None
    graph: Any = None


class _Variant:
    """The steps as they are scheduled for some slots that are `unaligned` or `wandering`."""

    def __init__(
        self, gpu: Gpu, steps: list[Step], unaligned: Collection[int], wandering: Collection[int]
    ) -> None:
        s, work, self.step_of_check = Schedule(gpu, unaligned, wandering), [], list[int]()
        lifetimes: dict[Buffer, tuple[int, int]] = {}
        for at, step in enumerate(steps):
            s.work, s.touched = [], step.buffers_read | step.buffers_written
            if not isinstance(step, LibraryCall):
                schedule_step(s, step)
            work.append(s.work)
            self.step_of_check += [at] * (len(s.checks) - len(self.step_of_check))
            lifetimes |= {x: (lifetimes.get(x, (at,))[0], at) for x in s.touched}
        self.checks, self.memory = s.checks, plan_memory(lifetimes, 1, _ARENA_ALIGNMENT)

        self.stretches, self.labels = [_Stretch(0)], list[Any]()
        for at, step in enumerate(steps):
            stretch = self.stretches[-1]
            for each in work[at]:
                launch: KernelLaunch | LibraryLaunch = (
                    KernelLaunch(gpu, each, self.locate)
                    if isinstance(each, Launch)
                    else LibraryLaunch(each, self.locate)
                )
                stretch.launches.append(launch)
                self.labels.append((step, launch, 1))
            stretch.has_checks |= at in self.step_of_check
            if isinstance(step, LibraryCall):
                stretch.then = step
                self.labels.append((step, None, 1))
            # Python waits for the last check, and for nothing after it.
            if stretch.then or at in self.step_of_check[-1:]:
                self.stretches.append(_Stretch(at + 1))
        launches = [each for stretch in self.stretches for each in stretch.launches]
        calls = [each for each in launches if isinstance(each, LibraryLaunch)]
        self.is_long = len(launches) >= _WORTH_A_GRAPH
        self.fixed_slots = [ARENA, *{slot for each in calls for slot, _ in each.places} - {ARENA}]
        self.fixed: list[int] = []
        """What the frame held in the `fixed_slots` last time. Graphs depend on that."""

    def locate(self, address: Address, turn: int) -> tuple[int, int]:
        base, offset = address.base, address.offset + turn * address.pitch
        if base is None:
            return NOTHING, offset
        if base.slot is None:
            assert isinstance(base, Buffer)
            return ARENA, self.memory.offsets[base] + offset
        return base.slot, offset


class GpuProgram(Program):
    def __init__(self, steps: list[Step], formats: str, device: Device) -> None:
        self.steps = group(drop_repeated_checks(steps))
        self.gpu, self.library_calls = gpu(device), []
        self._frame = struct.Struct(formats + "qq")
        buffers = {x for step in self.steps for x in step.buffers_read | step.buffers_written}
        self._addresses = sorted({each.slot for each in buffers if each.slot is not None})
        self._wandering: set[int] = set()
        self._variants: dict[tuple[int, ...], _Variant] = {}
        self._variant(())

    def _variant(self, unaligned: tuple[int, ...]) -> _Variant:
        variant = self._variants.get(unaligned)
        if variant is None:
            variant = _Variant(self.gpu, self.steps, unaligned, self._wandering)
            remember(self._variants, unaligned, variant, _MOST_VARIANTS)
        self.labels, self.memory = variant.labels, variant.memory
        return variant

    def run(self, arguments: Sequence[Any]) -> None:
        with self.gpu as gpu:
            unaligned = tuple([x for x in self._addresses if arguments[x] % ALIGNMENT])
            variant = self._variant(unaligned)
            arena = gpu.arena(variant.memory.nbytes + self._frame.size)
            try:
                packed = self._frame.pack(*arguments, arena, 0)
            except struct.error:
                raise OverflowError("An integer operand does not fit in 64 bits.") from None
            frame, frame_at = memoryview(packed).cast("q"), arena + variant.memory.nbytes
            if observers:
                self._run_observed(variant, frame, arguments)
            elif not variant.is_long:
                self._run(variant, frame, arguments)
            elif (fixed := [frame[slot] for slot in variant.fixed_slots]) == variant.fixed:
                gpu.move(frame_at, np.frombuffer(packed).ctypes.data, len(packed))
                self._run(variant, frame, arguments, frame_at)
            else:
                self._note_changes(variant, fixed)
                self._run(variant, frame, arguments)

    def _note_changes(self, variant: _Variant, fixed: list[int]) -> None:
        pairs = zip(variant.fixed_slots, variant.fixed, fixed, strict=False)
        if wandering := {slot for slot, old, new in pairs if old != new} - {ARENA}:
            self._wandering |= wandering
            self._variants.clear()
        variant.fixed = fixed
        for stretch in variant.stretches:
            stretch.graph = None

    def _run(
        self,
        variant: _Variant,
        frame: Sequence[int],
        arguments: Sequence[Any],
        frame_at: int | None = None,
        mark: Callable[[], None] = lambda: None,
    ) -> None:
        """With `frame_at` it replays graphs. Without it, `mark` is called after each launch."""
        gpu, stream = self.gpu, self.gpu.cuda.Stream.null
        done, is_doubtful = 0, False
        try:
            for stretch in variant.stretches:
                done = done if is_doubtful else stretch.first
                if frame_at is None:
                    for launch in stretch.launches:
                        launch.start(stream, frame)
                        mark()
                elif stretch.launches:
                    stretch.graph = stretch.graph or self._captured(stretch, frame, frame_at)
                    stretch.graph.launch(stream)
                if stretch.has_checks:
                    gpu.request_fault()
                    is_doubtful = True
                if stretch.then:
                    if is_doubtful:
                        self._raise_any_fault(variant)
                    done, is_doubtful = self.steps.index(stretch.then), False
                    call_library(gpu, stretch.then, variant.locate, frame, arguments)
                    mark()
            if is_doubtful:
                self._raise_any_fault(variant)
        except BaseException as error:
            gpu.clear_fault()
            stopped(error, getattr(error, "steps_done", done))
            raise

    def _raise_any_fault(self, variant: _Variant) -> None:
        number, value = self.gpu.await_fault()
        if number:
            error, message = variant.checks[number - 1]
            raise stopped(error(message.format(value)), variant.step_of_check[number - 1])

    def _captured(self, stretch: _Stretch, frame: Sequence[int], frame_at: int) -> Any:
        stream = self.gpu.capturing_stream
        stream.begin_capture()
        try:
            for launch in stretch.launches:
                launch.capture(stream, frame, frame_at)
        finally:
            graph = stream.end_capture()
        return graph

    def _run_observed(
        self, variant: _Variant, frame: Sequence[int], arguments: Sequence[Any]
    ) -> None:
        """Wait for each launch, so that the processor's clock can time it."""
        times: list[int] = []

        def mark() -> None:
            self.gpu.synchronize()
            times.append(time.monotonic_ns())

        mark()
        try:
            self._run(variant, frame, arguments, mark=mark)
        finally:
            timings = np.zeros((len(self.labels), runner.TIMING_WORDS), np.int64)
            for row, (start, end) in zip(timings, itertools.pairwise(times), strict=False):
                row[:] = end - start, -start, end
            for observe in observers:
                observe(self, timings)
