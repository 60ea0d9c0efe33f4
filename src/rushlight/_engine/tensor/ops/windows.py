"""Sliding windows, as convolution and pooling share them. Tensors here are (N, *space, C)."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...core import shapes
from ..tensor import Number, Tensor
from .copying import stored_as
from .views import windows

MOST_UNROLLED = 49
"""Up to this many taps are each an operand of one loop. More become a dimension to reduce."""


class Axis(NamedTuple):
    """Tap `t` of output `o` looks at input `o * stride + t * dilation - before`."""

    inputs: int
    outputs: int
    taps: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    ceil_mode: bool = False
    """Whether `outputs` was rounded up, which an export for other sizes must know."""

    @property
    def reach(self) -> int:
        """How many inputs, padding included, lie between the first one seen and the last."""
        return (self.outputs - 1) * self.stride + (self.taps - 1) * self.dilation + 1

    @property
    def padded_inputs(self) -> int:
        """How many there are with the padding in front, and with all that is seen behind."""
        return max(self.reach, self.before + self.inputs)


Axes = tuple[Axis, ...]


def channels_last(x: Tensor) -> Tensor:
    return x.movedim(1, -1)


def channels_first(y: Tensor, like: Tensor, in_3d: bool = True) -> Tensor:
    """`y` as users see it: (N, C, *space), with strides in the style of `like`'s.

    Some of PyTorch's layers do not keep that style `in_3d`.
    """
    return stored_as(
        y.movedim(-1, 1),
        shapes.channels_last_order(y.ndim),
        shown_order(like) if in_3d or y.ndim < 5 else None,
    )


def shown_order(like: Tensor) -> shapes.Ints | None:
    """A layer's result looks channels-last if its input does, and contiguous otherwise."""
    last = shapes.channels_last_order(like.ndim)
    return (
        last if like.ndim > 3 and like._layout.order == last and not like.is_contiguous() else None
    )


def padded(x: Tensor, ranges: Sequence[tuple[int, int]], fill: Number = 0) -> Tensor:
    """A (start, length) range of each axis, with `fill` outside `x` and channels side by side."""
    inside = [
        (min(max(-start, 0), length), max(min(extent - start, length), 0))
        for (start, length), extent in zip(ranges, x.shape[1:-1], strict=True)
    ]
    wanted = list(zip(ranges, inside, strict=True))
    x = x[:, *[slice(start + low, start + max(high, low)) for (start, _), (low, high) in wanted]]
    shape = (len(x), *[length for _, length in ranges], x.shape[-1])
    if x.shape == shape and (x._layout.physical[-1] == 1 or shape[-1] == 1):
        return x
    result = part = x.new_empty(shape)
    result[:, *itertools.starmap(slice, inside)] = x
    for dim, (low, high) in enumerate(inside, 1):
        part.narrow(dim, 0, low).fill_(fill)
        part.narrow(dim, high, shape[dim] - high).fill_(fill)
        part = part.narrow(dim, low, max(high - low, 0))
    return result


def channels_adjacent(x: Tensor) -> Tensor:
    return padded(x, [(0, extent) for extent in x.shape[1:-1]])


def unfolded(x: Tensor, axes: Axes) -> Tensor:
    """The windows of an input that has been padded: (N, *outputs, *taps, C)."""
    for dim, axis in enumerate(axes, 1):
        x = windows(x.narrow(dim, 0, axis.reach), dim, axis.taps, axis.stride, axis.dilation)
    return x.movedim(len(axes) + 1, -1)


def patches(x: Tensor, axes: Axes, fill: Number = 0) -> Tensor:
    """The windows of `x`: (N, *outputs, *taps, C)."""
    return unfolded(padded(x, [(-axis.before, axis.reach) for axis in axes], fill), axes)


def each_tap(x: Tensor, axes: int) -> list[Tensor]:
    """The entries of (..., *taps, C), one for each tap, in row-major order."""
    return [x[..., *tap, :] for tap in itertools.product(*map(range, x.shape[-1 - axes : -1]))]


def tap_dims(axes: int) -> shapes.Ints:
    return tuple(range(-1 - axes, -1))


class Phase(NamedTuple):
    """The inputs `first`, `first + stride` and so on, as a window that slides over the outputs."""

    first: int
    axis: Axis
    taps: range
    """The original tap behind each of this window's."""


def phases_of(axis: Axis) -> list[Phase]:
    found = []
    spacing = axis.dilation // math.gcd(axis.stride, axis.dilation)
    for first in range(min(axis.stride, axis.inputs)):
        meeting = [
            t
            for t in range(axis.taps)
            if (first + axis.before - t * axis.dilation) % axis.stride == 0
        ]
        if meeting:
            taps = range(meeting[-1], meeting[0] - 1, -axis.stride * spacing // axis.dilation)
            before = (taps[0] * axis.dilation - first - axis.before) // axis.stride
            count = shapes.ceil_div(axis.inputs - first, axis.stride)
            found.append(
                Phase(first, Axis(axis.outputs, count, len(taps), 1, spacing, before), taps)
            )
    return found


def transposed(
    axes: Axes, channels: int, like: Tensor, gather: Callable[[Sequence[Phase]], Tensor]
) -> Tensor:
    """Send values from the outputs back to the inputs, without the collisions of a scatter.

    Inputs a stride apart are seen by the same taps. For each such phase, `gather` computes them
    as the outputs of a window with stride 1.
    """
    choices = [phases_of(axis) for axis in axes]
    if all(axis.stride == 1 for axis in axes):
        return gather([each[0] for each in choices])
    has_gaps = any(
        len(each) < min(x.stride, x.inputs) for each, x in zip(choices, axes, strict=True)
    )
    result = like.new_full(
        (len(like), *[axis.inputs for axis in axes], channels), 0 if has_gaps else None
    )
    for phases in itertools.product(*choices):
        result[:, *[slice(p.first, None, x.stride) for p, x in zip(phases, axes, strict=True)]] = (
            gather(phases)
        )
    return result


class PhasePatches:
    """Pads a tensor of outputs once, for the windows of all phases."""

    def __init__(self, y: Tensor, axes: Axes) -> None:
        spans = [
            [(-p.axis.before, p.axis.reach - p.axis.before) for p in phases_of(x)] or [(0, 0)]
            for x in axes
        ]
        self.starts = [min(start for start, _ in each) for each in spans]
        ends = [max(end for _, end in each) for each in spans]
        self.padded = padded(
            y, [(start, end - start) for start, end in zip(self.starts, ends, strict=True)]
        )

    def __call__(self, phases: Sequence[Phase]) -> Tensor:
        cuts = [
            slice(-p.axis.before - start, None)
            for p, start in zip(phases, self.starts, strict=True)
        ]
        return unfolded(self.padded[:, *cuts], tuple(phase.axis for phase in phases))
