"""Rotations and other affine maps."""

import math
from collections.abc import Sequence

import numpy as np

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight.vision._pillow import pillow
from rushlight.vision.transforms.functional._images import (
    Fill,
    Image,
    InterpolationMode,
    as_mode,
    fill_colour,
    fill_values,
    get_image_size,
    in_floats,
    pair,
    resampling,
)

__all__ = ["affine", "rotate"]

Point = Sequence[float] | np.ndarray


def _linear(angle: float, shear: Point = (0, 0)) -> np.ndarray:
    """Shear along x, then along y, then turn clockwise. Angles are in degrees."""
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    x, y = np.tan(np.radians(shear))
    return np.array([[cos, -sin], [sin, cos]]) @ [[1, 0], [-y, 1]] @ [[1, -x], [0, 1]]


def _inverse(linear: np.ndarray, pivot: np.ndarray, shift: Point) -> np.ndarray:
    """The 2 x 3 matrix that says where in the input each `(x, y, 1)` of the output came from."""
    back = np.linalg.inv(linear)
    return np.column_stack([back, pivot - back @ (pivot + shift)])


def _pivot(img: Image, center: Point | None) -> np.ndarray:
    return np.array(get_image_size(img)) / 2 if center is None else np.array(pair("center", center))


def _warp(
    img: Tensor, matrix: np.ndarray, size: Sequence[int], mode: InterpolationMode, fill: Fill
) -> Tensor:
    if mode.value not in ("nearest", "bilinear"):
        raise ValueError(f"A tensor is warped with NEAREST or BILINEAR, not {mode.name}.")
    height, width = img.shape[-2:]
    columns, rows = np.meshgrid(np.arange(size[0]) + 0.5, np.arange(size[1]) + 0.5)
    x, y = matrix @ np.stack([columns.ravel(), rows.ravel(), np.ones(rows.size)]) - 0.5
    if mode is InterpolationMode.NEAREST:
        xs, ys, weights = x.round(9).round()[None], y.round(9).round()[None], np.ones(1)
    else:
        xs, ys = np.floor(x) + [[0], [1], [0], [1]], np.floor(y) + [[0], [0], [1], [1]]
        weights = (1 - abs(xs - x)) * (1 - abs(ys - y))
    inside = (xs >= 0) & (xs < width) & (ys >= 0) & (ys < height)
    places = rl.tensor(np.where(inside, ys * width + xs, 0).astype(np.int64), device=img.device)

    def sampled(batch: Tensor) -> Tensor:
        shares = batch.new_tensor(weights * inside)
        is_inside = rl.tensor(inside, device=batch.device)
        result = (batch.flatten(2)[:, :, places].where(is_inside, 0) * shares).sum(2)
        if fill is not None:
            colour = batch.new_tensor(fill_values(fill, batch.shape[1]))
            covered = shares.sum(0)
            result = result * covered + (1 - covered) * colour.unsqueeze(1)
        return result.unflatten(2, rows.shape)

    return in_floats(img, sampled)


def rotate(
    img: Image,
    angle: float,
    interpolation: InterpolationMode | int = InterpolationMode.NEAREST,
    expand: bool = False,
    center: Point | None = None,
    fill: Fill = None,
) -> Image:
    """Turn anticlockwise by `angle` degrees. With `expand` the result grows to hold it all."""
    mode, size = as_mode(interpolation), np.array(get_image_size(img))
    if not isinstance(img, Tensor):
        return img.rotate(angle, resampling(mode), expand, center, fillcolor=fill_colour(fill, img))
    linear, pivot, grown = _linear(-angle), _pivot(img, center), size
    if expand:
        corners = _inverse(linear, pivot, (0, 0)) @ [
            [0, size[0], 0, size[0]],
            [0, 0, size[1], size[1]],
            [1, 1, 1, 1],
        ]
        corners = np.trunc(corners * 1e4) / 1e4  # rounding noise must not add a pixel
        grown = (np.ceil(corners.max(1)) - np.floor(corners.min(1))).astype(int)
    return _warp(img, _inverse(linear, pivot, (grown - size) / 2), grown.tolist(), mode, fill)


def affine(
    img: Image,
    angle: float,
    translate: Point,
    scale: float,
    shear: float | Point,
    interpolation: InterpolationMode | int = InterpolationMode.NEAREST,
    fill: Fill = None,
    center: Point | None = None,
) -> Image:
    """Shear, turn clockwise and scale about `center`, then move by `translate`, an `(x, y)`."""
    if len(translate) != 2:
        raise ValueError(f"affine: translate must be (x, y), but is {translate}.")
    if scale <= 0:
        raise ValueError(f"affine: scale must be positive, but is {scale}.")
    shears = (shear, 0) if isinstance(shear, int | float) else pair("shear", shear)
    mode, size = as_mode(interpolation), get_image_size(img)
    matrix = _inverse(scale * _linear(angle, shears), _pivot(img, center), translate)
    if isinstance(img, Tensor):
        return _warp(img, matrix, size, mode, fill)
    kind, colour = pillow().Transform.AFFINE, fill_colour(fill, img)
    return img.transform(size, kind, matrix.ravel().tolist(), resampling(mode), fillcolor=colour)
