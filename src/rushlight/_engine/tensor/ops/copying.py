"""Copies: to another type, to another arrangement in memory, or over an existing tensor."""

from __future__ import annotations

from typing import Any

from ...compiler.plan import Operands
from ...core import dtypes, shapes
from ...core.device import CPU, DeviceLike
from ...core.device import device as Device
from ...core.dtypes import dtype as DType
from ...core.errors import ShapeError
from ...core.layout import Layout, dense, following
from ...core.memory_format import contiguous_format, preserve_format
from ...core.memory_format import memory_format as MemoryFormat
from ...core.shapes import Ints
from ...devices.selection import available
from ...kernels.expressions import View
from ...kernels.steps import Loop, Step
from ..dispatch import Primitive, Settings, composite
from ..exchange import as_dtype, check_representable
from ..state import is_tracing, local
from ..tensor import Tensor, tensor_methods
from ..transfer import moved
from .elementwise import aligned
from .forms import Operand

__all__ = ["clone"]


def behind_batch(order: Ints | None) -> Ints | None:
    return None if order is None else (0, *[dim + 1 for dim in order])


class _Copy(Primitive):
    """A dense copy that users see in `order` and that is `stored` in another, or else like `x`."""

    def infer(
        self, x: Layout, *, dtype: DType, order: Ints | None = None, stored: Ints | None = None
    ) -> Layout:
        if order is not None or not x.ndim:
            return dense(dtype, x.shape, order, stored)
        return following(dtype, x.shape, [x])

    def lower(self, out: View, x: View, **_: Any) -> list[Step]:
        return [Loop.copying(out, x)]

    def vjp(self, grad: Tensor) -> Tensor:
        return grad

    def batch(
        self, x: Tensor, *, dtype: DType, order: Ints | None = None, stored: Ints | None = None
    ) -> Tensor:
        return self(x, dtype=dtype, order=behind_batch(order), stored=behind_batch(stored))


class _Duplicate(Primitive):
    """The same layout, gaps and overlaps included, on a new storage."""

    def infer(self, x: Layout) -> Layout:
        return x

    def lower(self, out: View, x: View) -> list[Step]:
        span = shapes.span(x.shape, x.strides)
        return [Loop.copying(*[each._replace(shape=(span,), strides=(1,)) for each in (out, x)])]

    def vjp(self, grad: Tensor) -> Tensor:
        return grad

    def batch(self, x: Tensor) -> Tensor:
        return self(x)


def check_target(name: str, target: Layout) -> None:
    if any(
        extent > 1 and not stride
        for extent, stride in zip(target.shape, target.strides, strict=True)
    ):
        raise ShapeError(
            f"{name}: several elements of the {target} tensor being written share one memory "
            f"location, as after expand(). Write to a clone() of it."
        )


class _Assign(Primitive):
    writes, fetches = (0,), True

    def device_for(self, operands: Operands, settings: Settings) -> Device:
        return operands[0].device if operands[0] else CPU

    def infer(self, target: Layout, source: Layout) -> None:
        if target.numel:
            check_target(self.name, target)
        if shapes.broadcast(self.name, target.shape, source.shape) != target.shape:
            raise ShapeError(f"{self.name}: {source} values do not fit into a {target} tensor.")

    def lower(self, target: View, source: View) -> list[Step]:
        return [Loop.copying(target, source)]

    def write_with_history(self, target: Tensor, source: Operand) -> Any:
        _overwritten.into(target, target, source)

    def batch(self, target: Tensor, source: Operand) -> None:
        self(*aligned((target, source)))


_copy, _duplicate, _assign = _Copy("copy"), _Duplicate("duplicate"), _Assign("copy_")


@composite
def _overwritten(old: Tensor, new: Tensor) -> Tensor:
    return old._new_like(old._layout).copy_(new)


_overwritten.define_vjp(lambda grad: (grad.new_zeros(grad.shape), grad))


def clone(input: Tensor, *, memory_format: MemoryFormat = preserve_format) -> Tensor:
    """A copy with memory of its own, through which gradients flow."""
    if memory_format is preserve_format:
        return _copy(input, dtype=input.dtype)
    return _copy(input, dtype=input.dtype, order=memory_format.order(input.ndim))


def stored_as(x: Tensor, physical_order: Ints, order: Ints | None = None) -> Tensor:
    """`x` dense in memory in `physical_order`, and to users in `order`: itself if it is already."""
    order = tuple(range(x.ndim)) if order is None else order
    wanted, given = dense(x.dtype, x.shape, order, physical_order), x._layout
    if wanted.on(given.device) is given:
        return x
    return _copy(x, dtype=x.dtype, order=order, stored=physical_order)


