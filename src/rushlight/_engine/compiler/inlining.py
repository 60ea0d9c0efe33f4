"""Computes elementwise values where they are used, instead of storing and loading them.

A value with one user moves into it. A cheap value is recomputed by all its users, which is how a
backward pass comes to rebuild activations from what it has to read anyway.
"""

from __future__ import annotations

import collections
import functools
import math
from typing import TypeVar

from ..core import shapes
from ..kernels.expressions import Buffer, Expr, View, rewrite, with_views
from ..kernels.steps import Loop, Step
from ..kernels.templates import Contraction
from .dead_code import covers_buffer
from .indexing import gathered

S = TypeVar("S", bound=Step)

MOST_NODES = 160
MOST_READS = 40
_CHEAP = 8


class _Definition:
    """A loop that fills a dense block of a buffer with one elementwise value."""

    def __init__(self, loop: Loop, uses: int) -> None:
        self.loop, self.target, self.uses = loop, loop.writes[0], uses
        self.size = math.prod(loop.shape)
        self.stored_reads = [view for view in loop.reads if isinstance(view.source, Buffer)]
        moved = sum(view.traffic for view in self.stored_reads)
        self.is_cheap = loop.cost <= _CHEAP and moved <= 1.3 * self.target.traffic
        inner = next((dim for dim in reversed(loop.order) if loop.shape[dim] > 1), None)
        self.transposes = inner is not None and any(x.strides[inner] > 1 for x in self.stored_reads)
        self.has_fed_template = False

    def pays_off(self, view: View, user: Loop) -> bool:
        """Whether `user` is better off computing the value than loading it through `view`."""
        loop = self.loop
        if (
            len(loop.nodes) + len(user.nodes) > MOST_NODES
            or len(loop.reads) + len(user.reads) > MOST_READS
        ):
            return False
        if self.size == 1:  # computed once per call, before any loop
            return self.uses == 1 or not self.stored_reads or loop.cost <= _CHEAP
        if not self.stored_reads and loop.cost <= _CHEAP:
            return True
        if (
            math.prod(user.shape) > self.size
            or sum(x.source is view.source for x in user.reads) > 1
        ):
            return False
        if self.transposes:
            return self.uses == 1 and all(store.is_plain for store in user.stores)
        return self.uses == 1 or self.is_cheap

    def in_place_of(self, view: View, node: Expr) -> Expr:
        """The value for a node that reads it through `view`; any other node as it is."""
        if node.view != view:
            return node
        if not node.operands:
            return self.seen_through(view) or node
        return (self.uses == 1 and gathered(node, self.seen_through)) or node

    def seen_through(self, view: View) -> Expr | None:
        """The value as an expression over `view`'s index, if strides can express that."""
        target, reads = self.target, self.loop.reads
        if view.same_elements(target):
            return self.loop.roots[0]
        start, misaligned = divmod(view.offset - target.offset, target.dtype.itemsize)
        if view.dtype is not target.dtype or view.reach or misaligned:
            return None
        strides = [each.strides for each in reads]
        found = shapes.translate(
            target.shape, target.strides, strides, start, view.shape, view.strides
        )
        if found is None:
            return None
        moved = {
            old: old._replace(
                offset=old.offset + by * old.dtype.itemsize, shape=view.shape, strides=new
            )
            for old, (by, new) in zip(reads, found, strict=True)
        }
        return with_views(self.loop.roots, moved.__getitem__)[0]


def inline(steps: list[Step]) -> list[Step]:
    uses = _count_uses(steps)
    definitions: dict[object, _Definition] = {}
    dependents: dict[Buffer, list[_Definition]] = collections.defaultdict(list)
    result: list[Step] = []
    for at, step in enumerate(steps):
        if isinstance(step, Loop):
            step = _inline_into(step, definitions)
        elif isinstance(step, Contraction):
            step = _recompute_for(step, definitions, result)
        result.append(step)
        for buffer in step.buffers_written:
            definitions.pop(buffer, None)
            for stale in dependents.pop(buffer, ()):
                if definitions.get(stale.target.source) is stale:
                    del definitions[stale.target.source]
        if isinstance(step, Loop) and _defines_value(step):
            definitions[step.writes[0].source] = definition = _Definition(step, uses[at])
            for buffer in step.buffers_read:
                dependents[buffer].append(definition)
    return result


def _defines_value(loop: Loop) -> bool:
    store, *others = loop.stores
    return (
        store.is_plain
        and not (others or loop.checks)
        and store.view.source not in loop.buffers_read
        and shapes.is_dense(store.view.shape, store.view.strides)
    )


def _count_uses(steps: list[Step]) -> collections.Counter[int]:
    """For each step, how many later steps read what it wrote. The caller counts as one."""
    uses: collections.Counter[int] = collections.Counter()
    writers: dict[Buffer, list[int]] = collections.defaultdict(list)
    for at, step in enumerate(steps):
        for buffer in step.buffers_read:
            uses.update(writers[buffer][-1:])
        for view in step.writes:
            assert isinstance(view.source, Buffer)
            earlier = writers[view.source]
            if earlier and not (covers_buffer(view) or view in steps[earlier[-1]].writes):
                uses[earlier[-1]] += 1  # part of it shows through
            earlier.append(at)
    uses.update(found[-1] for buffer, found in writers.items() if found and buffer.slot is not None)
    return uses


def _inline_into(loop: Loop, definitions: dict[object, _Definition]) -> Loop:
    for view in loop.reads:
        definition = definitions.get(view.source)
        if not definition or not definition.pays_off(view, loop):
            continue
        roots = rewrite(loop.roots, functools.partial(definition.in_place_of, view))
        if roots == loop.roots:
            continue
        fused = loop.with_roots(roots)
        if is_safe_in_place(fused):
            fused.origins = tuple(dict.fromkeys(definition.loop.origins + loop.origins))
            loop = fused
    return loop


def is_safe_in_place(loop: Loop) -> bool:
    """Whether each index reads, of what the loop writes, only the element that it writes itself."""
    return all(
        store.is_plain and node.view.same_elements(store.view)
        for store in loop.stores
        if store.view.source in loop.buffers_read
        for node in loop.nodes
        if node.view and node.view.source is store.view.source
    )


def _recompute_for(
    step: Contraction, definitions: dict[object, _Definition], result: list[Step]
) -> Step:
    """Give a contraction its own copy of a cheap value that another one has already consumed."""
    for view in (step.a, step.b):
        definition, old = definitions.get(view.source), view.source
        if not definition or not isinstance(old, Buffer) or old.slot is not None:
            continue
        worthwhile = definition.is_cheap and definition.loop.cost and not definition.transposes
        if definition.has_fed_template and worthwhile and covers_buffer(definition.target):
            new = Buffer(old.nbytes)
            result.append(renamed(definition.loop, old, new))
            step = renamed(step, old, new)
        definition.has_fed_template = True
    return step


def renamed(step: S, old: Buffer, new: Buffer) -> S:
    if old not in step.buffers_read and old not in step.buffers_written:
        return step
    return step.with_views(lambda view: view._replace(source=new) if view.source is old else view)
