"""The transforms under torchvision's newer names. Each takes one image, without boxes or masks."""

import numpy as np

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight.vision.transforms import *  # noqa: F403
from rushlight.vision.transforms import functional
from rushlight.vision.transforms._base import Transform
from rushlight.vision.transforms.functional._images import Image


class ToImage(Transform):
    """Make a picture or an `(H, W, C)` array a `(C, H, W)` tensor, with its values unscaled."""

    def forward(self, img: Image | np.ndarray) -> Tensor:
        if isinstance(img, np.ndarray):
            return rl.tensor(np.atleast_3d(img).transpose(2, 0, 1))
        if isinstance(img, Tensor):
            return img[None] if img.ndim == 2 else img
        return functional.pil_to_tensor(img)


class ToDtype(Transform):
    """Change a tensor's type and, with `scale`, its range: floats run from 0 to 1."""

    def __init__(self, dtype: rl.dtype, scale: bool = False) -> None:
        super().__init__()
        if not isinstance(dtype, rl.dtype):
            raise ValueError(f"ToDtype: needs one dtype, not {dtype!r}.")
        self.dtype, self.scale = dtype, scale

    def forward(self, img: Tensor) -> Tensor:
        if not isinstance(img, Tensor):
            raise TypeError(
                f"ToDtype: needs a tensor, not {type(img).__name__}. Put ToImage() first."
            )
        return functional.convert_image_dtype(img, self.dtype) if self.scale else img.to(self.dtype)
