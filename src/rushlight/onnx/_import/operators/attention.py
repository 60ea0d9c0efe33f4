"""Attention, and rotary position embeddings."""

from __future__ import annotations

import math
from typing import Literal

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight._engine.core.dtypes import dtype as DType
from rushlight.nn import functional as F
from rushlight.onnx._import.operators.activations import softmax
from rushlight.onnx._import.operators.operands import widened
from rushlight.onnx._import.table import Fixed, Flag, Wanted, operator


def _by_head(x: Tensor, heads: int | None) -> Tensor:
    """(batch, heads, time, features), from that or from (batch, time, heads * features)."""
    if x.ndim == 4:
        return x
    if not heads:
        raise ValueError(f"An input of {list(x.shape)} needs the number of its heads.")
    return x.unflatten(2, (heads, -1)).transpose(1, 2)


def _as_given(y: Tensor, x: Tensor) -> Tensor:
    return y if x.ndim == 4 else y.transpose(1, 2).flatten(2)


def _bias(
    q: Tensor,
    keys: int,
    mask: Tensor | None,
    past: int,
    valid: Tensor | None,
    window: tuple[int, int],
) -> Tensor | None:
    """What is added to the scores. A query sees a `window` to each side, with -1 for all."""
    if mask is not None:
        mask = rl.where(mask, q.new_zeros(()), -math.inf) if mask.dtype is rl.bool else mask
        if mask.shape[-1] < keys:
            mask = F.pad(mask, (0, keys - mask.shape[-1]), value=-math.inf)
    key, limits = rl.arange(keys, device=q.device), []
    query = rl.arange(q.shape[2], device=q.device)[:, None] + past
    if valid is not None:
        valid = valid.reshape(-1, 1, 1, 1)
        query = query + (valid - q.shape[2])
        limits.append(key < valid)
    if window[0] >= 0:
        limits.append(query - key <= window[0])
    if window[1] >= 0:
        limits.append(key - query <= window[1])
    for is_seen in limits:
        mask = rl.where(is_seen, q.new_zeros(()) if mask is None else mask, -math.inf)
    return mask


@operator("Attention")
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    valid: Tensor | None = None,
    *,
    is_causal: Flag = 0,
    kv_num_heads: int | None = None,
    left_window_size: int = -1,
    q_num_heads: int | None = None,
    qk_matmul_output_mode: Literal[0, 1, 2, 3] = 0,
    right_window_size: int = -1,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: DType | None = None,
    wanted: Wanted,
) -> tuple[Tensor, ...]:
    q = _by_head(query, q_num_heads)
    k, v, past = _by_head(key, kv_num_heads), _by_head(value, kv_num_heads), 0
    if past_key is not None and past_value is not None:
        k, v, past = rl.cat((past_key, k), 2), rl.cat((past_value, v), 2), past_key.shape[2]
    # float16 takes the long way, because ONNX defines where its values are rounded.
    is_plain = v.dtype is q.dtype is not rl.float16 and not (
        softcap or any(wanted[3:]) or softmax_precision is rl.float64
    )
    is_triangle = bool(is_plain and is_causal and not past) and valid is mask is None
    window = left_window_size, 0 if is_causal else right_window_size
    is_triangle &= left_window_size < 0
    bias = None if is_triangle else _bias(q, k.shape[2], mask, past, valid, window)
    if is_plain:
        result = F.scaled_dot_product_attention(
            q, k, v, bias, is_causal=is_triangle, scale=scale, enable_gqa=True
        )
        return _as_given(result, query), k, v

    keys, values = (rl.repeat_interleave(x, q.shape[1] // k.shape[1], 1) for x in (k, v))
    scale = q.shape[-1] ** -0.5 if scale is None else scale
    root = q.new_full((), math.sqrt(abs(scale)))  # on both sides, against overflow
    scores = (q * (root if scale > 0 else -root)) @ (keys * root).mT
    capped = softcap * (scores / softcap).tanh() if softcap else scores
    biased = capped if bias is None else capped + bias
    sees_nothing = biased.isneginf().all(-1, keepdim=True)
    weights = softmax(biased.masked_fill(sees_nothing, 0).to(softmax_precision or q.dtype), -1)
    weights = weights.masked_fill(sees_nothing, 0).to(values.dtype)
    shown = (scores, capped, biased, weights)[qk_matmul_output_mode]
    return _as_given(weights @ values, query).to(q.dtype), k, v, shown.to(q.dtype)


@operator("RotaryEmbedding")
def rotary_embedding(
    x: Tensor,
    cos: Fixed,
    sin: Fixed,
    positions: Tensor | None = None,
    *,
    interleaved: Flag = 0,
    num_heads: int | None = None,
    rotary_embedding_dim: int = 0,
) -> Tensor:
    heads = _by_head(x, num_heads)
    width = rotary_embedding_dim or heads.shape[-1]
    turning, rest = widened(heads).split([width, heads.shape[-1] - width], -1)
    cos, sin = ((of if positions is None else of[positions]).unsqueeze(1) for of in (cos, sin))
    pairs = -1 if interleaved else -2
    first, second = turning.unflatten(-1, (-1, 2) if interleaved else (2, -1)).unbind(pairs)
    turned = rl.stack((first * cos - second * sin, first * sin + second * cos), pairs)
    return _as_given(rl.cat((turned.flatten(-2), rest), -1), x).to(x.dtype)
