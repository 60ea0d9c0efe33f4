"""Questions about tensors and their types that need none of their values."""

from __future__ import annotations

import enum
from typing import Any

from ...core import dtypes
from ...core import layout as layouts
from ..tensor import Tensor, tensor_methods
from .arguments import public
from .forms import Operand

__all__ = [
    "can_cast", "is_complex", "is_floating_point", "is_nonzero", "layout", "numel", "result_type",
    "strided",
]  # fmt: skip


class layout(enum.Enum):
    """How a tensor is stored. All are `strided`: there are no sparse tensors."""

    strided = enum.auto()

    def __repr__(self) -> str:
        return f"rushlight.{self.name}"

    __str__ = __repr__


strided = layout.strided


@public
def numel(input: Tensor) -> int:
    """The number of elements."""
    return input.numel()


@public
def is_floating_point(input: Tensor) -> bool:
    """Whether the elements are floating-point numbers."""
    return input.is_floating_point()


@public
def is_complex(input: Tensor) -> bool:
    """Whether the elements are complex numbers, which they never are."""
    return input.dtype.is_complex


@public
def is_nonzero(input: Tensor) -> bool:
    """Whether the only element is not zero."""
    return bool(input)


def result_type(tensor: Operand, other: Operand) -> dtypes.dtype:
    """The type of arithmetic between two tensors or numbers."""
    given = [
        x._layout if isinstance(x, Tensor) else layouts.of_number(type(x)) for x in (tensor, other)
    ]
    operands = [each for each in given if each]
    if len(operands) < 2:
        raise TypeError("result_type: needs two tensors or numbers.")
    found = layouts.result_type(operands)
    return dtypes.default if found.is_floating_point and all(x.weak for x in operands) else found


def can_cast(from_: dtypes.dtype, to: dtypes.dtype) -> bool:
    """Whether a result of one type may be written to a tensor of the other."""
    return from_.kind <= to.kind


@tensor_methods
class QueryMethods:
    is_complex, is_nonzero = is_complex, is_nonzero

    @property
    def layout(self: Any) -> Any:
        """Always `strided`."""
        return strided

    @property
    def is_sparse(self: Any) -> bool:
        """Always False."""
        return False

    is_mps = is_xpu = is_nested = is_quantized = is_sparse

    @property
    def is_cpu(self: Any) -> bool:
        """Whether the elements are in main memory."""
        return bool(self.device.type == "cpu")

    @property
    def is_meta(self: Any) -> bool:
        """Whether the tensor has a shape but no elements."""
        return bool(self.device.type == "meta")

    @property
    def real(self: Any) -> Tensor:
        """The tensor itself, since all elements are real."""
        return self

    def conj(self: Any) -> Tensor:
        """The tensor itself, since all elements are real."""
        return self

    @property
    def itemsize(self: Any) -> int:
        """The size of one element in bytes."""
        return int(self.dtype.itemsize)

    def is_signed(self: Any) -> bool:
        """Whether the elements can be negative."""
        return bool(self.dtype.is_signed)

    def is_same_size(self: Any, other: Tensor) -> bool:
        """Whether both tensors have the same shape."""
        return bool(self.shape == other.shape)

    def get_device(self: Any) -> int:
        """The number of the tensor's GPU, or -1 in main memory."""
        return -1 if self.device.index is None else int(self.device.index)
