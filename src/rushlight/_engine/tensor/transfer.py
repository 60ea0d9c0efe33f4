"""Moves tensors between devices. That happens at once: it is no part of any tape."""

from __future__ import annotations

from ..core import shapes
from ..core.device import device as Device
from ..devices.storage import Storage
from . import graph
from .examples import example, place_of
from .graph import Edge, Gradients, Node
from .placement import address_of
from .state import local, using
from .tensor import Tensor, wrap


def moved(x: Tensor, device: Device, wait: bool = True) -> Tensor:
    """A copy on another device, laid out as `x` is but without gaps."""
    if place := place_of(x):
        with using(transform=place.level.outer):
            result = example(place._replace(values=moved(place.values, device, wait)))
    else:
        result = _copied(x, device, wait)
    if local.state.grad_enabled and (edge := graph.edge_of(x)):
        result._edge, result._requires_grad = (_MoveNode(edge, x.device), 0), True
    return result


def _copied(x: Tensor, device: Device, wait: bool) -> Tensor:
    of = x._layout
    if not (shapes.is_dense(of.shape, of.strides) and shapes.is_dense(of.shape, of.physical)):
        with using(grad_enabled=False, transform=None):
            x = x.clone()
    if x._storage.address is None:
        address_of(x)
    of = x._layout.on(device)
    storage = Storage.on(device, of.nbytes)
    storage.copy_from(x._storage, x._offset, of.nbytes, wait)
    if of.permuted:
        storage.arrangement = of
    return wrap(storage, of)


class _MoveNode(Node):
    __slots__ = ("origin_device",)

    def __init__(self, edge: Edge, origin_device: Device) -> None:
        super().__init__((edge,))
        self.origin_device = origin_device

    def name(self) -> str:
        return graph.backward_name("to_copy")

    def backward(self, grads: Gradients, keep: bool) -> Gradients:
        assert grads[0] is not None
        return (moved(grads[0], self.origin_device),)
