"""The methods through which users see and steer a tensor's place in the graph."""

from __future__ import annotations

import warnings
import weakref
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from typing import Any

from ..core.errors import AutogradError, DeviceError
from . import backward as engine
from .examples import example, place_of
from .graph import Hook, Node, edge_of
from .hooks import RemovableHandle, register
from .tensor import Tensor, alias, rebind, tensor_methods, wrap

Tensors = Tensor | Iterable[Tensor] | Mapping[str, Tensor]


def _get_requires_grad(tensor: Tensor) -> bool:
    """Whether gradients are computed for this tensor."""
    if tensor._requires_grad or (tensor._base is not None and edge_of(tensor) is not None):
        return True
    place = place_of(tensor)
    return place is not None and not place.level.is_sealed and place.values.requires_grad


def _set_requires_grad(tensor: Tensor, requires_grad: bool) -> None:
    if not isinstance(requires_grad, bool):
        raise TypeError(f"requires_grad must be a bool, not {type(requires_grad).__name__}.")
    if requires_grad and not tensor.dtype.is_floating_point:
        raise AutogradError(
            f"Only floating-point tensors can require gradients, not {tensor.dtype}."
        )
    if not tensor.is_leaf and not requires_grad:
        raise AutogradError(
            "Only a leaf's requires_grad can be switched off; use detach() instead."
        )
    tensor._requires_grad = requires_grad


def _get_grad(tensor: Tensor) -> Tensor | None:
    """The gradient that `backward` has accumulated, if any."""
    if tensor._edge and tensor._grad is None and not tensor._retaining:
        warnings.warn(
            "The .grad attribute of a Tensor that is not a leaf Tensor is being accessed, and "
            "backward does not fill it in. Call retain_grad() on the tensor first.",
            stacklevel=2,
        )
    return tensor._grad


def _set_grad(tensor: Tensor, grad: Tensor | None) -> None:
    if grad is not None:
        if not isinstance(grad, Tensor):
            raise TypeError(f"grad must be a Tensor or None, not {type(grad).__name__}.")
        if grad is tensor:
            raise AutogradError("A tensor cannot be its own gradient.")
        if (grad.shape, grad.dtype) != (tensor.shape, tensor.dtype):
            raise AutogradError(f"A {tensor._layout} tensor cannot have a {grad._layout} gradient.")
        if grad.device is not tensor.device:
            raise DeviceError(
                f"A tensor on {tensor.device} cannot have a gradient on {grad.device}."
            )
    tensor._grad = grad


def _get_data(tensor: Tensor) -> Tensor:
    """The same elements, with writes to them hidden from autograd."""
    if place := place_of(tensor):
        return example(place._replace(values=place.values.data))
    return wrap(tensor._storage, tensor._layout, tensor._offset)


def _set_data(tensor: Tensor, data: Tensor) -> None:
    if not isinstance(data, Tensor):
        raise TypeError(f"data must be a Tensor, not {type(data).__name__}.")
    if tensor._requires_grad and not data.dtype.is_floating_point:
        raise AutogradError(f"A tensor that requires grad cannot hold {data.dtype} data.")
    rebind(tensor, data)
    tensor._base = None


def tensors_among(name: str, given: Tensors) -> list[Tensor]:
    """An argument that is one tensor, several, or a dict of them."""
    if isinstance(given, Tensor):
        return [given]
    found: list[Any] = list(given.values() if isinstance(given, Mapping) else given)
    for each in found:
        if not isinstance(each, Tensor):
            raise TypeError(f"{name} must hold tensors, but one is a {type(each).__name__}.")
    return found


def fill_grad_with_zeros(tensor: Tensor) -> None:
    """What `zero_grad(set_to_none=False)` does to each parameter."""
    if (grad := tensor._grad) is None:
        return
    if grad._storage.failure:  # a compiled step stopped before it was computed
        tensor._grad = grad._new_like(grad._layout, 0)
    else:
        (grad.detach_() if grad.requires_grad else grad).zero_()


