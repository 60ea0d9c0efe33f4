"""Programs: fused steps, scheduled for a device, given memory and ready to run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from ..kernels.steps import LibraryCall, Step
from .memory_plan import MemoryPlan

E = TypeVar("E", bound=BaseException)
observers: list[Callable[[Program, np.ndarray], None]] = []
"""While there are any, each run is timed and they get the program and its timings by label."""


class Program:
    steps: list[Step]
    memory: MemoryPlan
    labels: list[tuple[Step, Any, int]]
    """For each timed call, its step, its kernel if it has one, and how many threads share it."""
    library_calls: list[tuple[LibraryCall, int]]
    """Those that an interrupt could come between, each with the number of its label."""

    def run(self, arguments: Sequence[Any]) -> None:
        """What a bad index or Ctrl-C raises in the middle of a run has `steps_done` set on it."""
        raise NotImplementedError

    def unfinished(self, error: BaseException) -> set[int]:
        """The slots that a run which raised `error` did not finish writing."""
        left = self.steps[getattr(error, "steps_done", len(self.steps)) :]
        return {x.slot for step in left for x in step.buffers_written if x.slot is not None}


def stopped(error: E, steps_done: int) -> E:
    vars(error)["steps_done"] = steps_done
    return error
