"""Convolutions and transposed convolutions over one to three axes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from rushlight._engine.api import Tensor
from rushlight.nn import functional as F
from rushlight.nn.modules.arguments import Device, DType, Ints, new_parameter, per_axis
from rushlight.nn.modules.linear import reset_affine
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter

__all__ = ["Conv1d", "Conv2d", "Conv3d", "ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d"]

_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


class _ConvNd(Module):
    """The settings and weights of any convolution."""

    _axes: ClassVar[int]
    _convolve: ClassVar[Callable[..., Tensor]]
    transposed: ClassVar[bool] = False
    bias: Parameter | None

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints | str = 0,
        dilation: Ints = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__()
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.kernel_size = per_axis(kernel_size, self._axes)
        self.stride = per_axis(stride, self._axes)
        self.padding: Any = padding if isinstance(padding, str) else per_axis(padding, self._axes)
        self.dilation = per_axis(dilation, self._axes)
        self.output_padding = (0,) * self._axes
        self.groups = groups
        self.padding_mode = padding_mode
        self._check_settings()
        whole, grouped = (
            (in_channels, out_channels) if self.transposed else (out_channels, in_channels)
        )
        self.weight = new_parameter((whole, grouped // groups, *self.kernel_size), device, dtype)
        self._optional_parameter("bias", bias, (out_channels,), device, dtype)
        self.reset_parameters()

    def _check_settings(self) -> None:
        name = type(self).__name__
        if self.groups <= 0 or self.in_channels % self.groups or self.out_channels % self.groups:
            raise ValueError(
                f"{name}: groups={self.groups} must be positive and divide both "
                f"in_channels={self.in_channels} and out_channels={self.out_channels}"
            )
        modes = _PADDING_MODES[:1] if self.transposed else _PADDING_MODES
        if self.padding_mode not in modes:
            raise ValueError(f"{name}: padding_mode {self.padding_mode!r} is not one of {modes}")
        if isinstance(self.padding, str) and (
            self.transposed or self.padding not in ("same", "valid")
        ):
            needed = "numbers" if self.transposed else "numbers, 'same' or 'valid'"
            raise ValueError(f"{name}: padding is {self.padding!r}, but must be {needed}")
        if self.padding == "same" and set(self.stride) != {1}:
            raise ValueError(f"{name}: padding='same' needs stride 1, not {self.stride}")

    def reset_parameters(self) -> None:
        """Draw new starting values."""
        reset_affine(self.weight, self.bias)

    def extra_repr(self) -> str:
        parts = [f"{self.in_channels}, {self.out_channels}"]
        parts.append(f"kernel_size={self.kernel_size}, stride={self.stride}")
        for name, usual in (("padding", 0), ("dilation", 1), ("output_padding", 0)):
            if set(getattr(self, name)) != {usual}:
                parts.append(f"{name}={getattr(self, name)}")
        if self.groups != 1:
            parts.append(f"groups={self.groups}")
        if self.bias is None:
            parts.append("bias=False")
        if self.padding_mode != "zeros":
            parts.append(f"padding_mode={self.padding_mode}")
        return ", ".join(parts)


class _Conv(_ConvNd):
    def _margins(self) -> list[int]:
        """The padding as `F.pad` takes it: before and after, last axis first."""
        if self.padding == "same":
            totals = [d * (k - 1) for d, k in zip(self.dilation, self.kernel_size, strict=True)]
        else:
            totals = [0] * self._axes if self.padding == "valid" else [2 * p for p in self.padding]
        return [side for total in reversed(totals) for side in (total // 2, total - total // 2)]

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            input, padding = F.pad(input, self._margins(), self.padding_mode), 0
        convolve = type(self)._convolve
        return convolve(input, weight, bias, self.stride, padding, self.dilation, self.groups)

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)


class Conv1d(_Conv):
    """Slide learned filters along a sequence. `(N, C_in, L)` in, `(N, C_out, L_out)` out."""

    _axes, _convolve = 1, F.conv1d


class Conv2d(_Conv):
    """Slide learned filters over an image. `(N, C_in, H, W)` in, `(N, C_out, H_out, W_out)` out."""

    _axes, _convolve = 2, F.conv2d


class Conv3d(_Conv):
    """Slide learned filters through a volume. `(N, C_in, D, H, W)` in, `C_out` channels out."""

    _axes, _convolve = 3, F.conv3d


class _ConvTransposeNd(_ConvNd):
    transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints = 0,
        output_padding: Ints = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Ints = 1,
        padding_mode: str = "zeros",
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        window = (kernel_size, stride, padding, dilation)
        super().__init__(
            in_channels, out_channels, *window, groups, bias, padding_mode, device, dtype
        )
        self.output_padding = per_axis(output_padding, self._axes)

    def _padding_to_reach(self, input: Tensor, output_size: Sequence[int]) -> tuple[int, ...]:
        name, axes = type(self).__name__, self._axes
        if len(output_size) not in (axes, input.ndim):
            raise ValueError(
                f"{name}: output_size has {len(output_size)} entries, "
                f"but needs {axes} or {input.ndim}"
            )
        extra = []
        for axis in range(-axes, 0):
            stride, reach = self.stride[axis], self.dilation[axis] * (self.kernel_size[axis] - 1)
            least = (input.shape[axis] - 1) * stride - 2 * self.padding[axis] + reach + 1
            if not least <= output_size[axis] < least + stride:
                raise ValueError(
                    f"{name}: output_size asks for {output_size[axis]}, but an input of "
                    f"{input.shape[axis]} gives {least} to {least + stride - 1}"
                )
            extra.append(output_size[axis] - least)
        return tuple(extra)

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        extra = self.output_padding
        if output_size is not None:
            extra = self._padding_to_reach(input, output_size)
        settings = (self.stride, self.padding, extra, self.groups, self.dilation)
        return type(self)._convolve(input, self.weight, self.bias, *settings)


class ConvTranspose1d(_ConvTransposeNd):
    """The transpose of `Conv1d`, in which a stride enlarges. `(N, C_in, L)` in."""

    _axes, _convolve = 1, F.conv_transpose1d


class ConvTranspose2d(_ConvTransposeNd):
    """The transpose of `Conv2d`, in which a stride enlarges. `(N, C_in, H, W)` in."""

    _axes, _convolve = 2, F.conv_transpose2d


class ConvTranspose3d(_ConvTransposeNd):
    """The transpose of `Conv3d`, in which a stride enlarges. `(N, C_in, D, H, W)` in."""

    _axes, _convolve = 3, F.conv_transpose3d
