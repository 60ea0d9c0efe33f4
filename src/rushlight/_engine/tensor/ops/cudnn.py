"""Hands convolution and attention to cuDNN. Where it cannot take them, each function gives None.

These are for use inside composites, which have the derivatives and the batching rules.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ...core import dtypes, options, shapes
from ...core.layout import Layout, dense, layout
from ...devices.cuda import dnn
from ...devices.cuda.steps import EngineCall
from ...devices.selection import gpu_of
from ...kernels.expressions import View
from ...kernels.steps import Step
from ..dispatch import Primitive
from ..state import local
from ..tensor import Tensor
from .windows import Axes, Axis


class _Solve(Primitive):
    def infer(self, *operands: Layout, results: tuple[Layout, ...], **_: Any) -> tuple[Layout, ...]:
        return results

    def lower(
        self, *views: View, engine: dnn.Engine, results: tuple[Layout, ...], flops: int
    ) -> list[Step]:
        workspace = View.temporary(dtypes.uint8, (engine.workspace_bytes,))
        writes, reads = views[: len(results)], views[len(results) :]
        return [EngineCall(engine, reads, [*writes, workspace], flops)]


_solve = _Solve("cudnn")


def _solved(
    method: str, operands: Sequence[Tensor], results: Sequence[Layout], flops: int, **settings: Any
) -> Any:
    def described(of: Layout) -> dnn.Array:
        strides = of.physical
        if method.startswith("conv"):  # cuDNN reads the layout off them, even where an extent is 1
            strides = shapes.dense_strides(of.shape, shapes.channels_last_order(of.ndim))
        return dnn.Array(of.dtype, tuple(of.shape), strides)

    given = tuple([described(each._layout) for each in operands])
    problem = dnn.Problem(method, given, tuple(map(described, results)), tuple(settings.items()))
    engine = dnn.engine_for(gpu_of(operands[0].device), problem)
    return engine and _solve(*operands, engine=engine, results=tuple(results), flops=flops)


def _applies(*operands: Tensor) -> bool:
    """Higher derivatives and transforms follow the plain forms."""
    state, of = local.state, operands[0].dtype
    is_plain = state.transform or state.grad_enabled
    return not is_plain and of in dnn.TYPES and all(x.numel() and x.dtype is of for x in operands)


def _in_order(x: Tensor, order: shapes.Ints) -> Tensor:
    return x if shapes.follows_order(x.shape, x._layout.physical, order) else x._arranged(order)


def convolve(
    method: str, first: Tensor, second: Tensor, shape: shapes.Ints, axes: Axes
) -> Tensor | None:
    """One of a convolution's three products, of `shape`. Tensors are (N, C, *space) or weights."""
    is_symmetric = all(
        x.before >= 0 and 0 <= x.inputs + 2 * x.before - x.reach < x.stride for x in axes
    )
    if not (_applies(first, second) and 0 not in shape and is_symmetric):
        return None
    if len(axes) == 1:  # cuDNN has no 1-d convolutions
        lifted = first.unsqueeze(2), second.unsqueeze(2), (*shape[:2], 1, shape[2])
        found = convolve(method, *lifted, (Axis(1, 1, 1), *axes))
        return None if found is None else found.squeeze(2)
    order = shapes.channels_last_order(len(shape))
    weights = shape if method == "conv_wgrad" else second.shape
    found = _solved(
        method,
        [_in_order(first, order), _in_order(second, order)],
        [dense(first.dtype, shape, order)],
        2 * len(first) * math.prod(weights) * math.prod(axis.outputs for axis in axes),
        padding=tuple([axis.before for axis in axes]),
        stride=tuple([axis.stride for axis in axes]),
        dilation=tuple([axis.dilation for axis in axes]),
    )
    return found and found[0]


def _by_heads(x: Tensor) -> Tensor:
    """(batch, heads, time, features), with rows that are whole, aligned and not repeated."""
    *outer, inner = x._layout.physical
    fits = inner == 1 and all(stride and not stride % 8 for stride in outer)
    return x if fits else x._arranged((0, 1, 2, 3))


def _is_attention(q: Tensor, k: Tensor, v: Tensor) -> bool:
    is_alike = q.ndim == 4 and k.shape == v.shape == (*q.shape[:2], k.shape[-2], q.shape[-1])
    return _applies(q, k, v) and is_alike and q.element_size() == 2 and not q.shape[-1] % 8


def _like(x: Tensor) -> Layout:
    """Heads within time if `x` has them so, since merging them then takes no copy."""
    strides = x._layout.physical
    return dense(x.dtype, x.shape, (0, 2, 1, 3) if strides[2] > strides[1] else None)


def attend(
    q: Tensor, k: Tensor, v: Tensor, scale: float, is_causal: bool
) -> tuple[Tensor, Tensor] | None:
    """The result, and the logarithm of each query's sum of exponentials."""
    if not _is_attention(q, k, v):
        return None
    operands = list(map(_by_heads, (q, k, v)))
    results = _like(operands[0]), layout(dtypes.float32, (*q.shape[:3], 1))
    settings = {"attn_scale": float(scale), "use_causal_mask": is_causal, "generate_stats": True}
    return _solved("sdpa", operands, results, 4 * q.numel() * k.shape[2], **settings)


def attend_backward(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    out: Tensor,
    grad: Tensor,
    totals: Tensor,
    scale: float,
    is_causal: bool,
) -> tuple[Tensor, Tensor, Tensor] | None:
    if not _is_attention(q, k, v):
        return None
    operands = list(map(_by_heads, (q, k, v, out, grad)))
    return _solved(
        "sdpa_backward",
        [*operands, totals.contiguous()],
        list(map(_like, operands[:3])),
        10 * q.numel() * k.shape[2],
        attn_scale=float(scale),
        use_causal_mask=is_causal,
        use_deterministic_algorithm=options.deterministic,
    )
