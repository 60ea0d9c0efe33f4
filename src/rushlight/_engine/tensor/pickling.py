"""How tensors go through `pickle` and `copy`."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from ..core.errors import AutogradError
from ..core.shapes import Ints
from ..devices.selection import available
from ..devices.storage import Storage
from .exchange import from_values, values_of
from .placement import pinned
from .tensor import Tensor, tensor_methods, wrap


def _restore(
    kind: type[Tensor], values: np.ndarray, order: Ints, requires_grad: bool, device: str = "cpu"
) -> Tensor:
    restored = from_values(values, device=available(device))
    if order != restored._layout.order:
        restored = restored._arranged(order)
    restored.requires_grad_(requires_grad)
    restored.__class__ = kind
    return restored


def _attributes(x: Tensor) -> dict[str, Any]:
    """What users have attached to a tensor."""
    return {name: value for name, value in vars(x).items() if not hasattr(Tensor, name)}


@tensor_methods
class PicklingMethods:
    def __reduce_ex__(self: Any, protocol: Any) -> tuple[Any, ...]:
        arguments = type(self), values_of(self).copy(), self._layout.order, self.requires_grad
        return _restore, (*arguments, str(self.device)), _attributes(self) or None

    def __copy__(self: Any) -> Tensor:
        twin: Tensor = self.data.requires_grad_(self.requires_grad)
        twin.__class__ = type(self)
        vars(twin).update(_attributes(self))
        return twin

    def __deepcopy__(self: Any, memo: dict[Any, Any]) -> Tensor:
        if not self.is_leaf:
            raise AutogradError("Only a leaf tensor can be deep-copied; detach() it first.")
        storage = pinned(self)
        if storage not in memo:  # tensors that share memory get copies that do
            memo[storage] = Storage.on(self.device, storage.nbytes)
            memo[storage].copy_from(storage, 0, storage.nbytes)
        twin = memo[id(self)] = wrap(memo[storage], self._layout, self._offset)
        twin.__class__, twin._requires_grad = type(self), self._requires_grad
        if self._grad is not None and type(self) is Tensor:
            twin._grad = copy.deepcopy(self._grad, memo)
        vars(twin).update(copy.deepcopy(_attributes(self), memo))
        return twin
