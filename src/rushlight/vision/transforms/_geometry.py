"""Transforms that resize, pad, crop, flip or erase."""

import math
from collections.abc import Sequence

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight.vision.transforms import functional as F
from rushlight.vision.transforms._base import Sometimes, Transform, interval
from rushlight.vision.transforms._chance import below, uniform
from rushlight.vision.transforms.functional import InterpolationMode
from rushlight.vision.transforms.functional._geometry import margins
from rushlight.vision.transforms.functional._images import (
    Fill,
    Image,
    Size,
    as_mode,
    fill_values,
    pair,
)

__all__ = [
    "CenterCrop",
    "FiveCrop",
    "Pad",
    "RandomCrop",
    "RandomErasing",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomVerticalFlip",
    "Resize",
    "TenCrop",
]

Box = tuple[int, int, int, int]
"""Top, left, height and width."""

_ATTEMPTS = 10


class Resize(Transform):
    """Scale to `(height, width)`, or so that the shorter edge is `size`."""

    def __init__(
        self,
        size: Size,
        interpolation: InterpolationMode | int = InterpolationMode.BILINEAR,
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> None:
        super().__init__()
        if not all(hasattr(each, "__index__") for each in pair("size", size)):
            raise TypeError(f"Resize: size must be one or two integers, but is {size!r}.")
        self.size, self.interpolation = size, as_mode(interpolation)
        self.max_size, self.antialias = max_size, antialias

    def forward(self, img: Image) -> Image:
        return F.resize(img, self.size, self.interpolation, self.max_size, self.antialias)


class Pad(Transform):
    """Add margins: one for all sides, `(x, y)` or `(left, top, right, bottom)`."""

    def __init__(self, padding: Size, fill: Fill = 0, padding_mode: str = "constant") -> None:
        super().__init__()
        margins(padding, padding_mode)
        self.padding, self.fill, self.padding_mode = padding, fill, padding_mode

    def forward(self, img: Image) -> Image:
        return F.pad(img, self.padding, self.fill, self.padding_mode)


class _Crop(Transform):
    def __init__(self, size: Size) -> None:
        super().__init__()
        height, width = pair("size", size)
        self.size = int(height), int(width)


class CenterCrop(_Crop):
    """Cut out the middle, padding with zeros if the image is too small."""

    def forward(self, img: Image) -> Image:
        return F.center_crop(img, self.size)


class FiveCrop(_Crop):
    """Cut out the four corners and the middle."""

    def forward(self, img: Image) -> tuple[Image, ...]:
        return F.five_crop(img, self.size)


class TenCrop(_Crop):
    """Cut out the four corners and the middle of the image, and of its mirror image."""

    def __init__(self, size: Size, vertical_flip: bool = False) -> None:
        super().__init__(size)
        self.vertical_flip = vertical_flip

    def forward(self, img: Image) -> tuple[Image, ...]:
        return F.ten_crop(img, self.size, self.vertical_flip)


def _anywhere(height: int, width: int, rows: int, columns: int) -> Box:
    return below(height - rows + 1), below(width - columns + 1), rows, columns


def check_crop(shape: Sequence[int], size: Sequence[int]) -> None:
    """Refuse a random crop that is larger than the image."""
    if size[0] > shape[0] or size[1] > shape[1]:
        raise ValueError(
            f"RandomCrop: {size[0]} x {size[1]} does not fit in an image of {shape[0]} x "
            f"{shape[1]}. Resize it first, or pass pad_if_needed=True."
        )


class RandomCrop(_Crop):
    """Pad as `Pad` does, if asked, then cut out a rectangle at a random place."""

    def __init__(
        self,
        size: Size,
        padding: Size | None = None,
        pad_if_needed: bool = False,
        fill: Fill = 0,
        padding_mode: str = "constant",
    ) -> None:
        super().__init__(size)
        margins(padding or 0, padding_mode)
        self.padding, self.pad_if_needed = padding, pad_if_needed
        self.fill, self.padding_mode = fill, padding_mode

    @staticmethod
    def get_params(img: Image, output_size: Sequence[int]) -> Box:
        """Choose the arguments for `functional.crop`."""
        _, height, width = F.get_dimensions(img)
        check_crop((height, width), output_size)
        return _anywhere(height, width, *output_size)

    def forward(self, img: Image) -> Image:
        if self.padding is not None:
            img = F.pad(img, self.padding, self.fill, self.padding_mode)
        if self.pad_if_needed:
            _, height, width = F.get_dimensions(img)
            lacking = max(self.size[1] - width, 0), max(self.size[0] - height, 0)
            img = F.pad(img, lacking, self.fill, self.padding_mode)
        return F.crop(img, *self.get_params(img, self.size))


def _random_sides(area: int, scale: Sequence[float], ratio: Sequence[float]) -> tuple[int, int]:
    """Two sides whose product is a share of `area`, and whose quotient is within `ratio`."""
    share, aspect = area * uniform(*scale), math.exp(uniform(*map(math.log, ratio)))
    return round(math.sqrt(share * aspect)), round(math.sqrt(share / aspect))


class RandomResizedCrop(_Crop):
    """Cut out a `scale` share of the area, `ratio` times as wide as high, and resize that."""

    def __init__(
        self,
        size: Size,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: InterpolationMode | int = InterpolationMode.BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        super().__init__(size)
        self.scale, self.ratio = interval("scale", scale), interval("ratio", ratio)
        self.interpolation, self.antialias = as_mode(interpolation), antialias

    @staticmethod
    def get_params(img: Image, scale: Sequence[float], ratio: Sequence[float]) -> Box:
        """Choose the arguments for `functional.crop`: the middle, if no random shape fits."""
        _, height, width = F.get_dimensions(img)
        for _ in range(_ATTEMPTS):
            columns, rows = _random_sides(height * width, scale, ratio)
            if 0 < rows <= height and 0 < columns <= width:
                return _anywhere(height, width, rows, columns)
        rows, columns = (
            min(height, round(width / min(ratio))),
            min(width, round(height * max(ratio))),
        )
        return (height - rows) // 2, (width - columns) // 2, rows, columns

    def forward(self, img: Image) -> Image:
        box = self.get_params(img, self.scale, self.ratio)
        return F.resized_crop(img, *box, self.size, self.interpolation, self.antialias)


class RandomHorizontalFlip(Sometimes):
    """Swap left and right with probability `p`."""

    def _act(self, img: Image) -> Image:
        return F.hflip(img)


class RandomVerticalFlip(Sometimes):
    """Swap top and bottom with probability `p`."""

    def _act(self, img: Image) -> Image:
        return F.vflip(img)


class RandomErasing(Sometimes):
    """With probability `p`, overwrite a rectangle of a tensor with `value`, or "random" noise."""

    def __init__(
        self,
        p: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: Fill | str = 0,
        inplace: bool = False,
    ) -> None:
        super().__init__(p)
        self.scale, self.ratio = interval("scale", scale), interval("ratio", ratio)
        if min(scale) < 0 or max(scale) > 1:
            raise ValueError(f"RandomErasing: scale must be from 0 to 1, but is {scale}.")
        if isinstance(value, str) and value != "random":
            raise ValueError(f"RandomErasing: value must be numbers or 'random', not {value!r}.")
        self.value, self.inplace = value, inplace

    def _act(self, img: Tensor) -> Tensor:
        channels, height, width = F.get_dimensions(img)
        for _ in range(_ATTEMPTS):
            rows, columns = _random_sides(height * width, self.scale, self.ratio)
            if rows < height and columns < width:
                box = _anywhere(height, width, rows, columns)
                return F.erase(img, *box, self._patch(channels, rows, columns), self.inplace)
        return img

    def _patch(self, channels: int, rows: int, columns: int) -> Tensor:
        if isinstance(self.value, str):
            return rl.randn(channels, rows, columns)
        return rl.tensor(fill_values(self.value, channels)).view(-1, 1, 1)
