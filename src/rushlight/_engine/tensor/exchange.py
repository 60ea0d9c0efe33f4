"""Moves values between tensors and Python or NumPy."""

from __future__ import annotations

import copy
import ctypes
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..core import dtypes
from ..core.device import DeviceLike, require_available
from ..core.dtypes import Kind
from ..core.dtypes import dtype as DType
from ..core.errors import AutogradError, DTypeError, ShapeError
from ..core.layout import layout
from ..devices.storage import Storage, array_at
from .placement import address_of, pinned
from .state import local
from .tensor import Tensor, tensor_methods, wrap

__all__ = ["as_tensor", "from_dlpack", "from_numpy", "tensor"]


def values_of(x: Tensor) -> np.ndarray:
    """An array on the tensor's memory, to be read at once. Unlike `numpy`, this pins nothing."""
    if x._storage is None:
        raise RuntimeError("The values of one example cannot be read inside a batched function.")
    address = address_of(x)
    return array_at(address, x._layout.dtype, x._layout.shape, x._layout.physical, x._storage)


def from_values(array: np.ndarray, of: DType | None = None) -> Tensor:
    """A contiguous copy of an array."""
    whole = layout(of or dtypes.from_numpy(array.dtype.newbyteorder("=")), array.shape)
    storage = Storage(whole.nbytes)
    with np.errstate(all="ignore"):
        array_at(storage.address, whole.dtype, whole.shape, whole.strides)[...] = array
    return wrap(storage, whole)


def _leaves(data: Any) -> Iterator[Any]:
    if isinstance(data, (list, tuple, range)):
        for each in data:
            yield from _leaves(each)
    else:
        yield data


def _type_of(data: Any) -> DType:
    """Python's floats take the default type; arrays, NumPy scalars and tensors bring their own."""
    found: DType | None = None
    for each in {getattr(leaf, "dtype", type(leaf)) for leaf in _leaves(data)}:
        if isinstance(each, np.dtype):
            each = dtypes.from_numpy(each.newbyteorder("="))
        elif not isinstance(each, DType):
            each = dtypes.of_python_type(each)
        found = dtypes.promote_types(found or each, each)
    return found or dtypes.default


def _plain(data: Any) -> Any:
    if isinstance(data, (list, tuple)):
        nested = any(isinstance(each, (list, tuple, Tensor)) for each in data)
        return [_plain(each) for each in data] if nested else data
    return values_of(data) if isinstance(data, Tensor) else data


def tensor(
    data: Any,
    *,
    dtype: DType | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """A copy of a number, nested sequences of numbers, an array or a tensor."""
    require_available(device)
    if isinstance(data, Tensor):
        result = data.detach().to(dtype, copy=True)
    else:
        array = np.asarray(_plain(data))
        if array.dtype.kind in "OSUc":
            _type_of(data)  # names the element that is no number, if there is one
        is_array = array.ndim > 0 and not isinstance(data, (list, tuple, range))
        dtype = dtype or _type_of(array if is_array else data)
        if dtype.kind is Kind.INTEGER and array.size and not is_array:
            low, high = dtypes.extremes(dtype)
            if not (low or -high) <= array.min() <= array.max() <= high:
                raise DTypeError(
                    f"tensor: a value cannot be converted to {dtype} without overflow."
                )
        result = from_values(array, dtype)
    return result.requires_grad_() if requires_grad else result


def as_tensor(data: Any, dtype: DType | None = None, device: DeviceLike = None) -> Tensor:
    """`data` as a tensor, sharing the memory of an array and the history of a tensor if it can."""
    if isinstance(data, np.ndarray) and _is_shareable(data) and dtype in (None, _type_of(data)):
        data = from_numpy(data)
    if isinstance(data, Tensor):
        return data.to(device, dtype)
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


def from_dlpack(ext_tensor: Any) -> Tensor:
    """A tensor on the memory of any object that speaks DLPack."""
    return from_numpy(np.from_dlpack(ext_tensor))


class _Export:
    """Keeps a storage alive, and marked as shared, for as long as an array is on it."""

    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        storage.exports += 1

    def __del__(self) -> None:
        self.storage.exports -= 1


def _single(x: Tensor, purpose: str, error: type[Exception] = ShapeError) -> Any:
    if x._layout.numel != 1:
        raise error(f"{purpose} needs exactly one element, but the tensor is {x._layout}.")
    if x._layout.dtype is dtypes.float32 and x._storage is not None:  # a loss, on every step
        return ctypes.c_float.from_address(address_of(x)).value
    return values_of(x).item()


def _restore(kind: type[Tensor], values: np.ndarray, requires_grad: bool) -> Tensor:
    restored = from_values(values).requires_grad_(requires_grad)
    restored.__class__ = kind
    return restored


def _attributes(x: Tensor) -> dict[str, Any]:
    """What users have attached to a tensor."""
    return {name: value for name, value in vars(x).items() if not hasattr(Tensor, name)}


@tensor_methods
class ExchangeMethods:
    def numpy(self: Any, *, force: bool = False) -> np.ndarray:
        """An array on the same memory. With `force`, the tensor may require grad."""
        if self.requires_grad and local.state.grad_enabled and not force:
            raise AutogradError(
                "Can't call numpy() on a tensor that requires grad. Use tensor.detach().numpy()."
            )
        storage, of = pinned(self), self._layout
        address = storage.address + self._offset
        return array_at(address, of.dtype, of.shape, of.strides, _Export(storage))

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

    def __dlpack__(self: Any, **options: Any) -> Any:
        if self.requires_grad:
            raise BufferError("A tensor that requires grad cannot be exported; use detach().")
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self: Any) -> tuple[int, int]:
        return np.empty(0).__dlpack_device__()

    def __reduce_ex__(self: Any, protocol: Any) -> tuple[Any, ...]:
        arguments = type(self), values_of(self).copy(), self.requires_grad
        return _restore, arguments, _attributes(self) or None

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
            memo[storage] = Storage(storage.nbytes)
            ctypes.memmove(memo[storage].address, storage.address, storage.nbytes)
        twin = memo[id(self)] = wrap(memo[storage], self._layout, self._offset)
        twin.__class__, twin._requires_grad = type(self), self._requires_grad
        if self._grad is not None and type(self) is Tensor:
            twin._grad = copy.deepcopy(self._grad, memo)
        vars(twin).update(copy.deepcopy(_attributes(self), memo))
        return twin
