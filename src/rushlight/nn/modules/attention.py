"""Multi-head attention."""

from __future__ import annotations

from rushlight.nn import init
from rushlight.nn.functional.multihead import Heads
from rushlight.nn.modules.arguments import Device, DType
from rushlight.nn.modules.linear import NonDynamicallyQuantizableLinear
from rushlight.nn.modules.module import Module

__all__ = ["MultiheadAttention"]


class MultiheadAttention(Heads, Module):
    """Attend from `query` to `key` and `value` in `num_heads` subspaces at once.

    Inputs are `(L, N, E)`, `(N, L, E)` if `batch_first`, or `(L, E)`. The result is the output,
    shaped like `query`, and the weights `(N, L, S)`, or None if `need_weights=False`, which is
    faster. A mask is added to the scores; in a boolean one, True means "do not attend".
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__()
        sizes = f"MultiheadAttention: embed_dim={embed_dim} and num_heads={num_heads}"
        if embed_dim <= 0 or num_heads <= 0:
            raise ValueError(f"{sizes} must both be positive")
        if embed_dim % num_heads:
            raise AssertionError(f"{sizes} do not fit: the heads must divide the width")
        self.embed_dim = embed_dim
        self.kdim = embed_dim if kdim is None else kdim
        self.vdim = embed_dim if vdim is None else vdim
        self.num_heads = num_heads
        self.head_dim = embed_dim // num_heads
        self.dropout = dropout
        self.batch_first = batch_first
        self.add_zero_attn = add_zero_attn
        self._qkv_same_embed_dim = stacked = self.kdim == self.vdim == embed_dim
        for name, wanted, shape in (
            ("in_proj_weight", stacked, (3 * embed_dim, embed_dim)),
            ("q_proj_weight", not stacked, (embed_dim, embed_dim)),
            ("k_proj_weight", not stacked, (embed_dim, self.kdim)),
            ("v_proj_weight", not stacked, (embed_dim, self.vdim)),
            ("in_proj_bias", bias, (3 * embed_dim,)),
            ("bias_k", add_bias_kv, (1, 1, embed_dim)),
            ("bias_v", add_bias_kv, (1, 1, embed_dim)),
        ):
            self._optional_parameter(name, wanted, shape, device, dtype)
        self.out_proj = NonDynamicallyQuantizableLinear(embed_dim, embed_dim, bias, device, dtype)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        separate = (self.q_proj_weight, self.k_proj_weight, self.v_proj_weight)
        for fill, params in (
            (init.xavier_uniform_, (self.in_proj_weight, *separate)),
            (init.zeros_, (self.in_proj_bias, self.out_proj.bias)),
            (init.xavier_normal_, (self.bias_k, self.bias_v)),
        ):
            for param in params:
                if param is not None:
                    fill(param)