def detach(input: Tensor) -> Tensor:
    """The same elements without their history."""
    return input.detach()


@tensor_methods
class HistoryMethods:
    requires_grad = property(_get_requires_grad, _set_requires_grad)
    grad = property(_get_grad, _set_grad, lambda tensor: _set_grad(tensor, None))
    data = property(_get_data, _set_data)

    def detach(self: Any) -> Tensor:
        """The same elements without their history."""
        if self._storage is None and (place := place_of(self)):
            return example(place._replace(values=place.values.detach()))
        return alias(self)

    @property
    def grad_fn(self: Any) -> Node | None:
        """The operation that produced this tensor, or None for a leaf."""
        edge = edge_of(self)
        return edge[0] if edge and isinstance(edge[0], Node) else None

    @property
    def is_leaf(self: Any) -> bool:
        """Whether the tensor has no recorded history."""
        return self.grad_fn is None

    @property
    def retains_grad(self: Any) -> bool:
        """Whether `retain_grad` has been called on this tensor, which is not a leaf."""
        return self._retaining is not None

    @property
    def _version(self: Any) -> int:
        return int(self._counter[0])

    def requires_grad_(self: Any, requires_grad: bool = True) -> Tensor:
        """Set `requires_grad`, and return the tensor."""
        _set_requires_grad(self, requires_grad)
        return self

    def detach_(self: Any) -> Tensor:
        """Forget the history, and return the tensor."""
        if self._base is not None:
            raise AutogradError("A view cannot be detached in place; use detach().")
        if self._retaining:
            self._retaining.remove()
            self._retaining = None
        rebind(self, self.detach())
        self._edge, self._requires_grad = None, False
        return self

    def backward(
        self: Any,
        gradient: Tensor | None = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
        inputs: Tensors | None = None,
    ) -> None:
        """Add this tensor's gradient to `.grad` of the leaves it depends on, or of `inputs`."""
        keep = create_graph if retain_graph is None else retain_graph
        wanted = None if inputs is None else tensors_among("inputs", inputs)
        engine.backward((self,), (gradient,), keep, create_graph, wanted)

    def register_hook(self: Any, hook: Hook) -> RemovableHandle:
        """Call `hook` with this tensor's gradient. What it returns, if anything, replaces that."""
        edge = edge_of(self)
        if edge is None:
            raise AutogradError("A hook needs a tensor that requires grad.")
        source, index = edge
        if isinstance(source, Node):
            source.hooks = source.hooks or {}
            hooks = source.hooks.setdefault(index, OrderedDict())
        else:
            hooks = source._hooks = source._hooks or OrderedDict()
        handle = register(hooks, hook)
        if (retaining := self._retaining) and retaining.id in hooks:
            hooks.move_to_end(retaining.id)  # `.grad` is what the last hook leaves
        return handle

    def register_post_accumulate_grad_hook(self: Any, hook: Hook) -> RemovableHandle:
        """Call `hook` with this leaf whenever `backward` has updated its `.grad`."""
        if not (self.requires_grad and self.is_leaf):
            raise AutogradError("A post-accumulate hook needs a leaf tensor that requires grad.")
        leaf: Tensor = self
        leaf._hooks_after = leaf._hooks_after or OrderedDict()
        return register(leaf._hooks_after, hook)

    def retain_grad(self: Any) -> None:
        """Fill in `.grad` for this tensor even though it is not a leaf."""
        if not self.requires_grad:
            raise AutogradError("retain_grad needs a tensor that requires grad.")
        if not self.is_leaf and self._retaining is None:
            reference = weakref.ref(self)

            def keep(grad: Tensor) -> None:
                if (tensor := reference()) is not None:
                    engine.accumulate(tensor, engine.lent(grad))

            self._retaining = self.register_hook(keep)
