"""What a lazy layer holds in place of a parameter or a buffer whose shape it does not know yet."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any, NoReturn

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight._engine.tensor.tensor import rebind
from rushlight.nn.modules.arguments import Device
from rushlight.nn.parameter import Parameter


class UninitializedError(RuntimeError, ValueError):
    """PyTorch raises either, depending on the use."""


class Placeholder(Parameter):
    """Has a dtype, a device and an identity, and refuses every use that would need a shape."""

    __slots__ = ()
    _dtype: rl.dtype
    _device: rl.device
    _optimizers: weakref.WeakSet[Any]
    """Those that were given this placeholder. They add themselves."""

    def __new__(
        cls, dtype: rl.dtype | None = None, requires_grad: bool = True, device: Device = None
    ) -> Placeholder:
        self: Any = Parameter(rl.empty(0, dtype=dtype, device=device), requires_grad)
        vars(self).update(_dtype=self.dtype, _device=self.device, _optimizers=weakref.WeakSet())
        self.__class__ = cls
        return self

    def __init__(self, *arguments: Any, **named: Any) -> None:
        pass

    @property
    def _layout(self) -> NoReturn:  # type: ignore[override]
        raise UninitializedError(
            "This tensor of a lazy layer is uninitialized. Call the model on a batch first, or "
            "load a state dict into it."
        )

    @property
    def dtype(self) -> rl.dtype:
        return self._dtype

    @property
    def device(self) -> rl.device:
        return self._device

    def is_floating_point(self) -> bool:
        return self._dtype.is_floating_point

    def detach(self) -> Placeholder:
        return Placeholder(self._dtype, False, self._device)

    def to(self, *targets: Any, **options: Any) -> Placeholder:
        like = rl.empty(0, dtype=self._dtype, device=self._device).to(*targets, **options)
        return Placeholder(like.dtype, False, like.device)

    def _fill(self, data: Tensor) -> None:
        """Become an ordinary parameter, so that whoever holds this one holds that."""
        if isinstance(data, Placeholder):
            self._dtype, self._device = data.dtype, data.device
            return
        del self._dtype, self._device, self._optimizers
        self.__class__ = Parameter  # type: ignore[assignment]
        rebind(self, data)

    data = property(_layout.fget, _fill)  # type: ignore[attr-defined]

    def _make_way(self, parameters: Sequence[tuple[str, Tensor]]) -> None:
        """Have the optimizers train `parameters` instead."""
        for optimizer in self._optimizers:
            optimizer._replace_parameter(self, parameters)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return Placeholder, (self._dtype, self.requires_grad, self._device)

    def __deepcopy__(self, memo: dict[Any, Any]) -> Placeholder:
        return Placeholder(self._dtype, self.requires_grad, self._device)

    def __repr__(self) -> str:
        return "<UninitializedParameter>"
