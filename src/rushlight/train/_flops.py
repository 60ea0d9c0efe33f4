"""Counts the arithmetic of products by their definitions, whichever kernels compute them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from rushlight._engine.tensor.dispatch import Composite, Op
from rushlight._engine.tensor.ops.attention import attend
from rushlight._engine.tensor.ops.convolution import convolution, transposed_convolution
from rushlight._engine.tensor.ops.products import contract
from rushlight._engine.tensor.ops.recurrence import recur
from rushlight._engine.tensor.state import using

# Each gives the multiply-adds of an operation, from its result, operands and settings.
_MULTIPLY_ADDS: dict[Op, Callable[..., int]] = {
    contract: lambda out, a, *_, depth=1, **__: out.numel() * math.prod(a.shape[a.ndim - depth :]),
    convolution: lambda out, x, weight, *_, **__: out.numel() * math.prod(weight.shape[1:]),
    transposed_convolution: lambda _, x, weight, *__, **___: (
        x.numel() * math.prod(weight.shape[1:])
    ),
    attend: lambda out, q, k, v, *_, **__: (
        math.prod(out[0].shape[:-1]) * k.shape[-2] * (q.shape[-1] + v.shape[-1])
    ),
    recur: lambda _, from_input, weight, *__, **___: from_input.numel() * weight.shape[1],
}


class FlopCounter:
    """A transform that changes no result. It opens composites to find the products in them."""

    def __init__(self) -> None:
        self.flops = 0

    def concerns(self, op: object, operands: Sequence[Any]) -> bool:
        return isinstance(op, Op)

    def apply(self, op: Op, operands: Sequence[Any], settings: dict[str, Any]) -> Any:
        count = _MULTIPLY_ADDS.get(op)
        if (
            count is None
            and isinstance(op, Composite)
            and not op.plan_for(operands, settings).writes
        ):
            return op.unfused(*operands, **settings)
        with using(transform=None):
            result = op(*operands, **settings)
        if count is not None:
            self.flops += 2 * count(result, *operands, **settings)
        return result

    def streams(self) -> tuple[int, int]:
        """Random numbers are drawn as without a transform."""
        return 1, 0
