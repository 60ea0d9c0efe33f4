"""Reading images at arbitrary points."""

from __future__ import annotations

import itertools
import math
import warnings
from collections.abc import Sequence

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor, composite
from rushlight._engine.core.errors import DTypeError, ShapeError
from rushlight._engine.tensor.autocast import on_gpu, promoted
from rushlight.nn.functional._shared import widened
from rushlight.nn.functional.resampling import cubic_kernel

__all__ = ["affine_grid", "grid_sample"]

_MODES = "bilinear", "nearest", "bicubic"
_PADDINGS = "zeros", "border", "reflection"


def _aligned(name: str, align_corners: bool | None) -> bool:
    if align_corners is None:
        warnings.warn(f"{name}: align_corners was not given, and is taken as False.", stacklevel=3)
    return bool(align_corners)


def _brought_inside(at: Tensor, size: int, padding: str, aligned: bool) -> Tensor:
    if padding == "zeros":
        return at
    if padding == "reflection" and size > 1:
        low, span = (0, size - 1) if aligned else (-0.5, size)
        travelled = (at - low).abs().fmod(2 * span)
        at = rl.where(travelled < span, travelled, 2 * span - travelled) + low
    return rl.where(at <= 0, 0, rl.where(at >= size - 1, size - 1, at))  # edges have no gradient


def _taps(
    coordinate: Tensor, size: int, mode: str, padding: str, aligned: bool
) -> list[tuple[Tensor, Tensor]]:
    """The whole positions along one axis that a point reads, with their weights."""
    at = (coordinate + 1) * ((size - 1) / 2) if aligned else (coordinate + 1) * (size / 2) - 0.5
    if mode != "bicubic":
        at = _brought_inside(at, size, padding, aligned)
    if mode == "nearest":
        return [(at.detach().round(), rl.ones_like(at))]
    first = at.detach().floor()
    t = at - first
    if mode == "bilinear":
        return [(first, 1 - t), (first + 1, t)]
    return [
        (_brought_inside(first + step, size, padding, aligned), cubic_kernel(distance, -0.75))
        for step, distance in enumerate((t + 1, t, 1 - t, 2 - t), -1)
    ]


def _read(pixels: Tensor, places: Sequence[Tensor], space: Sequence[int]) -> Tensor:
    """From flattened images, the values at a position on each axis, and zeros outside."""
    index, inside = rl.zeros_like(places[0], dtype=rl.int64), rl.ones_like(places[0], dtype=rl.bool)
    for at, size in zip(places, space, strict=True):
        fits = (at >= 0) & (at < size)
        index, inside = index * size + at.where(fits, 0).long(), inside & fits
    return pixels.gather(2, index.expand(-1, pixels.shape[1], -1)).where(inside, 0)


@composite
def _grid_sample(x: Tensor, grid: Tensor, *, mode: str, padding: str, aligned: bool) -> Tensor:
    space = x.shape[2:]
    axes = len(space)
    if axes not in (2, 3) or grid.ndim != x.ndim or (len(grid), grid.shape[-1]) != (len(x), axes):
        raise ShapeError(
            "grid_sample: needs (N, C, H, W) with a grid (N, h, w, 2), or (N, C, D, H, W) with "
            f"(N, d, h, w, 3), but got {tuple(x.shape)} and {tuple(grid.shape)}."
        )
    if 0 in space or (mode == "bicubic" and axes == 3):
        raise ShapeError(f"grid_sample: mode {mode!r} cannot read from {tuple(x.shape)}.")
    if grid.dtype is not x.dtype:
        raise DTypeError(f"grid_sample: the input is {x.dtype}, but the grid is {grid.dtype}.")
    pixels, points = widened("grid_sample", x).flatten(2), widened("grid_sample", grid)
    coordinates = points.flatten(1, -2).unsqueeze(1).unbind(-1)[::-1]  # the grid has x first
    taps = [_taps(*axis, mode, padding, aligned) for axis in zip(coordinates, space, strict=True)]
    terms = []
    for corner in itertools.product(*taps):
        places, weights = zip(*corner, strict=True)
        terms.append(math.prod(weights, start=_read(pixels, places, space)))
    return sum(terms[1:], terms[0]).to(x.dtype).contiguous().view(*x.shape[:2], *grid.shape[1:-1])


@on_gpu(promoted)
def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """Read `(N, C, H, W)` at the points `(N, h, w, 2)`, which gives `(N, C, h, w)`; or volumes.

    A point is `(x, y)`. -1 and 1 are the image's edges, or with `align_corners` the centres of its
    outermost pixels. Beyond them lie "zeros", the "border" or a "reflection".
    """
    if mode not in _MODES or padding_mode not in _PADDINGS:
        raise ValueError(
            f"grid_sample: mode must be one of {_MODES} and padding_mode one of {_PADDINGS}, but "
            f"they are {mode!r} and {padding_mode!r}."
        )
    aligned = _aligned("grid_sample", align_corners)
    return _grid_sample(input, grid, mode=mode, padding=padding_mode, aligned=aligned)


def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The grid for `grid_sample` that maps a result of `size` by `(N, 2, 3)` or `(N, 3, 4)`."""
    aligned, space = _aligned("affine_grid", align_corners), tuple(size[2:])
    axes = len(space)
    if axes not in (2, 3):
        raise NotImplementedError(f"affine_grid: size needs 4 or 5 numbers, but is {size}.")
    if theta.shape[1:] != (axes, axes + 1) or not theta.is_floating_point() or min(size) < 1:
        raise ValueError(
            f"affine_grid: needs a positive size and floating-point (N, {axes}, {axes + 1}) "
            f"matrices, but got {tuple(size)} and {theta._layout}."
        )
    steps = [
        (2 * rl.arange(n, dtype=rl.float64, device=theta.device) + 1 - n)
        / (max(n - 1, 1) if aligned else n)
        for n in space
    ]
    points = rl.stack(rl.meshgrid(steps, indexing="ij")[::-1], -1).to(theta.dtype)
    moved = points.view(math.prod(space), axes) @ theta[..., :-1].mT + theta[:, None, :, -1]
    return moved.contiguous().view(size[0], *space, axes)
