"""`tensor[...]`: views for integers and slices, lookups for masks and tensors of indices."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core import dtypes, shapes
from ...core.errors import DTypeError, ShapeError
from ...kernels.steps import Combine
from ..autocast import on_gpu, promoted
from ..dispatch import composite
from ..exchange import as_tensor, check_representable, from_values, tensor, values_of
from ..tensor import Tensor, tensor_methods
from .arguments import writable_copy
from .comparison import filled
from .forms import Operand, written
from .lookup import put, take
from .shaping import select
from .views import sliced

__all__ = ["index_put", "nonzero"]

_MASKS, _NARROW = (dtypes.bool_, dtypes.uint8), (dtypes.int8, dtypes.int16)
_NO_PLAIN_INDEX = Tensor, Sequence, np.ndarray, slice, type(...), type(None)


def nonzero(input: Tensor, *, as_tuple: bool = False, out: Tensor | None = None) -> Any:
    """The indices of the nonzero elements: a row each, or `as_tuple` a tensor per dimension."""
    if as_tuple:
        if out is not None:
            raise RuntimeError("nonzero: a tuple of tensors cannot be written to out.")
        places = np.nonzero(np.atleast_1d(values_of(input)))
        return tuple(from_values(each, device=input.device) for each in places)
    return written(out, from_values(np.argwhere(values_of(input)), dtypes.int64, input.device))


def _slice(x: Tensor, dim: int, part: slice) -> Tensor:
    start, stop, step = part.indices(x._layout.shape[dim])
    if step < 0:
        raise ValueError("step must be greater than zero; use flip() to reverse a dimension.")
    return sliced(x, dim, len(range(start, stop, step)), step, start)


def _normalised(item: Any) -> Any:
    """An int, a slice, None, Ellipsis or a tensor."""
    if item is None or item is Ellipsis or type(item) in (int, slice):
        return item
    if isinstance(item, np.ndarray) and item.dtype.kind in "iu" and item.dtype != np.uint8:
        item = from_values(item, dtypes.int64)
    elif isinstance(item, (list, tuple, range, np.ndarray, bool, np.bool_)):
        is_empty_list = isinstance(item, Sequence) and not item
        item = tensor(item, dtype=dtypes.int64 if is_empty_list else None, device="cpu")
    if isinstance(item, Tensor):
        if item.dtype.is_floating_point or (item.ndim and item.dtype in _NARROW):
            raise IndexError(
                f"Tensors used as indices must be int64, int32 or Boolean, not {item.dtype}."
            )
        is_batched = item._storage is None
        return item if item.ndim or item.dtype in _MASKS or is_batched else int(item)
    try:
        return operator.index(item)
    except TypeError:
        raise IndexError(
            f"Only integers, slices, ..., None, masks and tensors of integers are valid indices, "
            f"not {type(item).__name__}."
        ) from None


def _dims_used(item: Any) -> int:
    if isinstance(item, Tensor) and item.dtype in _MASKS:
        return item.ndim
    return int(item is not None and item is not Ellipsis)


def _items(key: Any) -> Sequence[Any]:
    """As in PyTorch, a short list that holds more than numbers is read as a tuple."""
    if isinstance(key, list) and len(key) < 32 and any(isinstance(x, _NO_PLAIN_INDEX) for x in key):
        return key
    return key if isinstance(key, tuple) else (key,)


def _viewed(x: Tensor, key: Any) -> tuple[Tensor, dict[int, Tensor]]:
    """Apply the parts of a key that make a view. Returns it, and the tensors by its dimensions."""
    items = [_normalised(each) for each in _items(key)]
    spare = x.ndim - sum(map(_dims_used, items))
    if spare < 0:
        raise IndexError(f"too many indices for tensor of dimension {x.ndim}")
    dim, tensors = 0, {}
    for item in items:
        if item is Ellipsis:
            dim, spare = dim + spare, 0
        elif type(item) is int:
            x = select(x, dim, item)
        elif type(item) is slice:
            x, dim = x if item == slice(None) else _slice(x, dim, item), dim + 1
        elif item is None:
            x, dim = x.unsqueeze(dim), dim + 1
        else:
            if item.dtype in _MASKS and not item.ndim:
                x, item = x.unsqueeze(dim), item.unsqueeze(0)
            if item.dtype in _MASKS and item.shape != x.shape[dim : dim + item.ndim]:
                raise IndexError(
                    f"A {item._layout} mask does not match {x._layout} from dimension {dim} on."
                )
            tensors[dim] = item if item.is_cuda or not x.is_cuda else item.to(x.device)
            dim += _dims_used(item)
    return x, tensors


def _without_masks(tensors: dict[int, Tensor]) -> dict[int, Tensor]:
    indices: dict[int, Tensor] = {}
    for dim, item in tensors.items():
        indices |= dict(
            enumerate(nonzero(item, as_tuple=True) if item.dtype in _MASKS else [item], dim)
        )
    return indices


def _arranged(x: Tensor, indices: Sequence[Tensor], dims: shapes.Ints) -> list[Tensor]:
    """The operands of `take`. The indices' shape replaces adjacent `dims`, or else leads."""
    try:
        ndim = len(shapes.broadcast("index", *[each.shape for each in indices]))
    except ShapeError as error:
        raise IndexError(f"shape mismatch: {error}") from None
    count = len(dims)
    before = dims[0] if dims[-1] - dims[0] == count - 1 else 0
    x = x.movedim(dims, tuple(range(count)))
    after = x.shape[count + before :]
    x = x.view(*x.shape[: count + before], *[1] * ndim, *after)
    return [x, *[each.reshape((*each.shape, *[1] * len(after))) for each in indices]]


