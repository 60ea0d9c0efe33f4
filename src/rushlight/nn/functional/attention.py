"""Scaled dot-product attention."""

from __future__ import annotations

import math

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor, composite
from rushlight._engine.core import shapes
from rushlight._engine.core.errors import DTypeError, ShapeError
from rushlight._engine.tensor.ops.copying import stored_as
from rushlight.nn.functional._shared import widened
from rushlight.nn.functional.dropouts import dropout

__all__ = ["scaled_dot_product_attention"]

_NAME = "scaled_dot_product_attention"


@composite
def _attention_weights(
    scores: Tensor, mask: Tensor | None, scale: Tensor, *, is_causal: bool
) -> Tensor:
    scores = scores * scale
    if mask is not None:
        if shapes.broadcast(_NAME, scores.shape, mask.shape) != scores.shape:
            raise ShapeError(
                f"{_NAME}: attn_mask {tuple(mask.shape)} must broadcast to the scores' shape, "
                f"{tuple(scores.shape)}."
            )
        scores = scores.where(mask, -math.inf) if mask.dtype is rl.bool else scores + mask
    if is_causal:
        scores = scores.where(scores._positions(-1) <= scores._positions(-2), -math.inf)
    if not scores.shape[-1]:
        return scores
    # A query that may see no key gets zeros, where a plain softmax would give NaN.
    weights = (scores - scores.amax(-1, True).clamp_min(rl.finfo(scores.dtype).min)).exp()
    return weights * weights.sum(-1, True).clamp_min(1).reciprocal()


@_attention_weights.define_vjp
def _attention_weights_vjp(grad: Tensor, out: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
    along_scores = out * (grad - (grad * out).sum(-1, True))
    return along_scores * scale, along_scores


def _check_operands(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> None:
    if not query.dtype is key.dtype is value.dtype:
        raise DTypeError(
            f"{_NAME}: query, key and value must have one type, but are {query.dtype}, "
            f"{key.dtype} and {value.dtype}."
        )
    if mask is not None and mask.dtype not in (rl.bool, rl.float32, query.dtype):
        raise DTypeError(
            f"{_NAME}: attn_mask must be Boolean, float32 or {query.dtype}, but is {mask.dtype}."
        )
    if (
        min(query.ndim, key.ndim, value.ndim) < 2
        or query.shape[-1] != key.shape[-1]
        or key.shape[-2] != value.shape[-2]
    ):
        raise ShapeError(
            f"{_NAME}: needs a query (*, L, E), a key (*, S, E) and a value (*, S, V), but got "
            f"{tuple(query.shape)}, {tuple(key.shape)} and {tuple(value.shape)}."
        )


def _for_each_head(x: Tensor, heads: int) -> Tensor:
    own = x.size(-3)
    if own == heads:
        return x
    if not own or heads % own:
        raise ShapeError(f"{_NAME}: {own} key or value heads cannot serve {heads} query heads.")
    return x.unsqueeze(-3).expand(*x.shape[:-2], heads // own, -1, -1).flatten(-4, -3)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """`softmax(query @ key.mT * scale) @ value`. `(*, L, E)`, `(*, S, E)` and `(*, S, V)` in.

    `scale` is `1 / sqrt(E)` by default. A floating `attn_mask` is added to the scores; in a Boolean
    one, True means "may attend". If `is_causal`, query `i` sees the keys up to `i`. A query that
    sees no key gives zeros. With `enable_gqa`, neighbouring heads share a key and a value.
    """
    _check_operands(query, key, value, attn_mask)
    if not 0 <= dropout_p <= 1:
        raise RuntimeError(f"{_NAME}: dropout_p must be between 0 and 1, but is {dropout_p}.")
    q, k, v = widened(_NAME, query), widened(_NAME, key), widened(_NAME, value)
    if enable_gqa:
        k, v = _for_each_head(k, q.size(-3)), _for_each_head(v, q.size(-3))
    scale = max(q.shape[-1], 1) ** -0.5 if scale is None else float(scale)
    weights = _attention_weights(q @ k.transpose(-2, -1), attn_mask, scale, is_causal=is_causal)
    result = (dropout(weights, dropout_p) @ v).to(query.dtype)
    # Where PyTorch takes its fused kernel, the strides follow the query's, and callers `view` them.
    alike = q.ndim == 4 and result.shape == q.shape and k.shape[:2] == q.shape[:2]
    if alike and not dropout_p and q.stride(-1) == 1:
        return stored_as(result, query._layout.order, query._layout.order)
    return result
