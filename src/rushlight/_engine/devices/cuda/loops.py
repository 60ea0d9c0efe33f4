"""Schedules for loops on a GPU: which thread takes which elements."""

from __future__ import annotations

import collections
import math
from collections.abc import Sequence

from ...core import shapes
from ...core.shapes import Ints, ceil_div
from ...kernels.body import OTHER, Body, kind_of
from ...kernels.expressions import View, load
from ...kernels.steps import Loop, Store
from . import loop_kernel
from .language import BLOCK_BITS, THREADS
from .loop_kernel import Nest, Operand
from .schedule import ALIGNMENT, Address, Schedule

_HUGE = 2**31
_COPIES = 8
"""How many like loops can share a launch."""
_BLOCKS_PER_PROCESSOR = 8
"""So many can run at once."""
_TURNS = 4
"""How many terms a thread should add up, at the least, before its team reduces."""


class _Walker:
    """A loop as the kernel takes it: its `outer` dimensions, and then its `inner` ones."""

    def __init__(self, s: Schedule, loop: Loop, outer: Ints, inner: Ints, by_columns: bool) -> None:
        """Neighbouring threads go along the last outer dimension if it is `by_columns`."""
        self.s, body = s, Body(loop)
        views = body.views
        (front, leading), (back, trailing) = (_merged(loop, views, dims) for dims in (outer, inner))
        if not inner and by_columns and not any(store.is_reduction for store in loop.stores):
            back, trailing = (), [()] * len(views)
        shape, strides = [*front, *back], [a + b for a, b in zip(leading, trailing, strict=True)]
        lane_dim = (len(front) if by_columns else len(shape)) - 1
        lanes = self._lanes(body, shape, strides, lane_dim)
        shape[lane_dim] //= lanes
        self.results, self.terms = math.prod(shape[: len(front)]), math.prod(shape[len(front) :])

        walks = list(dict.fromkeys(strides))
        operands = tuple(
            Operand(kind_of(view), view.dtype, walks.index(each))
            for view, each in zip(views, strides, strict=True)
        )
        patterns = tuple(_pattern(each, lane_dim) for each in walks)
        is_huge = max(self.results + THREADS, self.terms) >= _HUGE
        self.nest = Nest(
            patterns, operands, body.nodes, body.outputs, len(front), lane_dim, lanes, is_huge
        )
        self.named: dict[str, int | Address] = {"results": self.results, "terms": self.terms}
        self.named |= {f"operand{at}": s.address(view) for at, view in enumerate(views)}
        self.named |= {f"check{at}": s.number_check(check) for at, check in body.checks.items()}
        for dim, extent in enumerate(shape):
            factor, shift = (0, 0) if is_huge else reciprocal(extent)
            self.named |= {f"extent{dim}": extent, f"factor{dim}": factor, f"shift{dim}": shift}
            self.named |= {f"stride{walk}_{dim}": each[dim] for walk, each in enumerate(walks)}

    def _lanes(self, body: Body, shape: list[int], strides: list[Ints], dim: int) -> int:
        """As many as make an access 16 bytes wide, if all such accesses would be aligned."""
        if any(output.offset is not None for output in body.outputs):
            return 1
        reduced = {output.operand for output in body.outputs if output.combine}
        streamed = [
            (view, each)
            for at, (view, each) in enumerate(zip(body.views, strides, strict=True))
            if each[dim] == 1 and kind_of(view) == "memory" and at not in reduced
            if any(node.operand == at and not node.inputs for node in body.nodes)
            or at >= body.first_output
        ]
        lanes = 8 if all(view.dtype.itemsize <= 2 for view, _ in streamed) else 4
        is_aligned = all(
            self.s.is_aligned(view, min(lanes * view.dtype.itemsize, ALIGNMENT))
            and not any(stride % lanes for at, stride in enumerate(each) if at != dim)
            for view, each in streamed
        )
        return lanes if streamed and is_aligned and not shape[dim] % lanes else 1

    def arguments(self, number: int = 0, pitch: int = 0) -> dict[str, int | Address]:
        named = self.named | {"pitch": pitch}
        return {f"{number}.{name}": value for name, value in named.items()}


def reciprocal(divisor: int) -> tuple[int, int]:
    """A factor and a shift that divide every number below `_HUGE` exactly, within 63 bits."""
    shift = 31 + (divisor - 1).bit_length()
    return ceil_div(1 << shift, divisor), shift


def _merged(loop: Loop, views: list[View], dims: Ints) -> tuple[Ints, list[Ints]]:
    """The extents of `dims` and each view's strides there, in as few as can be but at least one."""
    shape, strides = shapes.coalesce(
        [loop.shape[dim] for dim in dims], [[view.strides[dim] for dim in dims] for view in views]
    )
    return (shape, strides) if shape else ((1,), [(0,)] * len(views))


