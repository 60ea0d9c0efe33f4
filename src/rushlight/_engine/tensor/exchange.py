"""Moves values between tensors and Python or NumPy."""

from __future__ import annotations

import ctypes
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core import dtypes
from ..core.device import CPU, DeviceLike, default
from ..core.device import device as Device
from ..core.dtypes import Kind
from ..core.dtypes import dtype as DType
from ..core.errors import AutogradError, DTypeError, ShapeError
from ..core.layout import layout
from ..devices.selection import available, gpu_of
from ..devices.storage import Storage, array_at
from .page_locking import page_locked
from .placement import address_of, pinned
from .state import local
from .tensor import Tensor, tensor_methods, wrap
from .transfer import moved

__all__ = ["as_tensor", "from_numpy", "tensor"]


def values_of(x: Tensor) -> np.ndarray:
    """An array of the tensor's values, to be read at once. Unlike `numpy`, this pins nothing."""
    if x._storage is None:
        raise RuntimeError("The values of one example cannot be read inside a batched function.")
    if x._layout.device is not CPU:
        x = moved(x.detach(), CPU)
    address = address_of(x)
    return array_at(address, x._layout.dtype, x._layout.shape, x._layout.physical, x._storage)


def from_values(array: np.ndarray, of: DType | None = None, device: Device = CPU) -> Tensor:
    """A contiguous copy of an array."""
    whole = layout(of or dtypes.from_numpy(array.dtype.newbyteorder("=")), array.shape)
    storage = Storage(whole.nbytes)
    with np.errstate(all="ignore"):
        array_at(storage.address, whole.dtype, whole.shape, whole.strides)[...] = array
    return wrap(storage, whole) if device is CPU else moved(wrap(storage, whole), device)


_PYTHON_TYPES = {bool: dtypes.bool_, int: dtypes.int64, float: dtypes.float64}


def as_dtype(given: Any) -> DType | None:
    """Read a `dtype` argument, which may be one of Python's types of number."""
    if given is None or type(given) is DType:
        return given
    if not isinstance(given, type) or given not in _PYTHON_TYPES:
        raise TypeError(f"dtype must be a rushlight.dtype, not {given!r}.")
    return _PYTHON_TYPES[given]


def _plain(data: Any, kinds: set[Any]) -> Any:
    """Nested sequences as lists, and the tensors in them as numbers. Notes the `kinds` met."""
    if isinstance(data, Sequence) and not isinstance(data, (str, bytes)):
        inside = set(map(type, data))
        if inside <= _PYTHON_TYPES.keys():
            kinds |= inside
            return list(data)
        return [_plain(each, kinds) for each in data]
    if isinstance(data, Tensor):
        kinds.add(data.dtype)
        return _single(data, "tensor: unlike in stack(), each tensor in a list", ValueError)
    if hasattr(data, "__array__") or isinstance(data, memoryview):
        data = np.asarray(data)
        kinds.add(data.dtype.newbyteorder("="))
    elif isinstance(data, (int, float, complex, str, bytes)):
        kinds.add(type(data))
    else:
        raise DTypeError(f"tensor: a {type(data).__name__} is neither a number nor a sequence.")
    return data


def _common_type(kinds: set[Any]) -> DType:
    """Python's floats take the default type; arrays, NumPy scalars and tensors bring their own."""
    found: DType | None = None
    for each in kinds:
        if isinstance(each, np.dtype):
            each = dtypes.from_numpy(each)
        elif not isinstance(each, DType):
            each = dtypes.of_python_type(each)
        found = dtypes.promote_types(found or each, each)
    return found or dtypes.default


def _from_data(data: Any, of: DType | None, device: Device) -> Tensor:
    kinds: set[Any] = set()
    plain = _plain(data, kinds)
    array = np.asarray(plain)
    if array.dtype.kind in "OSUc":
        _common_type(kinds)  # names the element that is no number, if there is one
    of = of or _common_type(kinds)
    if of.kind is Kind.INTEGER and array.size and not isinstance(plain, np.ndarray):
        for extreme in np.array([array.min(), array.max()], array.dtype).tolist():
            if kinds == {int} and not -(2**63) <= extreme < 2**63:
                raise ValueError(f"tensor: {extreme} does not fit in 64 bits.")
            check_representable("tensor", extreme, of)
    return from_values(array, of, device)


def check_representable(name: str, value: Any, of: DType) -> None:
    """Refuse a number that would overflow a type. A negative one may wrap in an unsigned type."""
    if of is dtypes.bool_ or not isinstance(value, (int, float, np.number)):
        return
    low, high = _limits(of)
    if not low <= value <= high and (not of.is_floating_point or math.isfinite(value)):
        raise DTypeError(f"{name}: {value} cannot be converted to {of} without overflow.")


@functools.cache
def _limits(of: DType) -> tuple[float, float]:
    limits = dtypes.finfo(of) if of.is_floating_point else dtypes.iinfo(of)
    return limits.min or -limits.max, limits.max


