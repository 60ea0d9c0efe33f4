"""Images cut into windows or blocks, and put together again."""

from __future__ import annotations

import math

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor, composite
from rushlight._engine.core.errors import ShapeError
from rushlight._engine.core.shapes import Ints, per_axis
from rushlight.nn.functional._shared import PerAxis, image_format
from rushlight.nn.functional.padding import pad

__all__ = ["fold", "pixel_shuffle", "pixel_unshuffle", "unfold"]

Window = tuple[Ints, Ints, Ints, Ints]
"""The kernel size, dilation, padding and stride, each for rows and columns."""


def _window(
    name: str, size: PerAxis, dilation: PerAxis, padding: PerAxis, stride: PerAxis
) -> Window:
    size, dilation = per_axis(size, 2, "kernel_size"), per_axis(dilation, 2, "dilation")
    padding, stride = per_axis(padding, 2, "padding"), per_axis(stride, 2, "stride")
    if min(*size, *dilation, *stride) < 1 or min(padding) < 0:
        raise ShapeError(
            f"{name}: kernel size, dilation and stride must be positive and padding not negative, "
            f"but they are {size}, {dilation}, {stride} and {padding}."
        )
    return size, dilation, padding, stride


def _pixels(name: str, image: Ints, window: Window) -> tuple[Tensor, Ints]:
    """The pixel of the padded image under each tap, `(taps, windows)`, and that image's shape."""
    places, padded = [], []
    for extent, taps, dilation, padding, stride in zip(image, *window, strict=True):
        spare = extent + 2 * padding - (taps - 1) * dilation
        if spare < 1:
            raise ShapeError(f"{name}: an image of {image} is too small for a {window[0]} kernel.")
        places.append(rl.arange(taps).unsqueeze(1) * dilation + rl.arange(0, spare, stride))
        padded.append(extent + 2 * padding)
    rows, columns = places
    pixels = rows[:, None, :, None] * padded[1] + columns[:, None, :]
    return pixels.flatten(2).flatten(0, 1), tuple(padded)


def _widths(window: Window, sign: int) -> list[int]:
    rows, columns = window[2]
    return [sign * each for each in (columns, columns, rows, rows)]


@composite
def _unfold(x: Tensor, *, window: Window) -> Tensor:
    if x.ndim not in (3, 4) or 0 in x.shape[-3:]:
        raise ShapeError(f"unfold: needs non-empty (N, C, H, W) or (C, H, W), not {x._layout}.")
    pixels, _ = _pixels("unfold", tuple(x.shape[-2:]), window)
    taken = pad(x, _widths(window, 1)).flatten(-2).index_select(-1, pixels.flatten())
    return taken.unflatten(-1, pixels.shape).flatten(-3, -2)


@composite
def _fold(x: Tensor, *, image: Ints, window: Window) -> Tensor:
    pixels, padded = _pixels("fold", image, window)
    taps, windows = pixels.shape
    if x.ndim not in (2, 3) or x.shape[-1] != windows or x.shape[-2] % taps or not x.shape[-2]:
        raise ShapeError(
            f"fold: an image of {image} needs (N, C * {taps}, {windows}), but got {tuple(x.shape)}."
        )
    columns = x.unflatten(-2, (x.shape[-2] // taps, taps)).flatten(-2)
    total = x.new_zeros(*columns.shape[:-1], math.prod(padded))
    total.index_add_(-1, pixels.flatten(), columns)
    return pad(total.unflatten(-1, padded), _widths(window, -1))


_unfold.define_vjp(lambda grad, x, window: _fold(grad, image=tuple(x.shape[-2:]), window=window))
_fold.define_vjp(lambda grad, window: _unfold(grad, window=window))


def unfold(
    input: Tensor,
    kernel_size: PerAxis,
    dilation: PerAxis = 1,
    padding: PerAxis = 0,
    stride: PerAxis = 1,
) -> Tensor:
    """Each window as a column. `(N, C, H, W)` in, `(N, C * window size, windows)` out."""
    return _unfold(input, window=_window("unfold", kernel_size, dilation, padding, stride))


def fold(
    input: Tensor,
    output_size: PerAxis,
    kernel_size: PerAxis,
    dilation: PerAxis = 1,
    padding: PerAxis = 0,
    stride: PerAxis = 1,
) -> Tensor:
    """Add up columns such as `unfold` gives into images, `(N, C, *output_size)`."""
    window = _window("fold", kernel_size, dilation, padding, stride)
    return _fold(input, image=per_axis(output_size, 2, "output_size"), window=window)


@composite
def _pixel_shuffle(x: Tensor, *, factor: int) -> Tensor:
    if x.ndim < 3 or factor < 1 or x.shape[-3] % factor**2:
        raise ShapeError(
            f"pixel_shuffle: needs (*, C * r * r, H, W) for a positive r, but got "
            f"{tuple(x.shape)} and r={factor}."
        )
    blocks = x.unflatten(-3, (x.shape[-3] // factor**2, factor, factor))
    result = blocks.movedim((-4, -3), (-3, -1)).flatten(-4, -3).flatten(-2)
    return result.contiguous(image_format(x))


@composite
def _pixel_unshuffle(x: Tensor, *, factor: int) -> Tensor:
    if x.ndim < 3 or factor < 1 or x.shape[-2] % factor or x.shape[-1] % factor:
        raise ShapeError(
            f"pixel_unshuffle: needs (*, C, H * r, W * r) for a positive r, but got "
            f"{tuple(x.shape)} and r={factor}."
        )
    rows, columns = x.shape[-2] // factor, x.shape[-1] // factor
    blocks = x.unflatten(-2, (rows, factor)).unflatten(-1, (columns, factor))
    return blocks.movedim((-3, -1), (-4, -3)).flatten(-5, -3).contiguous(image_format(x))


def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """Trade channels for resolution. `(*, C * r * r, H, W)` in, `(*, C, H * r, W * r)` out."""
    return _pixel_shuffle(input, factor=upscale_factor)


def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """The inverse of `pixel_shuffle`."""
    return _pixel_unshuffle(input, factor=downscale_factor)
