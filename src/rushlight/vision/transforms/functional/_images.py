"""Questions about an image of either kind, and the arguments that transforms share."""

import enum
import numbers
from collections.abc import Callable, Sequence
from typing import Any

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight.vision._pillow import Picture, is_picture, pillow

__all__ = ["InterpolationMode", "get_dimensions", "get_image_num_channels", "get_image_size"]

Image = Any
"""A Pillow picture, or a tensor of shape `(..., C, H, W)`."""
Size = int | Sequence[int]
Fill = float | Sequence[float] | None


class InterpolationMode(enum.Enum):
    """How values between pixels are found. The last three are for Pillow pictures only."""

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    BOX = "box"
    HAMMING = "hamming"
    LANCZOS = "lanczos"


def as_mode(given: InterpolationMode | int) -> InterpolationMode:
    """Read an `interpolation` argument, which may be one of Pillow's constants."""
    if isinstance(given, int):
        return InterpolationMode[pillow().Resampling(given).name]
    if not isinstance(given, InterpolationMode):
        raise TypeError(f"interpolation must be an InterpolationMode, not {given!r}.")
    return given


def resampling(mode: InterpolationMode) -> int:
    """Pillow's constant for a mode."""
    return pillow().Resampling[mode.name.removesuffix("_EXACT")]


def is_tensor_image(img: Image) -> bool:
    """True for a tensor and False for a picture. Anything else is refused."""
    if isinstance(img, Tensor):
        if img.ndim < 2:
            raise TypeError(f"An image needs the shape (..., H, W), but got {tuple(img.shape)}.")
        return True
    if not is_picture(img):
        raise TypeError(
            f"An image must be a Pillow picture or a tensor, not {type(img).__name__}. "
            "ToTensor and ToPILImage convert arrays."
        )
    return False


def get_dimensions(img: Image) -> list[int]:
    """`[channels, height, width]`."""
    if is_tensor_image(img):
        return [1, *img.shape][-3:]
    return [len(img.getbands()), img.height, img.width]


def get_image_size(img: Image) -> list[int]:
    """`[width, height]`."""
    return get_dimensions(img)[:0:-1]


def get_image_num_channels(img: Image) -> int:
    """The number of channels."""
    return get_dimensions(img)[0]


def pair(name: str, given: Any) -> tuple[Any, Any]:
    """Read an argument that is one number for both axes, or one for each."""
    values = [given] if isinstance(given, numbers.Number) else list(given)
    if len(values) not in (1, 2):
        raise ValueError(f"{name} must be one number or two, but is {given}.")
    return values[0], values[-1]


def fill_values(fill: Fill, channels: int) -> list[float]:
    """One value for each channel."""
    values = list(fill) if isinstance(fill, Sequence) else [0 if fill is None else fill]
    if len(values) not in (1, channels):
        raise ValueError(f"fill has {len(values)} values, but the image has {channels} channels.")
    return values * (channels // len(values))


def fill_colour(fill: Fill, picture: Picture) -> Any:
    """`fill` as Pillow wants it for this picture."""
    values = fill_values(fill, len(picture.getbands()))
    colour = tuple(values if picture.mode == "F" else map(int, values))
    return colour if len(colour) > 1 else colour[0]


def white_of(of: rl.dtype) -> float:
    """The value of a fully lit channel."""
    return 1 if of.is_floating_point else rl.iinfo(of).max


def in_floats(img: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
    """Apply a filter for `(N, C, H, W)` floats to an image of any type and batch shape."""
    exact = img.dtype in (rl.float32, rl.float64)
    result = function((img if exact else img.float()).reshape(-1, *get_dimensions(img)))
    if not img.is_floating_point():
        result = result.round().clamp(rl.iinfo(img.dtype).min, white_of(img.dtype))
    return result.to(img.dtype).reshape(*img.shape[:-2], *result.shape[-2:])
