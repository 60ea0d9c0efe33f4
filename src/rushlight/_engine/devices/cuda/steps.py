"""The steps that only a GPU's programs have."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Self

from ...kernels.expressions import View
from ...kernels.steps import Loop, Step


class EngineCall(Step):
    """`engine(stream, *addresses)`, with the addresses of the reads and then of the writes."""

    def __init__(
        self, engine: Callable[..., None], reads: Sequence[View], writes: Sequence[View], flops: int
    ) -> None:
        self.engine, self.reads, self.writes, self.flops = engine, reads, writes, flops

    def with_views(self, change: Callable[[View], View]) -> Self:
        reads, writes = (list(map(change, each)) for each in (self.reads, self.writes))
        twin = type(self)(self.engine, reads, writes, self.flops)
        twin.origins = self.origins
        return twin


class _Group(Step):
    def __init__(self, loops: Sequence[Loop]) -> None:
        self.loops = loops
        self.reads = [view for loop in loops for view in loop.reads]
        self.writes = [view for loop in loops for view in loop.writes]
        self.origins = tuple({name: None for loop in loops for name in loop.origins})
        self.flops = sum(loop.flops for loop in loops)


class SideBySide(_Group):
    """Loops without reductions or checks, none of which depends on another."""


class RowByRow(_Group):
    """Loops in which no row depends on another. Each one's `lead` first dimensions count rows."""

    def __init__(self, loops: Sequence[Loop], leads: Sequence[int]) -> None:
        super().__init__(loops)
        self.leads = leads
