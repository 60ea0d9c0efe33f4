"""Layers that widen their input at the edges.

`padding` is one number, or a width before and after each padded axis, the last axis first.
"""

from __future__ import annotations

from typing import ClassVar

from rushlight._engine.api import Tensor
from rushlight.nn import functional as F
from rushlight.nn.modules.arguments import Ints, per_axis
from rushlight.nn.modules.module import Module

__all__ = [
    "CircularPad1d", "CircularPad2d", "CircularPad3d", "ConstantPad1d", "ConstantPad2d",
    "ConstantPad3d", "ReflectionPad1d", "ReflectionPad2d", "ReflectionPad3d", "ReplicationPad1d",
    "ReplicationPad2d", "ReplicationPad3d", "ZeroPad1d", "ZeroPad2d", "ZeroPad3d",
]  # fmt: skip


class _PadNd(Module):
    _axes: ClassVar[int]
    _mode: ClassVar[str] = "constant"
    value: float = 0.0

    def __init__(self, padding: Ints) -> None:
        super().__init__()
        self.padding = per_axis(padding, 2 * self._axes)

    def forward(self, input: Tensor) -> Tensor:
        if self._mode == "circular" and input.ndim - self._axes not in (1, 2):
            raise ValueError(
                f"{type(self).__name__}: needs {self._axes + 1} or {self._axes + 2} dimensions, "
                f"but got {tuple(input.shape)}"
            )
        return F.pad(input, self.padding, self._mode, self.value)

    def extra_repr(self) -> str:
        return str(self.padding)


class _ConstantPadNd(_PadNd):
    def __init__(self, padding: Ints, value: float) -> None:
        super().__init__(padding)
        self.value = value

    def extra_repr(self) -> str:
        return f"padding={self.padding}, value={self.value}"


class ZeroPad1d(_PadNd):
    """Surround `(N, C, L)` with zeros."""

    _axes = 1


class ZeroPad2d(_PadNd):
    """Surround `(N, C, H, W)` with zeros."""

    _axes = 2


class ZeroPad3d(_PadNd):
    """Surround `(N, C, D, H, W)` with zeros."""

    _axes = 3


class ConstantPad1d(_ConstantPadNd):
    """Surround `(N, C, L)` with `value`."""

    _axes = 1


class ConstantPad2d(_ConstantPadNd):
    """Surround `(N, C, H, W)` with `value`."""

    _axes = 2


class ConstantPad3d(_ConstantPadNd):
    """Surround `(N, C, D, H, W)` with `value`."""

    _axes = 3


class ReflectionPad1d(_PadNd):
    """Surround `(N, C, L)` with its mirror image, not repeating the edge."""

    _axes, _mode = 1, "reflect"


class ReflectionPad2d(_PadNd):
    """Surround `(N, C, H, W)` with its mirror image, not repeating the edge."""

    _axes, _mode = 2, "reflect"


class ReflectionPad3d(_PadNd):
    """Surround `(N, C, D, H, W)` with its mirror image, not repeating the edge."""

    _axes, _mode = 3, "reflect"


class ReplicationPad1d(_PadNd):
    """Surround `(N, C, L)` with copies of its edge."""

    _axes, _mode = 1, "replicate"


class ReplicationPad2d(_PadNd):
    """Surround `(N, C, H, W)` with copies of its edge."""

    _axes, _mode = 2, "replicate"


class ReplicationPad3d(_PadNd):
    """Surround `(N, C, D, H, W)` with copies of its edge."""

    _axes, _mode = 3, "replicate"


class CircularPad1d(_PadNd):
    """Surround `(N, C, L)` with what lies at the opposite edge."""

    _axes, _mode = 1, "circular"


class CircularPad2d(_PadNd):
    """Surround `(N, C, H, W)` with what lies at the opposite edge."""

    _axes, _mode = 2, "circular"


class CircularPad3d(_PadNd):
    """Surround `(N, C, D, H, W)` with what lies at the opposite edge."""

    _axes, _mode = 3, "circular"
