"""The usual transforms of small pictures, done for a whole batch at once and without Pillow.

The results and the random numbers are those of transforming each picture in turn.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight._engine.tensor.exchange import from_values
from rushlight.vision.transforms._chance import uniforms
from rushlight.vision.transforms._composition import Compose, Step, in_turn
from rushlight.vision.transforms._conversion import Normalize, ToTensor
from rushlight.vision.transforms._geometry import (
    CenterCrop,
    Pad,
    RandomCrop,
    RandomHorizontalFlip,
    RandomVerticalFlip,
    Resize,
    check_crop,
)
from rushlight.vision.transforms.functional._conversion import unit_range
from rushlight.vision.transforms.functional._geometry import margins, sources
from rushlight.vision.transforms.functional._images import fill_values


def _pad(step: Pad | RandomCrop, pixels: np.ndarray) -> np.ndarray:
    left, top, right, bottom = margins(step.padding or 0, step.padding_mode)
    count, channels, height, width = pixels.shape
    if step.padding_mode != "constant":
        pixels = pixels.take(sources(height, top, bottom, step.padding_mode), 2)
        return pixels.take(sources(width, left, right, step.padding_mode), 3)
    padded = np.zeros((count, channels, top + height + bottom, left + width + right), np.uint8)
    if step.fill:
        padded[:] = np.clip(fill_values(step.fill, channels), 0, 255)[:, None, None]
    padded[..., top : top + height, left : left + width] = pixels
    return padded


def _crop(step: RandomCrop, pixels: np.ndarray, down: np.ndarray, across: np.ndarray) -> np.ndarray:
    pixels = _pad(step, pixels)
    check_crop(pixels.shape[2:], step.size)
    rows, columns = step.size
    tops = (down * (pixels.shape[2] - rows + 1)).astype(int).tolist()
    lefts = (across * (pixels.shape[3] - columns + 1)).astype(int).tolist()
    corners = zip(pixels, tops, lefts, strict=True)
    return np.array([x[:, top : top + rows, left : left + columns] for x, top, left in corners])


def _flip(step: Any, pixels: np.ndarray, chance: np.ndarray) -> np.ndarray:
    mirror = np.s_[..., ::-1] if type(step) is RandomHorizontalFlip else np.s_[..., ::-1, :]
    chosen = (chance < step.p).nonzero()[0]
    pixels[chosen] = pixels[chosen][mirror]
    return pixels


_ON_PIXELS: dict[type, tuple[Callable[..., np.ndarray], int]] = {
    Pad: (_pad, 0),
    RandomCrop: (_crop, 2),
    RandomHorizontalFlip: (_flip, 1),
    RandomVerticalFlip: (_flip, 1),
}
"""Each transform's form for a batch, and how many random numbers it draws for a picture."""


def _is_plain(step: Any) -> bool:
    """Whether the form for a batch covers this transform's settings."""
    settings = vars(step)
    if settings.get("pad_if_needed") or settings.get("_hooked"):
        return False
    return min(margins(settings.get("padding") or 0, "constant")) >= 0


def _steps(transform: Any) -> Iterator[Step]:
    if type(transform) is Compose:
        for each in transform.transforms:
            yield from _steps(each)
    else:
        yield transform


def _leading(steps: list[Step], kinds: Any) -> list[Step]:
    """Remove and return the first steps, as far as they are of these very classes."""
    taken = []
    while steps and type(steps[0]) in kinds and _is_plain(steps[0]):
        taken.append(steps.pop(0))
    return taken


def split_off_scaling(transform: Any) -> tuple[list[Step], list[Step]]:
    """The first steps, as far as they scale and crop without random numbers, and the others."""
    steps = [] if transform is None else list(_steps(transform))
    return _leading(steps, [Resize, CenterCrop]), steps


class BatchTransform:
    """A transform in two parts: a start that can take a batch, if it has one, and the `rest`."""

    def __init__(self, transform: Any) -> None:
        self.rest = list(_steps(transform))
        self._on_pixels = _leading(self.rest, _ON_PIXELS)
        self.possible = len(_leading(self.rest, [ToTensor])) == 1
        self._on_floats = _leading(self.rest, [Normalize])

    def start(self, pixels: np.ndarray) -> Tensor:
        """Transform `(N, C, H, W)` bytes, which may be overwritten."""
        forms = [_ON_PIXELS[type(step)] for step in self._on_pixels]
        if forms:
            each = sum(count for _, count in forms)
            draws = iter(uniforms(len(pixels) * each).reshape(len(pixels), each).T)
            for step, (form, count) in zip(self._on_pixels, forms, strict=True):
                pixels = form(step, pixels, *(next(draws) for _ in range(count)))
        floats = unit_range(from_values(pixels), dtype=rl.get_default_dtype())
        return in_turn(self._on_floats, floats)
