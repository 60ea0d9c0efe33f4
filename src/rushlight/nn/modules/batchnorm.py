"""Batch and instance normalisation: per channel, with optional running statistics."""

from __future__ import annotations

from typing import Any, ClassVar

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight.nn import functional as F
from rushlight.nn.modules.arguments import Device, DType
from rushlight.nn.modules.normalization import _ScaleAndShift

__all__ = [
    "BatchNorm1d", "BatchNorm2d", "BatchNorm3d", "InstanceNorm1d", "InstanceNorm2d",
    "InstanceNorm3d",
]  # fmt: skip


class _NormBase(_ScaleAndShift):
    _version = 2  # version 1 had no num_batches_tracked
    _ranks: ClassVar[tuple[int, ...]]
    _shown_bare = ("num_features",)
    _shown = ("eps", "momentum", "affine")
    running_mean: Tensor | None
    running_var: Tensor | None
    num_batches_tracked: Tensor | None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Device = None,
        dtype: DType = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__((num_features,), affine, bias, device, dtype)
        self.num_features = num_features
        self.eps = eps
        self.momentum = momentum
        self.affine = affine
        self.track_running_stats = track_running_stats
        for name, shape, kind in (
            ("running_mean", (num_features,), dtype),
            ("running_var", (num_features,), dtype),
            ("num_batches_tracked", (), rl.int64),
        ):
            buffer = rl.empty(shape, device=device, dtype=kind) if track_running_stats else None
            self.register_buffer(name, buffer)
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        starts = ((self.running_mean, 0), (self.running_var, 1), (self.num_batches_tracked, 0))
        for buffer, start in starts:
            if self.track_running_stats and buffer is not None:
                buffer.fill_(start)

    def reset_parameters(self) -> None:
        """Reset the scale, the shift and the running statistics."""
        self.reset_running_stats()
        super().reset_parameters()

    def _check_input_dim(self, input: Tensor) -> None:
        if input.ndim not in self._ranks:
            needed = " or ".join(map(str, self._ranks))
            raise ValueError(
                f"{type(self).__name__}: input {tuple(input.shape)} has {input.ndim} dimensions, "
                f"but needs {needed}"
            )

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, local_metadata: dict[str, Any], *rest: Any
    ) -> None:
        if local_metadata.get("version", 1) < 2 and self.num_batches_tracked is not None:
            state_dict.setdefault(prefix + "num_batches_tracked", self.num_batches_tracked)
        super()._load_from_state_dict(state_dict, prefix, local_metadata, *rest)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, track_running_stats={self.track_running_stats}"


class _BatchNorm(_NormBase):
    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        mean, var, momentum = self.running_mean, self.running_var, self.momentum
        if self.training:
            count = self.num_batches_tracked
            if not self.track_running_stats:
                mean = var = None
            elif count is not None:
                count.add_(1)
                if momentum is None:  # a plain average of all batches so far
                    momentum = 1 / float(count)
        use_batch = self.training or (mean is None and var is None)
        return F.batch_norm(
            input, mean, var, self.weight, self.bias, use_batch, momentum or 0.0, self.eps
        )


class BatchNorm1d(_BatchNorm):
    """Normalise each channel of `(N, C)` or `(N, C, L)` over the batch.

    Training uses the batch's statistics and folds them into running ones, which evaluation uses.
    """

    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Normalise each channel of `(N, C, H, W)` over the batch, as `BatchNorm1d` does."""

    _ranks = (4,)


class BatchNorm3d(_BatchNorm):
    """Normalise each channel of `(N, C, D, H, W)` over the batch, as `BatchNorm1d` does."""

    _ranks = (5,)


class _InstanceNorm(_NormBase):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: Device = None,
        dtype: DType = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(
            num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias
        )

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        batched = input.ndim == self._ranks[1]
        batch = input if batched else input.unsqueeze(0)
        if self.affine and batch.shape[1] != self.num_features:
            raise ValueError(
                f"{type(self).__name__}: input {tuple(input.shape)} has {batch.shape[1]} "
                f"channels, but the layer was built for {self.num_features}"
            )
        state = (self.running_mean, self.running_var, self.weight, self.bias)
        use_input = self.training or not self.track_running_stats
        output = F.instance_norm(batch, *state, use_input, self.momentum or 0.0, self.eps)
        return output if batched else output.squeeze(0)


class InstanceNorm1d(_InstanceNorm):
    """Normalise each channel of each sample of `(N, C, L)` or `(C, L)` on its own."""

    _ranks = (2, 3)


class InstanceNorm2d(_InstanceNorm):
    """Normalise each channel of each sample of `(N, C, H, W)` or `(C, H, W)` on its own."""

    _ranks = (3, 4)


class InstanceNorm3d(_InstanceNorm):
    """Normalise each channel of each sample of `(N, C, D, H, W)` or `(C, D, H, W)` on its own."""

    _ranks = (4, 5)
