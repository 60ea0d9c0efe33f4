"""Changes of colour and sharpness."""

from collections.abc import Sequence

import numpy as np

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor, composite
from rushlight.nn import functional as F
from rushlight.vision._pillow import Picture, pillow
from rushlight.vision.transforms.functional._conversion import (
    convert_image_dtype,
    pil_to_tensor,
    to_pil_image,
)
from rushlight.vision.transforms.functional._images import (
    Image,
    Size,
    get_image_num_channels,
    in_floats,
    is_tensor_image,
    pair,
    white_of,
)

__all__ = [
    "adjust_brightness",
    "adjust_contrast",
    "adjust_gamma",
    "adjust_hue",
    "adjust_saturation",
    "gaussian_blur",
    "invert",
    "rgb_to_grayscale",
    "solarize",
    "to_grayscale",
]


def _is_colour_tensor(name: str, img: Image) -> bool:
    """As `is_tensor_image`, and a tensor must be grey or RGB."""
    if is_tensor_image(img) and get_image_num_channels(img) not in (1, 3):
        raise TypeError(f"{name}: needs 1 or 3 channels, but the image is {tuple(img.shape)}.")
    return isinstance(img, Tensor)


@composite
def _luma(img: Tensor) -> Tensor:
    if img.ndim == 2 or img.shape[-3] == 1:
        return img.clone()
    red, green, blue = img.split(1, -3)
    return (0.2989 * red + 0.587 * green + 0.114 * blue).to(img.dtype)


def rgb_to_grayscale(img: Image, num_output_channels: int = 1) -> Image:
    """The brightness alone, in one channel or repeated in three."""
    if num_output_channels not in (1, 3):
        raise ValueError(f"num_output_channels must be 1 or 3, but is {num_output_channels}.")
    if not _is_colour_tensor("rgb_to_grayscale", img):
        return img.convert("L") if num_output_channels == 1 else img.convert("L").convert("RGB")
    return _luma(img).expand(*img.shape[:-3], num_output_channels, *img.shape[-2:])


to_grayscale = rgb_to_grayscale


@composite
def _blend(img: Tensor, other: Tensor | float, share: float) -> Tensor:
    return (share * img + (1 - share) * other).clamp(0, white_of(img.dtype)).to(img.dtype)


def _enhanced(name: str, enhancer: str, img: Image, factor: float) -> Picture | None:
    """Check the arguments, and have Pillow do the work if the image is not a tensor."""
    if _is_colour_tensor(name, img):
        if factor < 0:
            raise ValueError(f"{name}: the factor must not be negative, but is {factor}.")
        return None
    return getattr(pillow("ImageEnhance"), enhancer)(img).enhance(factor)


def adjust_brightness(img: Image, brightness_factor: float) -> Image:
    """Scale the distance from black: 1 changes nothing."""
    picture = _enhanced("adjust_brightness", "Brightness", img, brightness_factor)
    return picture or _blend(img, 0.0, float(brightness_factor))


def adjust_contrast(img: Image, contrast_factor: float) -> Image:
    """Scale the distance from the mean grey: 1 changes nothing."""
    if picture := _enhanced("adjust_contrast", "Contrast", img, contrast_factor):
        return picture
    grey = _luma(img if img.is_floating_point() else _luma(img).float())
    return _blend(img, grey.mean((-2, -1), keepdim=True), float(contrast_factor))


def adjust_saturation(img: Image, saturation_factor: float) -> Image:
    """Scale each pixel's distance from its own grey: 1 changes nothing."""
    if picture := _enhanced("adjust_saturation", "Color", img, saturation_factor):
        return picture
    if get_image_num_channels(img) == 1:
        return img
    return _blend(img, _luma(img), float(saturation_factor))


@composite
def _turned(img: Tensor, sixths: float) -> Tensor:
    red, green, blue = img.split(1, -3)
    value = red.maximum(green).maximum(blue)
    chroma = value - red.minimum(green).minimum(blue)
    spread = chroma.where(chroma > 0, 1)
    hue = rl.where(value == green, (blue - red) / spread + 2, (red - green) / spread + 4)
    hue = rl.where(value == red, (green - blue) / spread, hue) + sixths
    phases = rl.cat([(hue + start) % 6 for start in (5, 3, 1)], -3)
    return value - chroma * phases.minimum(4 - phases).clamp(0, 1)


