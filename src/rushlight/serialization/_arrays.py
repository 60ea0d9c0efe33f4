"""Rebuilds NumPy's arrays and scalars of plain numbers, without trusting the file.

NumPy's own unpickling believes a file's account of a dtype, which can make bytes into pointers.
"""

import math
import pickle
from typing import Any

import numpy as np

from rushlight.serialization._vocabulary import IF_TRUSTED, are_extents

_CODES = ("b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8")
_DTYPE_STATES = [(3, order, None, None, None, -1, -1, 0) for order in "<>|"]
_NDARRAY = object()  # the class itself could be called with any strides


def _refuse(what: object) -> pickle.UnpicklingError:
    kind = f"of type {what[:20]}" if isinstance(what, str) else "of another kind"
    return pickle.UnpicklingError(
        f"it holds NumPy data {kind}, but only plain numbers are loaded by default. {IF_TRUSTED}"
    )


def _checked(dtype: Any) -> np.dtype:
    """A dtype of our own, which the file cannot change later."""
    if not isinstance(dtype, np.dtype) or dtype.str[1:] not in _CODES:
        raise _refuse(dtype)
    return np.dtype(dtype.str)


def _check_fit(data: Any, dtype: np.dtype, shape: Any) -> None:
    if not (type(data) in (bytes, bytearray) and are_extents(shape)) or (
        len(data) != math.prod(shape) * dtype.itemsize
    ):
        raise ValueError("it is damaged: an array's data does not fit its shape.")


def _from_buffer(data: Any, dtype: Any, shape: Any, order: Any) -> np.ndarray:
    _check_fit(data, dtype := _checked(dtype), shape)
    if type(order) is not str:
        raise _refuse(order)
    return np.frombuffer(data, dtype).reshape(shape, order=order).copy(order="K")  # type: ignore[call-overload]


def _scalar(dtype: Any, data: Any) -> Any:
    return _from_buffer(data, dtype, (), "C")[()]


class Arrays:
    """One file's stand-ins for NumPy's names. Pickle makes an object first, and fills it later."""

    def __init__(self) -> None:
        self._unfilled: dict[int, Any] = {}
        self.names: dict[str, Any] = {"numpy.ndarray": _NDARRAY, "numpy.dtype": self._start_dtype}
        for core in ("numpy.core", "numpy._core"):
            self.names[f"{core}.multiarray._reconstruct"] = self._start_array
            self.names[f"{core}.multiarray.scalar"] = _scalar
            self.names[f"{core}.numeric._frombuffer"] = _from_buffer
        self.makers = [each for each in self.names.values() if callable(each)]

    def _start_dtype(self, code: Any, align: object = False, copy: object = True) -> np.dtype:
        if not isinstance(code, str) or code not in _CODES:
            raise _refuse(code)
        dtype = np.dtype(code, copy=True)
        return self._unfilled.setdefault(id(dtype), dtype)

    def _start_array(self, cls: object, shape: object, code: object) -> np.ndarray:
        if cls is not _NDARRAY and cls is not np.ndarray:
            raise _refuse(cls)
        array = np.empty(0, np.uint8)
        return self._unfilled.setdefault(id(array), array)

    def awaits(self, target: object) -> bool:
        """Whether `target` was made here and has yet to get its state."""
        return id(target) in self._unfilled

    def fill(self, target: Any, state: Any) -> None:
        """Give `target` a state that has been checked."""
        del self._unfilled[id(target)]
        if type(state) is not tuple:
            raise _refuse(state)
        if not isinstance(target, np.ndarray):  # a dtype
            if (
                not all(isinstance(x, int | str | None) for x in state)
                or state not in _DTYPE_STATES
            ):
                raise _refuse(state)
            target.__setstate__(_DTYPE_STATES[_DTYPE_STATES.index(state)])
            return
        _, shape, dtype, is_fortran, data = state
        _check_fit(data, dtype := _checked(dtype), shape)
        target.__setstate__((1, tuple(shape), dtype, is_fortran is True, bytes(data)))  # type: ignore[arg-type]
