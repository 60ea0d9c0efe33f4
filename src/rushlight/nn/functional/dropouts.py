"""Dropout, of single values and of whole channels."""

from __future__ import annotations

import math

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor, composite
from rushlight._engine.core.errors import ShapeError
from rushlight._engine.core.shapes import Ints
from rushlight._engine.tensor.ops.generator import claim
from rushlight._engine.tensor.ops.random import unit_uniform
from rushlight.nn.functional._shared import widened

__all__ = ["dropout", "dropout1d", "dropout2d", "dropout3d"]


@composite
def _survivors(key: Tensor, start: Tensor, p: Tensor, *, shape: Ints, device: rl.device) -> Tensor:
    return unit_uniform(key, start, shape, rl.float32) >= p


@composite
def _dropout(x: Tensor, survivors: Tensor, gain: Tensor) -> Tensor:
    return (widened("dropout", x) * survivors * gain).to(x.dtype)  # a product does not hide NaN


_dropout.define_vjp(lambda grad, survivors, gain: _dropout(grad, survivors, gain))


def _drop(name: str, x: Tensor, p: float, training: bool, inplace: bool, drawn: int) -> Tensor:
    """Draw once for each entry of the first `drawn` dimensions."""
    if not 0 <= p <= 1:
        raise ValueError(f"{name}: p must be between 0 and 1, but is {p}.")
    if not (training and p and x.numel()):
        return x
    if p == 1 and not x.is_floating_point():
        return x.zero_() if inplace else rl.zeros_like(x)
    if drawn > x.ndim:
        raise ShapeError(f"{name}: needs a batch and channels, but got {x._layout}.")
    shape = (*x.shape[:drawn], *[1] * (x.ndim - drawn))
    survivors = _survivors(*claim(None, math.prod(shape)), float(p), shape=shape, device=x.device)
    return _dropout.into(x if inplace else None, x, survivors, 1 / (1 - p) if p < 1 else 0.0)


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """In `training`, zero each value with probability `p`, and scale the rest by `1 / (1 - p)`."""
    return _drop("dropout", input, p, training, inplace, input.ndim)


def dropout1d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """`dropout` of whole channels of `(N, C, L)` or `(C, L)`."""
    if input.ndim not in (2, 3):
        raise ShapeError(f"dropout1d: needs (N, C, L) or (C, L), but got {input._layout}.")
    return _drop("dropout1d", input, p, training, inplace, input.ndim - 1)


def dropout2d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """`dropout` of whole channels of `(N, C, H, W)`. Three dimensions count as `(N, C, L)`."""
    return _drop("dropout2d", input, p, training, inplace, 2)


def dropout3d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """`dropout` of whole channels of `(N, C, D, H, W)` or `(C, D, H, W)`."""
    return _drop("dropout3d", input, p, training, inplace, 2 if input.ndim == 5 else 1)
