"""Layers that widen images. `padding` is one number, or (left, right, top, bottom)."""

from __future__ import annotations

from typing import ClassVar

from rushlight._engine.api import Tensor
from rushlight.nn import functional as F
from rushlight.nn.modules.arguments import Ints, per_axis
from rushlight.nn.modules.module import Module


class _Pad2d(Module):
    _mode: ClassVar[str]

    def __init__(self, padding: Ints) -> None:
        super().__init__()
        self.padding = per_axis(padding, 4)

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, self._mode)

    def extra_repr(self) -> str:
        return str(self.padding)


class ZeroPad2d(_Pad2d):
    """Surround `(N, C, H, W)` with zeros."""

    _mode = "constant"
    value = 0.0


class ReflectionPad2d(_Pad2d):
    """Surround `(N, C, H, W)` with its mirror image, not repeating the edge."""

    _mode = "reflect"


class ReplicationPad2d(_Pad2d):
    """Surround `(N, C, H, W)` with copies of its edge."""

    _mode = "replicate"
