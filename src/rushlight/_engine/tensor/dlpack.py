"""Shares memory with other libraries through DLPack.

NumPy makes and consumes the capsules, or CuPy for a GPU. bfloat16 passes through as integers.
"""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from ..core import dtypes
from ..core.device import device as Device
from ..core.layout import layout
from ..devices.cuda import driver
from ..devices.selection import available, gpu_of
from ..devices.storage import Storage, array_at
from .exchange import exported, from_numpy
from .tensor import Tensor, tensor_methods, wrap

__all__ = ["from_dlpack", "to_dlpack"]

_UNSIGNED, _BFLOAT = 1, 4
_CPU, _CUDA = 1, 2
_TENSOR_OFFSETS = {b"dltensor": 0, b"dltensor_versioned": 32}
_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_contents_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Header(ctypes.Structure):
    """How a DLTensor begins."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("type_code", ctypes.c_uint8),
    )


def _header(capsule: Any) -> _Header:
    name = _name_of(capsule) if type(capsule).__name__ == "PyCapsule" else None
    if name not in _TENSOR_OFFSETS:
        raise RuntimeError("from_dlpack: needs a DLPack capsule that has not been used yet.")
    return _Header.from_address(_contents_of(capsule, name) + _TENSOR_OFFSETS[name])


class _Offer:
    """Presents a capsule in the way that NumPy asks for one."""

    def __init__(self, capsule: Any) -> None:
        self.capsule = capsule

    def __dlpack__(self, **options: Any) -> Any:
        return self.capsule


def from_dlpack(ext_tensor: Any) -> Tensor:
    """A tensor on the memory of a DLPack capsule, or of any object that can make one."""
    capsule = ext_tensor
    if hasattr(ext_tensor, "__dlpack__"):
        try:  # None stands for CUDA's default stream, which PyTorch would not otherwise wait for
            capsule = ext_tensor.__dlpack__(stream=None, max_version=(1, 0))
        except TypeError:  # it predates versions
            capsule = ext_tensor.__dlpack__()
    header = _header(capsule)
    is_bfloat, tells_if_writable = header.type_code == _BFLOAT, _name_of(capsule) != b"dltensor"
    if is_bfloat:
        header.type_code = _UNSIGNED
    if header.device_type == _CUDA:
        return _from_gpu(capsule, available(header.device_id), is_bfloat)
    array = np.from_dlpack(_Offer(capsule))
    of = dtypes.bfloat16 if is_bfloat else dtypes.from_numpy(array.dtype)
    if not tells_if_writable:  # NumPy then assumes that it is not
        strides = tuple([each // of.itemsize for each in array.strides])
        array = array_at(array.ctypes.data, of, array.shape, strides, array)
    return from_numpy(array.view(of.numpy))


def _from_gpu(capsule: Any, device: Device, is_bfloat: bool) -> Tensor:
    with gpu_of(device):
        array = driver.cupy().from_dlpack(capsule)
    if min(array.strides, default=0) < 0:
        raise ValueError("from_dlpack: the array has a negative stride; pass a copy of it.")
    of = dtypes.bfloat16 if is_bfloat else dtypes.from_numpy(array.dtype)
    strides = tuple([each // of.itemsize for each in array.strides])
    whole = layout(of, array.shape, strides, device=device)
    return wrap(Storage.borrowed(array.data.ptr, whole.nbytes, array, device), whole)


def to_dlpack(tensor: Tensor) -> Any:
    """A DLPack capsule for the tensor's memory, which one consumer can use."""
    return tensor.detach().__dlpack__()


@tensor_methods
class DLPackMethods:
    def __dlpack__(self: Any, **options: Any) -> Any:
        if self.requires_grad:
            raise BufferError("A tensor that requires grad cannot be exported; use detach().")
        is_bfloat = self.dtype is dtypes.bfloat16
        array = exported(self.view(dtypes.int16) if is_bfloat else self)
        capsule = array.__dlpack__(**options)
        if is_bfloat:
            _header(capsule).type_code = _BFLOAT
        return capsule

    def __dlpack_device__(self: Any) -> tuple[int, int]:
        return (_CUDA, self.device.index) if self.is_cuda else (_CPU, 0)
