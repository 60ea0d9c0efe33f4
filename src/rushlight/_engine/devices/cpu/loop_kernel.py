"""The kernel for any loop: elementwise work, reductions, gathers and scatters, fused.

Vectors run along the innermost dimension, and the next one out is called the rows. Extents and
strides are arguments; only whether a stride is 0, 1 or neither is part of the code.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ...core import dtypes
from ...core.dtypes import dtype, int64
from ...kernels.body import OTHER, UNIT, Kind, Node, Output
from ...kernels.expressions import ADVANCE, MULTIPLY
from ...kernels.jit import kernel
from ...kernels.language import Kernel
from ...kernels.memory import Pointer, Variable
from ...kernels.steps import Combine
from ...kernels.values import Value, fma, fold_lanes, minimum, transposed, where
from .picks import Picks

BLOCK_ROWS = 16
NARROW_ROW = 8
SHORT_ROW = 1024
"""Up to here, each lane's share of a row is so few terms that it is summed in their own type."""
_AHEAD = 1024
_FEW_NODES = 6
"""A body this small feels the cost of a mask, and is quick to compile twice."""

# What a value varies with.
_OUTER, _ROW, _LANE = 1, 2, 4


class Operand(NamedTuple):
    """A source or a target. Operands with equal strides share a `walk`."""

    kind: Kind
    dtype: dtype
    walk: int
    leads: bool = False
    """Whether it is the one to prefetch its buffer, as no other operand on that is further on."""