def _pattern(strides: Ints, lane_dim: int) -> Ints:
    return tuple(
        [min(x, OTHER) if dim == lane_dim else OTHER * bool(x) for dim, x in enumerate(strides)]
    )


def _bits(count: int) -> int:
    """Those of a team that has a thread for each of `count` things, if a block has so many."""
    return min((count - 1).bit_length(), BLOCK_BITS)


def _enough_blocks(s: Schedule) -> int:
    return s.gpu.processors * _BLOCKS_PER_PROCESSOR


def schedule_elementwise(s: Schedule, loops: Sequence[Loop]) -> None:
    """Loops without reductions that do not depend on each other. Like ones share launches."""
    alike: dict[Nest, list[_Walker]] = collections.defaultdict(list)
    for loop in loops:
        walker = _Walker(s, loop, loop.order, (), by_columns=True)
        alike[walker.nest].append(walker)
    for nest, walkers in alike.items():
        walkers.sort(key=lambda walker: -walker.results)  # each gets the blocks of the largest
        kernel = loop_kernel.elementwise(_COPIES if len(walkers) > 1 else 1, nest)
        for start in range(0, len(walkers), _COPIES):
            some = walkers[start : start + _COPIES]
            blocks = min(ceil_div(some[0].results, THREADS), 4 * _enough_blocks(s))
            s.launch(kernel, (blocks, 1), *[walker.arguments() for walker in some])


def schedule_rows(s: Schedule, loops: Sequence[Loop], leads: Sequence[int]) -> None:
    """Take each row through all the loops. Each loop's `lead` first dimensions count the rows."""
    walkers = [
        _Walker(s, loop, tuple(range(lead)), tuple(range(lead, len(loop.shape))), by_columns=False)
        for loop, lead in zip(loops, leads, strict=True)
    ]
    _launch_teams(s, walkers, _row_team(s, max(walkers, key=lambda walker: walker.terms)), 0)


def _row_team(s: Schedule, walker: _Walker) -> int:
    bits = _bits(ceil_div(walker.terms, _TURNS))
    is_enough = walker.results << bits >= _enough_blocks(s) * THREADS
    return bits if is_enough else _bits(walker.terms)


def schedule_reduction(s: Schedule, loop: Loop) -> None:
    assert not loop.checks, "a thread that fails a check leaves its team"
    results = next(store.view for store in loop.stores if store.is_reduction)
    dims = [dim for dim in loop.order if loop.shape[dim] > 1]
    outer = tuple([dim for dim in dims if results.strides[dim]])
    inner = tuple([dim for dim in dims if not results.strides[dim]])
    by_columns = bool(outer) and outer[-1] == dims[-1]
    walker = _Walker(s, loop, outer, inner, by_columns)
    if by_columns:  # a warp reads along a row, unless the rows are shorter than that
        bits = max(BLOCK_BITS - _bits(walker.results), min(_bits(ceil_div(walker.terms, 8)), 3))
    else:
        bits = _row_team(s, walker)
    spacing, blocks = (BLOCK_BITS - bits) * by_columns, ceil_div(walker.results << bits, THREADS)
    parts = min(_enough_blocks(s) // blocks, (walker.terms >> bits) // (2 * _TURNS))
    if parts < 2:
        _launch_teams(s, [walker], bits, spacing)
        return

    # Too few results to keep the GPU busy: blocks share the terms, and a second loop adds up.
    count = shapes.span(results.shape, results.strides)
    first, second = [], []
    for store in loop.stores:
        if store.combine:
            rows = View.temporary(store.combine.accumulator(store.view.dtype), (parts, count))
            target = store.view._replace(shape=rows.shape, strides=(0, 1))
            second.append(Store(target, load(rows), store.combine))
            store = store._replace(view=rows._replace(shape=loop.shape, strides=results.strides))
        first.append(store)
    _launch_teams(
        s, [_Walker(s, Loop(first), outer, inner, by_columns)], bits, spacing, parts, count
    )
    schedule_reduction(s, Loop(second))


def _launch_teams(
    s: Schedule, walkers: list[_Walker], bits: int, spacing: int, parts: int = 1, pitch: int = 0
) -> None:
    arguments: dict[str, int | Address] = {"team_bits": bits, "spacing_bits": spacing}
    for number, walker in enumerate(walkers):
        arguments |= walker.arguments(number, pitch)
    kernel = loop_kernel.in_teams(1, tuple([walker.nest for walker in walkers]))
    s.launch(kernel, (ceil_div(walkers[0].results << bits, THREADS), parts), arguments)
