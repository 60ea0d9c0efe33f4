"""New tensors that hold one value, a run of numbers, or nothing yet."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypedDict, Unpack

from ...compiler.plan import Operands
from ...core import dtypes, shapes
from ...core.device import CPU, DeviceLike
from ...core.device import device as Device
from ...core.dtypes import dtype as DType
from ...core.layout import Layout, dense, layout, of_number
from ...core.memory_format import contiguous_format, preserve_format
from ...core.memory_format import memory_format as MemoryFormat
from ...devices.selection import available
from ...kernels.expressions import POSITIONS, View
from ...kernels.steps import Loop, Step
from ..dispatch import Primitive, Settings, composite
from ..exchange import as_dtype, check_representable, tensor
from ..page_locking import page_locked
from ..state import local
from ..tensor import Tensor, tensor_methods
from .copying import behind_batch
from .forms import Operand, written
from .queries import layout as Storing
from .queries import strided

__all__ = [
    "empty", "empty_like", "eye", "full", "full_like", "ones", "ones_like", "zeros",
    "zeros_like",
]  # fmt: skip

Sizes = int | Sequence[int]


class Options(TypedDict, total=False):
    """What every function that makes a tensor accepts, besides its type."""

    device: DeviceLike
    layout: Storing | None
    requires_grad: bool
    pin_memory: bool
    out: Tensor | None


def finished(
    result: Tensor,
    *,
    device: DeviceLike = None,
    layout: Storing | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """Apply the `Options` to a new tensor, which is on `chosen_device` already."""
    if layout not in (None, strided):
        raise TypeError(f"The only layout is rushlight.strided, but got {layout!r}.")
    result = written(out, page_locked(result) if pin_memory else result)
    return result.requires_grad_() if requires_grad else result


def chosen_type(dtype: DType | None, options: Options, otherwise: DType | None = None) -> DType:
    out = options.get("out")
    return as_dtype(dtype) or (None if out is None else out.dtype) or otherwise or dtypes.default


def chosen_device(options: Options, like: Tensor | None = None) -> Device:
    given, like = options.get("device"), like if options.get("out") is None else options["out"]
    return available(given) if given is not None or like is None else like._layout.device


def shape_of(sizes: Sequence[Any], size: Sequence[int] | None) -> shapes.Ints:
    """Read `f(2, 3)`, `f((2, 3))` and `f(size=(2, 3))`."""
    if (size is None) == (not sizes):
        raise TypeError("A new tensor needs its size, given once; that of a 0-d tensor is ().")
    return shapes.integers(sizes or (size,))


class _Fill(Primitive):
    """A tensor of layout `of`. `like` is never read: it passes on a batch, if it stands for one."""

    differentiable, fetches = False, True

    def device_for(self, operands: Operands, settings: Settings) -> Device:
        return settings["of"].device

    def infer(self, like: Layout | None, value: Layout | None, *, of: Layout) -> Layout:
        return of

    def lower(self, out: View, like: View | None, value: View | None, *, of: Layout) -> list[Step]:
        return [Loop.copying(out, value)] if value else []

    def batch(self, like: Tensor | None, value: Operand | None, *, of: Layout) -> Tensor:
        size = len(like if like is not None else value)  # type: ignore[arg-type]
        if isinstance(value, Tensor):
            value = value.reshape(size, *[1] * of.ndim)
        orders = behind_batch(of.order), behind_batch(of.physical_order)
        return self(like, value, of=dense(of.dtype, (size, *of.shape), *orders).on(of.device))


class _Positions(Primitive):
    def infer(self, *, count: int, device: Device) -> Layout:
        return layout(dtypes.int64, (count,))

    def lower(self, out: View, **_: Any) -> list[Step]:
        return [Loop.copying(out, out._replace(source=POSITIONS))]


_fill, _positions = _Fill("fill"), _Positions("arange")


def positions(count: int, device: Device | None = None) -> Tensor:
    """0, 1, 2 and so on. Fused code takes them from its loop indices, and stores none."""
    return _positions(count=count, device=device or available())


def _filled(of: Layout, value: Operand | None, like: Tensor | None = None) -> Tensor:
    return _fill(like if local.state.transform else None, value, of=of)


def _made(
    shape: shapes.Ints,
    value: Operand | None,
    of: DType,
    options: Options,
    like: Tensor | None = None,
    memory_format: MemoryFormat = contiguous_format,
) -> Tensor:
    if type(value) is not int or value >> 1:  # every type holds 0 and 1
        check_representable("full", value, of)
    if like is None and not options and memory_format is contiguous_format:
        return _fill(None, value, of=layout(of, shape, device=available()))
    order, stored = memory_format.order(len(shape)), None
    if order is None and like is not None:
        order, stored = like._layout.order, like._layout.physical_order
    result = _filled(dense(of, shape, order, stored).on(chosen_device(options, like)), value, like)
    return finished(result, **options) if options else result


def empty(
    *sizes: Sizes,
    size: Sequence[int] | None = None,
    dtype: DType | None = None,
    memory_format: MemoryFormat = contiguous_format,
    **options: Unpack[Options],
) -> Tensor:
    """A tensor whose elements are yet to be set."""
    return _made(
        shape_of(sizes, size), None, chosen_type(dtype, options), options, None, memory_format
    )


def zeros(
    *sizes: Sizes,
    size: Sequence[int] | None = None,
    dtype: DType | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """A tensor of zeros."""
    return _made(shape_of(sizes, size), 0, chosen_type(dtype, options), options)


def ones(
    *sizes: Sizes,
    size: Sequence[int] | None = None,
    dtype: DType | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """A tensor of ones."""
    return _made(shape_of(sizes, size), 1, chosen_type(dtype, options), options)


def natural_type(*numbers: Any) -> DType:
    kinds = [x._layout if isinstance(x, Tensor) else of_number(type(x)) for x in numbers]
    if not all(kinds):
        raise TypeError(f"Needed numbers, but got {', '.join(type(x).__name__ for x in numbers)}.")
    widest = max(each.dtype.kind for each in kinds if each)
    return (dtypes.bool_, dtypes.int64, dtypes.default)[widest]


def full(
    size: Sequence[int],
    fill_value: Operand,
    *,
    dtype: DType | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """A tensor that holds `fill_value` everywhere."""
    of = chosen_type(dtype, options, natural_type(fill_value))
    return _made(shapes.integers(size), fill_value, of, options)


def full_like(
    input: Tensor,
    fill_value: Operand | None,
    *,
    dtype: DType | None = None,
    memory_format: MemoryFormat = preserve_format,
    **options: Unpack[Options],
) -> Tensor:
    """A tensor like `input` that holds `fill_value` everywhere."""
    if not isinstance(input, Tensor):
        raise TypeError(
            f"A tensor can be made like a Tensor, but not like a {type(input).__name__}."
        )
    of = chosen_type(dtype, options, input.dtype)
    return _made(input.shape, fill_value, of, options, input, memory_format)


def empty_like(input: Tensor, **options: Any) -> Tensor:
    """A tensor like `input` whose elements are yet to be set."""
    return full_like(input, None, **options)


def zeros_like(input: Tensor, **options: Any) -> Tensor:
    """A tensor of zeros like `input`."""
    return full_like(input, 0, **options)


def ones_like(input: Tensor, **options: Any) -> Tensor:
    """A tensor of ones like `input`."""
    return full_like(input, 1, **options)


@composite
def _eye(*, rows: int, columns: int, dtype: DType, device: Device) -> Tensor:
    return (positions(rows, device)[:, None] == positions(columns, device)).to(dtype)


def eye(
    n: int, m: int | None = None, *, dtype: DType | None = None, **options: Unpack[Options]
) -> Tensor:
    """A matrix with ones on its diagonal and zeros elsewhere."""
    of, device = chosen_type(dtype, options), chosen_device(options)
    return finished(_eye(rows=n, columns=n if m is None else m, dtype=of, device=device), **options)


@tensor_methods
class CreationMethods:
    def _new_like(self: Any, of: Layout, value: Operand | None = None) -> Tensor:
        """A dense tensor that is arranged as `of` is."""
        device = of.device if self._layout.device is CPU else self._layout.device
        if not of.is_contiguous or of.permuted or of.weak:
            of = dense(of.dtype, of.shape, of.order, of.physical_order)
        return _filled(of.on(device), value, self)

    def _positions(self: Any, dim: int) -> Tensor:
        """Each element's index along `dim`, in a shape that broadcasts."""
        dim = shapes.wrap_dim(dim, self.ndim)
        return positions(self.shape[dim], self.device).reshape(
            self.shape[dim], *[1] * (self.ndim - dim - 1)
        )

    def new_full(
        self: Any,
        size: Sequence[int],
        fill_value: Operand | None,
        *,
        dtype: DType | None = None,
        **options: Unpack[Options],
    ) -> Tensor:
        """A tensor of this one's type that holds `fill_value` everywhere."""
        return _made(
            shapes.integers(size),
            fill_value,
            chosen_type(dtype, options, self.dtype),
            options,
            self,
        )

    def new_empty(
        self: Any, *sizes: Sizes, size: Sequence[int] | None = None, **options: Any
    ) -> Tensor:
        """A tensor of this one's type whose elements are yet to be set."""
        return self.new_full(shape_of(sizes, size), None, **options)

    def new_zeros(
        self: Any, *sizes: Sizes, size: Sequence[int] | None = None, **options: Any
    ) -> Tensor:
        """Zeros of this tensor's type."""
        return self.new_full(shape_of(sizes, size), 0, **options)

    def new_ones(
        self: Any, *sizes: Sizes, size: Sequence[int] | None = None, **options: Any
    ) -> Tensor:
        """Ones of this tensor's type."""
        return self.new_full(shape_of(sizes, size), 1, **options)

    def new_tensor(self: Any, data: Any, *, dtype: DType | None = None, **options: Any) -> Tensor:
        """A copy of `data` with this tensor's type."""
        return tensor(data, dtype=dtype or self.dtype, **{"device": self.device} | options)
