"""Plans: what one operation does for one set of operand layouts and settings."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..core import dtypes
from ..core.cache import cached_property, without_collection
from ..core.device import CPU
from ..core.device import device as Device
from ..core.layout import Layout
from ..devices.cpu.allocator import Home
from ..devices.selection import home_for
from ..kernels.expressions import Buffer, Number, Source, View
from ..kernels.steps import Step
from .building import build
from .dead_code import prune
from .program import Program

Operands = Sequence[Layout | None]


class Fresh(NamedTuple):
    """A storage that an operation creates."""

    nbytes: int
    home: Home
    arrangement: Layout | None

    @classmethod
    def holding(cls, whole: Layout) -> Fresh:
        home = home_for(whole.device, whole.nbytes)
        return cls(whole.nbytes, home, whole if whole.permuted else None)


class Result(NamedTuple):
    """A tensor that an operation returns: on fresh storage `source`, or on operand `~source`'s."""

    layout: Layout
    source: int
    offset: int = 0
    shared: bool = False
    """Whether an operand or another result is on the same storage."""


def view_of(layout: Layout, source: Source, offset: int = 0) -> View:
    return View(source, layout.dtype, offset, tuple(layout.shape), layout.physical)


def argument(layout: Layout, slot: int) -> Source:
    """The source for an operand that a program receives in a slot."""
    return Number(slot=slot) if layout.weak else Buffer(slot=slot, preexisting=True)


def frame_format(layout: Layout) -> str:
    """How `struct` packs an operand into its slot."""
    if not layout.weak:
        return "q"
    return {dtypes.float64: "d", dtypes.int64: "q", dtypes.bool_: "?7x"}[layout.dtype]


class Plan:
    """`emit(operand views, fresh buffers)` gives the steps; `writes` lists operands it changes."""

    def __init__(
        self,
        name: str,
        operands: Operands,
        fresh: Sequence[Fresh],
        results: Sequence[Result | None],
        emit: Callable[[Sequence[View | None], Sequence[Buffer]], list[Step]],
        writes: tuple[int, ...] = (),
        returns_tuple: bool = False,
        device: Device = CPU,
    ) -> None:
        self.name, self.operands, self.fresh, self.results = name, operands, fresh, results
        # Dispatch unpacks these on every call, which is quickest for plain tuples.
        self.plain_fresh: list[Any] = [tuple(each) for each in fresh]
        self.plain_results: list[Any] = [each and tuple(each) for each in results]
        self.emit, self.writes, self.returns_tuple = emit, writes, returns_tuple
        self.device = device
        self.has_strays = any(x and not x.weak and x.device is not device for x in operands)
        """Whether some operand is on another device."""
        self.derivatives: dict[int, Any] = {}
        """Filled in by autograd, for each choice of operands that need a gradient, as bits."""
        only = results[0] if len(results) == 1 and len(fresh) == 1 and not returns_tuple else None
        self.only_layout = (
            only.layout if only and only[1:] == (0, 0, False) and not writes else None
        )
        """Set in the common case of one result that has a fresh storage to itself."""

    def _alone(self) -> tuple[list[View | None], list[Step]]:
        """The operands and steps of a program that runs this operation by itself."""
        slots = iter(range(len(self.operands) + len(self.fresh)))
        views = [view_of(x, argument(x, next(slots))) if x else None for x in self.operands]
        return views, self.emit(views, [Buffer(each.nbytes, next(slots)) for each in self.fresh])

    @cached_property
    def program(self) -> Program:
        """Takes the operands that are not None, and then the addresses of the fresh storages."""
        formats = "".join(frame_format(each) for each in self.operands if each)
        with without_collection():
            return build(self._alone()[1], formats + "q" * len(self.fresh), self.device)

    @cached_property
    def reads(self) -> set[int]:
        """The operands whose values matter, as opposed to their shapes alone."""
        views, steps = self._alone()
        read = {view.source for step in prune(steps) for view in step.reads}
        passed_on = {~each.source for each in self.results if each and each.source < 0}
        return passed_on | {at for at, view in enumerate(views) if view and view.source in read}
