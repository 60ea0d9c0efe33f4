"""Between pictures, arrays and tensors, and between ranges of values."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor, composite
from rushlight._engine.tensor.exchange import from_values
from rushlight.vision._pillow import Picture, is_picture, pillow
from rushlight.vision.transforms.functional._images import white_of

__all__ = ["convert_image_dtype", "normalize", "pil_to_tensor", "to_pil_image", "to_tensor"]

Statistic = float | Sequence[float] | np.ndarray | Tensor

_MODES = {2: ["LA"], 3: ["RGB", "YCbCr", "HSV"], 4: ["RGBA", "CMYK", "RGBX"]}
_GREY_MODES = {"uint8": "L", "int16": "I;16", "int32": "I", "float32": "F"}


def _channels_first(name: str, pic: Any) -> np.ndarray:
    if not (is_picture(pic) or isinstance(pic, np.ndarray)):
        raise TypeError(f"{name}: needs a Pillow picture or an array, not {type(pic).__name__}.")
    array = np.asarray(pic)
    if array.ndim not in (2, 3):
        raise ValueError(f"{name}: needs the shape (H, W) or (H, W, C), but got {array.shape}.")
    if array.dtype == bool:  # Pillow stores True as 255
        array = array.view(np.uint8) != 0
    return array[None] if array.ndim == 2 else array.transpose(2, 0, 1)


@composite
def unit_range(pixels: Tensor, *, dtype: rl.dtype) -> Tensor:
    """Bytes as floats from 0 to 1."""
    return pixels.to(dtype) / 255


def to_tensor(pic: Picture | np.ndarray) -> Tensor:
    """A picture or an `(H, W, C)` array as a `(C, H, W)` tensor. Bytes become floats from 0 to 1.

    >>> to_tensor(np.array([[0, 255]], np.uint8)).tolist()
    [[[0.0, 1.0]]]
    """
    array, of = _channels_first("to_tensor", pic), rl.get_default_dtype()
    if array.dtype == np.uint8:
        return unit_range(from_values(array), dtype=of)
    if is_picture(pic) and array.dtype == bool:
        return from_values(array, of)
    return _deep_tensor(array)


def _deep_tensor(array: np.ndarray) -> Tensor:
    unsigned = array.dtype.kind == "u" and array.itemsize == 2  # int16 would wrap the bright half
    return from_values(array, rl.int32 if unsigned else None)


def pil_to_tensor(pic: Picture) -> Tensor:
    """A picture as a `(C, H, W)` tensor, with its values unscaled."""
    if not is_picture(pic):
        raise TypeError(f"pil_to_tensor: needs a Pillow picture, not {type(pic).__name__}.")
    return _deep_tensor(_channels_first("pil_to_tensor", pic))


def to_pil_image(pic: Tensor | np.ndarray, mode: str | None = None) -> Picture:
    """A `(C, H, W)` tensor or an `(H, W, C)` array as a picture. Floats run from 0 to 1."""
    if isinstance(pic, Tensor):
        pic = pic.float() if pic.dtype is rl.bfloat16 else pic
        pic = (pic.permute(1, 2, 0) if pic.ndim == 3 else pic).numpy(force=True)
    if not isinstance(pic, np.ndarray):
        raise TypeError(f"to_pil_image: needs a tensor or an array, not {type(pic).__name__}.")
    array = pic[..., None] if pic.ndim == 2 else pic
    if array.ndim != 3 or not 1 <= array.shape[2] <= 4:
        raise ValueError(f"to_pil_image: needs one image of 1 to 4 channels, not {pic.shape}.")
    if array.dtype.kind == "f" and mode != "F":
        array = (array * 255).astype(np.uint8)
    height, width, channels = array.shape
    if array.dtype.name not in (_GREY_MODES if channels == 1 else ["uint8"]):
        raise TypeError(f"to_pil_image: no picture has {channels} channels of {array.dtype}.")
    modes = _MODES.get(channels) or [_GREY_MODES[array.dtype.name]]
    if mode not in (None, *modes):
        raise ValueError(f"to_pil_image: mode is {mode!r}, but these values need one of {modes}.")
    return pillow().frombytes(mode or modes[0], (width, height), array.tobytes())


def convert_image_dtype(image: Tensor, dtype: rl.dtype = rl.float32) -> Tensor:
    """Change the type and rescale: floats run from 0 to 1, and integers to their largest value."""
    if not isinstance(image, Tensor):
        raise TypeError(f"convert_image_dtype: needs a tensor, not {type(image).__name__}.")
    if image.dtype is dtype:
        return image
    old, new = white_of(image.dtype), white_of(dtype)
    if dtype.is_floating_point:
        return image.to(dtype) / old
    if not image.is_floating_point():
        if old > new:
            return (image // ((old + 1) // (new + 1))).to(dtype)
        return image.to(dtype) * ((new + 1) // (old + 1))
    if dtype.itemsize >= max(4, image.dtype.itemsize):
        raise RuntimeError(f"convert_image_dtype: {image.dtype} is too coarse to scale to {dtype}.")
    return (image * (new + 0.999)).to(dtype)  # equal shares, with 1.0 just short of overflow


@composite
def _standardised(x: Tensor, mean: Tensor, std: Tensor) -> Tensor:
    return (x - mean) / std


@functools.lru_cache(maxsize=64)
def _constants(content: bytes, shape: tuple[int, ...], of: rl.dtype, device: rl.device) -> Tensor:
    return from_values(np.frombuffer(content).reshape(shape), of, device)


def _by_channel(name: str, given: Statistic, image: Tensor) -> Tensor:
    if isinstance(given, Tensor):
        values = given.to(image.device, image.dtype)
        values = values.view(-1, 1, 1) if values.ndim == 1 else values
    else:
        array = np.asarray(given, np.float64)
        shape = (len(array), 1, 1) if array.ndim == 1 else array.shape
        values = _constants(array.tobytes(), shape, image.dtype, image.device)
    if values.ndim == 3 and len(values) not in (1, image.shape[-3]):
        raise RuntimeError(
            f"normalize: {name} has {len(values)} values, but the image {tuple(image.shape)} has "
            f"{image.shape[-3]} channels. Give one value, or one for each channel."
        )
    return values


def normalize(tensor: Tensor, mean: Statistic, std: Statistic, inplace: bool = False) -> Tensor:
    """`(tensor - mean) / std`, channel by channel."""
    if not isinstance(tensor, Tensor) or not tensor.is_floating_point():
        found = tensor.dtype if isinstance(tensor, Tensor) else type(tensor).__name__
        raise TypeError(f"normalize: needs a float tensor, not {found}. Put ToTensor() first.")
    if tensor.ndim < 3:
        raise ValueError(f"normalize: needs the shape (..., C, H, W), not {tuple(tensor.shape)}.")
    if 0 in (std if isinstance(std, tuple | list | Tensor) else np.ravel(std)):
        raise ValueError(f"normalize: std is {std}, but nothing can be divided by zero.")
    result = _standardised(
        tensor, _by_channel("mean", mean, tensor), _by_channel("std", std, tensor)
    )
    return tensor.copy_(result) if inplace else result
