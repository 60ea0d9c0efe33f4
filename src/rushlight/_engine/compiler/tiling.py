"""Runs chains of steps depth first: a few samples go through all of them before the next few.

What one step hands to the next then stays in cache, and often never needs a full-sized buffer.
This gives every contraction any prologue and epilogue, and every row reduction its later passes,
without a kernel for each combination.
"""

from __future__ import annotations

import math

from ..core.shapes import ceil_div, replaced
from ..kernels.expressions import Buffer, Number, Positions, Sliding, View, load
from ..kernels.nested import Tiles
from ..kernels.steps import Combine, Loop, Step, Store
from .ordering import Footprint, count_users

_TILE_BYTES = 400 << 10
"""How much a step should touch in one tile."""
_LEAST_BYTES = 256 << 10
"""Steps that touch less than this in all are in cache anyway."""
_SHARED_BYTES = 320 << 10
"""How much a step may read again for every tile."""


class _Cut:
    """A step, and the dimension along which each of its views is cut."""

    def __init__(self, step: Step, dims: dict[View, int | None]) -> None:
        self.step, self.dims = step, dims
        self.units = math.gcd(*[view.shape[dim] for view, dim in dims.items() if dim is not None])
        self.extents: dict[object, int | None] = {}
        """For each buffer, the bytes its cut views sweep; None if tiles would share any of them."""
        sliced: dict[object, int] = {}
        shared: dict[object, int] = {}
        for view, dim in dims.items():
            if isinstance(view.source, Buffer):
                extent = self._swept(view, dim)
                agreed = self.extents.setdefault(view.source, extent) == extent
                self.extents[view.source] = extent if agreed else None
                (sliced if self.slides(view) else shared)[view.source] = view.traffic
        self.sliced_bytes, self.shared_bytes = sum(sliced.values()), sum(shared.values())
        self.partial_writes = [view for view in step.writes if not self.slides(view)]

    def slides(self, view: View) -> bool:
        dim = self.dims[view]
        return dim is not None and view.strides[dim] > 0

    def _swept(self, view: View, dim: int | None) -> int | None:
        if dim is None or not view.strides[dim]:
            return None
        pitch = view.strides[dim] * view.dtype.itemsize
        one = view._replace(shape=replaced(view.shape, dim, 1))
        return pitch * view.shape[dim] if 0 <= view.offset <= pitch - one.nbytes else None

    @classmethod
    def of(cls, step: Step) -> _Cut | None:
        dims = step.split_dims()
        if dims is None:
            return None
        cut = cls(step, dims)
        # Each tile writes partial results of its own, and they must not outweigh its work.
        partial_bytes = sum(view.traffic for view in cut.partial_writes)
        tile_bytes = max(_TILE_BYTES, cut.sliced_bytes // cut.units)
        affordable = cut.shared_bytes <= _SHARED_BYTES and 4 * partial_bytes <= tile_bytes
        return cut if affordable and cut.units > 1 else None


class _Chain:
    """Steps that will share tiles, and those that have to wait until they are done."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.cuts: list[_Cut] = []
        self.footprint = Footprint()
        self.extents: dict[object, int | None] = {}
        self.units = self.widest = 0
        self.waiting: list[Step] = []
        self.waiting_footprint = Footprint()

    def touches(self, cut: _Cut) -> bool:
        return any(extent and self.extents.get(buffer) for buffer, extent in cut.extents.items())

    def accepts(self, cut: _Cut) -> bool:
        step = cut.step
        if self.waiting_footprint.conflicts(step) or self.footprint.races_with_check(step):
            return False
        for buffer, extent in cut.extents.items():
            written = buffer in self.footprint.written or buffer in step.buffers_written
            if (
                written
                and buffer in self.extents
                and (extent is None or extent != self.extents[buffer])
            ):
                return False
        units = math.gcd(self.units, cut.units)
        return self.units_per_tile(units, max(self.widest, cut.sliced_bytes)) is not None

    def add(self, cut: _Cut) -> None:
        self.cuts.append(cut)
        self.footprint.add(cut.step)
        self.units, self.widest = (
            math.gcd(self.units, cut.units),
            max(self.widest, cut.sliced_bytes),
        )
        for buffer, extent in cut.extents.items():
            self.extents[buffer] = extent if self.extents.get(buffer, extent) == extent else None

    def units_per_tile(self, units: int, nbytes: int) -> int | None:
        """None if so few units cannot keep the threads evenly busy."""
        rounds = ceil_div(max(nbytes // _TILE_BYTES, 2), self.threads)
        size = ceil_div(units, rounds * self.threads)
        busiest = ceil_div(ceil_div(units, size), self.threads) * size
        return size if units >= 0.85 * busiest * self.threads and size < units else None

    def close(self, users: dict[Buffer, int]) -> list[Step]:
        steps = [cut.step for cut in self.cuts]
        size = self.units_per_tile(self.units, self.widest) if len(steps) > 1 else None
        if size is None:
            return steps + self.waiting
        here = count_users(steps)
        private = {
            buffer: Buffer(extent // self.units * size, private=True)
            for buffer in self.footprint.written
            if buffer.slot is None
            and here[buffer] == users[buffer]
            and (extent := self.extents[buffer])
        }
        count, left_over = divmod(self.units, size)
        partials: dict[View, View] = {}
        totals = [
            _total(cut.step, view, count + bool(left_over), partials)
            for cut in self.cuts
            for view in cut.partial_writes
        ]

        def tile(cut: _Cut, units: int) -> Step:
            def part(view: View) -> View:
                dim, source = cut.dims[view], view.source
                new = partials[view] if view in cut.partial_writes else view
                if dim is None:
                    return new
                per_unit = view.shape[dim] // self.units
                new = new._replace(shape=replaced(view.shape, dim, per_unit * units))
                if not cut.slides(view) or isinstance(source, (Number, Sliding)):
                    return new
                if not isinstance(source, Positions) and source in private:
                    return new._replace(source=private[source])
                pitch = view.strides[dim] * view.dtype.itemsize * per_unit * size
                return new._replace(source=Sliding(source, pitch))

            return cut.step.with_views(part)

        last = [tile(cut, left_over) for cut in self.cuts] if left_over else []
        return [Tiles([tile(cut, size) for cut in self.cuts], count, last), *totals, *self.waiting]


def _total(step: Step, view: View, tiles: int, partials: dict[View, View]) -> Loop:
    """Give each tile its own row of partial results for `view`, and combine the rows afterwards."""
    combine, of = Combine.SUM, view.dtype
    if isinstance(step, Loop):
        combine = step.stores[step.writes.index(view)].combine or combine
        of = combine.accumulator(of)
    rows = View.temporary(of, (tiles, view.nbytes // view.dtype.itemsize))
    assert isinstance(rows.source, Buffer)
    sliding = Sliding(rows.source, rows.shape[1] * of.itemsize)
    partials[view] = view._replace(source=sliding, dtype=of, offset=0)
    target = view._replace(shape=rows.shape, strides=(0, 1))
    return Loop([Store(target, load(rows), combine)], step.origins)


def tile(steps: list[Step], threads: int) -> list[Step]:
    if len(steps) < 2 or all(step.traffic < _LEAST_BYTES for step in steps):
        return steps
    cuts, users = [_Cut.of(step) for step in steps], count_users(steps)

    def feeds_a_tile(at: int, cut: _Cut) -> bool:
        """Whether the next step to use this one's data could share its tiles."""
        ours = {buffer for buffer, extent in cut.extents.items() if extent}
        for later, later_cut in zip(steps[at + 1 : at + 32], cuts[at + 1 : at + 32], strict=True):
            if common := ours & (later.buffers_read | later.buffers_written):
                if later_cut and all(later_cut.extents[x] == cut.extents[x] for x in common):
                    return True
                if common & cut.step.buffers_written:
                    return False
        return False

    result: list[Step] = []
    chain = _Chain(threads)
    for at, (step, cut) in enumerate(zip(steps, cuts, strict=True)):
        starts = cut and cut.sliced_bytes >= _LEAST_BYTES and feeds_a_tile(at, cut)
        if cut and (starts or chain.touches(cut)) and chain.accepts(cut):
            chain.add(cut)
        elif cut and starts and _Chain(threads).accepts(cut):
            result += chain.close(users)
            chain = _Chain(threads)
            chain.add(cut)
        elif not (chain.footprint.conflicts(step) or chain.waiting_footprint.conflicts(step)):
            result.append(step)
        else:
            chain.waiting.append(step)
            chain.waiting_footprint.add(step)
    return result + chain.close(users)
