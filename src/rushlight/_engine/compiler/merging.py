"""Joins loops that walk the same data, so that it is loaded once and handed on in registers."""

from __future__ import annotations

import itertools
import math
import operator

from ..core import shapes
from ..core.shapes import Ints
from ..kernels.expressions import Expr, View, rewrite
from ..kernels.steps import Loop, Step
from .inlining import MOST_NODES, MOST_READS, is_safe_in_place
from .ordering import Footprint

_LOOK_BACK = 24
_MOST_STORES = 10


def merge_loops(steps: list[Step]) -> list[Step]:
    result: list[Step] = []
    for step in steps:
        result.append(step)
        if not isinstance(step, Loop):
            continue
        between = Footprint()
        for at in reversed(range(max(0, len(result) - _LOOK_BACK), len(result) - 1)):
            earlier = result[at]
            if isinstance(earlier, Loop) and _share_data(earlier, step):
                can_rise, can_sink = not between.conflicts(step), not between.conflicts(earlier)
                if (can_rise or can_sink) and (merged := _merged(earlier, step)):
                    result[at if can_rise else -1] = merged
                    del result[-1 if can_rise else at]
                    break
            between.add(earlier)
    return result


def _streamed(loop: Loop) -> set[object]:
    """The buffers of which the loop touches an element for every index."""
    size = math.prod(loop.shape)
    return {view.source for view in loop.views if view.traffic == size * view.dtype.itemsize}


def _share_data(first: Loop, second: Loop) -> bool:
    return math.prod(first.shape) == math.prod(second.shape) and bool(
        _streamed(first) & _streamed(second)
    )


def _merged(first: Loop, second: Loop) -> Loop | None:
    stores = [*first.stores, *second.stores]
    if (
        first.checks
        or second.checks
        or any(store.offset for store in stores)
        or len(stores) > _MOST_STORES
        or len(first.nodes) + len(second.nodes) > MOST_NODES
        or len({*first.reads, *second.reads}) > MOST_READS
    ):
        return None
    shape = common_shape(walked_shape(first), walked_shape(second))
    if shape is None:
        return None
    first, second = reshaped(first, shape), reshaped(second, shape)
    if len({x.view.strides for x in (*first.stores, *second.stores) if x.is_reduction}) > 1:
        return None

    values = {store.view: store.value for store in first.stores if store.is_plain}
    for view in second.views:
        earlier = [each for each in first.writes if each.source is view.source]
        if view not in values and not all(map(view.lies_beside, earlier)):
            return None
    if not _share_a_view(first, second):
        return None

    def forward(node: Expr) -> Expr:
        return values.get(node.view, node) if node.view else node

    second = second.with_roots(rewrite(second.roots, forward))
    surviving = [store for store in first.stores if store.view not in second.writes]
    merged = Loop(
        [*surviving, *second.stores], tuple(dict.fromkeys(first.origins + second.origins))
    )
    return merged if is_safe_in_place(merged) else None


def _share_a_view(first: Loop, second: Loop) -> bool:
    """Whether they go through their common data in the same order."""
    return any(view.source in _streamed(first) for view in {*first.views} & {*second.views})


def walked_shape(loop: Loop) -> Ints:
    """The extents from outermost to innermost, merged wherever all views allow it."""
    ordered = [view.permuted(loop.order) for view in loop.views]
    return shapes.coalesce(ordered[0].shape, [view.strides for view in ordered])[0]


def common_shape(first: Ints, second: Ints) -> Ints | None:
    """The coarsest shape that both are merged forms of."""
    cuts = sorted(
        {1, *itertools.accumulate(first, operator.mul), *itertools.accumulate(second, operator.mul)}
    )
    pairs = list(itertools.pairwise(cuts))
    return None if any(b % a for a, b in pairs) else tuple(b // a for a, b in pairs)


def reshaped(loop: Loop, shape: Ints) -> Loop:
    """The loop over a shape that its `walked_shape` is a merged form of."""

    def reshape(view: View) -> View:
        ordered = view.permuted(loop.order)
        strides = shapes.reshaped_strides(ordered.shape, ordered.strides, shape)
        assert strides is not None
        return view._replace(shape=shape, strides=strides)

    return loop.with_views(reshape)
