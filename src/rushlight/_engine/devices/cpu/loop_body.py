"""The code of a loop's body at one place: its addresses, values, checks and stores."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ...core import dtypes
from ...core.dtypes import dtype, int64
from ...kernels.body import OTHER, Output
from ...kernels.expressions import MULTIPLY
from ...kernels.language import Kernel
from ...kernels.memory import Pointer, Variable
from ...kernels.steps import Combine
from ...kernels.values import Value, fma, fold_lanes, where
from .nest import LANE, NARROW_ROW, OUTER, ROW, Nest, Survey


class Place(NamedTuple):
    """Where the code being written stands: each walk's offset, and the nodes known so far."""

    offsets: list[Value]
    known: dict[int, Value]
    mask: Value | None = None
    columns_left: Value | None = None
    """How much of the row lies from this vector on."""


class BodyWriter:
    def __init__(self, k: Kernel, nest: Nest) -> None:
        self.k, self.nest, self.survey = k, nest, Survey(nest)
        self.row_dim, self.lane_dim = len(nest.walks[0]) - 2, len(nest.walks[0]) - 1
        self.lanes = k.target.lanes(dtypes.float32)
        if nest.is_narrow:
            self.lanes = min(self.lanes, NARROW_ROW)
        is_bare = not any(
            node.inputs and (not node.rule or node.rule.cost > 1) for node in nest.nodes
        )
        if is_bare and self.survey.reductions(LANE, 0) and not nest.has_short_sums:
            self.lanes *= 2  # two chains of dependent operations keep the processor busy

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

    def advance(self, place: Place, dim: int, index: Value) -> Place:
        offsets = [
            offset + index * self.stride(walk, dim) if self.nest.walks[walk][dim] else offset
            for walk, offset in enumerate(place.offsets)
        ]
        return Place(offsets, dict(place.known), place.mask, place.columns_left)

    def pointer(self, place: Place, operand: int) -> Pointer:
        _, of, walk, _ = self.nest.operands[operand]
        return self.k.pointer(f"operand{operand}", of) + place.offsets[walk]

    def lane_offsets(self, operand: int) -> Value:
        stride = self.stride(self.nest.operands[operand].walk, self.lane_dim)
        return self.k.lane_numbers(self.lanes) * stride

    def load(self, place: Place, operand: int, source: Pointer) -> Value:
        along_lanes = self.survey.pattern(operand)[-1]
        if along_lanes == OTHER:
            return source.gather(self.lane_offsets(operand), place.mask)
        return source.load(self.lanes, place.mask) if along_lanes else source.load()

    # ---- Values

    def evaluate(self, place: Place, bound: int) -> Place:
        """Compute every node that varies only with the loops already entered."""
        for number, node in enumerate(self.nest.nodes):
            if number not in place.known and not self.survey.varies[number] & ~bound:
                inputs = [place.known[each] for each in node.inputs]
                if node.rule:
                    place.known[number] = node.rule(*inputs).to(node.dtype)
                elif node.operand is None:
                    place.known[number] = self.checked(place, number, *inputs)
                else:
                    place.known[number] = self.read(place, node.operand, *inputs)
        return place

    def foresee(self, place: Place, number: int) -> Value:
        """A node's value without its checks, so it is only good for an address to prefetch."""
        if number in place.known:
            return place.known[number]
        node = self.nest.nodes[number]
        if node.operand is not None:
            return self.read(place, node.operand)
        inputs = [self.foresee(place, each) for each in node.inputs]
        return node.rule(*inputs).to(node.dtype) if node.rule else inputs[0]

    def read(self, place: Place, operand: int, offset: Value | None = None) -> Value:
        kind, of, walk, _ = self.nest.operands[operand]
        if kind == "number":
            passed_as = dtypes.float64 if of.is_floating_point else int64
            return self.k.argument(f"operand{operand}", passed_as).to(of)
        if kind == "position":
            first = self.k.argument(f"operand{operand}") + place.offsets[walk]
            return first + self.lane_offsets(operand) if self.survey.pattern(operand)[-1] else first
        source = self.pointer(place, operand)
        if offset is not None and offset.lanes > 1:
            return source.gather(offset + self.lane_offsets(operand), place.mask)
        return self.load(place, operand, source if offset is None else source + offset)

    def checked(self, place: Place, number: int, index: Value, low: Value, high: Value) -> Value:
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

    def emit(self, place: Place, totals: dict[Output, Variable]) -> None:
        """The innermost body: all loads come before any store, so a loop may work in place."""
        known = self.evaluate(place, OUTER | ROW | LANE).known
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
            lanes_are_summed = not self.survey.operand_varies(output.operand) & LANE
            if lanes_are_summed and place.mask is not None:
                total = where(place.mask, total, running)
            totals[output].value = total

    def store(self, place: Place, output: Output, value: Value) -> None:
        operand, target = output.operand, self.pointer(place, output.operand)
        if output.offset is not None:
            if output in self.survey.colliding:
                offsets = place.known[output.offset] + self.lane_offsets(operand)
                self.scatter_in_turn(place, target, offsets, value, output.combine)
                return
            target += place.known[output.offset]
        if output.combine and output not in self.nest.final:
            running = self.load(place, operand, target)
            value = output.combine(running, value.to(running.dtype))
        along_lanes = self.survey.pattern(operand)[-1]
        if along_lanes == OTHER:
            target.scatter(self.lane_offsets(operand), value, place.mask)
        elif along_lanes:
            target.store(value.spread(self.lanes), place.mask)
        else:
            target.store(value)

    def scatter_in_turn(
        self, place: Place, target: Pointer, offsets: Value, value: Value, combine: Combine | None
    ) -> None:
        assert place.columns_left is not None
        for lane in range(self.lanes):
            with self.k.when(place.columns_left > lane, likely=True):
                element, new = target + offsets.lane(lane), value.spread(self.lanes).lane(lane)
                element.store(combine(element.load(), new) if combine else new)
