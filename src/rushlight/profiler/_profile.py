"""The profiler: when it records, and who gets the results."""

from __future__ import annotations

import enum
import os
import platform
import threading
import time
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Self

from rushlight._engine.devices.cuda import driver
from rushlight.profiler._events import EventList
from rushlight.profiler._recording import Recording
from rushlight.profiler._schedule import ProfilerAction

_RECORDING = ProfilerAction.RECORD, ProfilerAction.RECORD_AND_SAVE


class ProfilerActivity(enum.Enum):
    """A kind of device to watch."""

    CPU = 0
    CUDA = 2


class profile:
    """Time every kernel that runs inside a `with` statement, or between `start` and `stop`.

    With a `schedule`, call `step` after each turn of a loop. `on_trace_ready` gets the profiler
    at the end of each recorded cycle, whose events replace the last one's unless `acc_events`.
    Arithmetic is always counted, with or without `with_flops`. If `activities` lacks the CPU, only
    what runs on a GPU is recorded.

    >>> import rushlight
    >>> x = rushlight.ones(8)
    >>> with profile() as profiler:
    ...     y = x.exp()
    >>> [(row.key, row.count) for row in profiler.key_averages()]
    [('exp', 1)]
    """

    def __init__(
        self,
        *,
        activities: Iterable[ProfilerActivity] | None = None,
        schedule: Callable[[int], ProfilerAction] | None = None,
        on_trace_ready: Callable[[profile], Any] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_flops: bool = False,
        with_modules: bool = False,
        acc_events: bool = False,
    ) -> None:
        self.activities = set(ProfilerActivity if activities is None else activities)
        if not self.activities or not self.activities <= set(ProfilerActivity):
            raise ValueError(f"profile: needs one or more ProfilerActivity, not {self.activities}.")
        if activities and ProfilerActivity.CUDA in self.activities and not driver.device_count():
            warnings.warn("profile: there is no CUDA device to watch.", stacklevel=2)
        self.schedule, self.on_trace_ready = schedule, on_trace_ready
        self.record_shapes, self.profile_memory = record_shapes, profile_memory
        self.with_stack, self.with_modules, self.acc_events = with_stack, with_modules, acc_events
        self.step_num = 0
        self._action: ProfilerAction | None = None
        self._recording: Recording | None = None
        self._events: EventList | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self) -> None:
        """Start profiling."""
        if self._action is not None:
            raise RuntimeError("profile: this profiler is running already.")
        self._begin_step()

    def stop(self) -> None:
        """Stop profiling, and hand over what has been recorded."""
        self._action = None
        self._save()

    def step(self) -> None:
        """Tell the schedule that one turn of the loop is over."""
        if self._recording and self.schedule:
            self._recording.close_range(threading.get_native_id())
        self.step_num += 1
        if self._action is ProfilerAction.RECORD_AND_SAVE:
            self._save()
        if self._action is not None:
            self._begin_step()

    def _begin_step(self) -> None:
        self._action = self.schedule(self.step_num) if self.schedule else ProfilerAction.RECORD
        if self._action not in _RECORDING:
            self._save()
            return
        if self._recording is None:
            recording = Recording(
                cpu=ProfilerActivity.CPU in self.activities,
                shapes=self.record_shapes,
                memory=self.profile_memory,
                stacks=self.with_stack,
                modules=self.with_modules,
            )
            recording.start()
            self._recording = recording
        if self.schedule:
            self._recording.open_range("ProfilerStep*", threading.get_native_id())

    def _save(self) -> None:
        recording, self._recording = self._recording, None
        if recording:
            earlier = self._events if self.acc_events and self._events else []
            self._events = EventList([*earlier, *recording.finish()])
            if self.on_trace_ready:
                self.on_trace_ready(self)

    def events(self) -> EventList:
        """Every range and operation that was recorded, in order of starting."""
        if self._events is None:
            raise RuntimeError(
                "profile: no recording has ended yet. Ask after the `with` statement or in "
                "on_trace_ready, and call step() often enough for the schedule."
            )
        return self._events

    def key_averages(
        self,
        group_by_input_shape: bool = False,
        group_by_stack_n: int = 0,
        group_by_overload_name: bool = False,
    ) -> EventList:
        """Totals by name, ready for `table`. Operations have no overloads to group by."""
        return self.events().key_averages(group_by_input_shape, group_by_stack_n)

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write a trace for Perfetto or chrome://tracing, gzipped if `path` ends in `.gz`."""
        self.events().export_chrome_trace(path)


def tensorboard_trace_handler(
    dir_name: str | os.PathLike[str], worker_name: str | None = None, use_gzip: bool = False
) -> Callable[[profile], None]:
    """An `on_trace_ready` that writes each cycle's trace to a new file in `dir_name`."""

    def save(profiler: profile) -> None:
        worker = worker_name or f"{platform.node()}_{os.getpid()}"
        name = f"{worker}.{time.time_ns()}.pt.trace.json{'.gz' * use_gzip}"
        Path(dir_name).mkdir(parents=True, exist_ok=True)
        profiler.export_chrome_trace(Path(dir_name, name))

    return save
