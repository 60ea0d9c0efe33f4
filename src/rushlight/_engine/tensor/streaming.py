"""A backward pass that pauses to hand over each leaf's gradient, and keeps none."""

from __future__ import annotations

import bisect
from collections.abc import Iterator, Sequence
from typing import Any

from . import backward as engine
from .graph import Edge, ancestry
from .state import local
from .tensor import Tensor


def _releases(roots: Sequence[Edge]) -> list[tuple[int, Edge]]:
    """Each leaf, after the sequence of the last node that adds to its gradient or reads its value.

    They are in the order opposite to that in which the backward pass gets there.
    """
    nodes = ancestry(source for source, _ in roots)
    last_reads = {
        saved._storage: node.sequence
        for node in reversed(nodes)
        for saved, _ in getattr(node, "versions", ())
    }
    # A checkpointed node has saved nothing yet, and may read any leaf of its segment to do so.
    rerunning = [x.sequence for x in nodes if x.hooks and getattr(x, "saved", None) == []]
    releases = []
    for edge, last in engine._last_uses(nodes).items():
        if isinstance(leaf := edge[0], Tensor):
            if at := bisect.bisect_right(rerunning, last):
                last = rerunning[at - 1]
            releases.append((min(last, last_reads.get(leaf._storage, last)), edge))
    return sorted(releases, key=lambda each: each[0])


def stream(
    output: Tensor, seed: Tensor | None, leaves: Sequence[Tensor] | None, keep: bool
) -> Iterator[tuple[Tensor, Tensor]]:
    """Each leaf with its gradient, as soon as the rest of the backward pass needs neither."""
    if local.state.transform:
        raise engine._inside_vmap("gradients")
    roots, grads = engine._roots([output], [seed], as_number=leaves is None)
    wanted = None if leaves is None else set(engine._wanted(leaves))
    found: Iterator[Any] = engine._propagate(roots, grads, keep, wanted, _releases(roots))

    def next_pair() -> tuple[Tensor, Tensor] | None:
        """The caller's code runs between two of these, in the state that it has chosen."""
        state = local.state
        tape, was_enabled, state.grad_enabled = state.tape, state.grad_enabled, False
        try:
            for (leaf, _), grad in found:
                if leaf._requires_grad:
                    hooks = leaf._hooks
                    return leaf, engine.owned(
                        leaf, engine._through_hooks(hooks, grad) if hooks else grad
                    )
            return None
        finally:
            state.grad_enabled = was_enabled
            if state.tape is not tape:
                engine._finish_recording()

    return iter(next_pair, None)
