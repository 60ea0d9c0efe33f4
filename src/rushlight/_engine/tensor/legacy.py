"""The older way of making tensors: by calling `Tensor`, or a type such as `FloatTensor`."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core import dtypes
from ..core.device import CPU, DeviceLike
from ..core.dtypes import dtype as DType
from ..core.shapes import Size
from .defaults import set_default_device
from .exchange import as_tensor
from .ops.creation import empty
from .ops.queries import strided
from .settings import set_default_dtype
from .tensor import Tensor, tensor_methods

__all__ = [
    "BFloat16Tensor", "BoolTensor", "ByteTensor", "CharTensor", "DoubleTensor", "FloatTensor",
    "HalfTensor", "IntTensor", "LongTensor", "ShortTensor", "set_default_tensor_type",
]  # fmt: skip


def _constructed(
    of: DType, *arguments: Any, size: Sequence[int] | None = None, device: DeviceLike = CPU
) -> Tensor:
    """Integers and a `Size` give a shape, and anything else the values."""
    if size is not None:
        return empty(*arguments, size=size, dtype=of, device=device)
    if len(arguments) != 1 or isinstance(arguments[0], (int, np.integer, Size)):
        return empty(*arguments or (0,), dtype=of, device=device)
    (data,) = arguments
    if isinstance(data, Tensor):
        if data.dtype is not of:
            raise TypeError(f"A tensor of {of} was expected, but got {data.dtype}. Use .to().")
        return data.view_as(data)
    if not hasattr(data, "__len__"):
        raise TypeError(f"The data must be a sequence, not {type(data).__name__}. Use tensor().")
    return as_tensor(data, of, device)


class TensorType(type):
    """Makes tensors of one dtype on one kind of device, which `isinstance` then recognises."""

    dtype: DType
    is_cuda: bool

    def __call__(cls, *arguments: Any, **options: Any) -> Any:
        placed: dict[str, Any] = {"device": "cuda"} if cls.is_cuda else {}
        return _constructed(cls.dtype, *arguments, **placed | options)

    def __instancecheck__(cls, instance: Any) -> bool:
        is_tensor = isinstance(instance, Tensor)
        return is_tensor and (instance.dtype, instance.is_cuda) == (cls.dtype, cls.is_cuda)


_NAMES = {
    dtypes.bool_: "Bool", dtypes.uint8: "Byte", dtypes.int8: "Char", dtypes.int16: "Short",
    dtypes.int32: "Int", dtypes.int64: "Long", dtypes.float16: "Half",
    dtypes.bfloat16: "BFloat16", dtypes.float32: "Float", dtypes.float64: "Double",
}  # fmt: skip


@functools.cache
def tensor_type(of: DType, is_cuda: bool, /) -> TensorType:
    """`FloatTensor` and its like, or their twins in `rushlight.cuda`."""
    members = {
        "__module__": "rushlight.cuda" if is_cuda else "rushlight",
        "__doc__": f"Makes a {of.name} tensor from a shape or from values.",
        "dtype": of,
        "is_cuda": is_cuda,
        "layout": strided,
    }
    return TensorType(f"{_NAMES[of]}Tensor", (), members)


BoolTensor, ByteTensor, CharTensor, ShortTensor, IntTensor, LongTensor = (
    tensor_type(each, False) for each in dtypes.ALL[:6]
)
HalfTensor, BFloat16Tensor, FloatTensor, DoubleTensor = (
    tensor_type(each, False) for each in dtypes.ALL[6:]
)


def _type_of(wanted: Any) -> tuple[DType, str | None]:
    """Read a dtype, a tensor type or its name, in either package, as a dtype and a device."""
    if isinstance(wanted, str):
        match = re.fullmatch(r"(?:rushlight|torch)\.(cuda\.)?(\w*)Tensor", wanted)
        named = {name: of for of, name in _NAMES.items()} | {"": dtypes.default}
        if not match or match[2] not in named:
            raise ValueError(f"{wanted!r} names no tensor type; try 'rushlight.FloatTensor'.")
        wanted = tensor_type(named[match[2]], bool(match[1]))
    if isinstance(wanted, TensorType):
        return wanted.dtype, "cuda" if wanted.is_cuda else "cpu"
    if wanted is Tensor:
        return dtypes.default, None
    if not isinstance(wanted, DType):
        raise TypeError(f"A dtype or a tensor type was expected, but got {wanted!r}.")
    return wanted, None


def set_default_tensor_type(t: TensorType | str, /) -> None:
    """`set_default_dtype` and `set_default_device`, by a tensor type such as `DoubleTensor`."""
    of, device = _type_of(t)
    set_default_device(device)
    set_default_dtype(of)


@tensor_methods
class LegacyMethods:
    def __new__(cls, *arguments: Any, **options: Any) -> Any:
        """A tensor of the default type, from a shape or from values. Prefer `tensor`."""
        given = arguments[0] if len(arguments) == 1 else None
        of = given.dtype if isinstance(given, Tensor) else dtypes.default
        made: Any = _constructed(of, *arguments, **options)
        made.__class__ = cls
        return made

    def new(self: Any, *arguments: Any, **options: Any) -> Tensor:
        """A tensor of this one's type, from a shape or from values."""
        return _constructed(self.dtype, *arguments, **{"device": self.device} | options)

    def type(self: Any, dtype: Any = None, non_blocking: bool = False) -> Any:
        """The name of the tensor's type, or the tensor converted to a dtype or tensor type."""
        if dtype is not None:
            of, kind = _type_of(dtype)
            return self.to(None if kind == self.device.type else kind, of)
        found = tensor_type(self.dtype, self.is_cuda)
        return f"{found.__module__}.{found.__name__}"
