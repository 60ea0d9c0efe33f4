"""Rules for work that runs along whole rows, and so is no loop over independent elements."""

from __future__ import annotations

import math

from ..core import dtypes
from ..core.dtypes import dtype
from . import maths
from .language import Kernel
from .memory import Pointer
from .steps import Combine
from .values import Value, fma, fold_lanes, maximum, minimum, where

_COLUMNS = 512
_KEYS = 256


class Rows:
    """An operand of a rule: several rows, `pitch` apart, each with its own dimensions."""

    def __init__(self, k: Kernel, name: str, of: dtype) -> None:
        self.k, self.name, self.dtype = k, name, of

    def __getitem__(self, row: Value) -> Pointer:
        return self.k.pointer(self.name, self.dtype) + row * self.k.argument(f"{self.name}_pitch")

    def extent(self, dim: int) -> Value:
        return self.k.argument(f"{self.name}_extent{dim}")

    def stride(self, dim: int) -> Value:
        return self.k.argument(f"{self.name}_stride{dim}")


def scan(
    k: Kernel,
    count: Value,
    out: Rows,
    x: Rows,
    *,
    combine: Combine,
    backwards: bool,
    adjacent: bool,
) -> None:
    """Running totals. If the rows are `adjacent` in memory, vectors run across them."""
    of, length = combine.accumulator(x.dtype), x.extent(0)
    lanes, most = (k.target.lanes(dtypes.float32), _COLUMNS) if adjacent else (1, 1)
    totals = k.array(of, most)
    with k.loop(count, step=most) as first:
        for column in range(0, most, lanes):
            totals[column] = k.constant(combine.identity(of), of, lanes)
        with k.loop(length) as turn:
            index = length - 1 - turn if backwards else turn
            source, target = x[first] + index * x.stride(0), out[first] + index * out.stride(0)
            for at, mask in (
                k.vectors(minimum(count - first, most), lanes) if adjacent else [(0, None)]
            ):
                totals[at] = total = combine(
                    (totals + at).load(lanes), (source + at).load(lanes, mask).to(of)
                )
                (target + at).store(total, mask)


def select_best(
    k: Kernel, count: Value, indices: Rows, values: Rows, x: Rows, *, largest: bool
) -> None:
    """The first few of each contiguous row in order, NaN as the largest. It is stable."""
    lanes, wanted, length = k.target.lanes(dtypes.float32), values.extent(0), x.extent(0)

    def beats(new: Value, old: Value) -> Value:
        high, low = (new, old) if largest else (old, new)
        return ~(high <= low) & ~low.isnan()

    def insert(best: Pointer, places: Pointer, new: Value, index: Value, free: Value) -> None:
        at = k.variable(free)
        with k.repeat_while(lambda: (at.value > 0) & beats(new, best[maximum(at.value - 1, 0)])):
            best[at.value], places[at.value] = best[at.value - 1], places[at.value - 1]
            at.value -= 1
        best[at.value], places[at.value] = new, index

    with k.loop(count) as row:
        source, best, places = x[row], values[row], indices[row]
        with k.loop(wanted) as index:
            insert(best, places, source[index], index, index)
        for start, mask in k.vectors(length - wanted, lanes):
            # Few elements beat the last of the best, so most vectors are done with at once.
            contending = beats((source + wanted + start).load(lanes, mask), best[wanted - 1])
            left = k.variable((contending if mask is None else contending & mask).bits())
            with k.repeat_while(lambda left=left: left.value != 0):  # type: ignore[misc]
                index = wanted + start + left.value.trailing_zeros()
                with k.when(beats(source[index], best[wanted - 1])):
                    insert(best, places, source[index], index, wanted - 1)
                left.value &= left.value - 1


def attend_singly(
    k: Kernel,
    count: Value,
    out: Rows,
    q: Rows,
    keys: Rows,
    values: Rows,
    scale: Value,
    bias: Rows | None = None,
) -> None:
    """Attention for one query a row, with running totals over blocks of keys."""
    of, lanes = dtypes.arithmetic(q.dtype), k.target.lanes(dtypes.float32)
    weights, lowest = k.array(of, _KEYS), dtypes.finfo(of).min
    with k.loop(count) as row:
        peak, total = k.variable(lowest, of), k.variable(0, of)
        with k.loop(keys.extent(0), step=_KEYS) as first:
            size, earlier_peak = minimum(keys.extent(0) - first, _KEYS), peak.value
            with k.loop(size) as at:
                key, sums = keys[row] + (first + at) * keys.stride(0), k.variable(0, of, lanes)
                for start, mask in k.vectors(q.extent(0), lanes):
                    sums.value = fma(
                        (q[row] + start).load(lanes, mask),
                        (key + start).load(lanes, mask),
                        sums.value,
                    )
                score = fold_lanes(sums.value, Combine.SUM) * scale.to(of)
                if bias:
                    given = bias[row][(first + at) * bias.stride(0)]
                    score = (
                        where(given, score, -math.inf)
                        if given.dtype is dtypes.bool_
                        else score + given.to(of)
                    )
                weights[at], peak.value = score, maximum(peak.value, score)
            fading, sums = maths.exp(earlier_peak - peak.value), k.variable(0, of, lanes)
            for start, mask in k.vectors(size, lanes):
                weights[start] = weight = maths.exp((weights + start).load(lanes) - peak.value)
                sums.value += weight if mask is None else where(mask, weight, 0)
            total.value = total.value * fading + fold_lanes(sums.value, Combine.SUM)
            # A query that may see no key gets zeros.
            share = where(first + size < keys.extent(0), 1, 1 / maximum(total.value, 0.5))
            for start, mask in k.vectors(out.extent(0), lanes):
                sums = k.variable(
                    where(first == 0, 0, (out[row] + start).load(lanes, mask) * fading)
                )
                with k.loop(size) as at:
                    value = (values[row] + (first + at) * values.stride(0) + start).load(
                        lanes, mask
                    )
                    sums.value = fma(weights[at], value, sums.value)
                (out[row] + start).store(sums.value * share, mask)
