"""Norms, activations and padding."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from rushlight._engine.core import dtypes
from rushlight._engine.core.shapes import Ints
from rushlight.nn.functional import activation, batchnorm, normalization, padding, smooth_activation
from rushlight.onnx._export.nodes import (
    Node,
    constant,
    expand,
    operator,
    reshape,
    where,
)
from rushlight.onnx._export.rules.registry import Call, rule


def _fits_float32(x: Node) -> bool:
    """These operators' attributes and statistics are float32, and few runtimes have them wider."""
    return x.dtype is not dtypes.float64


def _or_filled(weight: Node | None, value: int, shape: Ints, like: Node) -> Node:
    return weight.to(like.dtype) if weight else expand(like.beside(value), shape)


def _widened(x: Node, *weights: Node | None) -> Node:
    """Halves with float32 weights are normalised in float32."""
    is_mixed = any(each and each.dtype is not x.dtype for each in weights)
    return x.to(dtypes.arithmetic(x.dtype)) if is_mixed else x


@rule(batchnorm._batch_norm_with)
def _batch_norm(
    call: Call, x: Node, weight: Node | None, bias: Node | None, eps: Node, mean: Node, var: Node
) -> Node:
    x = _widened(x, weight, bias, mean, var)
    given = [
        _or_filled(y, fill, mean.shape, x)
        for y, fill in ((weight, 1), (bias, 0), (mean, 0), (var, 1))
    ]
    return operator("BatchNormalization", x, *given, epsilon=float(eps.number))


@rule(normalization._layer_norm, since=17)
def _layer_norm(
    call: Call, x: Node, weight: Node | None, bias: Node | None, eps: Node, *, shape: Ints
) -> Node | None:
    if not _fits_float32(x):
        return None
    x = _widened(x, weight, bias)
    given = _or_filled(weight, 1, shape, x), bias and bias.to(x.dtype)
    return operator("LayerNormalization", x, *given, axis=-len(shape), epsilon=float(eps.number))


@rule(normalization._rms_norm, since=23)
def _rms_norm(call: Call, x: Node, weight: Node | None, eps: Node, *, shape: Ints) -> Node | None:
    if not _fits_float32(x):
        return None
    x = _widened(x, weight)
    scale = _or_filled(weight, 1, shape, x)
    return operator("RMSNormalization", x, scale, axis=-len(shape), epsilon=float(eps.number))


@rule(normalization._group_norm)
def _group_norm(
    call: Call,
    x: Node,
    weight: Node | None,
    bias: Node | None,
    eps: Node,
    *,
    groups: int,
    name: str,
) -> Node | None:
    if not _fits_float32(x):
        return None
    x, epsilon, channels = _widened(x, weight, bias), float(eps.number), x.shape[1:2]
    scale, shift = _or_filled(weight, 1, channels, x), _or_filled(bias, 0, channels, x)
    if name == "instance_norm":
        return operator("InstanceNormalization", x, scale, shift, epsilon=epsilon)
    if call.opset >= 21 and x.ndim > 2:
        return operator("GroupNormalization", x, scale, shift, epsilon=epsilon, num_groups=groups)
    grouped = reshape(x, (x.shape[0], groups, math.prod(x.shape[1:]) // groups))
    plain = [_or_filled(None, value, (groups,), x) for value in (1, 0)]
    result = reshape(operator("InstanceNormalization", grouped, *plain, epsilon=epsilon), x.shape)
    per_channel = (*channels, *[1] * (x.ndim - 2))
    result = result * reshape(scale, per_channel) if weight else result
    return result + reshape(shift, per_channel) if bias else result


@rule(activation._leaky_relu)
def _leaky_relu(call: Call, x: Node, slope: Node) -> Node | None:
    return operator("LeakyRelu", x, alpha=slope.number) if _fits_float32(x) else None


@rule(activation._prelu)
def _prelu(call: Call, x: Node, weight: Node) -> Node | None:
    shape = (math.prod(weight.shape), *[1] * (x.ndim - 2)) if x.ndim else ()
    return operator("PRelu", x, reshape(weight, shape)) if _fits_float32(x) else None


@rule(activation._hardsigmoid)
def _hardsigmoid(call: Call, x: Node) -> Node | None:
    return operator("HardSigmoid", x, alpha=1 / 6, beta=0.5) if _fits_float32(x) else None


@rule(activation._hardswish, since=14)
def _hardswish(call: Call, x: Node) -> Node | None:
    return operator("HardSwish", x) if _fits_float32(x) else None


@rule(smooth_activation._elu)
def _elu(call: Call, x: Node, depth: Node, gain: Node, rate: Node) -> Node | None:
    if rate.number != 1 or not _fits_float32(x):
        return None
    if gain.number == 1:
        return operator("Elu", x, alpha=depth.number)
    return operator("Selu", x, alpha=depth.number / gain.number, gamma=gain.number)


@rule(smooth_activation._softplus)
def _softplus(call: Call, x: Node, beta: Node, threshold: Node) -> Node | None:
    if beta.number != 1 or not _fits_float32(x):
        return None
    return where(x > threshold.to(x.dtype), x, operator("Softplus", x))


@rule(smooth_activation._gelu, smooth_activation._gelu_tanh, since=20)
def _gelu(call: Call, x: Node) -> Node | None:
    approximate = "none" if call.op is smooth_activation._gelu else "tanh"
    return operator("Gelu", x, approximate=approximate) if _fits_float32(x) else None


def _padded(x: Node, widths: Ints, value: Node | None = None, **attributes: Any) -> Node:
    margins = [(0, 0)] * (x.ndim - len(widths) // 2) + padding._margins(widths)
    pads = constant(np.array(margins, np.int64).T.reshape(-1))
    return operator("Pad", x, pads, value, **attributes) if widths else x


@rule(padding._constant_pad)
def _constant_pad(call: Call, x: Node, value: Node, *, widths: Ints) -> Node:
    return _padded(x, widths, value.to(x.dtype))


@rule(padding._edge_pad)
def _edge_pad(call: Call, x: Node, *, widths: Ints, mode: str) -> Node | None:
    if mode == "circular" or min(widths) < 0:
        return None
    return _padded(x, widths, mode="edge" if mode == "replicate" else mode)
