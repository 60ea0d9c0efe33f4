"""Drops checks that a program has made before, as a backward pass repeats the forward pass's.

Python waits for a program's last check, so the earlier that is, the sooner it can go on.
"""

from __future__ import annotations

from collections.abc import Hashable

from ..core import shapes
from ..kernels.expressions import Buffer, Expr, Number, View, rewrite, walk
from ..kernels.steps import Loop, Step


def drop_repeated_checks(steps: list[Step]) -> list[Step]:
    """Afterwards no step may move before a check, since it may rely on that one."""
    passed: dict[Hashable, set[Buffer]] = {}
    """What has been checked, and the buffers that it was computed from."""

    def unless_passed(node: Expr) -> Expr:
        return node.operands[0] if node.check and _claim(node) in passed else node

    result = []
    for step in steps:
        if isinstance(step, Loop) and step.checks:
            step = step.with_roots(rewrite(step.roots, unless_passed))
            passed |= {_claim(node): _buffers(node) for node in step.nodes if node.check}
        if passed:
            passed = {x: read for x, read in passed.items() if not read & step.buffers_written}
        result.append(step)
    return result


def _buffers(check: Expr) -> set[Buffer]:
    bases = [node.view.base for node in walk([check]) if node.view]
    return {each for each in bases if isinstance(each, Buffer)}


def _claim(check: Expr) -> Hashable:
    """Equal for checks that test the same values against the same bounds, in whatever loop."""
    nodes = walk([check])
    views = [node.view for node in nodes if node.view]
    shape = views[0].shape
    dims = [x for x, n in enumerate(shape) if not n or any(view.strides[x] for view in views)]
    dims.sort(key=lambda dim: [-view.strides[dim] for view in views])
    extents, strides = shapes.coalesce(
        [shape[dim] for dim in dims], [[view.strides[dim] for dim in dims] for view in views]
    )
    walks = dict(zip(views, strides, strict=True))
    claims: dict[Expr, Hashable] = {}
    for node in nodes:
        place = node.view and (_origin(node.view), node.view.offset, walks[node.view])
        claims[node] = node.dtype, place, node.rule, *[claims[each] for each in node.operands]
    return extents, claims[check]


def _origin(view: View) -> Hashable:
    source = view.source
    return (source.slot, repr(source.value)) if isinstance(source, Number) else source
