"""The old name for a tensor with a history."""

from __future__ import annotations

import warnings
from typing import Any

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor


class _AnyTensor(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, Tensor)


class Variable(metaclass=_AnyTensor):
    """Gives a leaf tensor on the memory of `data`. Every tensor counts as an instance."""

    def __new__(  # type: ignore[misc]
        cls, data: Tensor | None = None, requires_grad: bool = False, volatile: bool = False
    ) -> Tensor:
        if not isinstance(data, Tensor | None):
            raise TypeError(f"Variable: needs a Tensor, but got {type(data).__name__}.")
        if volatile:
            warnings.warn("volatile has no effect; use `with no_grad():`.", stacklevel=2)
        return (rl.empty(0) if data is None else data.detach()).requires_grad_(requires_grad)
