"""Transforms between pictures and tensors, and between ranges of values."""

import numpy as np

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight.vision._pillow import Picture
from rushlight.vision.transforms import functional as F
from rushlight.vision.transforms._base import Transform
from rushlight.vision.transforms.functional._conversion import Statistic

__all__ = ["ConvertImageDtype", "Normalize", "PILToTensor", "ToPILImage", "ToTensor"]


class _Plain:
    """Not a module, so that a subclass need not call `__init__`."""

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value}" for name, value in vars(self).items())
        return f"{type(self).__name__}({settings})"


class ToTensor(_Plain):
    """Make a picture or an `(H, W, C)` array a `(C, H, W)` tensor, with bytes scaled to 0-1."""

    def __call__(self, pic: Picture | np.ndarray) -> Tensor:
        return F.to_tensor(pic)


class PILToTensor(_Plain):
    """Make a picture a `(C, H, W)` tensor, with its values unscaled."""

    def __call__(self, pic: Picture) -> Tensor:
        return F.pil_to_tensor(pic)


class ToPILImage(_Plain):
    """Make a `(C, H, W)` tensor or an `(H, W, C)` array a picture. Floats run from 0 to 1."""

    def __init__(self, mode: str | None = None) -> None:
        self.mode = mode

    def __call__(self, pic: Tensor | np.ndarray) -> Picture:
        return F.to_pil_image(pic, self.mode)


class ConvertImageDtype(Transform):
    """Change a tensor's type, and scale its values to that type's range."""

    def __init__(self, dtype: rl.dtype) -> None:
        super().__init__()
        self.dtype = dtype

    def forward(self, image: Tensor) -> Tensor:
        return F.convert_image_dtype(image, self.dtype)


class Normalize(Transform):
    """Subtract `mean` and divide by `std`, channel by channel."""

    def __init__(self, mean: Statistic, std: Statistic, inplace: bool = False) -> None:
        super().__init__()
        self.mean, self.std, self.inplace = mean, std, inplace

    def forward(self, tensor: Tensor) -> Tensor:
        return F.normalize(tensor, self.mean, self.std, self.inplace)
