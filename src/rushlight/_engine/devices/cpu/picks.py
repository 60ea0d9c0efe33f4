"""Gathers that use the same offsets for many rows, as flips, padding and resizing do."""

from __future__ import annotations

from ...core import dtypes
from ...kernels.memory import Pointer
from ...kernels.steps import Combine
from ...kernels.values import Value, fold_lanes, maximum, minimum, where


class Picks:
    """Offsets to gather at. If they lie close together, loads and permutations are quicker."""

    def __init__(self, offsets: Value, mask: Value | None) -> None:
        self.offsets, self.mask, lanes = offsets, mask, offsets.lanes
        used = offsets if mask is None else where(mask, offsets, offsets.lane(0))
        self.first = fold_lanes(used, Combine.MIN)
        count = fold_lanes(used, Combine.MAX) - self.first + 1
        self.vectors = (count + (lanes - 1)) // lanes
        self.spans = [offsets.k.first_lanes(maximum(count - at, 0), lanes) for at in (0, lanes)]
        places = (used - self.first).to(dtypes.int32)
        self.places = places, minimum(places, lanes - 1), maximum(places - lanes, 0)

    def read(self, source: Pointer) -> Value:
        k, lanes, (places, in_first, in_second) = source.k, self.offsets.lanes, self.places

        def vector(number: int) -> Value:
            return (source + self.first + number * lanes).load(lanes, self.spans[number])

        result = k.variable(0, dtypes.arithmetic(source.dtype), lanes)
        with k.when(self.vectors == 1, likely=True):
            result.value = vector(0).picked(places)
        with k.when(self.vectors != 1, likely=False):
            with k.when(self.vectors == 2):
                first, second = vector(0).picked(in_first), vector(1).picked(in_second)
                result.value = where(places < lanes, first, second)
            with k.when(self.vectors > 2):
                result.value = source.gather(self.offsets, self.mask)
        return result.value
