"""Random draws, which the runtime makes with a generator of its own."""

from __future__ import annotations

from typing import Any

from rushlight._engine.core import dtypes
from rushlight._engine.core.dtypes import dtype as DType
from rushlight._engine.core.shapes import Ints
from rushlight._engine.tensor.ops import random
from rushlight.nn.functional.dropouts import _survivors
from rushlight.onnx._export.nodes import Node, constant, expand, operator, where
from rushlight.onnx._export.rules.registry import Call, rule

RANDOM = {random._uniform, random._normal, _survivors}


def _drawn(kind: str, shape: Ints, dtype: DType) -> Node:
    return operator(kind, expand(constant(0, dtypes.arithmetic(dtype)), shape))


@rule(random._uniform)
def _uniform(call: Call, key: Node, start: Node, low: Node, high: Node, **_: Any) -> Node:
    unit, of = _drawn("RandomUniformLike", call.out.shape, call.out.dtype), call.out.dtype
    drawn = (unit * (high - low).to(unit.dtype) + low.to(unit.dtype)).to(of)
    return where(drawn < high.to(of), drawn, low.to(of))


@rule(random._normal)
def _normal(call: Call, key: Node, start: Node, mean: Node, std: Node, **_: Any) -> Node:
    unit = _drawn("RandomNormalLike", call.out.shape, call.out.dtype)
    return unit * std.to(unit.dtype) + mean.to(unit.dtype)


@rule(_survivors)
def _dropout(call: Call, key: Node, start: Node, p: Node, *, shape: Ints, **_: Any) -> Node:
    return ~(_drawn("RandomUniformLike", shape, dtypes.float32) < p.to(dtypes.float32))
