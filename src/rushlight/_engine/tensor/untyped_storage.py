"""A tensor's memory as plain bytes, which is how checkpoints keep what tensors share."""

from __future__ import annotations

import mmap
import operator
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core import dtypes, shapes
from ..core.device import DeviceLike
from ..core.device import device as Device
from ..core.errors import ShapeError
from ..core.layout import Layout, dense, layout
from ..core.memory_format import contiguous_format
from ..core.memory_format import memory_format as MemoryFormat
from ..devices.storage import Storage
from .placement import logical_offset, pinned, to_logical_order
from .tensor import Tensor, rebind, tensor_methods, wrap

__all__ = ["UntypedStorage"]

_shared: weakref.WeakSet[Storage] = weakref.WeakSet()


class UntypedStorage:
    """A run of bytes. Two are equal if they are the same memory."""

    def __init__(self, nbytes: int = 0) -> None:
        self._storage = Storage(nbytes)

    def _as_tensor(self) -> Tensor:
        return wrap(self._storage, layout(dtypes.uint8, (self.nbytes(),), device=self.device))

    @property
    def device(self) -> Device:
        """Where the bytes are."""
        return self._storage.device

    def to(self, *, device: DeviceLike) -> UntypedStorage:
        """The storage itself if it is on `device`, and else a copy there."""
        return self._as_tensor().to(device).untyped_storage()

    def cpu(self) -> UntypedStorage:
        """The bytes in main memory."""
        return self.to(device="cpu")

    def cuda(self, device: DeviceLike = None) -> UntypedStorage:
        """The bytes on a GPU."""
        return self._as_tensor().cuda(device).untyped_storage()

    def nbytes(self) -> int:
        """The size in bytes."""
        return self._storage.nbytes

    size = __len__ = nbytes

    def data_ptr(self) -> int:
        """The address of the first byte."""
        return self._as_tensor().data_ptr()

    def numpy(self) -> np.ndarray:
        """The bytes as a writable array."""
        return self._as_tensor().numpy()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, UntypedStorage) and self._storage is other._storage

    def __hash__(self) -> int:
        return hash(self._storage)


def placed(
    name: str,
    storage: Storage,
    of: dtypes.dtype,
    size: Sequence[int],
    stride: Sequence[int],
    start: int,
) -> Layout:
    """The layout of a tensor laid over a storage by hand, once it is known to lie within it."""
    shape, strides = shapes.integers((size,)), shapes.integers((stride,))
    if len(shape) != len(strides) or min((*shape, *strides, start)) < 0:
        raise ShapeError(
            f"{name}: size {shape}, stride {strides} and offset {start} describe no tensor."
        )
    found = layout(of, shape, strides, device=storage.device)
    if found.numel and start * of.itemsize + found.nbytes > storage.nbytes:
        raise ShapeError(
            f"{name}: size {shape}, stride {strides} and offset {start} are out of bounds for a "
            f"storage of {storage.nbytes} bytes."
        )
    return found


def reinterpreted(x: Tensor, of: dtypes.dtype) -> Tensor:
    """The bytes of `x` as elements of another type. The last dimension makes up for their size."""
    if x._storage is None:
        raise RuntimeError("view: one example of a batch has no bytes of its own.")
    storage, shape, strides = pinned(x), tuple(x.shape), x.stride()
    old, new = x.dtype.itemsize, of.itemsize
    if old != new:
        steps = (*shape[-1:], *strides[:-1], x.storage_offset())
        if strides[-1:] != (1,) or any(each * old % new for each in steps):
            raise ShapeError(
                f"view: the rows of a {x._layout} tensor with strides {strides} are not whole, "
                f"aligned runs of {of}."
            )
        shape = (*shape[:-1], shape[-1] * old // new)
        strides = (*[each * old // new for each in strides[:-1]], 1)
    return wrap(storage, layout(of, shape, strides, device=x.device), x._offset, x._counter)


@tensor_methods
class StorageMethods:
    def untyped_storage(self: Any) -> UntypedStorage:
        """All of the memory that this tensor and its views are on."""
        whole = UntypedStorage.__new__(UntypedStorage)
        whole._storage = pinned(self)
        return whole

    def storage_offset(self: Any) -> int:
        """How many elements into its storage the tensor starts."""
        return int(logical_offset(self) // self.dtype.itemsize)

    def set_(
        self: Any,
        source: Tensor | UntypedStorage,
        storage_offset: int = 0,
        size: Sequence[int] | None = None,
        stride: Sequence[int] | None = None,
    ) -> Tensor:
        """Make this tensor show another tensor's elements, or part of a storage.

        With a `size`, a tensor stands for its storage from its own first element on.
        """
        if isinstance(source, Tensor) and size is None and (storage_offset or stride is not None):
            raise TypeError("set_: an offset or strides into a tensor need a size too.")
        if isinstance(source, UntypedStorage) or size is not None:
            storage = pinned(source) if isinstance(source, Tensor) else source._storage
            of, start = self.dtype, operator.index(storage_offset)
            start += source.storage_offset() if isinstance(source, Tensor) else 0
            size = (storage.nbytes // of.itemsize - start,) if size is None else size
            stride = shapes.dense_strides(size) if stride is None else stride
            source = wrap(
                storage, placed("set_", storage, of, size, stride, start), start * of.itemsize
            )
        self.data = source
        self._counter[0] += 1
        return self

    def resize_(
        self: Any,
        *sizes: int | Sequence[int],
        size: Sequence[int] | None = None,
        memory_format: MemoryFormat = contiguous_format,
    ) -> Tensor:
        """Take a new shape over the same bytes in storage order, growing the storage if need be."""
        shape = shapes.integers(sizes if size is None else shapes.by_name(sizes, size))
        new = dense(self.dtype, shape, memory_format.order(len(shape))).on(self.device)
        if new.shape != self.shape or memory_format is not contiguous_format:
            if self.requires_grad:
                raise ShapeError("resize_: a tensor that requires grad cannot be resized.")
            to_logical_order(self)
            storage, offset = self._storage, self._offset
            if offset + new.nbytes > storage.nbytes:
                old, storage = pinned(self), Storage.on(self.device, offset + new.nbytes)
                storage.copy_from(old, 0, old.nbytes)
                self._base = None
            rebind(self, wrap(storage, new, offset))
        return self

    def resize_as_(self: Any, the_template: Tensor) -> Tensor:
        """`resize_` to the shape of another tensor."""
        return self.resize_(the_template.shape)

    def share_memory_(self: Any) -> Tensor:
        """Move the storage to where processes that are forked later see the same bytes."""
        storage = pinned(self)
        if not self.is_shared():
            if storage.exports:
                raise RuntimeError(
                    "share_memory_: NumPy uses this memory, so it cannot move. Share a clone()."
                )
            pages = np.frombuffer(mmap.mmap(-1, storage.nbytes or 1), np.uint8)
            shared = Storage.borrowed(pages.ctypes.data, storage.nbytes, pages)
            shared.copy_from(storage, 0, storage.nbytes)
            _shared.add(shared)
            storage.moved, storage.address = shared, None  # views follow on their next use
            pinned(self)
        return self

    def is_shared(self: Any) -> bool:
        """Whether `share_memory_` has moved the storage, which a GPU's has no need of."""
        return self.is_cuda or pinned(self) in _shared
