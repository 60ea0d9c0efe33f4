"""Layers that take the maximum or the mean of each window."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

from rushlight._engine.api import Tensor
from rushlight.nn import functional as F
from rushlight.nn.functional.pooling import OutputSize
from rushlight.nn.modules.arguments import Ints, per_axis
from rushlight.nn.modules.module import Module

__all__ = [
    "AdaptiveAvgPool1d", "AdaptiveAvgPool2d", "AdaptiveAvgPool3d", "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d", "AdaptiveMaxPool3d", "AvgPool1d", "AvgPool2d", "AvgPool3d", "MaxPool1d",
    "MaxPool2d", "MaxPool3d",
]  # fmt: skip


class _Pool(Module):
    _pool: ClassVar[Callable[..., Any]]
    _shown: ClassVar[tuple[str, ...]] = ("kernel_size", "stride", "padding")

    def __init__(
        self, kernel_size: Ints, stride: Ints | None, padding: Ints, ceil_mode: bool
    ) -> None:
        super().__init__()
        self.kernel_size = kernel_size
        self.stride = kernel_size if stride is None else stride
        self.padding = padding
        self.ceil_mode = ceil_mode


class _MaxPool(_Pool):
    _shown = (*_Pool._shown, "dilation", "ceil_mode")

    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = 0,
        dilation: Ints = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.dilation = dilation
        self.return_indices = return_indices

    def forward(self, input: Tensor) -> Any:
        window = (self.kernel_size, self.stride, self.padding, self.dilation)
        return type(self)._pool(
            input, *window, ceil_mode=self.ceil_mode, return_indices=self.return_indices
        )


class MaxPool1d(_MaxPool):
    """Keep the largest value of each window of `(N, C, L)`."""

    _pool = F.max_pool1d


class MaxPool2d(_MaxPool):
    """Keep the largest value of each window of `(N, C, H, W)`."""

    _pool = F.max_pool2d


class MaxPool3d(_MaxPool):
    """Keep the largest value of each window of `(N, C, D, H, W)`."""

    _pool = F.max_pool3d


class AvgPool1d(_Pool):
    """Average each window of `(N, C, L)`."""

    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        stride = None if stride is None else per_axis(stride, 1)
        super().__init__(per_axis(kernel_size, 1), stride, per_axis(padding, 1), ceil_mode)
        self.count_include_pad = count_include_pad

    def forward(self, input: Tensor) -> Tensor:
        window = (self.kernel_size, self.stride, self.padding, self.ceil_mode)
        return F.avg_pool1d(input, *window, self.count_include_pad)


class _AvgPool(_Pool):
    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.count_include_pad = count_include_pad
        self.divisor_override = divisor_override

    def forward(self, input: Tensor) -> Any:
        window = (self.kernel_size, self.stride, self.padding, self.ceil_mode)
        return type(self)._pool(input, *window, self.count_include_pad, self.divisor_override)


class AvgPool2d(_AvgPool):
    """Average each window of `(N, C, H, W)`."""

    _pool = F.avg_pool2d


class AvgPool3d(_AvgPool):
    """Average each window of `(N, C, D, H, W)`."""

    _pool = F.avg_pool3d


class _AdaptivePool(Module):
    _pool: ClassVar[Callable[..., Any]]
    _shown = ("output_size",)

    def __init__(self, output_size: OutputSize) -> None:
        super().__init__()
        self.output_size = output_size

    def forward(self, input: Tensor) -> Any:
        return type(self)._pool(input, self.output_size)


class AdaptiveAvgPool1d(_AdaptivePool):
    """Average `(N, C, L)` down to a length of `output_size`."""

    _pool = F.adaptive_avg_pool1d


class AdaptiveAvgPool2d(_AdaptivePool):
    """Average `(N, C, H, W)` down to `output_size`; None keeps an axis as it is."""

    _pool = F.adaptive_avg_pool2d


class AdaptiveAvgPool3d(_AdaptivePool):
    """Average `(N, C, D, H, W)` down to `output_size`; None keeps an axis as it is."""

    _pool = F.adaptive_avg_pool3d


class _AdaptiveMaxPool(_AdaptivePool):
    def __init__(self, output_size: OutputSize, return_indices: bool = False) -> None:
        super().__init__(output_size)
        self.return_indices = return_indices

    def forward(self, input: Tensor) -> Any:
        return type(self)._pool(input, self.output_size, return_indices=self.return_indices)


class AdaptiveMaxPool1d(_AdaptiveMaxPool):
    """Reduce `(N, C, L)` to a length of `output_size` by taking maxima."""

    _pool = F.adaptive_max_pool1d


class AdaptiveMaxPool2d(_AdaptiveMaxPool):
    """Reduce `(N, C, H, W)` to `output_size` by taking maxima."""

    _pool = F.adaptive_max_pool2d


class AdaptiveMaxPool3d(_AdaptiveMaxPool):
    """Reduce `(N, C, D, H, W)` to `output_size` by taking maxima."""

    _pool = F.adaptive_max_pool3d
