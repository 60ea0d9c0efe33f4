"""Keeps physical layout invisible, and makes a tensor's bytes available when they are needed.

A storage in a permuted order moves to logical order, once, when something cannot work with it as
it is. The old storage is left pointing to the new one, and each tensor follows on its next use.
"""

from __future__ import annotations

import threading

from ..core import shapes
from ..core.layout import layout
from ..devices.storage import Storage
from .state import flush, local, using
from .tensor import Tensor, wrap

_moving = threading.RLock()


def logical_offset(tensor: Tensor) -> int:
    """The offset in bytes that the tensor has once its storage is in logical order."""
    whole = tensor._storage.arrangement
    if whole is None or not tensor._offset or not tensor._layout.numel:
        return tensor._offset
    itemsize = whole.dtype.itemsize
    found = shapes.translate(
        whole.shape, whole.physical, [whole.strides], tensor._offset // itemsize, (), ()
    )
    assert found is not None
    return found[0][0] * itemsize


def settle(tensor: Tensor) -> bool:
    """Deal with a storage that has no address. Returns whether the tensor's layout changed."""
    before = tensor._layout
    if moved := tensor._storage.moved:
        tensor._offset = logical_offset(tensor)
        tensor._storage = moved
        tensor._layout = layout(before.dtype, before.shape, before.strides, device=before.device)
    storage = tensor._storage
    if storage.tape and storage.tape is not local.state.tape:
        storage.tape.flush()  # it is another thread's
    if storage.failure:
        raise RuntimeError(
            f"This tensor has no value: the compiled code that was to compute it stopped with "
            f"{storage.failure}"
        )
    return tensor._layout is not before


def to_logical_order(tensor: Tensor) -> None:
    with _moving:
        settle(tensor)
        storage = tensor._storage
        if whole := storage.arrangement:
            with using(tape=storage.tape, transform=None):
                storage.moved = wrap(storage, whole)._arranged(whole.order)._storage
            storage.tape = storage.address = None
            settle(tensor)


def address_of(tensor: Tensor) -> int:
    """Where the tensor's first element is, with everything that was recorded having run."""
    flush()
    settle(tensor)
    return int(tensor._storage.address + tensor._offset)


def pinned(tensor: Tensor) -> Storage:
    """The tensor's storage, up to date and in the logical order that it will now keep."""
    if tensor._storage is None:
        raise RuntimeError("The memory of one example cannot be reached inside vmap.")
    to_logical_order(tensor)
    address_of(tensor)
    return tensor._storage
