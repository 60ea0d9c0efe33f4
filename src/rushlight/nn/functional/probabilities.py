"""Softmax and its relatives, which turn scores into weights."""

from __future__ import annotations

import warnings

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight.nn.functional._shared import widened

__all__ = ["gumbel_softmax", "log_softmax", "softmax", "softmin"]


def _chosen_dim(name: str, x: Tensor, dim: int | None, stacklevel: int) -> int:
    if dim is None:
        dim = 0 if x.ndim in (0, 1, 3) else 1
        warnings.warn(f"{name}: got no dim, and guesses dim={dim}.", stacklevel=stacklevel)
    return dim


def softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: rl.dtype | None = None
) -> Tensor:
    """Turn each slice along `dim` into positive weights that sum to one."""
    return input.softmax(_chosen_dim("softmax", input, dim, _stacklevel), dtype=dtype)


def softmin(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: rl.dtype | None = None
) -> Tensor:
    """The softmax of `-input`."""
    return (-input).softmax(_chosen_dim("softmin", input, dim, _stacklevel), dtype=dtype)


def log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: rl.dtype | None = None
) -> Tensor:
    """The logarithm of `softmax`, without losing small probabilities."""
    return input.log_softmax(_chosen_dim("log_softmax", input, dim, _stacklevel), dtype=dtype)


def gumbel_softmax(
    logits: Tensor, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1
) -> Tensor:
    """A differentiable draw of one class along `dim`, which is the sharper the lower `tau` is.

    If `hard`, the draw is one-hot but has the gradient of the soft one. `eps` is obsolete.
    """
    if eps != 1e-10:
        warnings.warn("gumbel_softmax: eps is obsolete and has no effect.", stacklevel=2)
    scores = widened("gumbel_softmax", logits)
    levels = rl.rand_like(scores).clamp_min(rl.finfo(scores.dtype).tiny)
    soft = ((scores - (-levels.log()).log()) / tau).softmax(dim).to(logits.dtype)
    if not hard:
        return soft
    winners = soft._positions(dim) == soft.argmax(dim, keepdim=True)
    return winners.to(soft.dtype) + (soft - soft.detach())
