"""A backward pass that pauses to hand over each leaf's gradient, and keeps none."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from . import backward as engine
from .state import local
from .tensor import Tensor


def stream(
    output: Tensor, seed: Tensor | None, leaves: Sequence[Tensor] | None, keep: bool
) -> Iterator[tuple[Tensor, Tensor]]:
    """Each leaf with its gradient, as soon as the rest of the backward pass needs neither."""
    if local.state.transform:
        raise engine.inside_vmap("gradients")
    roots, grads = engine.seeded([output], [seed], as_number=leaves is None)
    owners = None if leaves is None else dict(zip(engine.edges_wanted(leaves), leaves, strict=True))
    found = engine.finished_gradients(roots, grads, keep, owners, accumulating=False)

    def next_pair() -> tuple[Tensor, Tensor] | None:
        """The caller's code runs between two of these, in the state that it has chosen."""
        state = local.state
        tape, was_enabled, state.grad_enabled = state.tape, state.grad_enabled, False
        try:
            for leaf, grad in found:
                return leaf, engine.owned(leaf, grad)
            return None
        finally:
            state.grad_enabled = was_enabled
            if state.tape is not tape:
                engine.finish_recording()

    return iter(next_pair, None)
