"""Inside `vmap` a tensor is one example of a batch: it has no storage, and its offset is a `Place`.

An example has a history of its own, which is what a derivative taken inside `vmap` follows. The
batch behind it has another, for derivatives taken outside.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from ..core.layout import layout
from .tensor import Tensor, wrap

if TYPE_CHECKING:
    from .batching import Batching


class Place(NamedTuple):
    """Where an example's elements are."""

    values: Tensor
    """The batch, along the first dimension. In nested batching it is an example in its turn."""
    level: Batching
    shared: bool = False
    """All examples are `values` itself, which then has no dimension for the batch."""


def place_of(x: Any) -> Place | None:
    if isinstance(x, Tensor) and x._storage is None:
        place: Any = x._offset
        return place
    return None


def example(place: Place) -> Tensor:
    """The example, without a history of its own."""
    values, of = place.values, place.values._layout
    if not place.shared:
        of = layout(of.dtype, of.shape[1:], of.strides[1:], of.physical[1:], device=of.device)
    return wrap(None, of, place, values._counter)  # type: ignore[arg-type]


def stored(x: Tensor) -> Tensor:
    """The tensor that holds the elements of `x`, behind every level of batching."""
    while place := place_of(x):
        x = place.values
    return x
