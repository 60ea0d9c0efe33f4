"""Operators on boxes. Which pixels or boxes they take depends on values, so they read those."""

from __future__ import annotations

import math
from typing import Literal

import numpy as np

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight.onnx._import.operators.operands import widened
from rushlight.onnx._import.table import Fixed, Flag, Floats, Ints, operator


def _array(x: Tensor) -> np.ndarray:
    return widened(x.detach()).cpu().clone().numpy()


def _survivors(
    low: np.ndarray, high: np.ndarray, ranked: np.ndarray, most: int, overlap: float
) -> list[int]:
    """Take the best box and drop those that overlap it, again and again."""
    areas, kept = (high - low).prod(1), list[int]()
    while len(ranked) and len(kept) < most:
        best, ranked = ranked[0], ranked[1:]
        kept.append(best)
        sides = np.minimum(high[best], high[ranked]) - np.maximum(low[best], low[ranked])
        common = sides.clip(0).prod(1)
        with np.errstate(invalid="ignore"):
            ranked = ranked[~(common / (areas[best] + areas[ranked] - common) > overlap)]
    return kept


@operator("NonMaxSuppression")
def non_max_suppression(
    boxes: Fixed,
    scores: Fixed,
    most: int | None = None,
    overlap: float | None = None,
    least_score: float | None = None,
    *,
    center_point_box: Flag = 0,
) -> Tensor:
    first, second = np.split(_array(boxes), 2, axis=-1)
    if center_point_box:
        first, second = first - second / 2, first + second / 2
    low, high, values = np.minimum(first, second), np.maximum(first, second), _array(scores)
    rows = []
    for image, kind in np.ndindex(values.shape[:2]):
        ranked = np.argsort(-values[image, kind], kind="stable")
        if least_score is not None:
            ranked = ranked[values[image, kind, ranked] > least_score]
        kept = _survivors(low[image], high[image], ranked, most or 0, overlap or 0.0)
        rows += [(image, kind, box) for box in kept]
    return rl.tensor(np.array(rows, np.int64).reshape(-1, 3), device=boxes.device)


def _samples(
    start: float, length: float, bins: int, each: int, extent: int
) -> tuple[np.ndarray, np.ndarray]:
    """The two pixels around each sample along an axis, and their weights: (bins, 2 * samples)."""
    each = each or max(math.ceil(length / bins), 1)
    places = start + (np.arange(bins * each).reshape(bins, each) + 0.5) * length / (bins * each)
    counts = (places >= -1) & (places <= extent)
    places = places.clip(0, extent - 1)
    left = places.astype(np.int64)
    pixels = np.hstack([left, np.minimum(left + 1, extent - 1)])
    return pixels, np.hstack([(left + 1 - places) * counts, (places - left) * counts])


@operator("RoiAlign", since=16)
@operator("RoiAlign", since=10, coordinate_transformation_mode="output_half_pixel")
def roi_align(
    x: Tensor,
    rois: Floats,
    images: Ints,
    *,
    coordinate_transformation_mode: Literal["half_pixel", "output_half_pixel"] = "half_pixel",
    mode: Literal["avg", "max"] = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Tensor:
    is_centred = coordinate_transformation_mode == "half_pixel"
    corners = np.array(rois, np.float32).reshape(-1, 2, 2)[..., ::-1] * np.float32(spatial_scale)
    starts, lengths = corners[:, 0] - 0.5 * is_centred, corners[:, 1] - corners[:, 0]
    lengths = lengths if is_centred else lengths.clip(1)
    bins, values = (output_height, output_width), widened(x)
    regions = [values.new_empty(0, x.shape[1], *bins)]
    for image, start, length in zip(images, starts, lengths, strict=True):
        (rows, down), (columns, across) = map(
            _samples, start, length, bins, [sampling_ratio] * 2, x.shape[2:]
        )
        places = [rl.tensor(at, device=x.device) for at in (rows[..., None, None], columns)]
        terms = values[image][:, *places] * values.new_tensor(np.multiply.outer(down, across))
        region = terms.amax((2, 4)) if mode == "max" else 4 * terms.mean((2, 4))
        regions.append(region.unsqueeze(0))
    return rl.cat(regions).to(x.dtype)
