"""The GPU's kernel for loops.

A loop's *outer* dimensions tell its results apart, and the *inner* ones are reduced. Without
inner ones, each thread takes a few neighbouring elements. Otherwise a *team* of threads shares an
outer index, and one launch may take it through several loops, as a norm or a softmax needs.
"""

from __future__ import annotations

from typing import NamedTuple

from ...core import dtypes
from ...core.dtypes import dtype, int64
from ...kernels.body import OTHER, UNIT, Kind, Node, Output
from ...kernels.memory import Pointer, Variable
from ...kernels.steps import Combine
from ...kernels.values import Value, maximum, minimum
from .language import BLOCK_BITS, THREADS, WARP_BITS, GpuKernel
from .ptx import gpu_kernel

# What a value varies with.
_OUTER, _INNER, _LANE = 1, 2, 4


class Operand(NamedTuple):
    """A source or a target. Operands with equal strides share a `walk`."""

    kind: Kind
    dtype: dtype
    walk: int


class Nest(NamedTuple):
    """All that a loop's code depends on. A walk has ZERO, UNIT or OTHER for each dimension."""

    walks: tuple[tuple[int, ...], ...]
    operands: tuple[Operand, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[Output, ...]
    outer: int
    lane_dim: int
    lanes: int
    """How many neighbours along `lane_dim` a thread takes. Unit strides there are aligned."""
    is_huge: bool
    """Whether indices pass 2 ** 31, so that multiplying cannot stand in for dividing them."""


class _Place(NamedTuple):
    """Where the code being written stands: each walk's offset, and each known node's lanes."""

    offsets: list[Value]
    known: dict[int, list[Value]]


@gpu_kernel
def elementwise(k: GpuKernel, nest: Nest) -> None:
    writer = _Writer(k, nest, "0")
    first, step = k.block(0) * THREADS + k.thread, k.blocks(0) * THREADS
    # An idle thread reads nothing: a busy one may be changing it, and constants can cost much.
    with k.when(first < writer.argument("results")):
        start = writer.evaluate(writer.origin(), 0)
        with k.loop(writer.argument("results"), first, step) as index:
            writer.emit(writer.advance(start, range(nest.outer), index), {})


@gpu_kernel
def in_teams(k: GpuKernel, nests: tuple[Nest, ...]) -> None:
    team = _Team(k)
    for number, nest in enumerate(nests):
        if number:
            k.barrier()
        writer = _Writer(k, nest, str(number))
        is_busy, totals = team.index < writer.argument("results"), writer.accumulators()
        outer = writer.advance(writer.origin(), range(nest.outer), team.index)
        with k.when(is_busy):
            row = writer.evaluate(outer._replace(known={}), _OUTER)
            # Where there are few results, the blocks along the grid's second dimension share them.
            first, step = k.block(1) * team.size + team.member, k.blocks(1) * team.size
            with k.loop(writer.argument("terms"), first, step) as index:
                inner = range(nest.outer, len(nest.walks[0]))
                writer.emit(writer.advance(row, inner, index), totals)
        for output, lanes in totals.items():
            assert output.combine
            for lane, total in enumerate(lanes):
                team.reduce(total, output.combine)
                with k.when(is_busy & (team.member == 0)):
                    target = writer.pointer(outer, output.operand, lane)
                    target[k.block(1) * writer.argument("pitch")] = total.value


class _Team:
    """2 ** `bits` threads of a block, 2 ** `spacing` apart: neighbours, or spread evenly."""

    def __init__(self, k: GpuKernel) -> None:
        self.k, (self.bits, self.spacing) = k, k.arguments("team_bits", "spacing_bits")
        self.one = one = k.constant(1, int64)
        self.size = one << self.bits
        self.member = (k.thread >> self.spacing) & (self.size - 1)
        seat = (k.thread >> (self.spacing + self.bits)) + (k.thread & ((one << self.spacing) - 1))
        self.index = (k.block(0) << (BLOCK_BITS - self.bits)) + seat

    def reduce(self, total: Variable, combine: Combine) -> None:
        """Bring the team's total to its first member: within warps, and then across them."""
        k, one, reach = self.k, self.one, self.spacing + self.bits
        with k.loop(minimum(reach, WARP_BITS), self.spacing) as bit:
            total.value = combine(total.value, k.exchanged(total.value, one << bit))
        gap = maximum(self.spacing, WARP_BITS)
        with k.when(reach > gap):
            shared = k.shared(total.value.dtype)
            shared[k.thread] = total.value
            k.barrier()
            others = k.thread + (one << reach), k.thread + (one << gap), one << gap
            with k.when(self.member == 0), k.loop(*others) as other:
                total.value = combine(total.value, shared[other])
            k.barrier()


class _Writer:
    def __init__(self, k: GpuKernel, nest: Nest, prefix: str) -> None:
        self.k, self.nest, self.prefix = k, nest, prefix
        self.varies: list[int] = []
        for node in nest.nodes:
            varies = 0 if node.operand is None else self.operand_varies(node.operand)
            for each in node.inputs:
                varies |= self.varies[each]
            self.varies.append(varies)

    def argument(self, name: str) -> Value:
        return self.k.argument(f"{self.prefix}.{name}")

    def pattern(self, operand: int) -> tuple[int, ...]:
        return self.nest.walks[self.nest.operands[operand].walk]

    def operand_varies(self, operand: int) -> int:
        pattern, outer = self.pattern(operand), self.nest.outer
        varies = _OUTER * any(pattern[:outer]) | _INNER * any(pattern[outer:])
        return varies | _LANE * bool(pattern[self.nest.lane_dim])

    def is_wide(self, operand: int) -> bool:
        return self.nest.lanes > 1 and self.pattern(operand)[self.nest.lane_dim] == UNIT

    # ---- Addresses

    def origin(self) -> _Place:
        return _Place([self.k.constant(0, int64)] * len(self.nest.walks), {})

    def stride(self, walk: int, dim: int) -> Value | int:
        known = self.nest.walks[walk][dim]
        return self.argument(f"stride{walk}_{dim}") if known == OTHER else known

    def advance(self, place: _Place, dims: range, flat: Value) -> _Place:
        """Go to an index that counts through `dims` in row-major order."""
        offsets = place.offsets
        for dim in reversed(dims):
            index = flat
            if dim != dims[0]:
                extent = self.argument(f"extent{dim}")
                if self.nest.is_huge:
                    flat = flat // extent
                else:
                    flat = (flat * self.argument(f"factor{dim}")) >> self.argument(f"shift{dim}")
                index -= flat * extent
            if dim == self.nest.lane_dim:
                index *= self.nest.lanes
            offsets = [
                offset + index * self.stride(walk, dim) if self.nest.walks[walk][dim] else offset
                for walk, offset in enumerate(offsets)
            ]
        return _Place(offsets, dict(place.known))

    def offset(self, place: _Place, operand: int, lane: int) -> Value:
        walk = self.nest.operands[operand].walk
        offset = place.offsets[walk]
        return offset + self.stride(walk, self.nest.lane_dim) * lane if lane else offset

    def pointer(self, place: _Place, operand: int, lane: int = 0) -> Pointer:
        start = self.k.pointer(f"{self.prefix}.operand{operand}", self.nest.operands[operand].dtype)
        return start + self.offset(place, operand, lane)

    # ---- Values

    def evaluate(self, place: _Place, bound: int) -> _Place:
        """Compute every node that varies only with the dimensions already entered."""
        for number, node in enumerate(self.nest.nodes):
            if number in place.known or self.varies[number] & ~(bound | _LANE):
                continue
            lanes = self.nest.lanes if self.varies[number] & _LANE else 1
            if node.operand is not None and not node.inputs and self.is_streamed(node.operand):
                values = self.pointer(place, node.operand).load_aligned(lanes)
            else:
                values = [self.compute(place, number, lane) for lane in range(lanes)]
            place.known[number] = values * (self.nest.lanes // lanes)
        return place

    def is_streamed(self, operand: int) -> bool:
        return self.nest.operands[operand].kind == "memory" and self.is_wide(operand)

    def compute(self, place: _Place, number: int, lane: int) -> Value:
        k, node = self.k, self.nest.nodes[number]
        inputs = [place.known[each][lane] for each in node.inputs]
        if node.rule:
            return node.rule(*inputs).to(node.dtype)
        if node.operand is None:
            index, low, high = inputs
            with k.when(~(index - low).below(high - low), likely=False):
                k.fail(self.argument(f"check{number}"), index)
            return index
        kind, of, _ = self.nest.operands[node.operand]
        name = f"{self.prefix}.operand{node.operand}"
        if kind == "number":
            return k.relocated(name, dtypes.float64 if of.is_floating_point else int64).to(of)
        if kind == "position":
            return k.relocated(name) + self.offset(place, node.operand, lane)
        return self.pointer(place, node.operand, lane)[inputs[0] if inputs else 0]

    def accumulators(self) -> dict[Output, list[Variable]]:
        """For each reduction, one for each result that a thread works on."""
        nest, totals = self.nest, {}
        lanes = nest.lanes if nest.lane_dim < nest.outer else 1
        for output in nest.outputs:
            if output.combine and output.offset is None:
                of = output.combine.accumulator(nest.operands[output.operand].dtype)
                start = output.combine.identity(of)
                totals[output] = [self.k.variable(start, of) for _ in range(lanes)]
        return totals

    def emit(self, place: _Place, totals: dict[Output, list[Variable]]) -> None:
        """The innermost body: all loads come before any store, so a loop may work in place."""
        known = self.evaluate(place, _OUTER | _INNER).known
        for output in self.nest.outputs:
            values = known[output.value]
            if output.combine is None and output.offset is None and self.is_wide(output.operand):
                self.pointer(place, output.operand).store_aligned(values)
                continue
            for lane, value in enumerate(values):
                if output in totals:
                    assert output.combine
                    total = totals[output][lane % len(totals[output])]
                    total.value = output.combine(total.value, value.to(total.value.dtype))
                    continue
                target = self.pointer(place, output.operand, lane)
                if output.offset is not None:
                    target += known[output.offset][lane]
                if output.combine:
                    self.k.combine_atomically(target, output.combine, value)
                else:
                    target.store(value)