@composite
def _index(x: Tensor, *indices: Tensor, dims: shapes.Ints) -> Tensor:
    return take(*_arranged(x, indices, dims), what="index", wraps=True)


@composite
def _index_flattened(x: Tensor, places: Tensor, *, dim: int, count: int) -> Tensor:
    return _index(x.flatten(dim, dim + count - 1), places, dims=(dim,))


def _masked(x: Tensor, dim: int, mask: Tensor) -> Tensor:
    """One list of places is far quicker to make than one for each dimension of the mask."""
    places = from_values(values_of(mask).ravel().nonzero()[0], device=mask.device)
    return _index_flattened(x, places, dim=dim, count=mask._layout.ndim)


@composite
def _index_put_(
    x: Tensor, values: Tensor, *indices: Tensor, dims: shapes.Ints, combine: Combine | None
) -> None:
    target, *arranged = _arranged(x, indices, dims)
    values = _fitted(values, target.ndim - len(dims))
    put(target, values, *arranged, what="index_put", wraps=True, combine=combine)


@_index.define_vjp
def _index_vjp(grad: Tensor, x: Tensor, indices: Sequence[Tensor], dims: shapes.Ints) -> Tensor:
    total = grad._new_like(x._layout, 0)
    _index_put_(total, grad, *indices, dims=dims, combine=Combine.SUM)
    return total


def _fitted(values: Tensor, ndim: int) -> Tensor:
    """Assignment drops leading dimensions of extent 1."""
    while values.ndim > ndim and len(values) == 1:
        values = values[0]
    return values


def _assign(
    x: Tensor, tensors: dict[int, Tensor], values: Operand, combine: Combine | None = None
) -> None:
    if isinstance(values, Tensor) and values.ndim and values.dtype is not x.dtype:
        raise DTypeError(
            f"index_put: the values must be {x.dtype} as the tensor is, but are {values.dtype}."
        )
    is_single = not isinstance(values, Tensor) or not values.ndim
    (dim, mask), *others = tensors.items()
    if mask.dtype is dtypes.bool_ and not (others or combine) and is_single:
        mask = mask.reshape((*mask.shape, *[1] * (x.ndim - dim - mask.ndim)))
        filled.into(x, x, mask, values)
    else:
        indices = _without_masks(tensors)
        _index_put_(x, values, *indices.values(), dims=tuple(indices), combine=combine)


def index_put_(
    input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False
) -> Tensor:
    """`index_put`, in place."""
    key = tuple(
        each.unsqueeze(0) if each.ndim == 0 and each.dtype not in _MASKS else each
        for each in indices
    )
    _assign(*_viewed(input, key), values, Combine.SUM if accumulate else None)
    return input


@on_gpu(promoted)
def index_put(
    input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False
) -> Tensor:
    """A copy with `values` written at `indices`, or with `accumulate` added there."""
    return index_put_(writable_copy(input, values, *indices), indices, values, accumulate)


@tensor_methods
class SubscriptMethods:
    nonzero, index_put, index_put_ = nonzero, index_put, index_put_

    def __getitem__(self: Any, key: Any) -> Tensor:
        if self._layout.ndim:
            if type(key) is int:
                return select(self, 0, key)
            if type(key) is slice:
                return _slice(self, 0, key)
            if type(key) is Tensor and (of := key._layout).ndim and of.device is self.device:
                if of.dtype is dtypes.int64:
                    return _index(self, key, dims=(0,))
                if of.dtype is dtypes.bool_ and of.shape == self._layout.shape:
                    return _masked(self, 0, key)
        view, tensors = _viewed(self, key)
        if not tensors:
            return view.view_as(view) if view is self else view
        (dim, first), *others = tensors.items()
        if first.dtype in _MASKS and not others:
            return _masked(view, dim, first)
        indices = _without_masks(tensors)
        return _index(view, *indices.values(), dims=tuple(indices))

    def __setitem__(self: Any, key: Any, values: Any) -> None:
        if isinstance(values, (list, tuple, np.ndarray)):
            values = as_tensor(values, self.dtype, self.device)
        elif not self.is_floating_point():
            check_representable("index assignment", values, self.dtype)
        view, tensors = _viewed(self, key)
        if tensors:
            _assign(view, tensors, values)
        else:
            view.copy_(_fitted(values, view.ndim) if isinstance(values, Tensor) else values)

    def __delitem__(self: Any, key: Any) -> None:
        raise TypeError("Elements cannot be deleted from a tensor; index those to keep.")

    def __contains__(self: Any, element: Operand) -> bool:
        return bool((self == element).any())
