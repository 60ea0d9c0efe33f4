"""Operators that make tensors from settings."""

from __future__ import annotations

import math

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight._engine.core.dtypes import dtype as DType
from rushlight._engine.core.shapes import wrap_dim
from rushlight.onnx._import.operators.operands import along
from rushlight.onnx._import.table import Fixed, Ints, operator


@operator("ConstantOfShape")
def constant_of_shape(shape: Ints, *, value: Tensor | None = None) -> Tensor:
    if value is None:
        return rl.zeros(shape, dtype=rl.float32, device="cpu")
    return value.new_full(shape, value.item())


@operator("Range")
def range_(start: Fixed, limit: Fixed, delta: Fixed, *, stash_type: DType | None = None) -> Tensor:
    """Floating-point ranges are worked out in float64, which no `stash_type` exceeds."""
    first, end, step = start.item(), limit.item(), delta.item()
    if start.is_floating_point():
        count, wide = max(math.ceil((end - first) / step), 0), rl.float64
    else:
        count, wide = len(range(first, end, step)), rl.int64
    return (rl.arange(count, dtype=wide, device=start.device) * step + first).to(start.dtype)


@operator("EyeLike")
def eye_like(x: Fixed, *, dtype: DType | None = None, k: int = 0) -> Tensor:
    rows, columns = (rl.arange(extent, device=x.device) for extent in x.shape)
    return (rows[:, None] + k == columns).to(dtype or x.dtype)


@operator("OneHot")
def one_hot(indices: Fixed, depth: int, values: Fixed, *, axis: int = -1) -> Tensor:
    dim, depth = wrap_dim(axis, indices.ndim + 1), int(depth)
    classes = along(rl.arange(depth, device=indices.device), dim, indices.ndim + 1)
    chosen = indices.long().unsqueeze(dim)
    return rl.where((chosen == classes) | (chosen + depth == classes), values[1], values[0])
