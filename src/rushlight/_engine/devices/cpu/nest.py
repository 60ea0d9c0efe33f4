"""A loop's specification, and what follows from it about how to go through the loop.

Vectors run along the innermost dimension, and the next one out is called the rows. Extents and
strides are arguments; only whether a stride is 0, 1 or neither is part of the code.
"""

from __future__ import annotations

from typing import NamedTuple

from ...core.dtypes import dtype
from ...kernels.body import OTHER, UNIT, Kind, Node, Output
from ...kernels.expressions import ADVANCE

BLOCK_ROWS = 16
NARROW_ROW = 8
SHORT_ROW = 1024
"""Up to here, each lane's share of a row is so few terms that it is summed in their own type."""
_MOST_COLUMN_LOADS = 6
"""More loads than this that are the same in every row are worth keeping in registers."""

# What a value varies with.
OUTER, ROW, LANE = 1, 2, 4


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
    looks_ahead: bool = False
    """Whether indices choose from more memory than the cache holds."""


class Survey:
    """What each node of a nest `varies` with, and which nodes and outputs need special code."""

    def __init__(self, nest: Nest) -> None:
        self.nest = nest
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
            if self.varies[each.offset] & LANE or not self.operand_varies(each.operand) & LANE
        ]

    def pattern(self, operand: int) -> tuple[int, ...]:
        return self.nest.walks[self.nest.operands[operand].walk]

    def operand_varies(self, operand: int) -> int:
        *outer, row, lane = self.pattern(operand)
        return OUTER * any(outer) | ROW * bool(row) | LANE * bool(lane)

    def reductions(self, along: int, kept: int) -> list[Output]:
        """Those whose results are the same `along` one direction, and differ along `kept`."""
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
        return {self.varies[each] & (ROW | LANE) for each in parts} - {0} == {LANE}

    def row_start(self, offset: int) -> int | None:
        """The part of an offset that earlier indices give, if all lanes share it."""
        node = self.nest.nodes[offset]
        is_shared = node.rule == ADVANCE and not self.varies[node.inputs[0]] & LANE
        return node.inputs[0] if is_shared else None

    def chosen_rows(self) -> list[tuple[int, int]]:
        """The operand and offset of each gather or scatter of whole rows by plain indices."""
        nodes, indirect = self.nest.nodes, set[int]()
        for number, node in enumerate(nodes):
            if node.inputs and (node.operand is not None or indirect.intersection(node.inputs)):
                indirect.add(number)
        uses = [(x.operand, x.inputs[0]) for x in nodes if x.operand is not None and x.inputs]
        uses += [(x.operand, x.offset) for x in self.nest.outputs if x.offset is not None]
        return [
            (operand, offset)
            for operand, offset in uses
            if self.varies[offset] & (ROW | LANE) == ROW and offset not in indirect
            if self.pattern(operand)[-1] == UNIT
        ]

    def loads(self) -> dict[int, int]:
        """The operand of each node that reads one without an index."""
        nodes = enumerate(self.nest.nodes)
        return {at: x.operand for at, x in nodes if x.operand is not None and not x.inputs}

    def crosswise(self) -> dict[int, int]:
        """The loads of memory that is contiguous down the rows."""
        return {
            node: operand
            for node, operand in self.loads().items()
            if self.pattern(operand)[-2:] == (UNIT, OTHER)
            and self.nest.operands[operand].kind == "memory"
        }

    def by_column(self) -> dict[int, int]:
        """The operand of each gather that `picks_columns`."""
        return {
            number: node.operand
            for number, node in enumerate(self.nest.nodes)
            if node.operand is not None and node.inputs and not self.pattern(node.operand)[-1]
            if self.varies[number] & ROW and self.picks_columns(node.inputs[0])
        }

    def goes_in_blocks(self) -> bool:
        """Whether to go down a few rows for each vector, and not along one row after another."""
        # Where rows may scatter to one element, the last write must come last.
        in_order = any(not self.operand_varies(each.operand) & ROW for each in self.colliding)
        if in_order or self.reductions(LANE, 0):
            return False
        if self.crosswise() or self.by_column() or self.reductions(ROW, LANE):
            return True
        return sum(self.varies[x] & (ROW | LANE) == LANE for x in self.loads()) > _MOST_COLUMN_LOADS
