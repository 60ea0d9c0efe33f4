"""The Tensor: a storage, an offset and a layout. Its operations come from `ops`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar, overload

from ..core import dtypes, shapes
from ..core.device import device as Device
from ..core.layout import Layout
from ..core.shapes import Ints, Size
from ..devices.storage import Storage

if TYPE_CHECKING:
    from .graph import Edge
    from .hooks import Hooks, RemovableHandle
    from .methods import Methods
else:
    Methods = object

T = TypeVar("T", bound=type)
Number = int | float | bool


class Tensor(Methods):
    """An n-dimensional array that records what is needed to differentiate it."""

    __slots__ = (
        "__dict__",
        "__weakref__",
        "_base",
        "_counter",
        "_edge",
        "_layout",
        "_offset",
        "_requires_grad",
        "_storage",
    )
    __module__ = "rushlight"
    __array_priority__ = 1000  # so that `array * tensor` is ours to answer

    _storage: Storage
    _layout: Layout
    _offset: int
    """In bytes, and in the storage's physical order."""
    _counter: list[int]
    """Counts in-place writes. Views share it."""
    _requires_grad: bool
    _edge: Edge | None
    """The node output that produced this tensor; None for a leaf."""
    _base: Tensor | None
    """For a view, the tensor that owns the data and its history."""
    _seen: int | None = None
    """For a view, the count of writes that `_edge` reflects; None if made without recording."""
    _grad: Tensor | None = None
    _hooks: Hooks | None = None
    _hooks_after: Hooks | None = None
    """What to call with a leaf once its `.grad` has been updated."""
    _retaining: RemovableHandle | None = None
    """The hook through which `retain_grad` fills in `.grad`."""
    _lent = False
    """Marks a gradient that someone else may hold, which therefore cannot become a `.grad`."""

    @property
    def shape(self) -> Size:
        """The extent of each dimension."""
        return self._layout.shape

    @property
    def dtype(self) -> dtypes.dtype:
        """The type of the elements."""
        return self._layout.dtype

    @property
    def device(self) -> Device:
        """Where the elements are kept."""
        return self._layout.device

    @property
    def is_cuda(self) -> bool:
        """Whether the elements are on an NVIDIA GPU."""
        return self.device.type == "cuda"

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return self._layout.ndim

    @property
    def nbytes(self) -> int:
        """The number of elements times the size of one."""
        return self._layout.numel * self._layout.dtype.itemsize

    def dim(self) -> int:
        """The number of dimensions."""
        return self._layout.ndim

    def numel(self) -> int:
        """The number of elements."""
        return self._layout.numel

    ndimension, nelement = dim, numel

    def element_size(self) -> int:
        """The size of one element in bytes."""
        return self._layout.dtype.itemsize

    def is_floating_point(self) -> bool:
        """Whether the elements are floating-point numbers."""
        return self._layout.dtype.is_floating_point

    @overload
    def size(self) -> Size: ...
    @overload
    def size(self, dim: int = ..., *, axis: int = ...) -> int: ...
    def size(self, dim: int | None = None, *, axis: int | None = None) -> Size | int:
        """The shape, or the extent of one dimension."""
        dim = dim if axis is None else shapes.by_name(dim, axis)
        return self._layout.shape if dim is None else self._layout.shape[self._existing(dim)]

    @overload
    def stride(self) -> Ints: ...
    @overload
    def stride(self, dim: int) -> int: ...
    def stride(self, dim: int | None = None) -> Ints | int:
        """How many elements apart neighbours are, along every dimension or along one."""
        return self._layout.strides if dim is None else self._layout.strides[self._existing(dim)]

    def _existing(self, dim: int) -> int:
        if not self._layout.ndim:
            raise IndexError(f"Dimension {dim} was asked of a tensor that has no dimensions.")
        return shapes.wrap_dim(dim, self._layout.ndim)

    def __len__(self) -> int:
        if not self._layout.ndim:
            raise TypeError("len() of a 0-d tensor")
        return self._layout.shape[0]

    __hash__ = object.__hash__


def wrap(
    storage: Storage, layout: Layout, offset: int = 0, counter: list[int] | None = None
) -> Tensor:
    """A tensor without history on a storage."""
    tensor = _new(Tensor)
    tensor._storage = storage
    tensor._layout = layout
    tensor._offset = offset
    tensor._counter = counter or [0]
    tensor._requires_grad = False
    tensor._edge = tensor._base = None
    return tensor


_new = object.__new__


def alias(tensor: Tensor) -> Tensor:
    """The same elements and write counter, without the history."""
    return wrap(tensor._storage, tensor._layout, tensor._offset, tensor._counter)


def rebind(tensor: Tensor, source: Tensor) -> None:
    """Make `tensor` show the elements of `source`."""
    tensor._storage = source._storage
    tensor._layout = source._layout
    tensor._offset = source._offset


def tensor_methods(family: T) -> T:
    """Give `Tensor` the members of a class. Type checkers see them through `methods.Methods`."""
    for name, member in vars(family).items():
        if name != "__hash__" and (callable(member) or isinstance(member, property)):
            setattr(Tensor, name, member)
    return family


def is_tensor(obj: Any) -> bool:
    """Whether `obj` is a Tensor."""
    return isinstance(obj, Tensor)
