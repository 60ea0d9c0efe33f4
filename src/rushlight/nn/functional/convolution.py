"""Convolutions and transposed convolutions, in one to three dimensions."""

from __future__ import annotations

import functools
from collections.abc import Callable

from rushlight._engine.api import Tensor
from rushlight._engine.core.errors import DTypeError, ShapeError
from rushlight._engine.core.layout import Layout
from rushlight._engine.core.shapes import Ints, per_axis
from rushlight._engine.tensor.autocast import lowered
from rushlight._engine.tensor.ops.convolution import convolution, transposed_convolution
from rushlight._engine.tensor.ops.windows import Axes, Axis
from rushlight._engine.tensor.state import local
from rushlight.nn.functional._shared import PerAxis, named

__all__ = ["conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d"]


def _check_operands(name: str, x: Layout, weight: Layout, bias: Layout | None, groups: int) -> None:
    space, is_transposed = int(name[-2]), "transpose" in name
    if x.ndim != space + 2 or weight.ndim != space + 2:
        raise ShapeError(
            f"{name}: needs a {space + 1}-d or batched {space + 2}-d input and a {space + 2}-d "
            f"weight, but got input {tuple(x.shape)} and weight {tuple(weight.shape)}."
        )
    if groups < 1 or weight.shape[0] % groups or not weight.numel:
        raise ShapeError(
            f"{name}: weight {tuple(weight.shape)} does not divide into {groups} groups of filters."
        )
    outputs, needed = weight.shape[0], weight.shape[1] * groups
    if is_transposed:
        outputs, needed = needed, outputs
    if x.shape[1] != needed:
        fix = f"Build the layer with in_channels={x.shape[1]}."
        if x.shape[-1] == needed:
            fix = f"The input looks channels-last; pass input.movedim(-1, {-space - 1})."
        raise ShapeError(
            f"{name}: input {tuple(x.shape)} has {x.shape[1]} channels, but weight "
            f"{tuple(weight.shape)} with groups={groups} needs {needed}. {fix}"
        )
    if bias and bias.shape != (outputs,):
        raise ShapeError(f"{name}: the bias is {bias}, but there are {outputs} output channels.")
    if any(each and each.dtype is not x.dtype for each in (weight, bias)):
        raise DTypeError(
            f"{name}: input type ({x.dtype}) and the types of weight and bias ({weight.dtype}) "
            f"should be the same. Convert with input.to({weight.dtype})."
        )


@functools.lru_cache(maxsize=1024)
def _geometry(
    name: str,
    x: Layout,
    weight: Layout,
    bias: Layout | None,
    stride: Ints,
    padding: Ints | str,
    dilation: Ints,
    groups: int,
    extra: Ints | None = None,
) -> Axes:
    """The window along each axis. With `extra` output padding, the one being transposed."""
    _check_operands(name, x, weight, bias, groups)
    if isinstance(padding, str) and (
        padding not in ("same", "valid") or (padding == "same" and max(stride) > 1)
    ):
        raise ShapeError(
            f"{name}: padding must be numbers, 'valid', or 'same' with stride 1, not {padding!r}."
        )
    if min(*stride, *dilation) < 1 or (not isinstance(padding, str) and min(padding) < 0):
        raise ShapeError(
            f"{name}: stride {stride} and dilation {dilation} must be positive, "
            f"and padding {padding} not negative."
        )
    axes = []
    for dim, (given, taps) in enumerate(zip(x.shape[2:], weight.shape[2:], strict=True)):
        step, span = stride[dim], (taps - 1) * dilation[dim]
        margins = (
            {"same": span, "valid": 0}[padding] if isinstance(padding, str) else 2 * padding[dim]
        )
        if extra is None:
            extents = given, (given + margins - span - 1) // step + 1
        elif 0 <= extra[dim] < max(step, dilation[dim]):
            extents = (given - 1) * step - margins + span + 1 + extra[dim], given
        else:
            raise ShapeError(
                f"{name}: output_padding {extra} must be smaller than stride or dilation."
            )
        if min(extents) < 1:
            raise ShapeError(
                f"{name}: input {tuple(x.shape)} with padding {padding} is too small for a kernel "
                f"of {tuple(weight.shape[2:])} with dilation {dilation}."
            )
        axes.append(Axis(*extents, taps, step, dilation[dim], margins // 2))
    return tuple(axes)


def _convolve(
    name: str,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: PerAxis,
    padding: PerAxis | str,
    dilation: PerAxis,
    groups: int,
    output_padding: PerAxis | None = None,
) -> Tensor:
    if not (
        isinstance(input, Tensor) and isinstance(weight, Tensor) and isinstance(bias, Tensor | None)
    ):
        kinds = ", ".join(type(each).__name__ for each in (input, weight, bias))
        raise TypeError(f"{name}: input, weight and bias must be tensors, but are {kinds}.")
    if local.state.autocast:
        input, weight, bias = lowered(input), lowered(weight), lowered(bias)
    space = int(name[-2])
    x = input.unsqueeze(0) if input.ndim == space + 1 else input
    axes = _geometry(
        name,
        x._layout,
        weight._layout,
        None if bias is None else bias._layout,
        per_axis(stride, space, "stride"),
        padding if isinstance(padding, str) else per_axis(padding, space, "padding"),
        per_axis(dilation, space, "dilation"),
        groups,
        None if output_padding is None else per_axis(output_padding, space, "output_padding"),
    )
    op = convolution if output_padding is None else transposed_convolution
    result = op(x, weight, bias, axes=axes, groups=groups)
    return result if x is input else result.squeeze(0)


def _forward(name: str, doc: str) -> Callable[..., Tensor]:
    def function(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: PerAxis = 1,
        padding: PerAxis | str = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
    ) -> Tensor:
        return _convolve(name, input, weight, bias, stride, padding, dilation, groups)

    return named(function, name, doc)


def _transpose(name: str, doc: str) -> Callable[..., Tensor]:
    def function(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        output_padding: PerAxis = 0,
        groups: int = 1,
        dilation: PerAxis = 1,
    ) -> Tensor:
        return _convolve(
            name, input, weight, bias, stride, padding, dilation, groups, output_padding
        )

    return named(function, name, doc)


conv1d = _forward("conv1d", "Slide `(out, in / groups, k)` filters along `(N, in, L)`.")
conv2d = _forward("conv2d", "Slide `(out, in / groups, kH, kW)` filters over `(N, in, H, W)`.")
conv3d = _forward(
    "conv3d", "Slide `(out, in / groups, kD, kH, kW)` filters through `(N, in, D, H, W)`."
)
conv_transpose1d = _transpose(
    "conv_transpose1d", "The transpose of `conv1d`; filters are `(in, out / groups, k)`."
)
conv_transpose2d = _transpose(
    "conv_transpose2d", "The transpose of `conv2d`, in which a stride enlarges."
)
conv_transpose3d = _transpose(
    "conv_transpose3d", "The transpose of `conv3d`, in which a stride enlarges."
)
