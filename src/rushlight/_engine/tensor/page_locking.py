"""Page-locked main memory, which a GPU can read while the processor goes on."""

from __future__ import annotations

from typing import Any

from ..core.device import CPU
from ..core.errors import DeviceError
from ..core.layout import dense
from ..devices.cuda import driver
from ..devices.storage import Storage
from .tensor import Tensor, tensor_methods, wrap


def page_locked(x: Tensor) -> Tensor:
    """A copy in page-locked memory. Without a GPU that would gain nothing, so it is `x` itself."""
    if x.device is not CPU:
        raise DeviceError(f"pin_memory: only CPU tensors can be pinned, and this is on {x.device}.")
    if x.is_pinned() or not driver.device_count():
        return x
    of = dense(x.dtype, x.shape, x._layout.order)
    memory = driver.cupy().cuda.alloc_pinned_memory(of.nbytes or 1)
    storage = Storage.borrowed(memory.ptr, of.nbytes, memory)
    storage.is_page_locked = True
    return wrap(storage, of).copy_(x)


@tensor_methods
class PageLockingMethods:
    pin_memory = page_locked

    def is_pinned(self: Any) -> bool:
        """Whether the memory is page-locked for a GPU."""
        return self._storage is not None and self._storage.is_page_locked
