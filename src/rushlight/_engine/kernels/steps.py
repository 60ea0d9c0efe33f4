"""Steps: the units of work that operations lower to, fusion rearranges and devices schedule."""

from __future__ import annotations

import copy
import enum
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

from ..core import dtypes, shapes
from ..core.dtypes import dtype
from ..core.shapes import Ints
from . import values
from .expressions import Buffer, Check, Expr, Rule, Sliding, View, load, walk, with_views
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

    @functools.cached_property
    def buffers_read(self) -> set[Buffer]:
        return {view.source for view in self.reads if isinstance(view.source, Buffer)}

    @functools.cached_property
    def buffers_written(self) -> set[Buffer]:
        return {view.source for view in self.writes if isinstance(view.source, Buffer)}

    @property
    def traffic(self) -> int:
        """Roughly how many bytes it moves. Shifted views of one buffer count once."""
        reads = {(view.source, view.strides): view.traffic for view in self.reads}
        return sum(reads.values()) + sum(view.traffic for view in self.writes)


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

    @functools.cached_property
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


class Template(Step):
    """A step with a schedule of its own, whose views are named attributes."""

    READS: tuple[str, ...]
    WRITES: tuple[str, ...] = ("out",)

    @property
    def reads(self) -> list[View]:  # type: ignore[override]
        return [view for name in self.READS if (view := getattr(self, name))]

    @property
    def writes(self) -> list[View]:  # type: ignore[override]
        return [getattr(self, name) for name in self.WRITES]

    def with_views(self, change: Callable[[View], View]) -> Self:
        twin = copy.copy(self)
        for cached in ("buffers_read", "buffers_written"):
            vars(twin).pop(cached, None)
        for name in self.READS + self.WRITES:
            if view := getattr(self, name):
                setattr(twin, name, change(view))
        return twin


class Contraction(Template):
    """`out = a @ b + addend`, for each index of the leading batch dimensions.

    `b` is (*batch, K, N), `out` and `addend` are (*batch, M, N) with unit strides along N. The
    rows and the depth of `a` may each take several dimensions, (*batch, *rows, *depth), so a
    convolution is a contraction with overlapping windows as `a`. If `a` and `b` are int32 and
    `out` is float32, each of their elements is a pair of bfloat16 neighbours along the depth.
    """

    READS = ("a", "b", "addend")

    def __init__(self, a: View, b: View, addend: View | None, out: View, row_dims: int) -> None:
        self.a, self.b, self.addend, self.out, self.row_dims = a, b, addend, out, row_dims
        self.batch_dims = len(out.shape) - 2

    @property
    def flops(self) -> int:  # type: ignore[override]
        return 2 * math.prod(self.out.shape) * self.b.shape[-2]

    def split_dims(self) -> dict[View, int | None] | None:
        a, b, out, rows = self.a, self.b, self.out, self.batch_dims
        outermost = max(range(rows + 1), key=lambda dim: (out.shape[dim] > 1) * out.strides[dim])
        cuts: list[int | None]
        if outermost < rows:
            cuts = [outermost, outermost, outermost, outermost]
        elif b.traffic > out.traffic and a.traffic > out.traffic and not self.addend:
            cuts = [rows + self.row_dims, rows, None, None]
        else:
            cuts = [rows, None, rows, rows]
        pairs = [
            (view, dim) for view, dim in zip((a, b, self.addend, out), cuts, strict=True) if view
        ]
        return dict(pairs) if len(dict(pairs)) == len(set(pairs)) else None


class _Window3x3(Template):
    """Relates images `x` (N, H, W, C), `filters` (9, C, K) and `y` (N, H', W', K), with stride 1.

    Channels have unit strides in both images. `x` is padded with zeros, `before` of them in front.
    """

    def __init__(
        self,
        x: View,
        filters: View,
        y: View,
        before: tuple[int, int],
        bias: View | None = None,
        flipped: bool = False,
    ) -> None:
        self.x, self.filters, self.y, self.before = x, filters, y, before
        self.bias, self.flipped = bias, flipped

    @property
    def flops(self) -> int:  # type: ignore[override]
        return 2 * 9 * math.prod(self.y.shape) * self.x.shape[3]

    def split_dims(self) -> dict[View, int | None] | None:
        return dict.fromkeys(self.views) | {self.x: 0, self.y: 0}

    def directly(self) -> list[Step]:
        """The same work as a contraction."""
        raise NotImplementedError

    def _windows(self) -> tuple[list[Step], View]:
        """Steps that pad `x`, and its windows: (N, H', W', 3, 3, C)."""
        x, (images, height, width, _) = self.x, self.y.shape
        room = View.temporary(x.dtype, (images, height + 2, width + 2, x.shape[3]))
        inside = room
        for dim, before in enumerate(self.before, 1):
            start = min(max(before, 0), room.shape[dim])
            length = max(min(x.shape[dim] + before, room.shape[dim]) - start, 0)
            x, inside = x.narrowed(dim, start - before, length), inside.narrowed(dim, start, length)
        steps: list[Step] = [Loop.copying(room, View.number(0, x.dtype))]
        steps += [] if 0 in x.shape else [Loop.copying(inside, x)]
        image, row, pixel, _ = room.strides
        taps, corner = ((-row, -pixel), 2 * (row + pixel)) if self.flipped else ((row, pixel), 0)
        shape, strides = (images, height, width, 3, 3, x.shape[3]), (image, row, pixel, *taps, 1)
        return steps, View(room.source, x.dtype, corner * x.dtype.itemsize, shape, strides)


