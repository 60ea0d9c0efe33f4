"""The methods of `Module` that move and cast its tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight.nn.modules.arguments import Device, DType
from rushlight.nn.modules.tree import Tree
from rushlight.nn.parameter import Parameter


class Conversion(Tree):
    """A part of `Module`."""

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Convert every tensor with `fn`. Parameters keep their identity, for the optimizer."""
        for child in self.children() if recurse else ():
            child._apply(fn)
        for param in self._parameters.values():
            if param is not None:
                _convert_parameter(param, fn)
        for name, buffer in self._buffers.items():
            if buffer is not None:
                self._buffers[name] = fn(buffer)
        return self

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Move or cast in place, given a device, a floating dtype, both, or a tensor to match.

        Integer tensors keep their dtype, and `memory_format` applies to convolution weights.
        """
        device, dtype, memory_format = _destination(*args, **kwargs)

        def convert(tensor: Tensor) -> Tensor:
            cast = dtype if dtype is not None and tensor.is_floating_point() else tensor.dtype
            place = tensor.device if device is None else device
            if memory_format is not None and tensor.ndim in (4, 5):
                return tensor.to(device=place, dtype=cast, memory_format=memory_format)
            return tensor.to(device=place, dtype=cast)

        return self._apply(convert)

    def to_empty(self, *, device: Device, recurse: bool = True) -> Self:
        """Give every tensor uninitialised memory on `device`."""
        return self._apply(lambda tensor: rl.empty_like(tensor, device=device), recurse)

    def cpu(self) -> Self:
        """Move to the processor."""
        return self._apply(lambda tensor: tensor.cpu())

    def cuda(self, device: Device = None) -> Self:
        """Move to a GPU."""
        return self._apply(lambda tensor: tensor.cuda(device))

    def share_memory(self) -> Self:
        """Move every tensor to memory that child processes share."""
        return self._apply(lambda tensor: tensor.share_memory_())

    def type(self, dst_type: Any) -> Self:
        """Cast every tensor, integer ones included."""
        return self._apply(lambda tensor: tensor.type(dst_type))

    def float(self) -> Self:
        """Cast the floating tensors to float32."""
        return self.to(rl.float32)

    def double(self) -> Self:
        """Cast the floating tensors to float64."""
        return self.to(rl.float64)

    def half(self) -> Self:
        """Cast the floating tensors to float16."""
        return self.to(rl.float16)

    def bfloat16(self) -> Self:
        """Cast the floating tensors to bfloat16."""
        return self.to(rl.bfloat16)


def _convert_parameter(param: Parameter, fn: Callable[[Tensor], Tensor]) -> None:
    grad = param.grad
    with rl.no_grad():
        converted = fn(param)
        if converted is not param:
            param.grad = None
            param.data = converted
        if grad is not None:
            param.grad = fn(grad)


def _destination(
    device: Any = None,
    dtype: Any = None,
    non_blocking: bool = False,
    *,
    tensor: Tensor | None = None,
    memory_format: Any = None,
) -> tuple[Device, DType, Any]:
    """Sort out the call forms of `Module.to`, whose first argument can be one of three things."""
    model = device if isinstance(device, Tensor) else tensor
    if model is not None:
        device, dtype = model.device, model.dtype
    elif isinstance(device, rl.dtype):
        device, dtype = None, device
    if dtype is not None and not dtype.is_floating_point:
        raise TypeError(f"Module.to: got {dtype}, but parameters need a floating dtype")
    return None if device is None else rl.device(device), dtype, memory_format