class Nest(NamedTuple):
    """All that a loop's code depends on. A walk has ZERO, UNIT or OTHER for each dimension."""

    walks: tuple[tuple[int, ...], ...]
    operands: tuple[Operand, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[Output, ...]
    has_short_sums: bool = False
    """Whether the rows that are summed are no longer than `SHORT_ROW`."""
    final: tuple[Output, ...] = ()
    """The reductions that are complete in registers. The others add to accumulators in memory."""
    is_narrow: bool = False
    """Whether rows fit `NARROW_ROW` lanes. More lanes would stall on the last row's store."""


class _Place(NamedTuple):
    """Where the code being written stands: each walk's offset, and the nodes known so far."""

    offsets: list[Value]
    known: dict[int, Value]
    mask: Value | None = None


@kernel
def loop(k: Kernel, nest: Nest) -> None:
    _Writer(k, nest).write()


class _Writer:
    def __init__(self, k: Kernel, nest: Nest) -> None:
        self.k, self.nest = k, nest
        self.rank = len(nest.walks[0])
        self.row_dim, self.lane_dim = self.rank - 2, self.rank - 1
        self.varies: list[int] = []
        for node in nest.nodes:
            varies = 0 if node.operand is None else self.operand_varies(node.operand)
            for each in node.inputs:
                varies |= self.varies[each]
            self.varies.append(varies)
        self.varies_by_row = any(walk[-2] for walk in nest.walks)
        # Lanes that might scatter to one element have to take turns.
        self.colliding = [
            each
            for each in nest.outputs
            if each.offset is not None
            if self.varies[each.offset] & _LANE or not self.operand_varies(each.operand) & _LANE
        ]
        self.lanes = k.target.lanes(dtypes.float32)
        if nest.is_narrow:
            self.lanes = min(self.lanes, NARROW_ROW)
        is_bare = not any(
            node.inputs and (not node.rule or node.rule.cost > 1) for node in nest.nodes
        )
        if is_bare and self.reductions(_LANE, 0) and not nest.has_short_sums:
            self.lanes *= 2  # two chains of dependent operations keep the processor busy

    def pattern(self, operand: int) -> tuple[int, ...]:
        return self.nest.walks[self.nest.operands[operand].walk]

    def operand_varies(self, operand: int) -> int:
        *outer, row, lane = self.pattern(operand)
        return _OUTER * any(outer) | _ROW * bool(row) | _LANE * bool(lane)

    def reductions(self, along: int, kept: int) -> list[Output]:
        return [
            each
            for each in self.nest.outputs
            if each.combine and each.offset is None
            if self.operand_varies(each.operand) & (along | kept) == kept
        ]

    def picks_columns(self, offset: int) -> bool:
        """Whether a gather at `offset` picks the same elements of every row, whichever that is."""
        node = self.nest.nodes[offset]
        parts = node.inputs[1:] if self.row_start(offset) is not None else (offset,)
        return {self.varies[each] & (_ROW | _LANE) for each in parts} - {0} == {_LANE}

    def row_start(self, offset: int) -> int | None:
        """The part of an offset that earlier indices give, if all lanes share it."""
        node = self.nest.nodes[offset]
        is_shared = node.rule == ADVANCE and not self.varies[node.inputs[0]] & _LANE
        return node.inputs[0] if is_shared else None

    # ---- The two ways through the rows

    def write(self) -> None:
        k, nest = self.k, self.nest
        place = self.evaluate(_Place([k.constant(0, int64)] * len(nest.walks), {}), 0)
        loads = [
            (n, x.operand)
            for n, x in enumerate(nest.nodes)
            if x.operand is not None and not x.inputs
        ]
        crosswise = {
            node: operand
            for node, operand in loads
            if self.pattern(operand)[-2:] == (UNIT, OTHER)
            and nest.operands[operand].kind == "memory"
        }
        per_column = sum(self.varies[node] & (_ROW | _LANE) == _LANE for node, _ in loads)
        by_column = {
            number: node.operand
            for number, node in enumerate(nest.nodes)
            if node.operand is not None and node.inputs and not self.pattern(node.operand)[-1]
            if self.varies[number] & _ROW and self.picks_columns(nest.nodes[number].inputs[0])
        }
        in_blocks = crosswise or by_column or self.reductions(_ROW, _LANE) or per_column > 6
        # Where rows may scatter to one element, the last write must come last.
        in_order = any(not self.operand_varies(each.operand) & _ROW for each in self.colliding)
        with contextlib.ExitStack() as outer_loops:
            for dim in range(self.row_dim):
                place = self.advance(
                    place, dim, outer_loops.enter_context(k.loop(self.extent(dim)))
                )
            place = self.evaluate(place, _OUTER)
            if in_blocks and not (in_order or self.reductions(_LANE, 0)):
                self.in_blocks(place, crosswise, by_column)
            else:
                self.row_by_row(place)

    def row_by_row(self, outer: _Place) -> None:
        k = self.k
        with k.loop(self.extent(self.row_dim)) as index:
            row = self.evaluate(self.advance(outer, self.row_dim, index), _OUTER | _ROW)
            type_of = self.value_type if self.nest.has_short_sums else self.target_type
            totals = self.accumulators(self.reductions(_LANE, 0), type_of)
            if self.nest.has_short_sums or all(x.combine is not Combine.SUM for x in totals):
                self.along_row(row, self.extent(self.lane_dim), totals)
            else:
                self.in_pieces(row, totals)
            for output, total in totals.items():
                assert output.combine
                self.store(row, output, fold_lanes(total.value, output.combine))

    def in_pieces(self, row: _Place, totals: dict[Output, Variable]) -> None:
        """Sum a long row as short ones, and only their sums in the wider type."""
        length, sums = self.extent(self.lane_dim), [x for x in totals if x.combine is Combine.SUM]
        with self.k.loop(length, step=SHORT_ROW) as first:
            pieces = self.accumulators(sums, self.value_type)
            start = self.advance(row, self.lane_dim, first)
            self.along_row(start, minimum(length - first, SHORT_ROW), totals | pieces)
            for output, piece in pieces.items():
                totals[output].value += piece.value.to(self.target_type(output))

    def along_row(self, start: _Place, length: Value, totals: dict[Output, Variable]) -> None:
        is_small = len(self.nest.nodes) <= _FEW_NODES and not self.colliding
        for place in self.vectors(start, length, tail_apart=is_small):
            self.emit(place, totals)
            self.prefetch(place, 8, in_order=True)

    def in_blocks(
        self, outer: _Place, crosswise: dict[int, int], by_column: dict[int, int]
    ) -> None:
        """Go down a few rows for each vector, so that a column's values stay in registers."""
        k, height = self.k, self.lanes if crosswise else BLOCK_ROWS
        with k.loop(self.extent(self.row_dim), step=height) as top:
            rows = minimum(self.extent(self.row_dim) - top, height)
            corner = self.advance(outer, self.row_dim, top)
            by_row = self.row_values(corner, rows)
            for column in self.vectors(corner, self.extent(self.lane_dim)):
                column = self.evaluate(column, _OUTER | _LANE)
                squares = {
                    node: self.square(column, each, rows) for node, each in crosswise.items()
                }
                picks = {node: self.picks(column, node) for node in by_column}
                # So few terms can be summed in their own type.
                totals = self.accumulators(self.reductions(_ROW, _LANE), self.value_type)
                with k.loop(rows) as row:
                    place = self.advance(column, self.row_dim, row)
                    place.known.update({node: table[row] for node, table in by_row.items()})
                    for node, square in squares.items():
                        place.known[node] = (square + row * self.lanes).load(self.lanes)
                    for node, operand in by_column.items():
                        place.known[node] = self.pick(place, node, operand, picks[node])
                    self.emit(place, totals)
                    self.prefetch(place, height)
                for output, total in totals.items():
                    self.store(column, output, total.value)

    def row_values(self, corner: _Place, rows: Value) -> dict[int, Pointer]:
        """Compute onto the stack what all columns of a block's rows have in common."""
        tables = {
            number: self.k.array(dtypes.arithmetic(node.dtype), BLOCK_ROWS)
            for number, node in enumerate(self.nest.nodes)
            if node.inputs and self.varies[number] & (_ROW | _LANE) == _ROW
        }
        with self.k.loop(rows) as row:
            known = self.evaluate(self.advance(corner, self.row_dim, row), _OUTER | _ROW).known
            for number, table in tables.items():
                table[row] = known[number]
        return tables

    def picks(self, column: _Place, gather: int) -> Picks:
        (offset,) = self.nest.nodes[gather].inputs
        if self.row_start(offset) is None:
            return Picks(column.known[offset], column.mask)
        last_index = [column.known[each] for each in self.nest.nodes[offset].inputs[1:]]
        return Picks(ADVANCE(self.k.constant(0, int64), *last_index), column.mask)

    def pick(self, place: _Place, gather: int, operand: int, picks: Picks) -> Value:
        source = self.pointer(place, operand)
        if (start := self.row_start(*self.nest.nodes[gather].inputs)) is not None:
            source += place.known[start]
        pitch = self.stride(self.nest.operands[operand].walk, self.row_dim)
        # A row that an index chose is likely to be followed by others of about its length.
        pitch = pitch if self.pattern(operand)[-2] else self.extent(self.lane_dim)
        self.fetch_ahead([source + picks.first + pitch * BLOCK_ROWS])
        return picks.read(source)

    def prefetch(self, place: _Place, rows: int, in_order: bool = False) -> None:
        """Ask for what lies some rows on, or further along a long row that is walked `in_order`."""
        wanted = []
        for number, operand in enumerate(self.nest.operands):
            if operand.leads and operand.kind == "memory" and self.pattern(number)[-1] == UNIT:
                ahead = self.stride(operand.walk, self.row_dim) * rows
                if in_order and (self.pattern(number)[-2] or not self.varies_by_row):
                    ahead = where(self.extent(self.lane_dim) > _AHEAD, _AHEAD, ahead)
                elif not self.pattern(number)[-2]:
                    continue
                wanted.append(self.pointer(place, number) + ahead)
        self.fetch_ahead(wanted)

    def fetch_ahead(self, wanted: list[Pointer]) -> None:
        with self.k.when(self.k.argument("prefetches") != 0, likely=False):
            for each in wanted:
                each.prefetch()

    def square(self, corner: _Place, operand: int, rows: Value) -> Pointer:
        """Transpose a square of an operand that is contiguous down the rows, onto the stack."""
        k, lanes, (_, of, walk, _) = self.k, self.lanes, self.nest.operands[operand]
        assert corner.mask is None or corner.mask.lanes == lanes
        source, stride = self.pointer(corner, operand), self.stride(walk, self.lane_dim)
        last = self.columns_left - 1
        down = k.first_lanes(rows, lanes)
        columns = [(source + minimum(last, at) * stride).load(lanes, down) for at in range(lanes)]
        below = source + (2 * lanes - 1)  # the next block of rows needs that square
        self.fetch_ahead([below + at * stride for at in range(lanes)])
        square = k.array(dtypes.arithmetic(of), lanes * lanes)
        for at, row in enumerate(transposed(columns)):
            square[at * lanes] = row
        return square

    def vectors(self, row: _Place, extent: Value, tail_apart: bool = False) -> Iterator[_Place]:
        for start, mask in self.k.vectors(extent, self.lanes, tail_apart):
            self.columns_left = extent - start
            yield self.advance(row, self.lane_dim, start)._replace(mask=mask)

    # ---- Addresses

    def extent(self, dim: int) -> Value:
        return self.k.argument(f"extent{dim}")

    def stride(self, walk: int, dim: int) -> Value:
        known = self.nest.walks[walk][dim]
        return (
            self.k.argument(f"stride{walk}_{dim}")
            if known == OTHER
            else self.k.constant(known, int64)
        )

    def advance(self, place: _Place, dim: int, index: Value) -> _Place:
        offsets = [
            offset + index * self.stride(walk, dim) if self.nest.walks[walk][dim] else offset
            for walk, offset in enumerate(place.offsets)
        ]
        return _Place(offsets, dict(place.known), place.mask)

    def pointer(self, place: _Place, operand: int) -> Pointer:
        _, of, walk, _ = self.nest.operands[operand]
        return self.k.pointer(f"operand{operand}", of) + place.offsets[walk]

    def lane_offsets(self, operand: int) -> Value:
        stride = self.stride(self.nest.operands[operand].walk, self.lane_dim)
        return self.k.lane_numbers(self.lanes) * stride

    def load(self, place: _Place, operand: int, source: Pointer) -> Value:
        along_lanes = self.pattern(operand)[-1]
        if along_lanes == OTHER:
            return source.gather(self.lane_offsets(operand), place.mask)
        return source.load(self.lanes, place.mask) if along_lanes else source.load()

    # ---- Values

    def evaluate(self, place: _Place, bound: int) -> _Place:
        """Compute every node that varies only with the loops already entered."""
        for number, node in enumerate(self.nest.nodes):
            if number not in place.known and not self.varies[number] & ~bound:
                inputs = [place.known[each] for each in node.inputs]
                if node.rule:
                    place.known[number] = node.rule(*inputs).to(node.dtype)
                elif node.operand is None:
                    place.known[number] = self.checked(place, number, *inputs)
                else:
                    place.known[number] = self.read(place, node.operand, *inputs)
        return place

    def read(self, place: _Place, operand: int, offset: Value | None = None) -> Value:
        kind, of, walk, _ = self.nest.operands[operand]
        if kind == "number":
            passed_as = dtypes.float64 if of.is_floating_point else int64
            return self.k.argument(f"operand{operand}", passed_as).to(of)
        if kind == "position":
            first = self.k.argument(f"operand{operand}") + place.offsets[walk]
            return first + self.lane_offsets(operand) if self.pattern(operand)[-1] else first
        source = self.pointer(place, operand)
        if offset is not None and offset.lanes > 1:
            return source.gather(offset + self.lane_offsets(operand), place.mask)
        return self.load(place, operand, source if offset is None else source + offset)

    def checked(self, place: _Place, number: int, index: Value, low: Value, high: Value) -> Value:
        k, bad = self.k, ~(index - low).below(high - low)
        if bad.lanes > 1 and place.mask is not None:
            bad &= place.mask
        with k.when(bad.any(), likely=False):
            k.fault[1] = fold_lanes(where(bad, index, -(2**63)), Combine.MAX)
            k.fault[0] = k.argument(f"check{number}")
            k.finish()
        return index

    def value_type(self, output: Output) -> dtype:
        return dtypes.arithmetic(self.nest.nodes[output.value].dtype)

    def target_type(self, output: Output) -> dtype:
        assert output.combine
        return output.combine.accumulator(self.nest.operands[output.operand].dtype)

    def accumulators(
        self, outputs: list[Output], type_of: Callable[[Output], dtype]
    ) -> dict[Output, Variable]:
        return {
            each: self.k.variable(each.combine.identity(type_of(each)), type_of(each), self.lanes)
            for each in outputs
            if each.combine
        }

    def emit(self, place: _Place, totals: dict[Output, Variable]) -> None:
        """The innermost body: all loads come before any store, so a loop may work in place."""
        known = self.evaluate(place, _OUTER | _ROW | _LANE).known
        for output in self.nest.outputs:
            value, node = known[output.value], self.nest.nodes[output.value]
            if output not in totals:
                self.store(place, output, value)
                continue
            assert output.combine
            running = totals[output].value
            if (
                output.combine is Combine.SUM
                and node.rule == MULTIPLY
                and node.dtype is running.dtype
            ):
                total = fma(known[node.inputs[0]], known[node.inputs[1]], running)
            else:
                total = output.combine(running, value.to(running.dtype))
            lanes_are_summed = not self.operand_varies(output.operand) & _LANE
            if lanes_are_summed and place.mask is not None:
                total = where(place.mask, total, running)
            totals[output].value = total

    def store(self, place: _Place, output: Output, value: Value) -> None:
        operand, target = output.operand, self.pointer(place, output.operand)
        if output.offset is not None:
            if output in self.colliding:
                offsets = place.known[output.offset] + self.lane_offsets(operand)
                self.scatter_in_turn(target, offsets, value, output.combine)
                return
            target += place.known[output.offset]
        if output.combine and output not in self.nest.final:
            running = self.load(place, operand, target)
            value = output.combine(running, value.to(running.dtype))
        along_lanes = self.pattern(operand)[-1]
        if along_lanes == OTHER:
            target.scatter(self.lane_offsets(operand), value, place.mask)
        elif along_lanes:
            target.store(value.spread(self.lanes), place.mask)
        else:
            target.store(value)

    def scatter_in_turn(
        self, target: Pointer, offsets: Value, value: Value, combine: Combine | None
    ) -> None:
        for lane in range(self.lanes):
            with self.k.when(self.columns_left > lane, likely=True):
                element, new = target + offsets.lane(lane), value.spread(self.lanes).lane(lane)
                element.store(combine(element.load(), new) if combine else new)


@kernel
def fill(k: Kernel, combine: Combine, of: dtype) -> None:
    """Set accumulators to the value that a reduction starts from."""
    target, lanes = k.pointer("target", of), k.target.lanes(dtypes.float32)
    for start, mask in k.vectors(k.argument("count"), lanes):
        (target + start).store(k.constant(combine.identity(of), of, lanes), mask)


@kernel
def fill_run(k: Kernel, given: dtype, of: dtype) -> None:
    """Set a long run to a number. The C library zeroes cache lines without reading them first."""
    target, count = k.pointer("target", of), k.argument("count")
    lanes = k.target.lanes(dtypes.float32)
    number = k.argument("number", dtypes.float64 if given.is_floating_point else int64)
    is_zero = number.reinterpret(int64) == 0
    with k.when(is_zero):
        k.call_system("memset", target, 0, count * of.itemsize)
    with k.when(~is_zero):
        value = number.to(given).to(of).spread(lanes)
        for start, mask in k.vectors(count, lanes):
            (target + start).store(value, mask)


@kernel
def merge(k: Kernel, combine: Combine, partial: dtype, result: dtype) -> None:
    """Combine `parts` rows of partial results, `pitch` apart, into one."""
    source, target = k.pointer("source", partial), k.pointer("target", result)
    count, parts, pitch = k.arguments("count", "parts", "pitch")
    lanes = k.target.lanes(dtypes.float32)
    for start, mask in k.vectors(count, lanes):
        total = k.variable((source + start).load(lanes, mask))
        with k.loop(parts, start=1) as part:
            total.value = combine(total.value, (source + start + part * pitch).load(lanes, mask))
        (target + start).store(total.value, mask)
