"""The maximum or the mean of each window. Operands are (N, C, *space)."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence

from ...core import dtypes, shapes
from ...kernels import values
from ...kernels.values import Value
from ..dispatch import composite
from ..tensor import Tensor
from .comparison import where
from .creation import positions
from .elementwise import elementwise
from .joining import stack
from .windows import (
    MOST_UNROLLED,
    Axes,
    Phase,
    PhasePatches,
    channels_first,
    channels_last,
    each_tap,
    padded,
    patches,
    tap_dims,
    transposed,
    unfolded,
)


@elementwise(cost=9)
def _largest(*taps: Value) -> Value:
    return functools.reduce(values.maximum, taps)


@elementwise(cost=9, result=dtypes.uint8)
def _first_match(wanted: Value, *taps: Value) -> Value:
    """The number of the first tap that holds the maximum, or of the last that holds NaN."""
    k = wanted.k
    found = k.variable(len(taps) - 1, dtypes.int32, max(x.lanes for x in (wanted, *taps)))
    for number in reversed(range(len(taps) - 1)):
        found.value = values.where(taps[number] == wanted, number, found.value)
    with k.when(wanted.isnan().any(), likely=False):
        for number, tap in enumerate(taps):
            found.value = values.where(tap.isnan(), number, found.value)
    return found.value


@_largest.define_vjp
def _largest_vjp(grad: Tensor, out: Tensor, taps: Sequence[Tensor]) -> list[Tensor]:
    which = _first_match(out, *taps)
    return [where(which == number, grad, 0) for number in range(len(taps))]


def _is_unrolled(axes: Axes) -> bool:
    return math.prod(axis.taps for axis in axes) <= MOST_UNROLLED


def _tap_numbers(axes: Axes, chosen: Sequence[range]) -> Tensor:
    """The row-major numbers of some taps, as (*taps, 1)."""
    pitches = shapes.dense_strides([axis.taps for axis in axes])
    terms = [
        ((positions(len(taps)) * taps.step + taps.start) * pitch).view(-1, *[1] * (len(axes) - dim))
        for dim, (taps, pitch) in enumerate(zip(chosen, pitches, strict=True))
    ]
    return functools.reduce(operator.add, terms)


def _spread_back(axes: Axes, term: Callable[..., Tensor], *operands: Tensor) -> Tensor:
    """For each input, the sum of `term(tap number, *operands)` over the outputs that see it."""
    like, space = operands[0], len(axes)
    if all(axis.dilation == 1 and axis.taps <= axis.stride for axis in axes):  # at most one does
        ends = [axis.padded_inputs for axis in axes]
        is_covered = all(
            axis.outputs * axis.taps == end for axis, end in zip(axes, ends, strict=True)
        )
        result = like.new_full((len(like), *ends, like.shape[-1]), None if is_covered else 0)
        numbers = _tap_numbers(axes, [range(axis.taps) for axis in axes])
        unfolded(result, axes).copy_(
            term(numbers, *[each[..., *[None] * space, :] for each in operands])
        )
        return padded(result, [(axis.before, axis.inputs) for axis in axes])

    pads = [PhasePatches(each, axes) for each in operands]
    pitches = shapes.dense_strides([axis.taps for axis in axes])

    def gather(phases: Sequence[Phase]) -> Tensor:
        chosen, windows = [phase.taps for phase in phases], [pad(phases) for pad in pads]
        if not _is_unrolled(axes):
            return term(_tap_numbers(axes, chosen), *windows).sum(tap_dims(space))
        numbers = [shapes.dot(tap, pitches) for tap in itertools.product(*chosen)]
        return functools.reduce(
            operator.add, map(term, numbers, *[each_tap(x, space) for x in windows])
        )

    return transposed(axes, like.shape[-1], like, gather)


@composite
def max_pool(x: Tensor, *, axes: Axes, locate: bool) -> tuple[Tensor, Tensor | None]:
    """The maxima and, if asked to `locate` them, the number of the tap that saw each first."""
    windows, space = patches(channels_last(x), axes, dtypes.extremes(x.dtype)[0]), len(axes)
    if _is_unrolled(axes):
        taps = each_tap(windows, space)
        best = _largest(*taps)
        which = _first_match(best, *taps) if locate else None
    else:
        best, which = windows.flatten(-1 - space, -2).max(-2)
    return channels_first(best, x), None if which is None else channels_first(which, x)


@composite
def _unpool(grad: Tensor, which: Tensor, *, axes: Axes) -> Tensor:
    def term(number: Tensor | int, grad: Tensor, which: Tensor) -> Tensor:
        return where(which == number, grad, 0)

    return channels_first(_spread_back(axes, term, channels_last(grad), channels_last(which)), grad)


max_pool.define_vjp(lambda grad, extras, axes: _unpool(grad, extras[0], axes=axes))


@composite
def flat_indices(which: Tensor, *, axes: Axes) -> Tensor:
    """Where in its flattened plane each maximum lies, from the number of its tap."""
    rest, index, pitch = which.long(), which.new_zeros((), dtype=dtypes.int64), 1
    for dim, axis in reversed(list(enumerate(axes, 2))):
        place = which._positions(dim) * axis.stride + rest % axis.taps * axis.dilation - axis.before
        place = where(place < 0, place % axis.dilation, place)  # padding ties with a window of -inf
        rest, index, pitch = rest // axis.taps, index + place * pitch, pitch * axis.inputs
    return index


def _counts(axes: Axes, with_padding: bool) -> Tensor | int:
    """How many elements each mean is over, as (*outputs, 1)."""
    count: Tensor | int = 1
    for dim, axis in enumerate(axes):
        margin = axis.before if with_padding else 0
        if axis.before == margin and axis.reach - axis.before <= axis.inputs + margin:
            count = count * axis.taps
        else:
            start = (
                positions(axis.outputs).view(-1, *[1] * (len(axes) - dim)) * axis.stride
                - axis.before
            )
            count = count * (
                (start + axis.taps).clamp(max=axis.inputs + margin) - start.clamp(min=-margin)
            )
    return count


@composite
def average_pool(x: Tensor, *, axes: Axes, with_padding: bool, divisor: int | None) -> Tensor:
    windows, space = patches(channels_last(x).to(dtypes.arithmetic(x.dtype)), axes), len(axes)
    if _is_unrolled(axes):
        total = functools.reduce(operator.add, each_tap(windows, space))
    else:
        total = windows.sum(tap_dims(space))
    return channels_first(
        (total / (divisor or _counts(axes, with_padding))).to(x.dtype), x, in_3d=False
    )


def _uneven(extent: int, size: int) -> list[tuple[int, int]]:
    """The start and length of each of `size` windows that together cover `extent`."""
    starts = [at * extent // size for at in range(size)]
    return [(x, shapes.ceil_div(at * extent, size) - x) for at, x in enumerate(starts, 1)]


@composite
def adaptive_average_pool(x: Tensor, *, sizes: shapes.Ints) -> Tensor:
    """Means over uneven windows, an axis at a time."""
    result = x.to(dtypes.arithmetic(x.dtype))
    for dim, size in enumerate(sizes, 2):
        result = stack(
            [result.narrow(dim, *x).mean(dim) for x in _uneven(result.shape[dim], size)], dim
        )
    return result.to(x.dtype)


@adaptive_average_pool.define_vjp
def _adaptive_average_pool_vjp(grad: Tensor, x: Tensor, sizes: shapes.Ints) -> Tensor:
    for dim, size in reversed(list(enumerate(sizes, 2))):
        shares, grad = grad, grad.new_zeros(shapes.replaced(grad.shape, dim, x.shape[dim]))
        for at, window in enumerate(_uneven(x.shape[dim], size)):
            grad.narrow(dim, *window).add_(shares.narrow(dim, at, 1) / window[1])
    return grad


@composite
def _unaverage(grad: Tensor, *, axes: Axes, with_padding: bool, divisor: int | None) -> Tensor:
    share = channels_last(grad) / (divisor or _counts(axes, with_padding))
    return channels_first(_spread_back(axes, lambda _, share: share, share), grad)


average_pool.define_vjp(
    lambda grad, axes, with_padding, divisor: _unaverage(
        grad, axes=axes, with_padding=with_padding, divisor=divisor
    )
)
_unaverage.define_vjp(
    lambda grad, axes, with_padding, divisor: average_pool(
        grad, axes=axes, with_padding=with_padding, divisor=divisor
    )
)
