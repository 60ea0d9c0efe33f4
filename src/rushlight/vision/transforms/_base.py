"""What the transform classes share."""

import inspect
import numbers
from collections.abc import Sequence
from typing import Any

from rushlight import nn
from rushlight.vision.transforms._chance import uniform
from rushlight.vision.transforms.functional._images import Image

Range = float | Sequence[float]


class Transform(nn.Module):
    """A module that keeps each argument of its constructor under the same name."""

    def extra_repr(self) -> str:
        names = inspect.signature(type(self).__init__).parameters
        return ", ".join(f"{name}={vars(self)[name]}" for name in names if name in vars(self))


class Sometimes(Transform):
    """A transform that acts with probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        if not 0 <= p <= 1:
            raise ValueError(f"{type(self).__name__}: p must be from 0 to 1, but is {p}.")
        self.p = p

    def _act(self, img: Image) -> Image:
        raise NotImplementedError

    def forward(self, img: Image) -> Image:
        return self._act(img) if uniform() < self.p else img


def interval(name: str, given: Any, around: float | None = None) -> tuple[float, float]:
    """Read `(low, high)`. If there is an `around`, one number is a distance either side of it."""
    if around is not None and isinstance(given, numbers.Real):
        if given < 0:
            raise ValueError(f"{name} must not be negative if it is one number, but is {given}.")
        return around - float(given), around + float(given)
    if not isinstance(given, Sequence):
        raise TypeError(f"{name} must be (low, high), but is {given!r}.")
    if len(given) != 2:
        raise ValueError(f"{name} must be (low, high), but is {given}.")
    return float(given[0]), float(given[1])
