"""The maximum or the mean of each window, in one to three dimensions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight._engine.core.errors import ShapeError
from rushlight._engine.core.layout import Layout
from rushlight._engine.core.shapes import Ints, ceil_div, per_axis
from rushlight._engine.tensor.autocast import casting, raised_on_cpu
from rushlight._engine.tensor.ops.pooling import (
    adaptive_average_pool,
    average_pool,
    flat_indices,
    max_pool,
)
from rushlight._engine.tensor.ops.windows import Axes, Axis
from rushlight.nn.functional._shared import PerAxis, named, remembered

__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d", "adaptive_max_pool1d",
    "adaptive_max_pool2d", "adaptive_max_pool3d", "avg_pool1d", "avg_pool2d", "avg_pool3d",
    "max_pool1d", "max_pool2d", "max_pool3d",
]  # fmt: skip

OutputSize = int | Sequence[int | None] | None


def _extents(name: str, x: Layout) -> Ints:
    """The extents of the axes that are pooled."""
    space = int(name[-2])
    if x.ndim not in (space + 1, space + 2) or 0 in x.shape[-space - 1 :]:
        raise ShapeError(
            f"{name}: needs a non-empty {space + 1}-d or batched {space + 2}-d input, "
            f"but got {tuple(x.shape)}."
        )
    return x.shape[-space:]


def _batched(x: Tensor, space: int) -> Tensor:
    return x if x._layout.ndim == space + 2 else x.unsqueeze(0)


def _geometry(name: str, extents: Ints, ceil_mode: bool, *window: Ints) -> Axes:
    axes = []
    for extent, taps, stride, padding, dilation in zip(extents, *window, strict=True):
        span = (taps - 1) * dilation + 1
        if min(taps, stride, dilation) < 1 or not 0 <= padding <= taps // 2:
            raise ShapeError(
                f"{name}: kernel size, stride and dilation must be positive, and padding at most "
                f"half the kernel size, but they are {taps}, {stride}, {dilation} and {padding}."
            )
        spare = extent + 2 * padding - span
        outputs = 1 + (ceil_div(spare, stride) if ceil_mode else spare // stride)
        outputs -= (outputs - 1) * stride >= extent + padding  # no window starts in the padding
        if outputs < 1:
            raise ShapeError(
                f"{name}: an input of {tuple(extents)} is too small for a kernel of {window[0]}."
            )
        axes.append(Axis(extent, outputs, taps, stride, dilation, padding, ceil_mode))
    return tuple(axes)


@remembered
def _axes(
    name: str,
    x: Layout,
    size: PerAxis,
    stride: PerAxis | None,
    padding: PerAxis,
    dilation: PerAxis,
    ceil_mode: bool,
) -> Axes:
    extents = _extents(name, x)
    given = {
        "kernel_size": size,
        "stride": size if stride in (None, (), []) else stride,
        "padding": padding,
        "dilation": dilation,
    }
    window = [
        per_axis(value, len(extents), label) for label, value in given.items() if value is not None
    ]
    return _geometry(name, extents, ceil_mode, *window)


def _maxima(x: Tensor, axes: Axes, return_indices: bool) -> Any:
    best, which = max_pool(
        x, axes=axes, locate=return_indices or (x.requires_grad and rl.is_grad_enabled())
    )
    return (best, flat_indices(which, axes=axes)) if return_indices else best


def _like(input: Tensor, x: Tensor, result: Any) -> Any:
    """Drop the batch dimension again if `input` had none."""
    if x is input:
        return result
    if isinstance(result, tuple):
        return tuple(each.squeeze(0) for each in result)
    return result.squeeze(0)


def _named(function: Callable[..., Any], name: str, doc: str) -> Callable[..., Any]:
    shape = ("(N, C, L)", "(N, C, H, W)", "(N, C, D, H, W)")[int(name[-2]) - 1]
    return named(function, name, doc.format(f"`{shape}`"))


def _precise_in_3d(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    return casting(raised_on_cpu)(function) if name.endswith("3d") else function


def _max_pool(name: str) -> Callable[..., Any]:
    def function(
        input: Tensor,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any:
        input = raised_on_cpu(input) if name.endswith("3d") and not return_indices else input
        axes = _axes(name, input._layout, kernel_size, stride, padding, dilation, ceil_mode)
        x = _batched(input, len(axes))
        return _like(input, x, _maxima(x, axes, return_indices))

    return _named(function, name, "The largest value of each window of {}, and if asked its index.")


def _avg_pool(name: str) -> Callable[..., Tensor]:
    def function(
        input: Tensor,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Tensor:
        if divisor_override == 0:
            raise ShapeError(f"{name}: divisor_override must not be zero.")
        axes = _axes(name, input._layout, kernel_size, stride, padding, 1, ceil_mode)
        x = _batched(input, len(axes))
        return _like(
            input,
            x,
            average_pool(x, axes=axes, with_padding=count_include_pad, divisor=divisor_override),
        )

    return _named(_precise_in_3d(function, name), name, "The mean of each window of {}.")


@remembered
def _sizes_and_axes(name: str, input: Layout, wanted: OutputSize) -> tuple[Ints, Axes | None]:
    """The output's extents and, if they divide the input's evenly, plain windows that give them."""
    if isinstance(wanted, Sequence) and len(wanted) >= max(input.ndim, 2):
        raise ValueError(f"{name}: {tuple(input.shape)} has too few dimensions for {wanted}.")
    extents = _extents(name, input)
    given = wanted if isinstance(wanted, Sequence) else [wanted] * len(extents)
    if len(given) != len(extents) or any(each is not None and each < 1 for each in given):
        raise ShapeError(
            f"{name}: output_size must be {len(extents)} positive numbers, not {wanted}."
        )
    sizes = tuple([size or extent for size, extent in zip(given, extents, strict=True)])
    pairs = list(zip(extents, sizes, strict=True))
    if any(extent % size for extent, size in pairs):
        return sizes, None
    return sizes, tuple([Axis(n, size, n // size, n // size) for n, size in pairs])


def _uneven_windows(x: Tensor, size: int) -> Tensor:
    """(size, taps) indices, which repeat a window's last element to fill it up."""
    extent, outputs = x.shape[-1], rl.arange(size, device=x.device).unsqueeze(1)
    start, end = outputs * extent // size, ((outputs + 1) * extent + size - 1) // size
    places = start + rl.arange(ceil_div(extent, size) + 1, device=x.device)
    return rl.minimum(places, end - 1)


