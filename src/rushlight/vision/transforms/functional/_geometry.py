"""Resizing, padding, cropping and flipping."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight.nn import functional as F
from rushlight.vision._pillow import pillow
from rushlight.vision.transforms.functional._images import (
    Fill,
    Image,
    InterpolationMode,
    Size,
    as_mode,
    fill_colour,
    get_dimensions,
    in_floats,
    is_tensor_image,
    pair,
    resampling,
)

__all__ = [
    "center_crop",
    "crop",
    "erase",
    "five_crop",
    "hflip",
    "pad",
    "resize",
    "resized_crop",
    "ten_crop",
    "vflip",
]

_PADDING_MODES = ("constant", "edge", "reflect", "symmetric")


def _resized_shape(height: int, width: int, size: Size, max_size: int | None) -> tuple[int, int]:
    wanted = pair("size", size)
    if isinstance(size, Sequence) and len(size) == 2:
        if max_size is not None:
            raise ValueError("resize: max_size needs a size that is one number, the shorter edge.")
        return wanted
    short, long = wanted[0], int(wanted[0] * max(height, width) / min(height, width))
    if max_size is not None and max_size <= short:
        raise ValueError(f"resize: max_size is {max_size}, but must exceed the size, {short}.")
    if max_size is not None and long > max_size:
        short, long = int(max_size * short / long), max_size
    return (long, short) if width <= height else (short, long)


def resize(
    img: Image,
    size: Size,
    interpolation: InterpolationMode | int = InterpolationMode.BILINEAR,
    max_size: int | None = None,
    antialias: bool | None = True,
) -> Image:
    """Scale to `(height, width)`, or so that the shorter edge is `size`.

    `max_size` limits the longer edge. Pillow pictures are always antialiased.
    """
    mode, (_, height, width) = as_mode(interpolation), get_dimensions(img)
    shape = _resized_shape(height, width, size, max_size)
    if shape == (height, width):
        return img
    if not isinstance(img, Tensor):
        return img.resize(shape[::-1], resampling(mode))
    smooth = bool(antialias) and mode.value in ("bilinear", "bicubic")
    return in_floats(img, lambda x: F.interpolate(x, shape, mode=mode.value, antialias=smooth))


def margins(padding: Size, padding_mode: str) -> tuple[int, ...]:
    """Check the arguments of `pad`, and return the left, top, right and bottom margins."""
    if padding_mode not in _PADDING_MODES:
        raise ValueError(f"pad: padding_mode is {padding_mode!r}, not one of {_PADDING_MODES}.")
    values = tuple(padding) if isinstance(padding, Sequence) else (padding,)
    if len(values) not in (1, 2, 4):
        raise ValueError(f"pad: padding must be 1, 2 or 4 numbers, but is {padding}.")
    return values * (4 // len(values))


def sources(extent: int, before: int, after: int, mode: Any) -> np.ndarray:
    """Which pixel of an axis each pixel of the padded axis copies."""
    kept = np.arange(max(-before, 0), extent - max(-after, 0))
    return np.pad(kept, (max(before, 0), max(after, 0)), mode)


def pad(img: Image, padding: Size, fill: Fill = 0, padding_mode: str = "constant") -> Image:
    """Add margins: one for all sides, `(x, y)` or `(left, top, right, bottom)`."""
    left, top, right, bottom = margins(padding, padding_mode)
    _, height, width = get_dimensions(img)
    if padding_mode == "constant":
        if not isinstance(img, Tensor):
            return pillow("ImageOps").expand(
                img, (left, top, right, bottom), fill_colour(fill, img)
            )
        if isinstance(fill, Sequence):
            raise TypeError(f"pad: a tensor's fill must be one number, not {fill}.")
        return F.pad(img, (left, right, top, bottom), value=fill)
    rows = sources(height, top, bottom, padding_mode)
    columns = sources(width, left, right, padding_mode)
    if isinstance(img, Tensor):
        down, across = (rl.tensor(each, device=img.device) for each in (rows, columns))
        return img.index_select(-2, down).index_select(-1, across)
    padded = img.crop((0, 0, len(columns), len(rows)))  # keeps the mode and the palette
    pixels = np.asarray(img)[rows][:, columns]
    padded.frombytes(pillow().fromarray(pixels).tobytes())
    return padded


def crop(img: Image, top: int, left: int, height: int, width: int) -> Image:
    """Cut out a rectangle. What lies outside the image is zero."""
    if not is_tensor_image(img):
        return img.crop((left, top, left + width, top + height))
    for dim, start, extent in (-2, top, height), (-1, left, width):
        before, after = max(-start, 0), max(start + extent - img.shape[dim], 0)
        if before or after:
            img = F.pad(img, (before, after) if dim == -1 else (0, 0, before, after))
        img = img.narrow(dim, start + before, extent)
    return img


def centred(extent: int, wanted: int) -> int:
    """Where a central stretch starts."""
    return round((extent - wanted) / 2) if wanted <= extent else -((wanted - extent) // 2)


def center_crop(img: Image, output_size: Size) -> Image:
    """Cut out the middle, padding with zeros if the image is too small."""
    (_, height, width), (rows, columns) = get_dimensions(img), map(int, pair("size", output_size))
    return crop(img, centred(height, rows), centred(width, columns), rows, columns)


def resized_crop(
    img: Image,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Size,
    interpolation: InterpolationMode | int = InterpolationMode.BILINEAR,
    antialias: bool | None = True,
) -> Image:
    """`crop`, then `resize`."""
    return resize(crop(img, top, left, height, width), size, interpolation, antialias=antialias)


def hflip(img: Image) -> Image:
    """Swap left and right."""
    if is_tensor_image(img):
        return img.flip(-1)
    return img.transpose(pillow().Transpose.FLIP_LEFT_RIGHT)


def vflip(img: Image) -> Image:
    """Swap top and bottom."""
    if is_tensor_image(img):
        return img.flip(-2)
    return img.transpose(pillow().Transpose.FLIP_TOP_BOTTOM)


def five_crop(img: Image, size: Size) -> tuple[Image, ...]:
    """The top left, top right, bottom left and bottom right corners, and the middle."""
    (_, height, width), (rows, columns) = get_dimensions(img), pair("size", size)
    if rows > height or columns > width:
        raise ValueError(f"five_crop: {rows} x {columns} does not fit in {height} x {width}.")
    corners = [(top, left) for top in (0, height - rows) for left in (0, width - columns)]
    return *(crop(img, *corner, rows, columns) for corner in corners), center_crop(img, size)


def ten_crop(img: Image, size: Size, vertical_flip: bool = False) -> tuple[Image, ...]:
    """`five_crop` of the image, and then of its mirror image."""
    return five_crop(img, size) + five_crop(vflip(img) if vertical_flip else hflip(img), size)


def erase(
    img: Tensor, i: int, j: int, h: int, w: int, v: Tensor | float, inplace: bool = False
) -> Tensor:
    """Overwrite `h` rows from row `i`, and `w` columns from column `j`, with `v`."""
    if not isinstance(img, Tensor):
        raise TypeError(f"erase: needs a tensor, not {type(img).__name__}. Put ToTensor() first.")
    result = img if inplace else img.clone()
    result[..., i : i + h, j : j + w] = v
    return result
