"""Scaled dot-product attention."""

from __future__ import annotations

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight._engine.core.errors import DTypeError, ShapeError
from rushlight._engine.tensor.autocast import lowered
from rushlight._engine.tensor.ops.attention import attention
from rushlight._engine.tensor.state import local

__all__ = ["scaled_dot_product_attention"]

_NAME = "scaled_dot_product_attention"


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


def _in_groups(x: Tensor, heads: int, groups: int) -> Tensor:
    """Split the dimension of heads in two, so that one of each group broadcasts over the group."""
    own = x.size(-3)
    if not own or heads % own:
        raise ShapeError(f"{_NAME}: {own} key or value heads cannot serve {heads} query heads.")
    if own not in (1, groups, heads):
        x = rl.repeat_interleave(x, heads // own, -3)
    return x.unflatten(-3, (1 if own == 1 else groups, -1))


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
    if local.state.autocast:
        query, key, value, attn_mask = map(lowered, (query, key, value, attn_mask))
    _check_operands(query, key, value, attn_mask)
    if not 0 <= dropout_p <= 1:
        raise RuntimeError(f"{_NAME}: dropout_p must be between 0 and 1, but is {dropout_p}.")
    q, k, v, mask = query, key, value, attn_mask
    is_grouped = enable_gqa and not q.size(-3) == k.size(-3) == v.size(-3)
    if is_grouped:
        heads, groups = q.size(-3), k.size(-3)
        k, v, q = (_in_groups(each, heads, groups) for each in (k, v, q))
        if mask is not None and mask.ndim > 2:
            mask = _in_groups(mask.expand(*mask.shape[:-3], heads, -1, -1), heads, groups)
    scale = max(q.shape[-1], 1) ** -0.5 if scale is None else float(scale)
    if q.shape[-2] and k.shape[-2]:
        result = attention(q, k, v, mask, scale, float(dropout_p), is_causal)
    else:
        result = q @ k.mT @ v
    return result.flatten(-4, -3) if is_grouped else result
