"""Chooses by the clock among ways to compute the same thing, for users who ask for that."""

from __future__ import annotations

import timeit
from collections.abc import Callable, Sequence

from .dispatch import Composite
from .state import using
from .tensor import Tensor

Way = Callable[..., Tensor]


def fastest(ways: Sequence[Way], operands: Sequence[Tensor | None]) -> Way:
    """Time each way on ones that are laid out as the operands are. It works inside a trace."""
    with using(tape=None, grad_enabled=False):
        ones = [None if each is None else each._new_like(each._layout, 1) for each in operands]

        def seconds(way: Way) -> float:
            fused = Composite(way, "timing")
            return min(timeit.repeat(lambda: fused(*ones), number=1, repeat=4))

        return min(ways, key=seconds)
