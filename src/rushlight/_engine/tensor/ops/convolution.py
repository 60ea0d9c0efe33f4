"""Convolution and its two gradients. Each of the three has the other two as its derivative.

Operands are (N, C, *space), and results are stored with channels last. Weights are
(outputs, inputs per group, *taps).
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

from ...core import dtypes, options
from ...core.shapes import Ints, round_up
from ...devices.cpu.skinny import is_skinny
from ...kernels.target import host
from ...kernels.values import Value, fma
from ..dispatch import composite
from ..tensor import Tensor
from ..timing import Way, fastest
from . import winograd
from .creation import positions
from .elementwise import elementwise
from .joining import stack
from .products import contract
from .windows import (
    MOST_UNROLLED,
    Axes,
    Phase,
    PhasePatches,
    channels_adjacent,
    channels_first,
    channels_last,
    each_tap,
    padded,
    patches,
    phases_of,
    tap_dims,
    transposed,
    unfolded,
)


@elementwise(cost=9)
def _weighted_sum(*pairs: Value) -> Value:
    total = pairs[0] * pairs[1]
    for value, weight in zip(pairs[2::2], pairs[3::2], strict=True):
        total = fma(value, weight, total)
    return total


_weighted_sum.define_vjp(lambda grad, pairs: [grad * pairs[at ^ 1] for at in range(len(pairs))])


def _filtered(windows: Tensor, filters: Tensor, bias: Tensor | None) -> Tensor:
    """(N, *outputs, *taps, C) times (groups, *taps, inputs, outputs), as (N, *outputs, C)."""
    groups, *taps, inputs, outputs = filters.shape
    if groups == 1:
        places, stored = math.prod(windows.shape[: len(taps) + 1]), filters[0].movedim(-2, 0)
        if stored.movedim(-1, 0).is_contiguous() and is_skinny(
            places, inputs * math.prod(taps), outputs, filters.element_size()
        ):  # few windows follow the weight's order of channels and taps, so that it need not move
            return contract(windows.movedim(-1, len(taps) + 1), stored, bias, depth=len(taps) + 1)
        return contract(windows, filters[0].contiguous(), bias, depth=len(taps) + 1)
    if inputs == outputs == 1:
        weights = filters[..., 0, 0].movedim(0, -1).contiguous()
        if math.prod(taps) > MOST_UNROLLED:
            result = (windows * weights).sum(tap_dims(len(taps)), dtype=weights.dtype)
        else:
            pairs = zip(each_tap(windows, len(taps)), each_tap(weights, len(taps)), strict=True)
            result = _weighted_sum(*itertools.chain(*pairs))
    else:
        by_group = windows.unflatten(-1, (groups, inputs)).movedim(-2, 0)
        result = contract(by_group, filters.contiguous(), None, batch=1, depth=len(taps) + 1)
        result = result.movedim(0, -2).flatten(-2)
    return result if bias is None else result + bias


def _by_group(weight: Tensor, groups: int) -> Tensor:
    """(groups, *taps, inputs, outputs per group)."""
    return weight.unflatten(0, (groups, len(weight) // groups)).movedim((1, 2), (-1, -2))


def _best_of(
    directly: Way, by_winograd: Way, axes: Axes, groups: int, outputs: int, *operands: Any
) -> Tensor:
    """Go one of two ways from the first operand to `outputs` channels."""
    x = operands[0]
    if not (x.numel() and winograd.applies(x.dtype, axes, groups, x.shape[-1], outputs)):
        return directly(*operands)
    if options.benchmark:
        return fastest((directly, by_winograd), operands)(*operands)
    return (by_winograd if winograd.pays_off(len(x), axes, x.shape[-1], outputs) else directly)(
        *operands
    )


def _by_cudnn(
    method: str, first: Tensor, second: Tensor, bias: Tensor | None, shape: Ints, axes: Axes
) -> Tensor | None:
    """The result with channels last, if the operands are on a GPU and cuDNN can take them."""
    if not first.is_cuda:
        return None
    from . import cudnn  # programs for the CPU need none of it

    found = cudnn.convolve(method, first, second, shape, axes)
    if found is None:
        return None
    return channels_last(found) if bias is None else channels_last(found) + bias


@composite
def convolution(
    x: Tensor, weight: Tensor, bias: Tensor | None, *, axes: Axes, groups: int
) -> Tensor:
    def directly(x: Tensor, filters: Tensor, bias: Tensor | None) -> Tensor:
        return _filtered(patches(x, axes), filters, bias)

    def by_winograd(x: Tensor, filters: Tensor, bias: Tensor | None) -> Tensor:
        return winograd.convolve(x, filters[0], bias, axes)

    shape = (len(x), len(weight), *[axis.outputs for axis in axes])
    if (y := _by_cudnn("conv_fprop", x, weight, bias, shape, axes)) is not None:
        return channels_first(y, x)
    operands = channels_last(x), _by_group(weight, groups), bias
    return channels_first(_best_of(directly, by_winograd, axes, groups, len(weight), *operands), x)


def _chosen_taps(filters: Tensor, phases: Sequence[Phase]) -> Tensor:
    for dim, (_, _, taps) in enumerate(phases, 1):
        if len(taps) == 1:
            filters = filters.narrow(dim, taps[0], 1)
        else:
            filters = filters.index_select(dim, positions(len(taps)) * taps.step + taps.start)
    return filters


def _is_cheaper_by_output(axes: Axes, depth: int, channels: int) -> bool:
    """Whether going by input would mostly multiply padding, or leave most of each vector empty."""
    lanes, taps = host().lanes(dtypes.float32), math.prod(axis.taps for axis in axes)
    by_input = (
        math.prod(x.inputs * x.taps / x.stride for x in axes) * depth * round_up(channels, lanes)
    )
    adding = taps * channels * (24 if channels >= lanes else 64)
    by_output = math.prod(x.outputs for x in axes) * (
        depth * round_up(taps * channels, lanes) + adding
    )
    return taps <= MOST_UNROLLED and 1.5 * by_output < by_input


def _overlap_added(windows: Tensor, axes: Axes) -> Tensor:
    """Add (N, *outputs, *taps, C) up, each value at the input that its tap sees."""
    ends = [axis.padded_inputs for axis in axes]
    total = windows.new_zeros(len(windows), *ends, windows.shape[-1])
    for place, values in zip(
        each_tap(unfolded(total, axes), len(axes)), each_tap(windows, len(axes)), strict=True
    ):
        place.add_(values)
    return padded(total, [(axis.before, axis.inputs) for axis in axes])


@composite
def transposed_convolution(
    y: Tensor, weight: Tensor, bias: Tensor | None, *, axes: Axes, groups: int
) -> Tensor:
    channels, is_strided = groups * weight.shape[1], any(axis.stride > 1 for axis in axes)
    only_phase = [] if is_strided else [phases_of(axis)[0] for axis in axes]
    back = tuple(phase.axis for phase in only_phase)

    def directly(y: Tensor, filters: Tensor, bias: Tensor | None) -> Tensor:
        if (
            groups == 1
            and y.element_size() > 2
            and _is_cheaper_by_output(axes, y.shape[-1], channels)
        ):
            x = _overlap_added(contract(y, filters[0].movedim(-2, 0), None), axes)
            return x if bias is None else x + bias
        filters, windows_of = filters.contiguous(), PhasePatches(y, axes)

        def gather(phases: Sequence[Phase]) -> Tensor:
            return _filtered(windows_of(phases), _chosen_taps(filters, phases), None)

        x = transposed(axes, channels, y, gather)
        return x if bias is None else x + bias

    def by_winograd(y: Tensor, filters: Tensor, bias: Tensor | None) -> Tensor:
        return winograd.convolve(
            y, _chosen_taps(filters, only_phase[:-2])[0], bias, back, flipped=True
        )

    shape = (len(y), channels, *[axis.inputs for axis in axes])
    if (x := _by_cudnn("conv_dgrad", y, weight, bias, shape, axes)) is not None:
        return channels_first(x, y, in_3d=False)
    operands = channels_last(y), _by_group(weight, groups).mT, bias
    return channels_first(
        _best_of(directly, by_winograd, back, groups, channels, *operands), y, in_3d=False
    )


@composite
def filter_gradient(x: Tensor, y: Tensor, *, axes: Axes, groups: int) -> Tensor:
    shape = (y.shape[1], x.shape[1] // groups, *[axis.taps for axis in axes])
    if (sums := _by_cudnn("conv_wgrad", x, y, None, shape, axes)) is not None:
        return sums.movedim(-1, 1)._arranged(tuple(range(x.ndim)))
    directly = functools.partial(_correlated, axes=axes, groups=groups)
    by_winograd = functools.partial(winograd.correlate, axes=axes)
    return _best_of(
        directly, by_winograd, axes, groups, y.shape[1], channels_last(x), channels_last(y)
    )


def _correlated(x: Tensor, y: Tensor, axes: Axes, groups: int) -> Tensor:
    windows, space = patches(x, axes), len(axes)
    inputs, outputs, taps = (
        x.shape[-1] // groups,
        y.shape[-1] // groups,
        [axis.taps for axis in axes],
    )
    places = tuple(range(space + 1))
    if inputs == outputs == 1 and groups > 1:
        if math.prod(taps) > MOST_UNROLLED:
            sums = (windows * y[..., *[None] * space, :]).sum(places)
        else:
            sums = stack([(tap * y).sum(places) for tap in each_tap(windows, space)])
        return sums.movedim(-1, 0).reshape(groups, 1, *taps).contiguous()
    windows = windows.unflatten(-1, (groups, inputs)).movedim(-2, 0)
    across = windows.movedim(tuple(range(1, space + 2)), tuple(range(-space - 1, 0)))
    y = channels_adjacent(y)
    sums = contract(
        across, y.unflatten(-1, (groups, outputs)).movedim(-2, 0), None, batch=1, depth=space + 1
    )
    return sums.movedim((-1, -2), (1, 2)).contiguous().flatten(0, 1)


def _channel_sums(grad: Tensor) -> Tensor:
    return grad.sum((0, *range(2, grad.ndim)))


@convolution.define_vjp
def _convolution_vjp(
    grad: Tensor, x: Tensor, weight: Tensor, needs: Sequence[bool], axes: Axes, groups: int
) -> Any:
    return (
        transposed_convolution(grad, weight, None, axes=axes, groups=groups) if needs[0] else None,
        filter_gradient(x, grad, axes=axes, groups=groups) if needs[1] else None,
        _channel_sums(grad) if needs[2] else None,
    )


@transposed_convolution.define_vjp
def _transposed_vjp(
    grad: Tensor, y: Tensor, weight: Tensor, needs: Sequence[bool], axes: Axes, groups: int
) -> Any:
    return (
        convolution(grad, weight, None, axes=axes, groups=groups) if needs[0] else None,
        filter_gradient(grad, y, axes=axes, groups=groups) if needs[1] else None,
        _channel_sums(grad) if needs[2] else None,
    )


@filter_gradient.define_vjp
def _filter_gradient_vjp(grad: Tensor, x: Tensor, y: Tensor, axes: Axes, groups: int) -> Any:
    settings = {"axes": axes, "groups": groups}
    return transposed_convolution(y, grad, None, **settings), convolution(x, grad, None, **settings)
