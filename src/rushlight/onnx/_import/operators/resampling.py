"""Resizing, and reading images at arbitrary points."""

from __future__ import annotations

import functools
import math
from typing import Literal, NamedTuple

import numpy as np

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight._engine.core.dtypes import extremes
from rushlight._engine.core.shapes import replaced, wrap_dim
from rushlight.nn import functional as F
from rushlight.nn.functional.resampling import cubic_kernel
from rushlight.onnx._import.host import at_once
from rushlight.onnx._import.operators.operands import widened
from rushlight.onnx._import.table import Flag, Floats, Ints, operator

Mode = Literal["nearest", "linear", "cubic"]
Rounding = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
Coordinates = Literal[
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
    "tf_half_pixel_for_nn", "tf_crop_and_resize",
]  # fmt: skip


class _Axis(NamedTuple):
    inputs: int
    outputs: int
    scale: float
    coordinates: Coordinates
    region: Floats

    def places(self) -> np.ndarray:
        """Where among the inputs each output lies."""
        at, last = np.arange(self.outputs, dtype=np.float64), self.inputs - 1
        length, (start, end) = self.scale * self.inputs, self.region
        match self.coordinates:
            case "asymmetric":
                return at / self.scale
            case "tf_half_pixel_for_nn":
                return (at + 0.5) / self.scale
            case "align_corners":
                return at * last / max(self.outputs - 1, 1)
            case "tf_crop_and_resize" if self.outputs > 1:
                return start * last + at * (end - start) * last / (self.outputs - 1)
            case "tf_crop_and_resize":
                return at + (start + end) * last / 2
            case "pytorch_half_pixel" if self.outputs == 1:
                return at
            case "half_pixel_symmetric":
                return (at + 0.5) / self.scale - 0.5 + self.inputs / 2 * (1 - self.outputs / length)
        return (at + 0.5) / self.scale - 0.5


@functools.lru_cache(maxsize=256)
def _nearest(axis: _Axis, rounding: Rounding) -> np.ndarray | int:
    """The input that each output copies, or how often each is copied if that is all there is."""
    places = axis.places()
    rounded = {
        "round_prefer_floor": np.ceil(places - 0.5),
        "round_prefer_ceil": np.floor(places + 0.5),
        "floor": np.floor(places),
        "ceil": np.ceil(places),
    }[rounding]
    sources, copies = rounded.clip(0, axis.inputs - 1).astype(np.int64), axis.outputs // axis.inputs
    return copies if np.array_equal(sources, np.arange(axis.inputs).repeat(copies)) else sources


@functools.lru_cache(maxsize=256)
def _taps(
    axis: _Axis, slope: float | None, antialias: int, exclude_outside: int
) -> tuple[np.ndarray, np.ndarray]:
    """The inputs around each output and their weights, (taps, outputs). A `slope` means cubic."""
    places, stretch = axis.places(), max(1 / axis.scale, 1) if antialias else 1
    reach = math.ceil((1 if slope is None else 2) * stretch)
    sources = np.floor(places).astype(np.int64) + np.arange(1 - reach, reach + 1)[:, None]
    distances = np.abs(sources - places) / stretch
    with at_once():
        weights = (
            (1 - distances).clip(0)
            if slope is None
            else cubic_kernel(rl.from_numpy(distances), slope).numpy()
        )
    if exclude_outside:
        weights = weights * ((sources >= 0) & (sources < axis.inputs))
    totals = weights.sum(0)
    return sources.clip(0, axis.inputs - 1), weights / np.where(totals, totals, 1)


def _targets(
    extents: list[int], scales: Floats | None, sizes: Ints | None, policy: str
) -> list[tuple[int, float]]:
    """The new extent and the scale along each axis."""
    if bool(scales) == bool(sizes):
        raise ValueError("Resize: needs either scales or sizes.")
    if scales:  # the product is rounded to float32, so that 10 * 0.7 is 7
        pairs = zip(extents, scales, strict=True)
        return [(int(np.float32(extent * scale)), scale) for extent, scale in pairs]
    targets = [(size, size / extent) for extent, size in zip(extents, sizes or (), strict=True)]
    if policy == "stretch":
        return targets
    common = (min if policy == "not_larger" else max)(scale for _, scale in targets)
    return [(int(extent * common + 0.5), common) for extent in extents]