def _adaptive_avg_pool(name: str) -> Callable[..., Tensor]:
    def function(input: Tensor, output_size: OutputSize) -> Tensor:
        sizes, axes = _sizes_and_axes(name, input._layout, output_size)
        if max(sizes) == 1:
            return input.mean(tuple(range(-len(sizes), 0)), keepdim=True)
        x = _batched(input, len(sizes))
        if axes:
            return _like(input, x, average_pool(x, axes=axes, with_padding=True, divisor=None))
        return _like(input, x, adaptive_average_pool(x, sizes=sizes))

    return _named(
        _precise_in_3d(function, name),
        name,
        "Average {} down to `output_size`. None keeps an axis as it is.",
    )


def _adaptive_max_pool(name: str) -> Callable[..., Any]:
    def function(input: Tensor, output_size: OutputSize, return_indices: bool = False) -> Any:
        sizes, axes = _sizes_and_axes(name, input._layout, output_size)
        x = _batched(input, len(sizes))
        if axes:
            return _like(input, x, _maxima(x, axes, return_indices))
        plane = rl.arange(x.shape[2:].numel(), device=x.device).view(x.shape[2:])
        best, indices = x, plane.expand(x.shape)
        for size in reversed(sizes):  # each turn takes the last axis, and leaves it first
            places = _uneven_windows(best, size)
            best, tap = best[..., places].max(-1)
            indices = indices[..., places].gather(-1, tap.unsqueeze(-1)).squeeze(-1)
            best, indices = best.movedim(-1, 2), indices.movedim(-1, 2)
        best, indices = best.contiguous(), indices.contiguous()
        return _like(input, x, (best, indices) if return_indices else best)

    return _named(
        _precise_in_3d(function, name), name, "Reduce {} to `output_size` by taking maxima."
    )


max_pool1d, max_pool2d, max_pool3d = (_max_pool(f"max_pool{n}d") for n in (1, 2, 3))
avg_pool1d, avg_pool2d, avg_pool3d = (_avg_pool(f"avg_pool{n}d") for n in (1, 2, 3))
adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = (
    _adaptive_avg_pool(f"adaptive_avg_pool{n}d") for n in (1, 2, 3)
)
adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d = (
    _adaptive_max_pool(f"adaptive_max_pool{n}d") for n in (1, 2, 3)
)
