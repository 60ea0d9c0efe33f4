"""The steps that hold other steps, and run them again and again on sliding views."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Self

from .expressions import Buffer, Sliding, View
from .steps import Step


class Repeat(Step):
    """Run `body` for each of `times` in order, and for each of `parts` of the rows in any order.

    The body's operands are stand-in buffers. `places` gives for each the operand that it stands
    for, and how many times ahead it looks. It gives None for one that is the same at every time;
    the others are (parts, time, ...).
    """

    def __init__(
        self,
        body: list[Step],
        places: dict[Buffer, tuple[int, int | None]],
        operands: Sequence[View | None],
        written: tuple[int, ...],
        times: int,
        parts: int,
        backwards: bool,
    ) -> None:
        self.body, self.places, self.operands, self.written = body, places, operands, written
        self.times, self.parts, self.backwards = times, parts, backwards
        self.flops = times * parts * sum(step.flops for step in body)
        self.reads = [view for view in operands if view]
        self.writes = [view for at, view in enumerate(operands) if view and at in written]

    def with_views(self, change: Callable[[View], View]) -> Self:
        operands = [view and change(view) for view in self.operands]
        twin = type(self)(
            self.body, self.places, operands, self.written, self.times, self.parts, self.backwards
        )
        twin.origins = self.origins
        return twin

    def placed_body(self) -> list[Step]:
        """The body on the real operands, which slide with the time as if it numbered tiles."""
        temporaries: dict[Buffer, Buffer] = {}

        def place(view: View) -> View:
            if not isinstance(view.source, Buffer):
                return view
            if view.source not in self.places:
                return view._replace(
                    source=temporaries.setdefault(view.source, Buffer(view.source.nbytes))
                )
            at, ahead = self.places[view.source]
            whole = self.operands[at]
            assert whole and isinstance(whole.source, Buffer)
            strides = (0, 0) if ahead is None else whole.strides[:2]
            part_pitch, pitch = (stride * whole.dtype.itemsize for stride in strides)
            offset = whole.offset + view.offset + (ahead or 0) * pitch
            return view._replace(source=Sliding(whole.source, pitch, part_pitch), offset=offset)

        return [step.with_views(place) for step in self.body]


class Tiles(Step):
    """Run `body` for each of `count` tiles, then `last` for what is left over, in any order.

    All steps of a tile run before the next tile starts, so what they hand on stays in cache.
    """

    def __init__(self, body: list[Step], count: int, last: list[Step]) -> None:
        self.body, self.count, self.last = body, count, last
        self.reads = [view._replace(source=view.base) for step in body for view in step.reads]
        self.writes = [view._replace(source=view.base) for step in body for view in step.writes]

    @property
    def work(self) -> int:
        return self.count * sum(x.work for x in self.body) + sum(x.work for x in self.last)
