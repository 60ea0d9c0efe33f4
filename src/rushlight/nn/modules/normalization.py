"""Normalisation layers that keep no running statistics."""

from __future__ import annotations

from rushlight._engine.api import Tensor
from rushlight.nn import functional as F
from rushlight.nn import init
from rushlight.nn.modules.arguments import Device, DType, Ints, per_axis
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import Parameter

__all__ = ["GroupNorm", "LayerNorm", "LocalResponseNorm", "RMSNorm"]


class _ScaleAndShift(Module):
    """The optional `weight` and `bias` that follow a normalisation."""

    weight: Parameter | None
    bias: Parameter | None

    def __init__(
        self, shape: tuple[int, ...], affine: bool, bias: bool, device: Device, dtype: DType
    ) -> None:
        super().__init__()
        self._optional_parameter("weight", affine, shape, device, dtype)
        self._optional_parameter("bias", affine and bias, shape, device, dtype)

    def reset_parameters(self) -> None:
        """Set the scale to one and the shift to zero."""
        if self.weight is not None:
            init.ones_(self.weight)
        if self.bias is not None:
            init.zeros_(self.bias)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, bias={self.bias is not None}"


class LayerNorm(_ScaleAndShift):
    """Give the trailing axes `normalized_shape` mean 0 and variance 1, then scale and shift."""

    _shown_bare = ("normalized_shape",)
    _shown = ("eps", "elementwise_affine")

    def __init__(
        self,
        normalized_shape: Ints,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        shape = per_axis(normalized_shape, 1)
        super().__init__(shape, elementwise_affine, bias, device, dtype)
        self.normalized_shape = shape
        self.eps = eps
        self.elementwise_affine = elementwise_affine
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class GroupNorm(_ScaleAndShift):
    """Normalise each sample of `(N, C, *)` within `num_groups` groups of channels."""

    _shown_bare = ("num_groups", "num_channels")
    _shown = ("eps", "affine")

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: Device = None,
        dtype: DType = None,
        *,
        bias: bool = True,
    ) -> None:
        if num_channels % num_groups:
            raise ValueError(
                f"GroupNorm: num_groups={num_groups} must divide num_channels={num_channels}"
            )
        super().__init__((num_channels,), affine, bias, device, dtype)
        self.num_groups = num_groups
        self.num_channels = num_channels
        self.eps = eps
        self.affine = affine
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)


class RMSNorm(Module):
    """Divide the trailing axes `normalized_shape` by their root mean square, then scale."""

    _shown_bare = ("normalized_shape",)
    _shown = ("eps", "elementwise_affine")
    weight: Parameter | None

    def __init__(
        self,
        normalized_shape: Ints,
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__()
        self.normalized_shape = per_axis(normalized_shape, 1)
        self.eps = eps
        self.elementwise_affine = elementwise_affine
        self._optional_parameter("weight", elementwise_affine, self.normalized_shape, device, dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Set the scale to one."""
        if self.weight is not None:
            init.ones_(self.weight)

    def forward(self, x: Tensor) -> Tensor:
        return F.rms_norm(x, self.normalized_shape, self.weight, self.eps)


class LocalResponseNorm(Module):
    """Damp each channel of `(N, C, *)` by the squares of the `size` channels around it."""

    _shown_bare = ("size",)
    _shown = ("alpha", "beta", "k")

    def __init__(self, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> None:
        super().__init__()
        self.size = size
        self.alpha = alpha
        self.beta = beta
        self.k = k

    def forward(self, input: Tensor) -> Tensor:
        return F.local_response_norm(input, self.size, self.alpha, self.beta, self.k)
