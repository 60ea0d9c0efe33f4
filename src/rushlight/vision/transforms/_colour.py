"""Transforms of colour and sharpness."""

import math
from collections.abc import Sequence
from typing import Any

from rushlight.vision.transforms import functional as F
from rushlight.vision.transforms._base import Range, Sometimes, Transform, interval
from rushlight.vision.transforms._chance import permutation, uniform
from rushlight.vision.transforms.functional._colour import blur_sizes
from rushlight.vision.transforms.functional._images import Image, Size, pair

__all__ = [
    "ColorJitter",
    "GaussianBlur",
    "Grayscale",
    "RandomGrayscale",
    "RandomInvert",
    "RandomSolarize",
]

Factors = Sequence[float] | None

_ADJUSTMENTS = F.adjust_brightness, F.adjust_contrast, F.adjust_saturation, F.adjust_hue


class Grayscale(Transform):
    """Keep the brightness alone, in one channel or repeated in three."""

    def __init__(self, num_output_channels: int = 1) -> None:
        super().__init__()
        self.num_output_channels = num_output_channels

    def forward(self, img: Image) -> Image:
        return F.rgb_to_grayscale(img, self.num_output_channels)


class RandomGrayscale(Sometimes):
    """Remove the colour with probability `p`, keeping the number of channels."""

    def __init__(self, p: float = 0.1) -> None:
        super().__init__(p)

    def _act(self, img: Image) -> Image:
        return F.rgb_to_grayscale(img, F.get_image_num_channels(img))


class RandomInvert(Sometimes):
    """Take the negative with probability `p`."""

    def _act(self, img: Image) -> Image:
        return F.invert(img)


class RandomSolarize(Sometimes):
    """With probability `p`, invert the values that reach `threshold`."""

    def __init__(self, threshold: float, p: float = 0.5) -> None:
        super().__init__(p)
        self.threshold = threshold

    def _act(self, img: Image) -> Image:
        return F.solarize(img, self.threshold)


def _factors(name: str, given: Range) -> Factors:
    """The range of one adjustment, or None if it would change nothing."""
    neutral, least, most = (0, -0.5, 0.5) if name == "hue" else (1, 0, math.inf)
    low, high = interval(name, given, neutral)
    if neutral and not isinstance(given, Sequence):
        low = max(low, 0)
    if not least <= low <= high <= most:
        raise ValueError(f"ColorJitter: {name} must lie from {least} to {most}, but is {given}.")
    return None if low == high == neutral else (low, high)


class ColorJitter(Transform):
    """Make four random adjustments in a random order, each up to an amount or from a range."""

    def __init__(
        self, brightness: Range = 0, contrast: Range = 0, saturation: Range = 0, hue: Range = 0
    ) -> None:
        super().__init__()
        self.brightness = _factors("brightness", brightness)
        self.contrast = _factors("contrast", contrast)
        self.saturation = _factors("saturation", saturation)
        self.hue = _factors("hue", hue)

    @staticmethod
    def get_params(
        brightness: Factors, contrast: Factors, saturation: Factors, hue: Factors
    ) -> tuple[Any, ...]:
        """Choose the order of the adjustments, and the factor of each: None for no change."""
        ranges = brightness, contrast, saturation, hue
        return permutation(4), *(None if each is None else uniform(*each) for each in ranges)

    def forward(self, img: Image) -> Image:
        order, *factors = self.get_params(self.brightness, self.contrast, self.saturation, self.hue)
        for at in order:
            if factors[at] is not None:
                img = _ADJUSTMENTS[at](img, factors[at])
        return img


class GaussianBlur(Transform):
    """Blur with the standard deviation `sigma`, or with one from `(low, high)`."""

    def __init__(self, kernel_size: Size, sigma: Range = (0.1, 2.0)) -> None:
        super().__init__()
        self.kernel_size, self.sigma = blur_sizes(kernel_size), pair("sigma", sigma)
        if not 0 < self.sigma[0] <= self.sigma[1]:
            raise ValueError(f"GaussianBlur: sigma must be positive and ascending, but is {sigma}.")

    @staticmethod
    def get_params(sigma_min: float, sigma_max: float) -> float:
        """Choose the `sigma` for `functional.gaussian_blur`."""
        return uniform(sigma_min, sigma_max)

    def forward(self, img: Image) -> Image:
        return F.gaussian_blur(img, self.kernel_size, self.get_params(*self.sigma))
