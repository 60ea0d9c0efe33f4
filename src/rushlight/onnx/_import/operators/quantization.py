"""Linear quantization, on plain integer tensors."""

from __future__ import annotations

from typing import TypedDict, Unpack

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight._engine.core.dtypes import dtype as DType
from rushlight._engine.core.dtypes import extremes
from rushlight._engine.core.shapes import wrap_dim
from rushlight.onnx._import.operators.convolution import conv
from rushlight.onnx._import.operators.operands import along, widened
from rushlight.onnx._import.operators.windows import AutoPad
from rushlight.onnx._import.table import Fixed, Flag, Ints, operator


def _spread(values: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """Scales or zero points, for the whole of `x`, for each slice or for each block."""
    if values.numel() == 1:
        return values.reshape(())
    dim = wrap_dim(axis, x.ndim)
    if block_size:
        return rl.repeat_interleave(values, block_size, dim).narrow(dim, 0, x.shape[dim])
    return along(values, dim, x.ndim)


def _rounded(steps: Tensor, zero: Tensor | int, of: DType) -> Tensor:
    return (widened(steps).round() + zero).clamp(*extremes(of)).to(of)


@operator("QuantizeLinear")
def quantize_linear(
    x: Fixed,
    scale: Fixed,
    zero: Fixed | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: DType | None = None,
    precision: DType | None = None,
    saturate: Flag = 1,  # only for the 8-bit floating-point types, which are refused
) -> Tensor:
    of = precision or (scale.dtype if scale.is_floating_point() else rl.float64)
    steps = x.detach().to(of) / _spread(scale, x, axis, block_size).to(of)
    if zero is None:
        return _rounded(steps, 0, output_dtype or rl.uint8)
    return _rounded(steps, _spread(zero, x, axis, block_size), zero.dtype)


@operator("DequantizeLinear")
def dequantize_linear(
    x: Fixed,
    scale: Fixed,
    zero: Fixed | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: DType | None = None,
) -> Tensor:
    steps = x.int() if zero is None else x.int() - _spread(zero, x, axis, block_size)
    return (steps * widened(_spread(scale, x, axis, block_size))).to(output_dtype or scale.dtype)


@operator("DynamicQuantizeLinear")
def dynamic_quantize_linear(x: Fixed) -> tuple[Tensor, Tensor, Tensor]:
    x = x.detach()
    low, high = x.amin().clamp(max=0), x.amax().clamp(min=0)
    scale = rl.where(high == low, 1, (high - low) / 255)
    zero = _rounded(-low / scale, 0, rl.uint8)
    return _rounded(x / scale, zero, rl.uint8), scale, zero


def _centred(x: Tensor, zero: Tensor | None) -> Tensor:
    """In float64, whose products of bytes are exact and run on the fast kernels."""
    return x.double() if zero is None else x.double() - zero


def _by_row(values: Tensor) -> Tensor:
    return values.unsqueeze(1) if values.ndim == 1 and len(values) > 1 else _single(values)


def _single(values: Tensor) -> Tensor:
    return values.reshape(()) if values.numel() == 1 else values


@operator("MatMulInteger")
def mat_mul_integer(
    a: Fixed, b: Fixed, a_zero: Fixed | None = None, b_zero: Fixed | None = None
) -> Tensor:
    a_zero = a_zero if a_zero is None else _by_row(a_zero)
    return (_centred(a, a_zero) @ _centred(b, b_zero)).long().int()


@operator("QLinearMatMul")
def q_linear_mat_mul(
    a: Fixed,
    a_scale: Fixed,
    a_zero: Fixed,
    b: Fixed,
    b_scale: Fixed,
    b_zero: Fixed,
    scale: Fixed,
    zero: Fixed,
) -> Tensor:
    factor = widened(_by_row(a_scale)) * widened(_single(b_scale)) / _by_row(scale)
    return _rounded(mat_mul_integer(a, b, a_zero, b_zero) * factor, _by_row(zero), zero.dtype)


class Window(TypedDict, total=False):
    auto_pad: AutoPad
    dilations: Ints
    group: int
    kernel_shape: Ints
    pads: Ints
    strides: Ints


@operator("ConvInteger")
def conv_integer(
    x: Fixed,
    weight: Fixed,
    x_zero: Fixed | None = None,
    weight_zero: Fixed | None = None,
    **window: Unpack[Window],
) -> Tensor:
    weight_zero = weight_zero if weight_zero is None else _spread(weight_zero, weight, 0)
    return conv(_centred(x, x_zero), _centred(weight, weight_zero), **window).long().int()


@operator("QLinearConv")
def q_linear_conv(
    x: Fixed,
    x_scale: Fixed,
    x_zero: Fixed,
    weight: Fixed,
    weight_scale: Fixed,
    weight_zero: Fixed,
    scale: Fixed,
    zero: Fixed,
    bias: Fixed | None = None,
    **window: Unpack[Window],
) -> Tensor:
    sums = conv_integer(x, weight, x_zero, weight_zero, **window)
    sums = sums if bias is None else sums + along(bias, 1, x.ndim)
    return _rounded(sums * along(x_scale * weight_scale / scale, 1, x.ndim), zero, zero.dtype)
