"""Shares memory with other libraries through DLPack.

NumPy makes and consumes the capsules. It has no bfloat16, so that passes through it as uint16.
"""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from ..core import dtypes
from ..devices.storage import array_at
from .exchange import from_numpy
from .tensor import Tensor, tensor_methods

__all__ = ["from_dlpack", "to_dlpack"]

_UNSIGNED, _BFLOAT = 1, 4
_TYPE_CODE_OFFSETS = {b"dltensor": 20, b"dltensor_versioned": 52}
_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_contents_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _type_code(capsule: Any) -> ctypes.c_uint8:
    name = _name_of(capsule) if type(capsule).__name__ == "PyCapsule" else None
    if name not in _TYPE_CODE_OFFSETS:
        raise RuntimeError("from_dlpack: needs a DLPack capsule that has not been used yet.")
    return ctypes.c_uint8.from_address(_contents_of(capsule, name) + _TYPE_CODE_OFFSETS[name])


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
        try:
            capsule = ext_tensor.__dlpack__(max_version=(1, 0))
        except TypeError:  # it predates versions
            capsule = ext_tensor.__dlpack__()
    code = _type_code(capsule)
    is_bfloat, tells_if_writable = code.value == _BFLOAT, _name_of(capsule) != b"dltensor"
    if is_bfloat:
        code.value = _UNSIGNED
    array = np.from_dlpack(_Offer(capsule))
    of = dtypes.bfloat16 if is_bfloat else dtypes.from_numpy(array.dtype)
    if not tells_if_writable:  # NumPy then assumes that it is not
        strides = tuple([each // of.itemsize for each in array.strides])
        array = array_at(array.ctypes.data, of, array.shape, strides, array)
    return from_numpy(array.view(of.numpy))


def to_dlpack(tensor: Tensor) -> Any:
    """A DLPack capsule for the tensor's memory, which one consumer can use."""
    return tensor.detach().__dlpack__()


@tensor_methods
class DLPackMethods:
    def __dlpack__(self: Any, **options: Any) -> Any:
        if self.requires_grad:
            raise BufferError("A tensor that requires grad cannot be exported; use detach().")
        if self.dtype is not dtypes.bfloat16:
            return self.numpy().__dlpack__(**options)
        capsule = self.numpy().view(np.uint16).__dlpack__(**options)
        _type_code(capsule).value = _BFLOAT
        return capsule

    def __dlpack_device__(self: Any) -> tuple[int, int]:
        return np.empty(0).__dlpack_device__()
