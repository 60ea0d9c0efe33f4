"""The kernel for any loop: elementwise work, reductions, gathers and scatters, fused.

It goes through the rows in one of two ways: along one after another, or down a block at a time.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from ...core import dtypes
from ...core.dtypes import int64
from ...kernels.body import UNIT, Output
from ...kernels.expressions import ADVANCE
from ...kernels.jit import kernel
from ...kernels.language import Kernel
from ...kernels.memory import Pointer, Variable
from ...kernels.steps import Combine
from ...kernels.values import Value, fold_lanes, minimum, transposed, where
from .loop_body import BodyWriter, Place
from .nest import BLOCK_ROWS, LANE, OUTER, ROW, SHORT_ROW, Nest
from .picks import Picks

_AHEAD = 1024
"""How many elements ahead a long row is fetched."""
_FEW_NODES = 6
"""A body this small feels the cost of a mask, and is quick to compile twice."""


@kernel
def loop(k: Kernel, nest: Nest) -> None:
    _Writer(k, nest).write()


class _Writer(BodyWriter):
    def write(self) -> None:
        k = self.k
        place = self.evaluate(Place([k.constant(0, int64)] * len(self.nest.walks), {}), 0)
        following = place
        with contextlib.ExitStack() as outer_loops:
            for dim in range(self.row_dim):
                index = outer_loops.enter_context(k.loop(self.extent(dim)))
                following = self.advance(place, dim, minimum(index + 1, self.extent(dim) - 1))
                place = self.advance(place, dim, index)
            place = self.evaluate(place, OUTER)
            if self.survey.goes_in_blocks():
                self.in_blocks(place)
            else:
                self.row_by_row(place, following)

    def row_by_row(self, outer: Place, following: Place) -> None:
        """`following` is where the rows after these start."""
        k = self.k
        with k.loop(self.extent(self.row_dim)) as index:
            row = self.evaluate(self.advance(outer, self.row_dim, index), OUTER | ROW)
            coming = self.coming_rows(outer, following, index)
            type_of = self.value_type if self.nest.has_short_sums else self.target_type
            totals = self.accumulators(self.survey.reductions(LANE, 0), type_of)
            if self.nest.has_short_sums or all(x.combine is not Combine.SUM for x in totals):
                self.along_row(row, self.extent(self.lane_dim), totals, coming)
            else:
                self.in_pieces(row, totals)
            for output, total in totals.items():
                assert output.combine
                self.store(row, output, fold_lanes(total.value, output.combine))

    def coming_rows(self, outer: Place, following: Place, index: Value) -> list[Pointer]:
        """The rows that indices will soon choose, which the processor has no way to foresee."""
        chosen = self.survey.chosen_rows()
        if not (self.nest.looks_ahead and chosen):
            return []
        rows = minimum(self.k.constant(_AHEAD, int64) // self.extent(self.lane_dim) + 1, BLOCK_ROWS)
        height = self.extent(self.row_dim)
        wraps = index + rows >= height
        pairs = zip(following.offsets, outer.offsets, strict=True)
        place = following._replace(offsets=[where(wraps, *pair) for pair in pairs])
        row = minimum(where(wraps, index + rows - height, index + rows), height - 1)
        place = self.advance(place, self.row_dim, row)
        return [self.pointer(place, operand) + self.foresee(place, x) for operand, x in chosen]

    def in_pieces(self, row: Place, totals: dict[Output, Variable]) -> None:
        """Sum a long row as short ones, and only their sums in the wider type."""
        length, sums = self.extent(self.lane_dim), [x for x in totals if x.combine is Combine.SUM]
        with self.k.loop(length, step=SHORT_ROW) as first:
            pieces = self.accumulators(sums, self.value_type)
            start = self.advance(row, self.lane_dim, first)
            self.along_row(start, minimum(length - first, SHORT_ROW), totals | pieces)
            for output, piece in pieces.items():
                totals[output].value += piece.value.to(self.target_type(output))

    def along_row(
        self,
        start: Place,
        length: Value,
        totals: dict[Output, Variable],
        coming: Sequence[Pointer] = (),
    ) -> None:
        is_small = len(self.nest.nodes) <= _FEW_NODES and not self.survey.colliding
        for place in self.vectors(start, length, tail_apart=is_small):
            self.emit(place, totals)
            self.prefetch(place, 8, in_order=True)
            assert place.columns_left is not None
            for row in coming:
                (row + (length - place.columns_left)).prefetch()
        for row in coming:  # its end may be on one more line
            (row + (length - 1)).prefetch()

    def in_blocks(self, outer: Place) -> None:
        """Go down a few rows for each vector, so that a column's values stay in registers."""
        crosswise, by_column = self.survey.crosswise(), self.survey.by_column()
        k, height = self.k, self.lanes if crosswise else BLOCK_ROWS
        with k.loop(self.extent(self.row_dim), step=height) as top:
            rows = minimum(self.extent(self.row_dim) - top, height)
            corner = self.advance(outer, self.row_dim, top)
            by_row = self.row_values(corner, rows)
            for column in self.vectors(corner, self.extent(self.lane_dim)):
                column = self.evaluate(column, OUTER | LANE)
                squares = {
                    node: self.square(column, each, rows) for node, each in crosswise.items()
                }
                picks = {node: self.picks(column, node) for node in by_column}
                # So few terms can be summed in their own type.
                totals = self.accumulators(self.survey.reductions(ROW, LANE), self.value_type)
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

    def row_values(self, corner: Place, rows: Value) -> dict[int, Pointer]:
        """Compute onto the stack what all columns of a block's rows have in common."""
        tables = {
            number: self.k.array(dtypes.arithmetic(node.dtype), BLOCK_ROWS)
            for number, node in enumerate(self.nest.nodes)
            if node.inputs and self.survey.varies[number] & (ROW | LANE) == ROW
        }
        with self.k.loop(rows) as row:
            known = self.evaluate(self.advance(corner, self.row_dim, row), OUTER | ROW).known
            for number, table in tables.items():
                table[row] = known[number]
        return tables

    def picks(self, column: Place, gather: int) -> Picks:
        (offset,) = self.nest.nodes[gather].inputs
        if self.survey.row_start(offset) is None:
            return Picks(column.known[offset], column.mask)
        last_index = [column.known[each] for each in self.nest.nodes[offset].inputs[1:]]
        return Picks(ADVANCE(self.k.constant(0, int64), *last_index), column.mask)

    def pick(self, place: Place, gather: int, operand: int, picks: Picks) -> Value:
        source = self.pointer(place, operand)
        if (start := self.survey.row_start(*self.nest.nodes[gather].inputs)) is not None:
            source += place.known[start]
        pitch = self.stride(self.nest.operands[operand].walk, self.row_dim)
        # A row that an index chose is likely to be followed by others of about its length.
        pitch = pitch if self.survey.pattern(operand)[-2] else self.extent(self.lane_dim)
        self.fetch_ahead([source + picks.first + pitch * BLOCK_ROWS])
        return picks.read(source)

    def prefetch(self, place: Place, rows: int, in_order: bool = False) -> None:
        """Ask for what lies some rows on, or further along a long row that is walked `in_order`."""
        wanted = []
        for number, operand in enumerate(self.nest.operands):
            if (
                operand.leads
                and operand.kind == "memory"
                and self.survey.pattern(number)[-1] == UNIT
            ):
                ahead = self.stride(operand.walk, self.row_dim) * rows
                if in_order and (self.survey.pattern(number)[-2] or not self.survey.varies_by_row):
                    ahead = where(self.extent(self.lane_dim) > _AHEAD, _AHEAD, ahead)
                elif not self.survey.pattern(number)[-2]:
                    continue
                wanted.append(self.pointer(place, number) + ahead)
        self.fetch_ahead(wanted)

    def fetch_ahead(self, wanted: list[Pointer]) -> None:
        with self.k.when(self.k.argument("prefetches") != 0, likely=False):
            for each in wanted:
                each.prefetch()

    def square(self, corner: Place, operand: int, rows: Value) -> Pointer:
        """Transpose a square of an operand that is contiguous down the rows, onto the stack."""
        k, lanes, (_, of, walk, _) = self.k, self.lanes, self.nest.operands[operand]
        assert corner.columns_left is not None
        source, stride = self.pointer(corner, operand), self.stride(walk, self.lane_dim)
        last = corner.columns_left - 1
        down = k.first_lanes(rows, lanes)
        columns = [(source + minimum(last, at) * stride).load(lanes, down) for at in range(lanes)]
        below = source + (2 * lanes - 1)  # the next block of rows needs that square
        self.fetch_ahead([below + at * stride for at in range(lanes)])
        square = k.array(dtypes.arithmetic(of), lanes * lanes)
        for at, row in enumerate(transposed(columns)):
            square[at * lanes] = row
        return square

    def vectors(self, row: Place, extent: Value, tail_apart: bool = False) -> Iterator[Place]:
        for start, mask in self.k.vectors(extent, self.lanes, tail_apart):
            first = row._replace(mask=mask, columns_left=extent - start)
            yield self.advance(first, self.lane_dim, start)
