"""Linear, convolution and batch norm layers that take their input size from the first input."""

from __future__ import annotations

from typing import Any, ClassVar

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight.nn.modules.arguments import Device, DType, Ints
from rushlight.nn.modules.batchnorm import BatchNorm1d, BatchNorm2d, BatchNorm3d, _BatchNorm
from rushlight.nn.modules.conv import Conv1d, Conv2d, Conv3d, _Conv
from rushlight.nn.modules.lazy import LazyModule
from rushlight.nn.modules.linear import Linear
from rushlight.nn.modules.placeholder import Placeholder

__all__ = [
    "LazyBatchNorm1d", "LazyBatchNorm2d", "LazyBatchNorm3d", "LazyConv1d", "LazyConv2d",
    "LazyConv3d", "LazyLinear",
]  # fmt: skip

Shapes = dict[str, tuple[int, ...]]


class _LazyLayer(LazyModule):
    """A layer that lacks one size. Once it has that, it turns into the layer that it stands for."""

    _is_open_ended = False
    _sized_by: ClassVar[dict[str, int]]
    """The saved tensors that tell the size, and along which dimension."""
    reset_parameters: Any

    def _size_of(self, input: Tensor) -> int:
        raise NotImplementedError

    def _resize(self, size: int) -> Shapes:
        """Note the size, and return the shapes that follow from it."""
        raise NotImplementedError

    def _hold_places(self) -> None:
        for name in self._resize(0):
            if (empty := getattr(self, name)) is not None:
                registry: Any = self._parameters if name in self._parameters else self._buffers
                registry[name] = Placeholder(empty.dtype, empty.requires_grad, empty.device)

    def configure(self, input: Tensor) -> None:
        """Make the tensors that suit `input`, and draw their starting values."""
        self._build(self._size_of(input))

    def _build(self, size: int) -> None:
        given = {}
        for name, shape in self._resize(size).items():
            if not isinstance(held := getattr(self, name), Placeholder):
                given[name] = held if held is None else held.clone()
            elif name in self._buffers:
                self._buffers[name] = rl.empty(shape, dtype=held.dtype, device=held.device)
            else:
                held.data = rl.empty(shape, dtype=held.dtype, device=held.device)
        self.reset_parameters()
        for name, value in given.items():  # the user's own, or shared with a layer that has run
            if value is not None:
                getattr(self, name).copy_(value)

    def _configured(self, make: Any, *args: Any, **kwargs: Any) -> None:
        super()._configured(make, *args, **kwargs)
        self.__class__ = _BECOMES.get(type(self), type(self))  # a subclass keeps its own methods

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        if not self.has_uninitialized_params():
            super()._load_from_state_dict(state_dict, prefix, *rest)
            return
        known = {key: x for key, x in state_dict.items() if not isinstance(x, Placeholder)}
        for name, dim in self._sized_by.items():
            if isinstance(saved := known.get(prefix + name), Tensor) and saved.ndim > dim:
                self._configured(self._build, saved.shape[dim] * getattr(self, "groups", 1))
                self._load_from_state_dict(known, prefix, *rest)
                return
        waiting = {prefix + x for x, v in self._saved_tensors().items() if type(v) is Placeholder}
        metadata, strict, missing, *others = rest
        absent: list[str] = []
        super()._load_from_state_dict(known, prefix, metadata, strict, absent, *others)
        missing += [key for key in absent if not (key in waiting and key in state_dict)]


class LazyLinear(_LazyLayer, Linear):
    """A `Linear` whose `in_features` is the last extent of its first input."""

    _sized_by: ClassVar = {"weight": 1}

    def __init__(
        self, out_features: int, bias: bool = True, device: Device = None, dtype: DType = None
    ) -> None:
        super().__init__(0, 0, bias, device, dtype)
        self.out_features = out_features
        self._hold_places()

    def _size_of(self, input: Tensor) -> int:
        return input.size(-1)

    def _resize(self, size: int) -> Shapes:
        self.in_features = size
        return {"weight": (self.out_features, size), "bias": (self.out_features,)}


class _LazyConv(_LazyLayer, _Conv):
    _sized_by: ClassVar = {"weight": 1}

    def __init__(
        self,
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
        geometry = kernel_size, stride, padding, dilation, groups
        super().__init__(0, 0, *geometry, bias, padding_mode, device, dtype)
        self.out_channels = out_channels
        self._hold_places()

    def _size_of(self, input: Tensor) -> int:
        if input.ndim - self._axes not in (1, 2):
            raise RuntimeError(
                f"{type(self).__name__}: input {tuple(input.shape)} needs {self._axes + 2} "
                f"dimensions, or one fewer without a batch."
            )
        return input.shape[-1 - self._axes]

    def _resize(self, size: int) -> Shapes:
        self.in_channels = size
        self._check_settings()
        weight = self.out_channels, size // self.groups, *self.kernel_size
        return {"weight": weight, "bias": (self.out_channels,)}


class _LazyBatchNorm(_LazyLayer, _BatchNorm):
    _sized_by: ClassVar = dict.fromkeys(("weight", "bias", "running_mean", "running_var"), 0)

    def __init__(
        self,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Device = None,
        dtype: DType = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(0, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)
        self._hold_places()

    def _size_of(self, input: Tensor) -> int:
        self._check_input_dim(input)
        return input.shape[1]

    def _resize(self, size: int) -> Shapes:
        self.num_features = size
        return dict.fromkeys(self._sized_by, (size,))


class LazyConv1d(_LazyConv, Conv1d):
    """A `Conv1d` that takes `in_channels` from its first input."""


class LazyConv2d(_LazyConv, Conv2d):
    """A `Conv2d` that takes `in_channels` from its first input."""


class LazyConv3d(_LazyConv, Conv3d):
    """A `Conv3d` that takes `in_channels` from its first input."""


class LazyBatchNorm1d(_LazyBatchNorm, BatchNorm1d):
    """A `BatchNorm1d` that takes `num_features` from its first input."""


class LazyBatchNorm2d(_LazyBatchNorm, BatchNorm2d):
    """A `BatchNorm2d` that takes `num_features` from its first input."""


class LazyBatchNorm3d(_LazyBatchNorm, BatchNorm3d):
    """A `BatchNorm3d` that takes `num_features` from its first input."""


_BECOMES: dict[type, Any] = {
    each: each.__bases__[-1] for each in map(globals().__getitem__, __all__)
}
