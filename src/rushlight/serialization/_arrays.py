"""Rebuilds NumPy's arrays and scalars of plain numbers, without trusting the file.

NumPy's own unpickling believes a file's account of a dtype, which can make bytes into pointers.
"""

import math
import pickle
from typing import Any

import numpy as np

_CODES = ("b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8")
_DTYPE_STATES = [(3, order, None, None, None, -1, -1, 0) for order in "<>|"]
_NDARRAY = object()  # the class itself could be called with any strides


def _refuse(what: object) -> pickle.UnpicklingError:
    return pickle.UnpicklingError(
        f"it holds NumPy data of {what!r}, but only plain numbers are loaded by default. If you "
        "trust the file, pass weights_only=False, which lets it run any code."
    )


def _checked(dtype: Any) -> np.dtype:
    """A dtype of our own, which the file cannot change later."""
    if not isinstance(dtype, np.dtype) or dtype.str[1:] not in _CODES:
        raise _refuse(dtype)
    return np.dtype(dtype.str)


def _from_buffer(data: Any, dtype: Any, shape: Any, order: Any) -> np.ndarray:
    return np.frombuffer(data, _checked(dtype)).reshape(shape, order=order).copy(order="K")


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
        if not isinstance(target, np.ndarray):  # a dtype
            if state not in _DTYPE_STATES:
                raise _refuse(state)
            target.__setstate__(_DTYPE_STATES[_DTYPE_STATES.index(state)])
            return
        _, shape, dtype, is_fortran, data = state
        dtype = _checked(dtype)
        if type(data) is not bytes or len(data) != math.prod(shape) * dtype.itemsize:
            raise ValueError(f"an array's data does not fit its shape {shape}.")
        target.__setstate__((1, tuple(shape), dtype, bool(is_fortran), data))  # type: ignore[arg-type]
