"""Random rotations and other affine maps."""

from collections.abc import Sequence
from typing import Any

from rushlight.vision.transforms import functional as F
from rushlight.vision.transforms._base import Range, Transform, interval
from rushlight.vision.transforms._chance import uniform
from rushlight.vision.transforms.functional import InterpolationMode
from rushlight.vision.transforms.functional._images import Fill, Image, as_mode

__all__ = ["RandomAffine", "RandomRotation"]

Numbers = Sequence[float] | None


class RandomRotation(Transform):
    """Turn by up to `degrees` either way, or by an angle from `(low, high)`."""

    def __init__(
        self,
        degrees: Range,
        interpolation: InterpolationMode | int = InterpolationMode.NEAREST,
        expand: bool = False,
        center: Numbers = None,
        fill: Fill = 0,
    ) -> None:
        super().__init__()
        self.degrees, self.interpolation = interval("degrees", degrees, 0), as_mode(interpolation)
        self.expand, self.center, self.fill = expand, center, fill or 0

    @staticmethod
    def get_params(degrees: Sequence[float]) -> float:
        """Choose the angle for `functional.rotate`."""
        return uniform(*degrees)

    def forward(self, img: Image) -> Image:
        angle = self.get_params(self.degrees)
        return F.rotate(img, angle, self.interpolation, self.expand, self.center, self.fill)


class RandomAffine(Transform):
    """Turn, move, scale and shear at random.

    `translate` holds the largest moves as shares of the width and the height. `shear` is an angle,
    a range along x, or that and a range along y.
    """

    def __init__(
        self,
        degrees: Range,
        translate: Numbers = None,
        scale: Numbers = None,
        shear: Range | None = None,
        interpolation: InterpolationMode | int = InterpolationMode.NEAREST,
        fill: Fill = 0,
        center: Numbers = None,
    ) -> None:
        super().__init__()
        if translate is not None and not all(0 <= x <= 1 for x in interval("translate", translate)):
            raise ValueError(f"RandomAffine: translate must be from 0 to 1, but is {translate}.")
        if scale is not None and min(interval("scale", scale)) <= 0:
            raise ValueError(f"RandomAffine: scale must be positive, but is {scale}.")
        as_given = shear is None or (isinstance(shear, Sequence) and len(shear) == 4)
        self.shear: Any = shear if as_given else interval("shear", shear, 0)
        self.degrees, self.translate, self.scale = interval("degrees", degrees, 0), translate, scale
        self.interpolation, self.fill, self.center = as_mode(interpolation), fill or 0, center

    @staticmethod
    def get_params(
        degrees: Sequence[float],
        translate: Numbers,
        scale_ranges: Numbers,
        shears: Numbers,
        img_size: Sequence[int],
    ) -> tuple[float, tuple[int, ...], float, tuple[float, float]]:
        """Choose the arguments for `functional.affine`. `img_size` is `(width, height)`."""
        reaches = zip(translate or (0, 0), img_size, strict=True)
        moves = tuple(round(share * extent * uniform(-1, 1)) for share, extent in reaches)
        limits = [*(shears or ()), 0, 0, 0, 0]
        shear = uniform(*limits[:2]), uniform(*limits[2:4])
        return uniform(*degrees), moves, uniform(*(scale_ranges or (1, 1))), shear

    def forward(self, img: Image) -> Image:
        size = F.get_image_size(img)
        chosen = self.get_params(self.degrees, self.translate, self.scale, self.shear, size)
        return F.affine(img, *chosen, self.interpolation, self.fill, self.center)
