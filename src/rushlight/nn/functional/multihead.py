"""The arithmetic of multi-head attention, which the layer and the function share."""

from __future__ import annotations

import math
from types import SimpleNamespace
from typing import Any

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight.nn.functional import dropouts
from rushlight.nn.functional.attention import scaled_dot_product_attention
from rushlight.nn.functional.linear import linear
from rushlight.nn.functional.padding import pad

__all__ = ["multi_head_attention_forward"]


class Heads:
    """The weights and settings of `nn.MultiheadAttention`, and what it computes from them."""

    embed_dim: int
    kdim: int
    vdim: int
    num_heads: int
    head_dim: int
    dropout: float
    training: bool
    batch_first: bool
    add_zero_attn: bool
    out_proj: Any
    q_proj_weight: Tensor
    k_proj_weight: Tensor
    v_proj_weight: Tensor
    in_proj_weight: Tensor | None
    in_proj_bias: Tensor | None
    bias_k: Tensor | None
    bias_v: Tensor | None

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The output, and the attention weights if they are needed."""
        self._check_inputs(query, key, value)
        if is_causal and attn_mask is None:
            raise RuntimeError(
                "MultiheadAttention: is_causal=True only describes attn_mask, which is missing; "
                "Transformer.generate_square_subsequent_mask makes one"
            )
        batched = query.ndim == 3
        q, k, v = map(self._split_heads, self._project(query, key, value))  # (N, heads, L, width)
        is_causal = is_causal and key_padding_mask is None and not need_weights
        mask = None if is_causal else _merge_masks(attn_mask, key_padding_mask, q, k, batched)
        k, v, mask = self._add_extra_keys(k, v, mask)
        dropout = self.dropout if self.training else 0.0
        weights = None
        if need_weights:
            scores = (q / math.sqrt(self.head_dim)) @ k.transpose(2, 3)
            weights = (scores if mask is None else scores + mask).softmax(-1)
            if dropout:
                weights = dropouts.dropout(weights, dropout)
            heads = weights @ v
            weights = weights.mean(1) if average_attn_weights else weights
            weights = weights if batched else weights.squeeze(0)
        else:
            heads = scaled_dot_product_attention(q, k, v, mask, dropout, is_causal)
        joined = self._join_heads(heads, batched)
        return linear(joined, self.out_proj.weight, self.out_proj.bias), weights

    def _check_inputs(self, query: Tensor, key: Tensor, value: Tensor) -> None:
        batch_axis = 0 if self.batch_first else 1
        widths = (self.embed_dim, self.kdim, self.vdim)
        if query.ndim not in (2, 3) or not query.ndim == key.ndim == value.ndim:
            needed = "all have 2 dimensions or all have 3"
        elif (query.shape[-1], key.shape[-1], value.shape[-1]) != widths:
            needed = f"have the widths {widths}"
        elif key.shape[:-1] != value.shape[:-1]:
            needed = "have one value for each key"
        elif query.ndim == 3 and query.shape[batch_axis] != key.shape[batch_axis]:
            raise RuntimeError(
                f"MultiheadAttention: query {tuple(query.shape)} and key {tuple(key.shape)} need "
                f"the same batch size in axis {batch_axis}, as batch_first={self.batch_first}"
            )
        else:
            return
        raise AssertionError(
            f"MultiheadAttention: query {tuple(query.shape)}, key {tuple(key.shape)} and "
            f"value {tuple(value.shape)} must {needed}"
        )

    def _project(self, query: Tensor, key: Tensor, value: Tensor) -> tuple[Tensor, ...]:
        stacked, bias = self.in_proj_weight, self.in_proj_bias
        if stacked is not None and query is key is value:  # one product serves all three
            return tuple(linear(query, stacked, bias).chunk(3, -1))
        separate = (self.q_proj_weight, self.k_proj_weight, self.v_proj_weight)
        weights = separate if stacked is None else stacked.chunk(3)
        biases = (None, None, None) if bias is None else bias.chunk(3)
        return tuple(map(linear, (query, key, value), weights, biases))

    def _split_heads(self, x: Tensor) -> Tensor:
        x = x.unflatten(-1, (self.num_heads, self.head_dim))
        if x.ndim == 3:
            return x.transpose(0, 1).unsqueeze(0)
        return x.transpose(1, 2) if self.batch_first else x.permute(1, 2, 0, 3)

    def _join_heads(self, x: Tensor, batched: bool) -> Tensor:
        if not batched:
            return x.squeeze(0).transpose(0, 1).flatten(1)
        return (x.transpose(1, 2) if self.batch_first else x.permute(2, 0, 1, 3)).flatten(2)

    def _add_extra_keys(
        self, k: Tensor, v: Tensor, mask: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """Append the learned and the zero position, which no mask hides."""
        one = (k.shape[0], self.num_heads, 1, self.head_dim)
        keys: list[Tensor] = []
        values: list[Tensor] = []
        if self.bias_k is not None and self.bias_v is not None:
            keys.append(self.bias_k.view(one[1:]).expand(one))
            values.append(self.bias_v.view(one[1:]).expand(one))
        if self.add_zero_attn:
            keys.append(k.new_zeros(one))
            values.append(v.new_zeros(one))
        if not keys:
            return k, v, mask
        mask = None if mask is None else pad(mask, (0, len(keys)))
        return rl.cat([k, *keys], 2), rl.cat([v, *values], 2), mask


def _additive(mask: Tensor, name: str, dtype: rl.dtype) -> Tensor:
    if mask.dtype == rl.bool:
        return rl.zeros_like(mask, dtype=dtype).masked_fill(mask, -math.inf)
    if not mask.is_floating_point():
        raise AssertionError(f"MultiheadAttention: {name} is {mask.dtype}, not boolean or floating")
    return mask.to(dtype)


def _merge_masks(
    attn_mask: Tensor | None, padding_mask: Tensor | None, q: Tensor, k: Tensor, batched: bool
) -> Tensor | None:
    """Turn both masks into one term that broadcasts against the scores, `(N, heads, L, S)`."""
    batch, heads, queries, _ = q.shape
    keys = k.shape[2]
    mask = None
    if attn_mask is not None:
        mask = _additive(attn_mask, "attn_mask", q.dtype)
        shared, per_head = (queries, keys), (batch * heads, queries, keys)
        if mask.shape == per_head:
            mask = mask.unflatten(0, (batch, heads))
        elif mask.shape != shared:
            raise RuntimeError(
                f"MultiheadAttention: attn_mask is {tuple(mask.shape)}, "
                f"but must be {shared} or {per_head}"
            )
    if padding_mask is None:
        return mask
    needed = (batch, keys) if batched else (keys,)
    if padding_mask.shape != needed:
        raise AssertionError(
            f"MultiheadAttention: key_padding_mask is {tuple(padding_mask.shape)}, "
            f"but must be {needed}"
        )
    padding = _additive(padding_mask, "key_padding_mask", q.dtype).reshape(batch, 1, 1, keys)
    return padding if mask is None else mask + padding


def multi_head_attention_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Tensor | None,
    in_proj_bias: Tensor | None,
    bias_k: Tensor | None,
    bias_v: Tensor | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    training: bool = True,
    key_padding_mask: Tensor | None = None,
    need_weights: bool = True,
    attn_mask: Tensor | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Tensor | None = None,
    k_proj_weight: Tensor | None = None,
    v_proj_weight: Tensor | None = None,
    static_k: Tensor | None = None,
    static_v: Tensor | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """`nn.MultiheadAttention` on `(L, N, E)` or `(L, E)`, with its weights as arguments."""
    if static_k is not None or static_v is not None:
        raise NotImplementedError("multi_head_attention_forward: has no static_k or static_v.")
    separate = q_proj_weight, k_proj_weight, v_proj_weight
    needed = separate if use_separate_proj_weight else (in_proj_weight,)
    if any(each is None for each in needed) or (bias_k is None) != (bias_v is None):
        raise AssertionError("multi_head_attention_forward: a projection or a bias is missing.")
    if embed_dim_to_check % num_heads:
        raise AssertionError(
            f"multi_head_attention_forward: {num_heads} heads do not divide {embed_dim_to_check}."
        )
    heads = Heads()
    vars(heads).update(
        embed_dim=embed_dim_to_check, kdim=key.shape[-1], vdim=value.shape[-1],
        num_heads=num_heads, head_dim=embed_dim_to_check // num_heads, batch_first=False,
        dropout=dropout_p, training=training, add_zero_attn=add_zero_attn,
        in_proj_weight=None if use_separate_proj_weight else in_proj_weight,
        q_proj_weight=q_proj_weight, k_proj_weight=k_proj_weight, v_proj_weight=v_proj_weight,
        in_proj_bias=in_proj_bias, bias_k=bias_k, bias_v=bias_v,
        out_proj=SimpleNamespace(weight=out_proj_weight, bias=out_proj_bias),
    )  # fmt: skip
    options = key_padding_mask, need_weights, attn_mask, average_attn_weights, is_causal
    return heads.forward(query, key, value, *options)
