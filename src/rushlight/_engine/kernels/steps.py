"""Steps: the units of work that operations lower to, fusion rearranges and devices schedule."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

from ..core import dtypes, shapes
from ..core.cache import cached_property
from ..core.dtypes import dtype
from ..core.shapes import Ints
from . import values
from .expressions import Buffer, Check, Expr, Rule, View, load, walk, with_views
from .values import Value


class Combine(enum.Enum):
    """How a reduction or a scatter merges values."""

    SUM = "sum"
    PRODUCT = "product"
    MAX = "max"
    MIN = "min"

    def __call__(self, running: Value, new: Value) -> Value:
        if self is Combine.SUM:
            return running + new
        if self is Combine.PRODUCT:
            return running * new
        return (values.maximum if self is Combine.MAX else values.minimum)(running, new)

    def identity(self, of: dtype) -> float:
        lowest, highest = dtypes.extremes(of)
        return {"sum": 0, "product": 1, "max": lowest, "min": highest}[self.value]

    def accumulator(self, of: dtype) -> dtype:
        """Float sums and products run in float64, so that their length costs no accuracy."""
        if of.is_floating_point and self in (Combine.SUM, Combine.PRODUCT):
            return dtypes.float64
        return dtypes.arithmetic(of)


class Step:
    """Work that reads some views and writes others. `origins` names the operations behind it."""

    origins: tuple[str, ...] = ()
    reads: Sequence[View]
    writes: Sequence[View]
    checks: Sequence[Check] = ()
    flops = 0

    def with_views(self, change: Callable[[View], View]) -> Self:
        """The same step on other views."""
        raise NotImplementedError

    def split_dims(self) -> dict[View, int | None] | None:
        """How to cut the step into independent tiles: the dimension of each view to cut.

        A read without one is shared by all tiles. A write without one is a reduction over them.
        """
        return None

    @property
    def views(self) -> list[View]:
        return [*self.reads, *self.writes]

    @cached_property
    def buffers_read(self) -> set[Buffer]:
        return {view.source for view in self.reads if isinstance(view.source, Buffer)}

    @cached_property
    def buffers_written(self) -> set[Buffer]:
        return {view.source for view in self.writes if isinstance(view.source, Buffer)}

    @cached_property
    def traffic(self) -> int:
        """Roughly how many bytes it moves. Shifted views of one buffer count once."""
        reads = {(view.source, view.strides): view.traffic for view in self.reads}
        return sum(reads.values()) + sum(view.traffic for view in self.writes)

    @property
    def work(self) -> int:
        """Bytes moved, plus the equivalent of its arithmetic."""
        return self.traffic + 2 * self.flops

    @property
    def changes_state(self) -> bool:
        """Whether it writes in place to memory that is older than the program."""
        return any(buffer.preexisting for buffer in self.buffers_written)


class Store(NamedTuple):
    """Where a loop puts a value.

    With `combine` alone it is a reduction over the dimensions in which `view` has stride 0, and
    `view` is dense otherwise. With an `offset` it scatters, combining with what is there.
    """

    view: View
    value: Expr
    combine: Combine | None = None
    offset: Expr | None = None

    @property
    def is_plain(self) -> bool:
        return self.combine is None and self.offset is None

    @property
    def is_reduction(self) -> bool:
        return self.combine is not None and self.offset is None


class Loop(Step):
    """For every index of `shape`, evaluate expressions and store them. All views have it."""

    def __init__(self, stores: Sequence[Store], origins: tuple[str, ...] = ()) -> None:
        self.stores, self.origins = stores, origins
        self.shape = stores[0].view.shape
        self.roots = [root for store in stores for root in (store.value, store.offset) if root]
        self.nodes = walk(self.roots)
        self.writes = [store.view for store in stores]
        self.reads = list({node.view: None for node in self.nodes if node.view})
        self.reads += [store.view for store in stores if store.offset]
        self.checks = [node.check for node in self.nodes if node.check]
        self.cost = sum([node.rule.cost for node in self.nodes if node.rule])
        self.flops = math.prod(self.shape) * self.cost

    @classmethod
    def copying(cls, target: View, source: View) -> Loop:
        return cls([Store(target, load(source.expanded(target.shape)).to(target.dtype))])

    def with_roots(self, roots: list[Expr], writes: Sequence[View] | None = None) -> Self:
        new = iter(roots)
        stores = [
            Store(view, next(new), store.combine, store.offset and next(new))
            for store, view in zip(self.stores, writes or self.writes, strict=True)
        ]
        return type(self)(stores, self.origins)

    def with_views(self, change: Callable[[View], View]) -> Self:
        return self.with_roots(with_views(self.roots, change), list(map(change, self.writes)))

    @cached_property
    def order(self) -> Ints:
        """The dimensions from outermost to innermost: as stored, or else as most is loaded."""
        stored = [store.view for store in self.stores if store.is_plain]
        loaded = sorted(self.reads, key=lambda view: -view.traffic)
        return shapes.memory_order(self.shape, *[view.strides for view in (*stored, *loaded)])

    def split_dims(self) -> dict[View, int | None] | None:
        dim = next((dim for dim in self.order if self.shape[dim] > 1), None)
        if dim is None:
            return None
        for store in self.stores:
            shape, strides = store.view.shape, store.view.strides
            if store.offset and not strides[dim]:  # tiles would scatter to the same elements
                return None
            is_outermost = strides[dim] * shape[dim] == shapes.span(shape, strides)
            if store.is_reduction and strides[dim] and not is_outermost:  # results would have gaps
                return None
        return dict.fromkeys(self.views, dim)


class LibraryCall(Step):
    """A Python function that fills output arrays from input arrays, between native segments.

    On a GPU they are CuPy's arrays, unless it `needs_numpy`.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        reads: Sequence[View],
        writes: Sequence[View],
        needs_numpy: bool = False,
    ) -> None:
        self.function, self.reads, self.writes = function, reads, writes
        self.needs_numpy = needs_numpy

    def with_views(self, change: Callable[[View], View]) -> Self:
        reads, writes = (list(map(change, each)) for each in (self.reads, self.writes))
        twin = type(self)(self.function, reads, writes, self.needs_numpy)
        twin.origins = self.origins
        return twin


class ByRows(Step):
    """Apply a rule from `rows` to each index of the `lead` dimensions that all views share."""

    def __init__(
        self, rule: Rule, lead: int, writes: Sequence[View], reads: Sequence[View]
    ) -> None:
        self.rule, self.lead, self.writes, self.reads = rule, lead, writes, reads
        self.flops = rule.cost * max(math.prod(view.shape) for view in reads)

    def with_views(self, change: Callable[[View], View]) -> Self:
        twin = type(self)(
            self.rule, self.lead, *(list(map(change, x)) for x in (self.writes, self.reads))
        )
        twin.origins = self.origins
        return twin
