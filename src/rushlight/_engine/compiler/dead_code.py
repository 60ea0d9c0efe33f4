"""Removal of work whose result nobody reads."""

from __future__ import annotations

from ..core import shapes
from ..kernels.expressions import Buffer, View
from ..kernels.steps import Loop, Step


def covers_buffer(view: View) -> bool:
    """Whether writing `view` replaces all that its buffer held."""
    buffer = view.source
    if not isinstance(buffer, Buffer) or buffer.preexisting:
        return False
    if (view.offset, view.reach, view.nbytes) != (0, 0, buffer.nbytes):
        return False
    distinct = [n if stride else 1 for n, stride in zip(view.shape, view.strides, strict=True)]
    return shapes.is_dense(distinct, view.strides)


def prune(steps: list[Step]) -> list[Step]:
    """Keep the steps that reach a buffer of the caller's, or that check an index."""
    kept: list[Step] = []
    read_later: set[Buffer] = set()
    replaced_later: dict[Buffer, list[View]] = {}

    def matters(view: View) -> bool:
        buffer = view.source
        assert isinstance(buffer, Buffer)
        overwritten = any(covers_buffer(x) or x == view for x in replaced_later.get(buffer, ()))
        return not overwritten and (buffer.slot is not None or buffer in read_later)

    for step in reversed(steps):
        wanted = [matters(view) for view in step.writes]
        if not step.checks and not all(wanted):
            if not any(wanted):
                continue
            if isinstance(step, Loop):
                stores = [store for store, keep in zip(step.stores, wanted, strict=True) if keep]
                step = Loop(stores, step.origins)
        kept.append(step)
        for view in step.writes:
            assert isinstance(view.source, Buffer)
            replaced_later.setdefault(view.source, []).append(view)
        for buffer in step.buffers_read:
            read_later.add(buffer)
            replaced_later.pop(buffer, None)
    return kept[::-1]