@operator("Resize", since=11)
def resize(
    x: Tensor,
    roi: Floats | None = None,
    scales: Floats | None = None,
    sizes: Ints | None = None,
    *,
    antialias: Flag = 0,
    axes: Ints | None = None,
    coordinate_transformation_mode: Coordinates = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: Flag = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
    mode: Mode = "nearest",
    nearest_mode: Rounding = "round_prefer_floor",
) -> Tensor:
    dims = [wrap_dim(axis, x.ndim) for axis in axes or range(x.ndim)]
    targets = _targets([x.shape[dim] for dim in dims], scales, sizes, keep_aspect_ratio_policy)
    is_cropped = coordinate_transformation_mode == "tf_crop_and_resize"
    y, insides = x if mode == "nearest" else widened(x if x.is_floating_point() else x.float()), []
    for at, (dim, (outputs, scale)) in enumerate(zip(dims, targets, strict=True)):
        region = roi[at :: len(dims)] if is_cropped and roi else (0.0, 1.0)
        if scale == 1 and region == (0, 1):
            continue
        axis = _Axis(x.shape[dim], outputs, scale, coordinate_transformation_mode, region)
        ones = [1] * (x.ndim - dim - 1)
        if mode != "nearest":
            slope = cubic_coeff_a if mode == "cubic" else None
            sources, weights = _taps(axis, slope, antialias, exclude_outside)
            around = y[*[slice(None)] * dim, rl.tensor(sources, device=x.device)]
            y = (around * y.new_tensor(weights).view(*weights.shape, *ones)).sum(dim)
        elif isinstance(chosen := _nearest(axis, nearest_mode), int):
            spread = replaced(y.shape, dim, axis.inputs, chosen)
            y = y.unsqueeze(dim + 1).expand(spread).flatten(dim, dim + 1)
        else:
            y = y.index_select(dim, rl.tensor(chosen, device=x.device))
        if is_cropped:
            fits = (axis.places() >= 0) & (axis.places() <= axis.inputs - 1)
            insides.append(rl.tensor(fits, device=x.device).view(-1, *ones))
    for inside in insides:
        y = y.where(inside, extrapolation_value)
    if y.is_floating_point() and not x.is_floating_point():
        y = y.round().clamp(*extremes(x.dtype))
    return y.to(x.dtype)


@operator("Upsample", since=7)
@operator("Resize", since=10)
def upsample(
    x: Tensor, scales: Floats, *, mode: Literal["nearest", "linear"] = "nearest"
) -> Tensor:
    """Without a choice of rounding, runtimes round down when they enlarge and up when not."""
    if mode == "linear":
        return resize(x, None, scales, coordinate_transformation_mode="asymmetric", mode=mode)
    for dim, scale in zip(range(x.ndim), scales, strict=True):
        x = resize(
            x,
            scales=(scale,),
            axes=(dim,),
            coordinate_transformation_mode="asymmetric",
            nearest_mode="ceil" if scale < 1 else "floor",
        )
    return x


@operator("GridSample")
def grid_sample(
    x: Tensor,
    grid: Tensor,
    *,
    align_corners: Flag = 0,
    mode: Literal["nearest", "linear", "bilinear", "cubic", "bicubic"] = "linear",
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
) -> Tensor:
    named = {"linear": "bilinear", "cubic": "bicubic"}.get(mode, mode)
    of = rl.promote_types(x.dtype, grid.dtype)
    sampled = F.grid_sample(x.to(of), grid.to(of), named, padding_mode, bool(align_corners))
    return sampled.to(x.dtype)


@operator("AffineGrid")
def affine_grid(theta: Tensor, size: Ints, *, align_corners: Flag = 0) -> Tensor:
    return F.affine_grid(theta, size, bool(align_corners))
