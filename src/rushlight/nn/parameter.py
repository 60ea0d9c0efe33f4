"""The tensors that modules register when they are assigned."""

from __future__ import annotations

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight._engine.tensor.tensor import alias


class Parameter(Tensor):
    """A tensor that a module registers, and so trains, when it is assigned as an attribute."""

    __slots__ = ()

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Parameter:
        if not isinstance(data, Tensor | None):
            raise TypeError(f"Parameter: needs a Tensor, but got {type(data).__name__}.")
        self = alias(rl.empty(0) if data is None else data).requires_grad_(requires_grad)
        self.__class__ = cls
        return self  # type: ignore[return-value]

    def __init__(self, data: Tensor | None = None, requires_grad: bool = True) -> None:
        pass

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


class Buffer(Tensor):
    """A tensor that a module registers, but does not train, when it is assigned as an attribute.

    It is in the state dict if `persistent`.
    """

    __slots__ = ()
    persistent = True

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Buffer:
        self = Parameter(data, data is not None and data.requires_grad)
        self.__class__ = cls  # type: ignore[assignment]
        vars(self)["persistent"] = persistent
        return self  # type: ignore[return-value]

    def __init__(self, data: Tensor | None = None, *, persistent: bool = True) -> None:
        pass
