"""Helpers for writing distributions."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor

__all__ = ["broadcast_all", "clamp_probs", "lazy_property", "logits_to_probs", "probs_to_logits"]

T = TypeVar("T")


class lazy_property(cached_property[T]):
    """A property that is computed once, with its history even if first read under `no_grad`."""

    def __init__(self, func: Callable[[Any], T]) -> None:
        super().__init__(rl.enable_grad()(func))


def broadcast_all(*values: Tensor | float) -> tuple[Tensor, ...]:
    """Tensors of one shape. Numbers take after the first tensor, or else the defaults."""
    for each in values:
        if not isinstance(each, Tensor | numbers.Real):
            raise ValueError(f"Parameters must be tensors or numbers, not {type(each).__name__}.")
    kinds = ((x.dtype, x.device) for x in values if isinstance(x, Tensor))
    of, device = next(kinds, (rl.get_default_dtype(), None))
    tensors = [
        each if isinstance(each, Tensor) else rl.full((), each, dtype=of, device=device)
        for each in values
    ]
    shape = rl.broadcast_shapes(*[each.shape for each in tensors])
    return tuple(each if each.shape == shape else each.expand(shape) for each in tensors)


def clamp_probs(probs: Tensor) -> Tensor:
    """Move probabilities far enough from 0 and 1 that their logits are finite."""
    eps = rl.finfo(probs.dtype).eps
    return probs.clamp(eps, 1 - eps)


def logits_to_probs(logits: Tensor, is_binary: bool = False) -> Tensor:
    """Probabilities from log-odds if `is_binary`, else from log-weights in the last dimension."""
    return logits.sigmoid() if is_binary else logits.softmax(-1)


def probs_to_logits(probs: Tensor, is_binary: bool = False) -> Tensor:
    """Log-odds if `is_binary`, and else log-probabilities."""
    probs = clamp_probs(probs)
    return probs.log() - (-probs).log1p() if is_binary else probs.log()


def sum_last(value: Tensor, count: int) -> Tensor:
    """Sum over the last `count` dimensions."""
    return value.flatten(-count).sum(-1) if count else value