def adjust_hue(img: Image, hue_factor: float) -> Image:
    """Turn the colour wheel by a fraction of a full turn, from -0.5 to 0.5."""
    if not -0.5 <= hue_factor <= 0.5:
        raise ValueError(f"adjust_hue: the factor must be from -0.5 to 0.5, but is {hue_factor}.")
    if get_image_num_channels(img) == 1 and getattr(img, "mode", None) != "P":
        return img
    if _is_colour_tensor("adjust_hue", img):
        floats = img if img.is_floating_point() else convert_image_dtype(img)
        return convert_image_dtype(_turned(floats, 6.0 * hue_factor), img.dtype)
    hue, *others = img.convert("HSV").split()
    hue = hue.point(((np.arange(256) + int(hue_factor * 255)) % 256).tolist())
    return pillow().merge("HSV", [hue, *others]).convert(img.mode)


def adjust_gamma(img: Image, gamma: float, gain: float = 1) -> Image:
    """`gain * value ** gamma`, for values counted from 0 to 1."""
    if gamma < 0:
        raise ValueError(f"adjust_gamma: gamma must not be negative, but is {gamma}.")
    if _is_colour_tensor("adjust_gamma", img):
        floats = img if img.is_floating_point() else convert_image_dtype(img)
        return convert_image_dtype((gain * floats**gamma).clamp(0, 1), img.dtype)
    table = (255.999 * gain * (np.arange(256) / 255) ** gamma).astype(int).tolist()
    return img.convert("RGB").point(table * 3).convert(img.mode)


def invert(img: Image) -> Image:
    """The negative."""
    if _is_colour_tensor("invert", img):
        return white_of(img.dtype) - img
    return pillow("ImageOps").invert(img)


def solarize(img: Image, threshold: float) -> Image:
    """Invert the values that reach `threshold`."""
    if not _is_colour_tensor("solarize", img):
        return pillow("ImageOps").solarize(img, threshold)
    if threshold > white_of(img.dtype):
        raise ValueError(f"solarize: {threshold} is beyond the range of a {img.dtype} image.")
    return invert(img).where(img >= threshold, img)


def blur_sizes(kernel_size: Size) -> tuple[int, int]:
    """Check the `(width, height)` of a blur."""
    sizes = pair("kernel_size", kernel_size)
    if any(size < 1 or size % 2 == 0 for size in sizes):
        raise ValueError(f"gaussian_blur: kernel_size must be odd and positive, not {kernel_size}.")
    return sizes


def gaussian_blur(
    img: Image, kernel_size: Size, sigma: float | Sequence[float] | None = None
) -> Image:
    """Blur, with the edges mirrored. Pairs are `(x, y)`; the default `sigma` suits the size."""
    if not is_tensor_image(img):
        return to_pil_image(gaussian_blur(pil_to_tensor(img), kernel_size, sigma), img.mode)
    sizes = blur_sizes(kernel_size)
    sigmas = [0.15 * size + 0.35 for size in sizes] if sigma is None else pair("sigma", sigma)
    if min(sigmas) <= 0:
        raise ValueError(f"gaussian_blur: sigma must be positive, but is {sigma}.")

    def blurred(batch: Tensor) -> Tensor:
        batch = F.pad(batch, [sizes[0] // 2] * 2 + [sizes[1] // 2] * 2, mode="reflect")
        for dim, size, spread in zip((3, 2), sizes, sigmas, strict=True):
            bell = np.exp(-0.5 * ((np.arange(size) - size // 2) / spread) ** 2)
            batch = _weighted(batch, batch.new_tensor(bell / bell.sum()), dim=dim)
        return batch

    return in_floats(img, blurred)


@composite
def _weighted(batch: Tensor, weights: Tensor, *, dim: int) -> Tensor:
    return (batch.unfold(dim, len(weights), 1) * weights).sum(-1)
