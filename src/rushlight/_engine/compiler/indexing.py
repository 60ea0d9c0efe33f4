"""Rewrites of lookups, so that they fuse with what made the values that they look up."""

from __future__ import annotations

from collections.abc import Callable

from ..core import shapes
from ..kernels.expressions import ADVANCE, POSITIONS, Expr, Number, View, load, rewrite, walk
from ..kernels.steps import Loop, Step


def gathered(gather: Expr, value_through: Callable[[View], Expr | None]) -> Expr | None:
    """Compute a value at the one index that `gather` picks, instead of at all and then picking."""
    view, (offset,) = gather.view, gather.operands
    if not view or offset.rule != ADVANCE or offset.operands[0].operands:
        return None
    zero, checked, extent, stride = offset.operands
    count = _constant(extent)
    value = value_through(
        view._replace(
            shape=(*view.shape, count), strides=(*view.strides, _constant(stride)), reach=0
        )
    )
    loads = [node for node in walk([value] if value else []) if node.view]
    if not value or any(
        node.operands or (node.view and node.view.source is POSITIONS) for node in loads
    ):
        return None

    def pick(node: Expr) -> Expr:
        if not node.view:
            return node
        *strides, step = node.view.strides
        rest = node.view._replace(
            shape=view.shape, strides=tuple(strides), reach=(count - 1) * step
        )
        pitch = load(View.number(step, offset.dtype, view.shape))
        place = Expr(offset.dtype, (zero, checked, extent, pitch), rule=ADVANCE)
        return Expr(node.dtype, (place,) if step else (), rest)

    (picked,) = rewrite([value], pick)
    return picked if checked in walk([picked]) else None


def fold_counting_indices(step: Step) -> Step:
    """Turn an index that merely counts, like the first of `x[arange(n), y]`, into a stride."""
    if not (
        isinstance(step, Loop) and step.checks and any(x.source is POSITIONS for x in step.reads)
    ):
        return step

    def fold_gather(node: Expr) -> Expr:
        if not (node.view and node.operands):
            return node
        view, offset = _folded(node.view, node.operands[0])
        return Expr(node.dtype, (offset,), view)

    stores = []
    for store in step.with_roots(rewrite(step.roots, fold_gather)).stores:
        view, offset = _folded(store.view, store.offset) if store.offset else (store.view, None)
        stores.append(store._replace(view=view, offset=offset))
    return Loop(stores, step.origins)


def _constant(node: Expr) -> int:
    assert node.view and isinstance(node.view.source, Number) and node.view.source.slot is None
    return int(node.view.source.value)


def _folded(view: View, offset: Expr) -> tuple[View, Expr]:
    if offset.rule != ADVANCE:
        return view, offset
    earlier, checked, extent, stride = offset.operands
    (view, earlier), counter = _folded(view, earlier), checked.operands[0].view
    if counter and counter.source is POSITIONS:
        first = counter.offset // counter.dtype.itemsize
        moving = [n if by else 1 for n, by in zip(counter.shape, counter.strides, strict=True)]
        is_in_range = first + shapes.span(counter.shape, counter.strides) <= _constant(extent)
        if is_in_range and not (
            checked.operands[0].operands or shapes.may_overlap_itself(moving, counter.strides)
        ):
            pitch = _constant(stride)
            return view._replace(
                offset=view.offset + first * pitch * view.dtype.itemsize,
                strides=tuple(
                    [a + b * pitch for a, b in zip(view.strides, counter.strides, strict=True)]
                ),
                reach=view.reach - (_constant(extent) - 1) * pitch,
            ), earlier
    return view, Expr(offset.dtype, (earlier, checked, extent, stride), rule=ADVANCE)