def tensor(
    data: Any,
    *,
    dtype: DType | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """A copy of a number, nested sequences of numbers, an array or a tensor."""
    if isinstance(data, Tensor):
        result = data.detach().to(_unless_default(device), dtype, copy=True)
    else:
        result = _from_data(data, as_dtype(dtype), available(device))
    result = page_locked(result) if pin_memory else result
    return result.requires_grad_() if requires_grad else result


def _unless_default(device: DeviceLike) -> DeviceLike:
    """A tensor stays where it is, unless a device is named or a GPU is the default."""
    return default.device if device is None and default.device is not CPU else device


def as_tensor(data: Any, dtype: DType | None = None, device: DeviceLike = None) -> Tensor:
    """`data` as a tensor, sharing the memory of an array and the history of a tensor if it can."""
    dtype = as_dtype(dtype)
    if (
        isinstance(data, np.ndarray)
        and _is_shareable(data)
        and (not dtype or dtype.numpy == data.dtype)
    ):
        data = from_numpy(data)
    if isinstance(data, Tensor):
        return data.to(_unless_default(device), dtype)
    return tensor(data, dtype=dtype, device=device)


def _is_shareable(array: np.ndarray) -> bool:
    steps = (
        stride for stride, extent in zip(array.strides, array.shape, strict=True) if extent > 1
    )
    return array.dtype.isnative and not any(step < 0 or step % array.itemsize for step in steps)


def from_numpy(ndarray: np.ndarray) -> Tensor:
    """A tensor on an array's memory, so that each sees the other's writes.

    A read-only array is copied instead, which keeps writes to the tensor from reaching it.
    """
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"from_numpy: needs a NumPy array, but got {type(ndarray).__name__}.")
    if not _is_shareable(ndarray):
        raise ValueError(
            "from_numpy: the array has a negative or uneven stride, or a foreign byte order. "
            "Use tensor(array), which copies."
        )
    if not (ndarray.flags.writeable and ndarray.flags.aligned):
        return from_values(ndarray)
    strides = tuple([abs(stride) // ndarray.itemsize for stride in ndarray.strides])
    whole = layout(dtypes.from_numpy(ndarray.dtype), ndarray.shape, strides)
    return wrap(Storage.borrowed(ndarray.ctypes.data, whole.nbytes, ndarray), whole)


class _Export:
    """Keeps a storage alive, and marked as shared, for as long as an array is on it."""

    __slots__ = ("__del__", "__dict__")

    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        storage.exports = exports = storage.exports or []
        exports.append(None)
        self.__del__ = exports.pop  # built in, like a storage's


def exported(x: Tensor) -> Any:
    """An array on the tensor's memory: NumPy's, or CuPy's on a GPU."""
    storage, of = pinned(x), x._layout
    over = array_at if of.device is CPU else gpu_of(of.device).array_at
    return over(storage.address + x._offset, of.dtype, of.shape, of.strides, _Export(storage))


def _single(x: Tensor, purpose: str, error: type[Exception] = ShapeError) -> Any:
    if x._layout.numel != 1:
        raise error(f"{purpose} needs exactly one element, but the tensor is {x._layout}.")
    of = x._layout
    if of.dtype is dtypes.float32 and of.device is CPU and x._storage:  # a loss, on every step
        return ctypes.c_float.from_address(address_of(x)).value
    return values_of(x).item()


@tensor_methods
class ExchangeMethods:
    def numpy(self: Any, *, force: bool = False) -> np.ndarray:
        """An array on the same memory. With `force`, the tensor may require grad."""
        if self.requires_grad and local.state.grad_enabled and not force:
            raise AutogradError(
                "Can't call numpy() on a tensor that requires grad. Use tensor.detach().numpy()."
            )
        if self._layout.device is not CPU:
            if not force:
                raise TypeError(
                    f"can't convert a {self.device} tensor to NumPy. Use tensor.cpu().numpy()."
                )
            self = self.detach().cpu()
        return exported(self)

    def tolist(self: Any) -> Any:
        """The values as nested lists of Python numbers."""
        return values_of(self).tolist()

    def item(self: Any) -> Any:
        """The only element, as a Python number."""
        return _single(self, "item()")

    def data_ptr(self: Any) -> int:
        """The address of the first element."""
        return int(pinned(self).address + self._offset)

    def __bool__(self: Any) -> bool:
        return bool(_single(self, "The Boolean value of a tensor is ambiguous: it"))

    def __float__(self: Any) -> float:
        return float(_single(self, "float()", ValueError))

    def __int__(self: Any) -> int:
        return int(_single(self, "int()", ValueError))

    def __index__(self: Any) -> int:
        if self.dtype.is_floating_point:
            raise TypeError(f"A {self._layout} tensor cannot stand for an integer.")
        return int(_single(self, "An index", TypeError))

    def __array__(self: Any, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.numpy(), dtype, copy=copy)

    def __array_wrap__(
        self: Any, array: Any, context: Any = None, return_scalar: bool = False
    ) -> Tensor:
        return as_tensor(array)
