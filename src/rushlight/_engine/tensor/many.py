"""One dispatch for several calls of an operation, since their number bounds a small step."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from .dispatch import Composite, Op

_MOST_ROWS = 8
"""Few enough that a changing choice of rows makes few new plans."""


@functools.cache
def _repeated(op: Op[None], width: int, rows: int) -> Composite[None]:
    def forward(*operands: Any, **settings: Any) -> None:
        for start in range(0, rows * width, width):
            op(*operands[start : start + width], *operands[rows * width :], **settings)

    return Composite(forward, op.name)


def for_each(op: Op[None], rows: Sequence[Sequence[Any]], *shared: Any, **settings: Any) -> None:
    """Call `op(*row, *shared)` for each row. It writes a row's first tensor and its state."""
    most = _MOST_ROWS if len({row[0]._storage for row in rows}) == len(rows) else 1
    for start in range(0, len(rows), most):
        some = rows[start : start + most]
        operands: list[Any] = []
        for row in some:
            operands += row
        _repeated(op, len(some[0]), len(some))(*operands, *shared, **settings)