def _devices_matter() -> bool:
    """Not in a trace or an export, whose tensors have no place."""
    return not (is_tracing() or getattr(local.state.transform, "is_deviceless", False))


def _as_type(of: DType) -> Any:
    def method(self: Tensor, memory_format: MemoryFormat = preserve_format) -> Tensor:
        if memory_format is preserve_format and self._layout.dtype is not of:
            return _copy(self, dtype=of, order=None)
        return self.to(of, memory_format=memory_format)

    method.__doc__ = f"The tensor as {of.name}."
    return method


@tensor_methods
class CopyingMethods:
    clone = clone

    def _duplicate(self: Any) -> Tensor:
        return _duplicate(self)

    def _arranged(self: Any, order: Ints) -> Tensor:
        """A copy that is dense in `order`, physically too."""
        return _copy(self, dtype=self._layout.dtype, order=order)

    def copy_(self: Any, other: Operand, non_blocking: bool = False) -> Tensor:
        """Overwrite the elements with those of `other`, broadcast and converted."""
        if other is None:
            raise TypeError("copy_: needs a Tensor or a number, but got None.")
        _assign(self, other)
        return self

    def fill_(self: Any, value: Operand) -> Tensor:
        """Set every element to a number, or to the value of a 0-d tensor."""
        if isinstance(value, Tensor) and value.ndim:
            raise ShapeError(f"fill_: the value must be a number or 0-d, but is {value._layout}.")
        check_representable("fill_", value, self.dtype)
        return self.copy_(value)

    def zero_(self: Any) -> Tensor:
        """Set every element to zero."""
        return self.copy_(0)

    def is_contiguous(self: Any, memory_format: MemoryFormat = contiguous_format) -> bool:
        """Whether the elements lie in the order of `memory_format`, without gaps."""
        of: Layout = self._layout
        if memory_format in (contiguous_format, preserve_format):
            return of.is_contiguous
        return memory_format.fits(of.ndim) and shapes.follows_order(
            of.shape, of.strides, shapes.channels_last_order(of.ndim)
        )

    def contiguous(self: Any, memory_format: MemoryFormat = contiguous_format) -> Tensor:
        """The tensor itself if it is contiguous, and else a copy that is."""
        if self.is_contiguous(memory_format):
            return self
        return clone(self, memory_format=memory_format)

    def to(
        self: Any,
        *targets: Any,
        dtype: DType | None = None,
        device: DeviceLike = None,
        non_blocking: bool = False,
        copy: bool = False,
        memory_format: MemoryFormat | None = None,
    ) -> Tensor:
        """The tensor with another type, device or format: itself, unless that takes a `copy`.

        Takes a type, a device, both, or a tensor to match.
        """
        flags = []
        for each in targets:
            if isinstance(each, (DType, type)):
                dtype = as_dtype(each)
            elif isinstance(each, Tensor):
                device, dtype = each.device, each.dtype
            elif isinstance(each, bool):
                flags.append(each)
            elif each is not None:
                device = each
        dtype = as_dtype(dtype)
        of: Layout = self._layout
        place = of.device if device is None else available(device)
        if place is not of.device and _devices_matter():
            there = moved(self, place, wait=not (non_blocking or any(flags[:1])))
            return there.to(dtype, memory_format=memory_format)
        order = memory_format.order(of.ndim) if memory_format else None
        moves = order is not None and not self.is_contiguous(memory_format)
        if dtype in (None, of.dtype) and not (copy or any(flags[1:]) or moves or of.weak):
            return self
        return _copy(self, dtype=dtype or of.dtype, order=order)

    def type_as(self: Any, other: Tensor) -> Tensor:
        """The tensor with the type of `other`."""
        return self.to(other)

    def cpu(self: Any, memory_format: MemoryFormat = preserve_format) -> Tensor:
        """The tensor in main memory."""
        return self.to("cpu", memory_format=memory_format)

    def cuda(
        self: Any,
        device: DeviceLike = None,
        non_blocking: bool = False,
        memory_format: MemoryFormat = preserve_format,
    ) -> Tensor:
        """The tensor on an NVIDIA GPU."""
        if device is not None and Device(device).type != "cuda":
            raise RuntimeError(f"cuda: needs a CUDA device, but got '{device}'.")
        device = "cuda" if device is None else device
        return self.to(device, non_blocking=non_blocking, memory_format=memory_format)

    half, bfloat16 = _as_type(dtypes.float16), _as_type(dtypes.bfloat16)
    float, double = _as_type(dtypes.float32), _as_type(dtypes.float64)
    byte, char, short = _as_type(dtypes.uint8), _as_type(dtypes.int8), _as_type(dtypes.int16)
    int, long, bool = _as_type(dtypes.int32), _as_type(dtypes.int64), _as_type(dtypes.bool_)
