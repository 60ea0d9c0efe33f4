"""NumPy's ways of joining and splitting, and grids of coordinates."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from ...core import shapes
from ...core.errors import ShapeError
from ..tensor import Tensor, tensor_methods
from .arguments import public, require_same_type
from .joining import cat, checked_tensors, split, stack

__all__ = [
    "atleast_1d", "atleast_2d", "atleast_3d", "cartesian_prod", "column_stack", "dsplit", "dstack",
    "hsplit", "hstack", "meshgrid", "row_stack", "split_with_sizes", "tensor_split", "vsplit",
    "vstack",
]  # fmt: skip

Cuts = int | Sequence[int] | Tensor


def _listed(tensors: Sequence[Any]) -> Sequence[Tensor]:
    """Read both `f(a, b)` and `f([a, b])`."""
    return tensors[0] if len(tensors) == 1 and not isinstance(tensors[0], Tensor) else tensors


def _with_rank(x: Tensor, least: int) -> Tensor:
    while x.ndim < least:
        x = x.unsqueeze(0 if x.ndim < 2 else 2)
    return x


def _at_least(ndim: int, doc: str) -> Callable[..., Any]:
    def function(*tensors: Tensor | Sequence[Tensor]) -> Any:
        found = tuple(_with_rank(each, ndim) for each in _listed(tensors))
        return found[0] if len(tensors) == 1 and isinstance(tensors[0], Tensor) else found

    function.__name__ = function.__qualname__ = f"atleast_{ndim}d"
    function.__doc__ = doc
    return function


atleast_1d = _at_least(1, "Each tensor, with a number as a vector.")
atleast_2d = _at_least(2, "Each tensor, with a number or a vector as a row.")
atleast_3d = _at_least(3, "`atleast_2d`, and then with a last dimension added to each matrix.")


def hstack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Join vectors end to end, and larger tensors along dimension 1."""
    parts = atleast_1d(checked_tensors("hstack", tensors))
    return cat(parts, 0 if parts[0].ndim == 1 else 1, out=out)


def vstack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Join along dimension 0, with vectors as rows."""
    return cat(atleast_2d(checked_tensors("vstack", tensors)), 0, out=out)


def dstack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Join along dimension 2, after `atleast_3d`."""
    return cat(atleast_3d(checked_tensors("dstack", tensors)), 2, out=out)


def column_stack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Join along dimension 1, with vectors as columns."""
    parts = checked_tensors("column_stack", tensors)
    return cat([x if x.ndim > 1 else x.reshape(x.numel(), 1) for x in parts], 1, out=out)


row_stack = vstack


@public
def split_with_sizes(input: Tensor, split_sizes: Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """`split` into parts of the listed sizes."""
    return split(input, list(split_sizes), dim)


@public
def tensor_split(
    input: Tensor,
    indices_or_sections: Cuts | None = None,
    dim: int = 0,
    *,
    sections: int | None = None,
    indices: Sequence[int] | None = None,
) -> tuple[Tensor, ...]:
    """Views of exactly so many nearly equal parts along `dim`, or of those between indices."""
    given = [each for each in (indices_or_sections, sections, indices) if each is not None]
    if len(given) != 1:
        raise TypeError("tensor_split: needs a number of sections or indices, given once.")
    cuts: Any = given[0].tolist() if isinstance(given[0], Tensor) else given[0]
    if not input.ndim or (not isinstance(cuts, Sequence) and operator.index(cuts) < 1):
        raise ShapeError(f"tensor_split: a {input._layout} tensor cannot be split by {cuts}.")
    if not isinstance(cuts, Sequence):
        size, longer = divmod(input.size(dim), cuts)
        return split(input, [size + (at < longer) for at in range(cuts)], dim)
    before = (slice(None),) * shapes.wrap_dim(dim, input.ndim)
    return tuple(input[(*before, slice(*ends))] for ends in itertools.pairwise([0, *cuts, None]))


def _split_evenly(name: str, x: Tensor, cuts: Cuts, dim: int, least: int) -> tuple[Tensor, ...]:
    if x.ndim < least or (isinstance(cuts, int) and cuts and x.shape[dim] % cuts):
        raise ShapeError(
            f"{name}: dimension {dim} of {x._layout} cannot be split evenly by {cuts}."
        )
    return tensor_split(x, cuts, dim)


@public
def hsplit(input: Tensor, indices_or_sections: Cuts) -> tuple[Tensor, ...]:
    """The reverse of `hstack`: equal parts, or those between indices."""
    return _split_evenly("hsplit", input, indices_or_sections, int(input.ndim > 1), 1)


@public
def vsplit(input: Tensor, indices_or_sections: Cuts) -> tuple[Tensor, ...]:
    """The reverse of `vstack`: equal parts, or those between indices."""
    return _split_evenly("vsplit", input, indices_or_sections, 0, 2)


@public
def dsplit(input: Tensor, indices_or_sections: Cuts) -> tuple[Tensor, ...]:
    """The reverse of `dstack`: equal parts, or those between indices."""
    return _split_evenly("dsplit", input, indices_or_sections, 2, 3)


def meshgrid(
    *tensors: Tensor | Sequence[Tensor], indexing: str | None = None
) -> tuple[Tensor, ...]:
    """For each vector, its coordinate at all points of the grid that the vectors span.

    With `indexing="xy"`, the first runs along the columns and the second along the rows.
    """
    axes = checked_tensors("meshgrid", _listed(tensors))
    require_same_type("meshgrid", *axes)
    if indexing not in (None, "ij", "xy"):
        raise RuntimeError(f"meshgrid: indexing must be 'ij' or 'xy', not {indexing!r}.")
    if any(each.ndim > 1 for each in axes):
        raise ShapeError("meshgrid: each tensor must be a number or a vector.")
    dims = list(range(len(axes)))
    if indexing == "xy":
        dims[:2] = reversed(dims[:2])
    shape = [axes[dim].numel() for dim in dims]
    return tuple(
        x.reshape(shapes.replaced([1] * len(axes), dim, x.numel())).expand(shape)
        for x, dim in zip(axes, dims, strict=True)
    )


def cartesian_prod(*tensors: Tensor) -> Tensor:
    """A row for each way of picking one element from each vector."""
    columns = [each.flatten() for each in meshgrid(tensors)]
    return stack(columns, 1) if len(columns) > 1 else columns[0]


@tensor_methods
class StackingMethods:
    tensor_split, split_with_sizes = tensor_split, split_with_sizes
    hsplit, vsplit, dsplit = hsplit, vsplit, dsplit
