"""Puts loops into fewer launches: one after another on each row, or side by side."""

from __future__ import annotations

import itertools
import math
import operator

from ..core import shapes
from ..devices.cuda.steps import RowByRow, SideBySide
from ..kernels.expressions import View
from ..kernels.steps import Loop, Step
from .merging import common_shape, reshaped, walked_shape
from .ordering import Footprint

_MOST_IN_A_CHAIN = 8
_LONGEST_LONE_ROW = 4096
"""A row has at most one block of threads, so longer ones are chained only if there are many."""
_MANY_ROWS = 64


def group(steps: list[Step]) -> list[Step]:
    return _side_by_side(_row_by_row(steps))


def _is_simple(step: Step) -> bool:
    return isinstance(step, Loop) and not step.checks and not any(x.offset for x in step.stores)


class _Chain:
    """Loops that can each take a row as soon as the loop before is done with that row."""

    def __init__(self, rows: int) -> None:
        self.rows = rows
        self.loops: list[Loop] = []
        self.leads: list[int] = []
        self.footprint = Footprint()
        self.pitches: dict[object, int | None] = {}
        """For each buffer, how many bytes of it each row has to itself; None if rows share any."""

    @classmethod
    def starting_with(cls, step: Step) -> _Chain | None:
        reductions = (
            [x.view for x in step.stores if x.is_reduction] if isinstance(step, Loop) else []
        )
        if not reductions:
            return None
        shape, strides = reductions[0].shape, reductions[0].strides
        chain = cls(shapes.span(shape, strides))
        is_busy = chain.rows >= _MANY_ROWS or math.prod(shape) <= chain.rows * _LONGEST_LONE_ROW
        return chain if is_busy and chain.add(step) else None

    def add(self, step: Step) -> bool:
        if not (isinstance(step, Loop) and _is_simple(step)) or len(self.loops) == _MOST_IN_A_CHAIN:
            return False
        length, rest = divmod(math.prod(step.shape), self.rows)
        shape = None if rest else common_shape(walked_shape(step), (self.rows, length))
        if shape is None or (self.loops and length > self._longest()):
            return False
        loop, lead = (
            reshaped(step, shape),
            [1, *itertools.accumulate(shape, operator.mul)].index(self.rows),
        )
        for store in loop.stores:
            strides = store.view.strides
            if store.is_reduction and (0 in strides[:lead] or any(strides[lead:])):
                return False
        pitches = dict(self.pitches)
        for view in loop.views:
            pitch = self._pitch(view, lead)
            pitches[view.source] = pitch if pitches.get(view.source, pitch) == pitch else None
        changed = (self.footprint.written & (loop.buffers_read | loop.buffers_written)) | (
            self.footprint.read & loop.buffers_written
        )
        if not all(pitches[buffer] for buffer in changed):
            return False
        self.loops.append(loop)
        self.leads.append(lead)
        self.footprint.add(loop)
        self.pitches = pitches
        return True

    def _longest(self) -> int:
        return math.prod(self.loops[0].shape) // self.rows

    def _pitch(self, view: View, lead: int) -> int | None:
        if self.rows == 1:
            return 1
        _, (strides,) = shapes.coalesce(view.shape[:lead], [view.strides])
        pitch = strides[0] * view.dtype.itemsize
        row = view._replace(shape=view.shape[lead:], strides=view.strides[lead:])
        return pitch if len(strides) == 1 and 0 <= view.offset <= pitch - row.nbytes else None

    def closed(self) -> Step:
        return RowByRow(self.loops, self.leads) if len(self.loops) > 1 else self.loops[0]


def _row_by_row(steps: list[Step]) -> list[Step]:
    result: list[Step] = []
    chain = None
    for step in steps:
        if chain and isinstance(step, Loop):
            if not chain.footprint.conflicts(step) and not _Chain.starting_with(step):
                result.append(step)
                continue
            if chain.footprint.conflicts(step) and chain.add(step):
                continue
        result += [chain.closed()] if chain else []
        chain = _Chain.starting_with(step)
        result += [] if chain else [step]
    return result + ([chain.closed()] if chain else [])


def _side_by_side(steps: list[Step]) -> list[Step]:
    """In a run of elementwise loops, each goes with the earliest ones that it can."""
    result: list[Step] = []
    for is_elementwise, run in itertools.groupby(steps, _is_elementwise):
        if not is_elementwise:
            result += run
            continue
        waves: list[tuple[list[Loop], Footprint]] = []
        for loop in run:
            assert isinstance(loop, Loop)
            at = len(waves)
            while at and not waves[at - 1][1].conflicts(loop):
                at -= 1
            if at == len(waves):
                waves.append(([], Footprint()))
            waves[at][0].append(loop)
            waves[at][1].add(loop)
        result += [SideBySide(loops) if len(loops) > 1 else loops[0] for loops, _ in waves]
    return result


def _is_elementwise(step: Step) -> bool:
    return isinstance(step, Loop) and not step.checks and all(x.is_plain for x in step.stores)
