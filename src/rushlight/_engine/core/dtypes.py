"""Element types and PyTorch's rules for promoting them."""

from __future__ import annotations

import enum
import functools
from typing import Any

import numpy as np

from .cache import cached_property

__all__ = [
    "bfloat16", "dtype", "finfo", "float16", "float32", "float64", "iinfo", "int16", "int32",
    "int64", "int8", "promote_types", "uint8",
]  # fmt: skip


class Kind(enum.IntEnum):
    """A category of element types. A higher kind wins a promotion."""

    BOOL = 0
    INTEGER = 1
    FLOATING = 2


def _ml_dtypes() -> Any:
    import ml_dtypes  # takes longer than the rest of rushlight together, and only bfloat16 needs it

    return ml_dtypes


class dtype:
    """The type of a tensor's elements. There is one instance per type."""

    is_complex = False

    def __init__(self, name: str, itemsize: int, kind: Kind) -> None:
        self.name, self.itemsize, self.kind = name, itemsize, kind
        self.is_floating_point = kind is Kind.FLOATING
        self.is_signed = name not in ("bool", "uint8")

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        """NumPy's type for the same elements."""
        return np.dtype(_ml_dtypes().bfloat16 if self.name == "bfloat16" else self.name)

    def __repr__(self) -> str:
        return f"rushlight.{self.name}"

    def __reduce__(self) -> tuple[Any, ...]:
        return named, (self.name,)


bool_ = dtype("bool", 1, Kind.BOOL)
uint8 = dtype("uint8", 1, Kind.INTEGER)
int8 = dtype("int8", 1, Kind.INTEGER)
int16 = dtype("int16", 2, Kind.INTEGER)
int32 = dtype("int32", 4, Kind.INTEGER)
int64 = dtype("int64", 8, Kind.INTEGER)
float16 = dtype("float16", 2, Kind.FLOATING)
bfloat16 = dtype("bfloat16", 2, Kind.FLOATING)
float32 = dtype("float32", 4, Kind.FLOATING)
float64 = dtype("float64", 8, Kind.FLOATING)

ALL = (bool_, uint8, int8, int16, int32, int64, float16, bfloat16, float32, float64)
_BY_NAME = {each.name: each for each in ALL}
_BY_NUMPY = {each.numpy: each for each in ALL if each is not bfloat16}

default = float32
"""What Python floats become. `set_default_dtype` changes it."""


def named(name: str) -> dtype:
    return _BY_NAME[name]


def from_numpy(numpy_type: np.dtype[Any]) -> dtype:
    if numpy_type not in _BY_NUMPY:
        if numpy_type.name == "bfloat16":
            return bfloat16
        raise TypeError(
            f"NumPy's {numpy_type} has no rushlight counterpart; convert the array to one of "
            f"{', '.join(_BY_NAME)}."
        )
    return _BY_NUMPY[numpy_type]


def of_python_type(kind: type) -> dtype:
    """The type of a tensor that is made from Python numbers of this kind."""
    for base, of in ((bool, bool_), (int, int64), (float, default)):
        if issubclass(kind, base):
            return of
    raise TypeError(f"A tensor holds numbers, and cannot hold a {kind.__name__}.")


def promote_types(first: dtype, second: dtype) -> dtype:
    """The smallest type that holds the values of both."""
    if first is second:
        return first
    if first.kind != second.kind:
        return first if first.kind > second.kind else second
    if first.itemsize == second.itemsize:  # neither holds the other
        return float32 if first.is_floating_point else int16
    return first if first.itemsize > second.itemsize else second


def arithmetic(stored: dtype) -> dtype:
    """The type that calculations on `stored` values are done in: halves widen to float32."""
    return float32 if stored.is_floating_point and stored.itemsize == 2 else stored


@functools.cache
def extremes(of: dtype) -> tuple[float, float]:
    """The lowest and the highest value, infinities included."""
    if of.is_floating_point:
        return -np.inf, np.inf
    if of is bool_:
        return False, True
    limits = np.iinfo(of.numpy)
    return int(limits.min), int(limits.max)


class finfo:
    """The limits of a floating-point type."""

    def __init__(self, type: dtype | None = None) -> None:
        type = type or default
        if not type.is_floating_point:
            raise TypeError(f"finfo: needs a floating-point type, got {type}. Use iinfo.")
        limits = (_ml_dtypes() if type is bfloat16 else np).finfo(type.numpy)
        self.dtype, self.bits = type.name, limits.bits
        self.min, self.max, self.eps = float(limits.min), float(limits.max), float(limits.eps)
        self.tiny = self.smallest_normal = float(limits.tiny)
        self.resolution = 10.0**-limits.precision


class iinfo:
    """The limits of an integer type."""

    def __init__(self, type: dtype) -> None:
        if type.kind is not Kind.INTEGER:
            raise TypeError(f"iinfo: needs an integer type, got {type}. Use finfo for floats.")
        limits = np.iinfo(type.numpy)
        self.dtype, self.bits = type.name, limits.bits
        self.min, self.max = int(limits.min), int(limits.max)
