"""Which steps must keep their order."""

from __future__ import annotations

import collections
from collections.abc import Iterable

from ..kernels.expressions import Buffer
from ..kernels.steps import Step


def count_users(steps: Iterable[Step]) -> collections.Counter[Buffer]:
    """For each buffer, how many of the steps read or write it."""
    return collections.Counter(
        x for step in steps for x in step.buffers_read | step.buffers_written
    )


class Footprint:
    """What some steps read and write, taken together."""

    def __init__(self, steps: Iterable[Step] = ()) -> None:
        self.read: set[Buffer] = set()
        self.written: set[Buffer] = set()
        self.checks = self.changes_state = False
        for step in steps:
            self.add(step)

    def add(self, step: Step) -> None:
        self.read |= step.buffers_read
        self.written |= step.buffers_written
        self.checks |= bool(step.checks)
        self.changes_state |= step.changes_state

    def conflicts(self, step: Step) -> bool:
        """Whether moving `step` across these steps could change what the program does."""
        return self.races_with_check(step) or not (
            self.written.isdisjoint(step.buffers_read)
            and self.written.isdisjoint(step.buffers_written)
            and self.read.isdisjoint(step.buffers_written)
        )

    def races_with_check(self, step: Step) -> bool:
        """A failed check must find earlier in-place writes done, and later ones not."""
        return bool(step.checks and self.changes_state) or (self.checks and step.changes_state)
