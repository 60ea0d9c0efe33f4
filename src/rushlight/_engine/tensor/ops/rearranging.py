"""Copies in which elements are reversed, rotated or repeated."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...core import dtypes, shapes
from ...core.errors import DTypeError, ShapeError
from ...core.shapes import Ints, by_name, integers, replaced
from ..dispatch import composite
from ..exchange import from_values, values_of
from ..tensor import Tensor, tensor_methods
from .arguments import at_least_vector, public
from .comparison import where
from .creation import Sizes, positions
from .forms import written
from .lookup import take as take_at

__all__ = [
    "flip", "fliplr", "flipud", "repeat_interleave", "roll", "rot90", "take", "take_along_dim",
    "tile",
]  # fmt: skip

_wrapped = functools.lru_cache(maxsize=256)(shapes.wrap_dims)


@composite
def _flip(x: Tensor, *, dims: Ints) -> Tensor:
    for dim in dims if x.ndim else ():
        x = x.index_select(dim, x.shape[dim] - 1 - positions(x.shape[dim]))
    return x


_flip.define_vjp(lambda grad, dims: _flip(grad, dims=dims))


@public
def flip(input: Tensor, *listed: Sizes, dims: Sizes | None = None) -> Tensor:
    """The elements in reverse order along the given dimensions."""
    if (dims is None) == (not listed):
        raise TypeError("flip: needs the dimensions to reverse, given once.")
    return _flip(input, dims=_wrapped(integers(listed or (dims,)), input._layout.ndim))


def _require_rank(name: str, x: Tensor, least: int) -> None:
    if x.ndim < least:
        raise ShapeError(f"{name}: needs {least} or more dimensions, but got {x._layout}.")


@public
def flipud(input: Tensor) -> Tensor:
    """The rows in reverse order."""
    _require_rank("flipud", input, 1)
    return flip(input, 0)


@public
def fliplr(input: Tensor) -> Tensor:
    """The columns in reverse order."""
    _require_rank("fliplr", input, 2)
    return flip(input, 1)


@public
def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    """Make `k` quarter turns, from the first of `dims` towards the second."""
    _require_rank("rot90", input, 2)
    if len(shapes.wrap_dims(dims, input.ndim)) != 2:
        raise ShapeError(f"rot90: needs two dimensions, but got {dims}.")
    flipped = flip(input, ((), dims[1:], dims, dims[:1])[k % 4])
    return flipped.transpose(*dims) if k % 2 else flipped


@composite
def _roll(x: Tensor, shift: Tensor, *, dim: int) -> Tensor:
    """`shift` lies between zero and the extent."""
    sources = positions(x.shape[dim]) - shift
    return x.index_select(dim, where(sources < 0, sources + x.shape[dim], sources))


_roll.define_vjp(lambda grad, shift, dim: _roll(grad, grad.shape[dim] - shift, dim=dim))


@public
def roll(input: Tensor, shifts: Sizes, dims: Sizes | None = None) -> Tensor:
    """Move elements on along `dims`, or in flat order. Those that leave come in at the start."""
    steps, along = integers((shifts,)), () if dims is None else integers((dims,))
    if not along and len(steps) == 1:
        return roll(input.reshape(-1), steps, 0).view(input.shape)
    if len(steps) != len(along) or not steps:
        raise ShapeError(f"roll: needs a shift for each dimension, but got {shifts} and {dims}.")
    for step, dim in zip(steps, along, strict=True):
        input = _roll(input, step % (input.size(dim) or 1), dim=dim % input.ndim)
    return input


@composite
def _repeat(x: Tensor, *, counts: Ints) -> Tensor:
    if len(counts) < x.ndim or min(counts, default=0) < 0:
        raise ShapeError(
            f"repeat: needs a count of 0 or more for each dimension of {x._layout}, got {counts}."
        )
    pairs = list(zip(counts, (1,) * (len(counts) - x.ndim) + tuple(x.shape), strict=True))
    spaced = x.reshape([n for _, extent in pairs for n in (1, extent)])
    repeated = spaced.expand([n for pair in pairs for n in pair]).contiguous()
    return repeated.view([count * extent for count, extent in pairs])


def repeat(input: Tensor, *counts: Sizes, repeats: Sequence[int] | None = None) -> Tensor:
    """Copies of the tensor side by side: so many along each dimension, with new ones in front."""
    return _repeat(input, counts=integers(counts if repeats is None else repeats))


@public
def tile(input: Tensor, *counts: Sizes, dims: Sequence[int] | None = None) -> Tensor:
    """`Tensor.repeat`, with a count of 1 for leading dimensions that are left out."""
    given = integers(counts if dims is None else by_name(counts, dims))
    return _repeat(input, counts=(1,) * (input.ndim - len(given)) + given)


@composite
def _repeat_each(x: Tensor, *, dim: int, count: int) -> Tensor:
    repeated = x.unsqueeze(dim + 1).expand(replaced(x.shape, dim, x.shape[dim], count))
    return repeated.contiguous().flatten(dim, dim + 1)


def _sources(repeats: Tensor, extent: int) -> Tensor:
    if repeats.dtype not in (dtypes.int64, dtypes.int32):
        raise DTypeError(f"repeat_interleave: repeats must be int64 or int32, not {repeats.dtype}.")
    counts = values_of(repeats)
    if counts.ndim > 1 or counts.size not in (1, extent) or (counts < 0).any():
        raise ShapeError(
            f"repeat_interleave: needs one count of 0 or more, or {extent} of them; got {counts}."
        )
    return from_values(np.repeat(np.arange(extent), counts), repeats.dtype, repeats.device)


def repeat_interleave(
    input: Tensor | None = None,
    repeats: Tensor | int | None = None,
    dim: int | None = None,
    *,
    axis: int | None = None,
    output_size: int | None = None,
) -> Tensor:
    """Repeat each entry along `dim`, or in flat order. Given only counts, repeat their indices."""
    dim = dim if axis is None else by_name(dim, axis)
    if input is None or repeats is None:
        counts: Any = repeats if input is None else input
        if dim is not None:
            raise TypeError("repeat_interleave: counts alone have no dim; pass a tensor to repeat.")
        x = _sources(counts, len(counts))
    else:
        x = input.reshape(-1) if dim is None else input
        dim = x._existing(dim or 0)
        if isinstance(repeats, Tensor):
            x = x.index_select(dim, _sources(repeats, x.shape[dim]))
        elif repeats < 0:
            raise ShapeError(f"repeat_interleave: repeats must not be negative, but is {repeats}.")
        else:
            x = _repeat_each(x, dim=dim, count=operator.index(repeats))
    if output_size not in (None, x.shape[dim or 0]):
        raise ShapeError(
            f"repeat_interleave: output_size is {output_size}, but must be {x.shape[dim or 0]}."
        )
    return x


@public
def take(input: Tensor, index: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The elements at the given positions in flat order."""
    return take_at.into(out, input.reshape(-1), index, what="take", wraps=True)


@public
def take_along_dim(
    input: Tensor, indices: Tensor, dim: int | None = None, *, out: Tensor | None = None
) -> Tensor:
    """`gather`, with the other dimensions broadcast; without `dim`, in flat order."""
    if dim is None:
        return take(input, indices.reshape(-1), out=out)
    if input.ndim != indices.ndim:
        raise ShapeError(f"take_along_dim: {input._layout} and {indices._layout} differ in rank.")
    x, listed = (at_least_vector(each).movedim(dim, 0) for each in (input, indices))
    found = take_at(x, listed, what="take_along_dim", wraps=True).movedim(0, dim)
    return written(out, found.contiguous() if input.ndim else found[0])


@tensor_methods
class RearrangingMethods:
    flip, flipud, fliplr, rot90, roll = flip, flipud, fliplr, rot90, roll
    repeat, tile = repeat, tile
    repeat_interleave: Callable[..., Tensor] = repeat_interleave  # mypy binds no optional `self`
    take, take_along_dim = take, take_along_dim