class Convolution3x3(_Window3x3):
    """Computes `y`, plus `bias`. If `flipped`, the taps count backwards."""

    READS, WRITES = ("x", "filters", "bias"), ("y",)

    def directly(self) -> list[Step]:
        (steps, windows), y = self._windows(), self.y
        packed = View.temporary(y.dtype, self.filters.shape)
        out = y.as_matrix()
        product = Contraction(
            windows, packed.as_matrix(), self.bias and self.bias.expanded(out.shape), out, 3
        )
        return [*steps, Loop.copying(packed, self.filters), product]


class FilterGradient3x3(_Window3x3):
    """Computes the gradient of `filters`, given that of `y`."""

    READS, WRITES = ("x", "y"), ("filters",)

    def directly(self) -> list[Step]:
        (steps, windows), y = self._windows(), self.y
        dense, sums = (View.temporary(y.dtype, each.shape) for each in (y, self.filters))
        product = Contraction(
            windows.permuted((3, 4, 5, 0, 1, 2)), dense.as_matrix(), None, sums.as_matrix(), 3
        )
        return [*steps, Loop.copying(dense, y), product, Loop.copying(self.filters, sums)]


class LibraryCall(Step):
    """A Python function that fills output arrays from input arrays, between native segments."""

    def __init__(
        self, function: Callable[..., Any], reads: Sequence[View], writes: Sequence[View]
    ) -> None:
        self.function, self.reads, self.writes = function, reads, writes

    def with_views(self, change: Callable[[View], View]) -> Self:
        twin = type(self)(self.function, *(list(map(change, x)) for x in (self.reads, self.writes)))
        twin.origins = self.origins
        return twin


class ByRows(Step):
    """Apply a rule from `rows` to each index of the first `lead` dimensions, which all views share."""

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


class Repeat(Step):
    """Run `body` for each of `times` in order, and for each of `parts` of the rows in any order.

    The body's operands are stand-in buffers. `places` gives for each the operand that it stands
    for, how many times ahead it looks, and how many bytes one part of one time takes.
    """

    def __init__(
        self,
        body: list[Step],
        places: dict[Buffer, tuple[int, int, int]],
        operands: Sequence[View | None],
        written: tuple[int, ...],
        times: int,
        parts: int,
        backwards: bool,
    ) -> None:
        self.body, self.places, self.operands, self.written = body, places, operands, written
        self.times, self.parts, self.backwards = times, parts, backwards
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
        """The body on the real operands, where tile `time * parts + part` is the one in turn."""
        temporaries: dict[Buffer, Buffer] = {}

        def place(view: View) -> View:
            if not isinstance(view.source, Buffer):
                return view
            if view.source not in self.places:
                return view._replace(
                    source=temporaries.setdefault(view.source, Buffer(view.source.nbytes))
                )
            at, ahead, pitch = self.places[view.source]
            whole = self.operands[at]
            assert whole and isinstance(whole.source, Buffer)
            offset = whole.offset + view.offset + ahead * self.parts * pitch
            return view._replace(source=Sliding(whole.source, pitch), offset=offset)

        return [step.with_views(place) for step in self.body]


class Tiles(Step):
    """Run `body` for each of `count` tiles, then `last` for what is left over, in any order.

    All steps of a tile run before the next tile starts, so what they hand on stays in cache.
    """

    def __init__(self, body: list[Step], count: int, last: list[Step]) -> None:
        self.body, self.count, self.last = body, count, last
        self.reads = [view._replace(source=view.base) for step in body for view in step.reads]
        self.writes = [view._replace(source=view.base) for step in body for view in step.writes]
