"""Schedules for loops: which way to walk memory, and how to share the work among threads."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ...core import shapes
from ...core.dtypes import dtype
from ...core.shapes import Ints, ceil_div, round_up
from ...kernels.body import OTHER, UNIT, Body, Node, Output, kind_of
from ...kernels.expressions import IDENTITY, Number, Sliding, View
from ...kernels.steps import Combine, Loop, Step
from . import caches, loop_kernel, runs
from .ctrl_c import LONG_WORK
from .nest import BLOCK_ROWS, NARROW_ROW, SHORT_ROW, Nest, Operand
from .schedule import Affine, Amount, Block, Schedule

_CHUNK_WORK = 1 << 17
"""Bytes moved, or the equivalent in arithmetic, that make a chunk worth a thread's while."""
_CHUNKS_PER_THREAD = 8
_LEAST_RUN = 4096
"""How many neighbours a chunk should get of each row, for the processor to fetch them ahead."""
_MOST_ACCUMULATORS = 4096
"""How many results of a reduction a chunk aims to keep, so that they stay in cache."""


class _Walker:
    """A loop with its dimensions sorted and merged, ready to be called on any block of them."""

    def __init__(self, s: Schedule, loop: Loop, chunks: int) -> None:
        self.s, body = s, Body(loop)
        self.views, self.first_output = body.views, body.first_output
        self.shape, self.strides = _arrange(loop, self.views)
        self.walks = list(dict.fromkeys(self.strides))
        self.addresses = [s.address(view) for view in self.views]

        leading = {view.base: view for view in sorted(self.views, key=lambda x: x.offset)}
        operands = [
            Operand(
                kind_of(view), view.dtype, self.walks.index(strides), leading[view.base] is view
            )
            for view, strides in zip(self.views, self.strides, strict=True)
        ]
        self.checks = {f"check{at}": s.number_check(check) for at, check in body.checks.items()}
        patterns, final = tuple(map(_pattern, self.walks)), []
        for output in body.outputs:
            if output.combine and output.offset is None:
                if self._fits_registers(at := output.operand, patterns, chunks):
                    final.append(output)
                else:
                    accumulator = output.combine.accumulator(operands[at].dtype)
                    operands[at] = operands[at]._replace(dtype=accumulator)
        written = zip(loop.stores, self.strides[self.first_output :], strict=True)
        sums_rows = any(x.combine is Combine.SUM and not strides[-1] for x, strides in written)
        has_short_sums = sums_rows and self.shape[-2] > 1 and self.shape[-1] <= SHORT_ROW
        tables = [view for view in self.views if view.reach]
        has_narrow_rows = (
            self.strides[-1][-1] == 1 and self.shape[-1] <= NARROW_ROW < self.shape[-2]
        )
        is_narrow = bool(tables) and has_narrow_rows
        looks_ahead = any(view.nbytes > 2 * caches.private_bytes() for view in tables)
        choices = has_short_sums, tuple(final), is_narrow, looks_ahead
        self.nest = Nest(patterns, tuple(operands), body.nodes, body.outputs, *choices)

    def _fits_registers(self, operand: int, patterns: Sequence[Ints], chunks: int) -> bool:
        """Whether the kernel meets all terms of each result in one go, and can store it at once."""
        shape, strides, rank = self.shape, self.strides[operand], len(self.shape)
        reduced = [dim for dim in range(rank) if shape[dim] > 1 and not strides[dim]]
        if reduced == [rank - 1]:
            return chunks == 1 or max(shape[:-1]) >= 2 * chunks
        transposes = any(each[-2:] == (UNIT, OTHER) for each in patterns)
        return reduced == [rank - 2] and shape[-2] <= BLOCK_ROWS and not transposes

    def moved(self, operand: int, dim: int, block: Block) -> Affine:
        return self.addresses[operand] + block.start * self.strides[operand][dim]

    def call(self, dim: int, block: Block, accumulators: dict[int, Affine]) -> None:
        extents: list[Amount] = list(self.shape)
        extents[dim] = block.size
        addresses = [
            accumulators[at] if at in accumulators else self.moved(at, dim, block)
            for at in range(len(self.views))
        ]
        _call(self.s, self.nest, extents, self.walks, addresses, **self.checks)

    def step(self, dim: int, chunks: int) -> int:
        """Blocks along the last two dimensions keep whole cache lines and whole squares."""
        multiple = {1: 64, 2: 16}.get(len(self.shape) - dim, 1)
        if multiple == 64 and self.shape[-2] > 1:
            threads = self.s.threads
            chunks = min(chunks, threads * ceil_div(self.shape[dim], threads * _LEAST_RUN))
        if multiple == 16 and self.shape[dim] < 16 * chunks:
            multiple = 1
        return round_up(ceil_div(self.shape[dim], chunks), multiple)

    def widest(self, dims: Sequence[int], chunks: int) -> int:
        """The outermost of `dims` that makes enough chunks, or else the one that makes most."""
        enough = min(chunks, self.s.threads * _CHUNKS_PER_THREAD // 2)
        return max(
            dims, key=lambda dim: min(enough, ceil_div(self.shape[dim], self.step(dim, chunks)))
        )


def count_chunks(s: Schedule, step: Step) -> int:
    work = shared = step.work
    if isinstance(step, Loop):  # cheap loops over one tensor must agree on who has which part
        shared = 8 * math.prod(step.shape) + 2 * step.flops
    chunks = min(shared // _CHUNK_WORK, s.threads)
    if chunks > 1:  # more only balance the load, and taking another's small one moves its data
        chunks = max(chunks, min(work // (4 * _CHUNK_WORK), s.threads * _CHUNKS_PER_THREAD))
    chunks = max(chunks, work // LONG_WORK)  # Ctrl-C waits for a chunk
    return chunks // s.threads * s.threads if chunks > s.threads else max(chunks, 1)


def _fills_long_run(loop: Loop) -> bool:
    """Whether it only sets a dense block, too large for the cache, to one number."""
    (store, *others), (source, *conversions) = loop.stores, loop.nodes
    return (
        store.is_plain
        and not others
        and bool(source.view and isinstance(source.view.source, Number))
        and [node.rule for node in conversions] in ([], [IDENTITY])
        and shapes.is_dense(store.view.shape, store.view.strides)
        and loop.traffic > 2 * caches.private_bytes()
    )


def schedule_loop(s: Schedule, loop: Loop) -> None:
    chunks = count_chunks(s, loop)
    if _fills_long_run(loop):
        (number,), (target,) = loop.reads, loop.writes
        routine, count = runs.fill_run(number.dtype, target.dtype), math.prod(loop.shape)
        with s.parallel((count, round_up(ceil_div(count, chunks), 64))) as (block,):
            start = s.address(target) + block.start
            s.call(routine, target=start, count=block.size, number=s.address(number))
        return
    walker = _Walker(s, loop, chunks)
    reductions = [
        x
        for x in walker.nest.outputs
        if x.combine and x.offset is None and x not in walker.nest.final
    ]
    if reductions:
        _schedule_reduction(walker, reductions, chunks)
        return
    written = walker.strides[walker.first_output :]
    free = [dim for dim in range(len(walker.shape)) if all(each[dim] for each in written)]
    dim, chunks = (walker.widest(free, chunks), chunks) if free else (0, 1)
    with s.parallel((walker.shape[dim], walker.step(dim, chunks))) as (block,):
        walker.call(dim, block, {})


def _schedule_reduction(walker: _Walker, outputs: list[Output], chunks: int) -> None:
    """Split the results among chunks if there are enough of them, and the terms otherwise."""
    s, shape, strides = walker.s, walker.shape, walker.strides[outputs[0].operand]
    results = shapes.span(shape, strides)
    major = max(range(len(shape)), key=lambda dim: (shape[dim] > 1) * strides[dim])
    reduced = [dim for dim in range(len(shape)) if shape[dim] > 1 and not strides[dim]]
    outermost_is_kept = results > 1 and major < min(reduced, default=len(shape))

    def reduce(dim: int, block: Block, count: Amount, partials: dict[int, Affine]) -> None:
        for output in outputs:
            assert output.combine
            of = walker.nest.operands[output.operand].dtype
            s.call(runs.fill(output.combine, of), target=partials[output.operand], count=count)
        walker.call(dim, block, partials)

    def finish(output: Output, source: Affine, target: Affine, count: Amount, parts: int) -> None:
        types = walker.nest.operands[output.operand].dtype, walker.views[output.operand].dtype
        assert output.combine
        routine = runs.merge(output.combine, *types)
        s.call(routine, source=source, target=target, count=count, parts=parts, pitch=pitch)

    def scratch(count: int) -> dict[int, Affine]:
        return {x.operand: s.scratch(walker.nest.operands[x.operand].dtype, count) for x in outputs}

    pitch = round_up(results, 16)
    if results > _MOST_ACCUMULATORS or (outermost_is_kept and shape[major] >= 2 * chunks):
        step = walker.step(major, max(chunks, results // _MOST_ACCUMULATORS))
        with s.parallel((shape[major], step), worthwhile=chunks > 1) as (block,):
            partials, count = scratch(step * strides[major]), block.size * strides[major]
            reduce(major, block, count, partials)
            for each in outputs:
                finish(
                    each, partials[each.operand], walker.moved(each.operand, major, block), count, 1
                )
        return
    dim, chunks = (walker.widest(reduced, chunks), chunks) if reduced else (0, 1)
    step = walker.step(dim, chunks)
    parts = ceil_div(shape[dim], step)
    partials = scratch(parts * pitch)
    with s.parallel((shape[dim], step)) as (block,):
        reduce(dim, block, results, {at: x + block.number * pitch for at, x in partials.items()})
    for each in outputs:
        finish(each, partials[each.operand], walker.addresses[each.operand], results, parts)


def copy_block(
    s: Schedule,
    of: dtype,
    extents: Sequence[Amount],
    source: tuple[Affine, Ints],
    target: tuple[Affine, Ints],
) -> None:
    """Copy a block on the current thread. `source` and `target` are an address and strides."""
    lanes = min(range(len(extents)), key=lambda dim: (target[1][dim], -dim))
    order = sorted(range(len(extents)), key=lambda dim: (dim == lanes, -source[1][dim]))
    extents = [extents[dim] for dim in order]
    walks = [tuple([strides[dim] for dim in order]) for _, strides in (source, target)]
    operands = Operand("memory", of, 0, leads=True), Operand("memory", of, 1)
    nest = Nest(tuple(map(_pattern, walks)), operands, (Node(of, (), 0),), (Output(1, 0),))
    _call(s, nest, extents, walks, [source[0], target[0]])


def _call(
    s: Schedule,
    nest: Nest,
    extents: Sequence[Amount],
    walks: Sequence[Ints],
    addresses: Sequence[Amount],
    **arguments: Amount,
) -> None:
    arguments.update({f"extent{dim}": extent for dim, extent in enumerate(extents)})
    arguments.update({f"operand{at}": address for at, address in enumerate(addresses)})
    for walk, strides in enumerate(walks):
        arguments.update({f"stride{walk}_{dim}": stride for dim, stride in enumerate(strides)})
    s.call(loop_kernel.loop(nest), prefetches=int(_needs_fetching(s.step, extents)), **arguments)


def _needs_fetching(step: Step, extents: Sequence[Amount]) -> bool:
    """What fits in cache is likely to be there, and the processor foresees a single long run.

    Neither holds for one tile of something larger.
    """
    if any(isinstance(view.source, Sliding) for view in step.views):
        return True
    return step.traffic > 2 * caches.private_bytes() and list(extents[:-1]) != [1]


def _arrange(loop: Loop, views: list[View]) -> tuple[Ints, list[Ints]]:
    """The extents and each view's strides, outermost first, in at least two dimensions."""
    order = loop.order
    distinct = list({view.strides: None for view in views})
    shape, merged = shapes.coalesce(
        [loop.shape[dim] for dim in order], [[each[dim] for dim in order] for each in distinct]
    )
    if not shape:  # a single element is a run of one, so it shares the code of longer runs
        return (1, 1), [(0, int(not isinstance(view.source, Number))) for view in views]
    dims = list(range(len(shape)))
    crosswise = [each.index(1) for each in merged if each[-1] > 1 and 1 in each]
    if crosswise and all(store.is_plain for store in loop.stores):
        dims.insert(-1, dims.pop(crosswise[0]))  # make it the rows, to transpose in registers
    for target in (store.view for store in loop.stores if store.offset and len(shape) > 1):
        *_, row, lane = merged[distinct.index(target.strides)]
        if not row and 0 < target.reach < lane and shape[-2] >= BLOCK_ROWS:
            dims[-2:] = dims[-1], dims[-2]  # stay in the run of memory that the indices cover
    padding = max(0, 2 - len(shape))
    arranged = {
        old: (0,) * padding + tuple([new[dim] for dim in dims])
        for old, new in zip(distinct, merged, strict=True)
    }
    return (1,) * padding + tuple([shape[dim] for dim in dims]), [
        arranged[x.strides] for x in views
    ]


def _pattern(strides: Ints) -> Ints:
    pattern = [min(stride, OTHER) for stride in strides]
    # A unit stride further out matters only where the kernel transposes.
    first_special = len(strides) - (2 if pattern[-1] == OTHER else 1)
    return tuple(
        [OTHER if x == UNIT and dim < first_special else x for dim, x in enumerate(pattern)]
    )
