"""Losses on the difference between a prediction and its target."""

from __future__ import annotations

import math
import warnings

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor, composite
from rushlight._engine.core import dtypes
from rushlight.nn.functional._losses import chosen_reduction, reduced
from rushlight.nn.functional._shared import widened

__all__ = ["gaussian_nll_loss", "huber_loss", "l1_loss", "mse_loss", "smooth_l1_loss"]


def _check_shapes(name: str, x: Tensor, target: Tensor, weight: Tensor | None = None) -> None:
    if target.shape != x.shape:
        warnings.warn(
            f"{name}: input {tuple(x.shape)} and target {tuple(target.shape)} differ in shape, so "
            "they are broadcast, which is rarely what is meant.",
            stacklevel=3,
        )
    if weight is not None and weight.shape != rl.broadcast_shapes(x.shape, target.shape):
        raise ValueError(
            f"{name}: weight {tuple(weight.shape)} must have the input's shape, {tuple(x.shape)}."
        )


def _difference(x: Tensor, target: Tensor) -> tuple[Tensor, rl.dtype]:
    """The difference in full precision, and the type that the loss is to have."""
    of = rl.promote_types(x.dtype, target.dtype)
    return x.to(dtypes.arithmetic(of)) - target.to(dtypes.arithmetic(of)), of


def _weighted(losses: Tensor, weight: Tensor | None, reduction: str, of: rl.dtype) -> Tensor:
    if weight is None:
        return reduced(losses, reduction).to(of)
    losses, of = losses * weight, rl.promote_types(of, weight.dtype)
    if reduction == "mean":
        mean = losses.sum() / weight.sum(dtype=losses.dtype)
        return mean.to(of) if of.is_floating_point else mean
    return reduced(losses, reduction).to(of)


@composite
def _l1_loss(x: Tensor, target: Tensor, weight: Tensor | None, *, reduction: str) -> Tensor:
    difference, of = _difference(x, target)
    counts = reduction == "sum" and not of.is_floating_point
    return _weighted(difference.abs(), weight, reduction, rl.int64 if counts else of)


def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The absolute difference. With `weight`, the mean is a weighted one."""
    _check_shapes("l1_loss", input, target, weight)
    reduction = chosen_reduction(reduction, size_average, reduce)
    return _l1_loss(input, target, weight, reduction=reduction)


@composite
def _mse_loss(x: Tensor, target: Tensor, weight: Tensor | None, *, reduction: str) -> Tensor:
    difference, of = _difference(x, target)
    if weight is None or reduction != "mean":  # of integers, there is only a weighted mean
        difference = widened("mse_loss", difference)
    return _weighted(difference**2, weight, reduction, of)


def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The squared difference. With `weight`, the mean is a weighted one."""
    _check_shapes("mse_loss", input, target, weight)
    reduction = chosen_reduction(reduction, size_average, reduce)
    return _mse_loss(input, target, weight, reduction=reduction)


@composite
def _huber(difference: Tensor, delta: Tensor) -> Tensor:
    size = difference.abs()
    return rl.where(size < delta, 0.5 * size * size, delta * (size - 0.5 * delta))


_huber.define_vjp(lambda grad, difference, delta: grad * difference.clamp(-delta, delta))


@composite
def _smooth_l1_loss(x: Tensor, target: Tensor, beta: Tensor, *, reduction: str) -> Tensor:
    difference, of = _difference(x, target)
    return reduced(_huber(widened("smooth_l1_loss", difference), beta) / beta, reduction).to(of)


def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """`l1_loss` with a parabola in place of the corner, for differences below `beta`."""
    if beta < 0:
        raise RuntimeError(f"smooth_l1_loss: beta must not be negative, but is {beta}.")
    _check_shapes("smooth_l1_loss", input, target)
    reduction = chosen_reduction(reduction, size_average, reduce)
    if not beta:
        return _l1_loss(input, target, None, reduction=reduction)
    return _smooth_l1_loss(input, target, float(beta), reduction=reduction)


@composite
def _huber_loss(
    x: Tensor, target: Tensor, weight: Tensor | None, delta: Tensor, *, reduction: str
) -> Tensor:
    losses = _huber(widened("huber_loss", x) - target, delta)
    of = x.dtype if weight is None else rl.promote_types(x.dtype, weight.dtype)
    return reduced(losses if weight is None else losses * weight, reduction).to(of)


def huber_loss(
    input: Tensor,
    target: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    weight: Tensor | None = None,
) -> Tensor:
    """Half the squared difference up to `delta` and a straight line beyond, times `weight`."""
    if delta <= 0:
        raise RuntimeError(f"huber_loss: delta must be positive, but is {delta}.")
    _check_shapes("huber_loss", input, target, weight)
    reduction = chosen_reduction(reduction, None, None)
    return _huber_loss(input, target, weight, float(delta), reduction=reduction)


@composite
def _gaussian_nll_loss(
    x: Tensor, target: Tensor, var: Tensor, eps: Tensor, *, full: bool, reduction: str
) -> Tensor:
    if var.shape == x.shape[:-1] != x.shape:
        var = var.unsqueeze(-1)
    others = [(n, m) for n, m in zip(var.shape, x.shape, strict=False) if n != m]
    if var.ndim != x.ndim or [n for n, _ in others] not in ([], [1]):
        raise ValueError(
            f"gaussian_nll_loss: var {tuple(var.shape)} must have the shape of input "
            f"{tuple(x.shape)}, but for a 1 in one dimension or a missing last one."
        )
    var = var + (var.clamp_min(eps) - var).detach()  # the floor does not stop the gradient
    losses = 0.5 * (var.log() + (x - target) ** 2 / var)
    return reduced(losses + 0.5 * math.log(2 * math.pi) if full else losses, reduction)


def gaussian_nll_loss(
    input: Tensor,
    target: Tensor,
    var: Tensor | float,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:
    """Minus the log-density of `target` in a normal distribution with mean `input`.

    `var` counts as at least `eps`. The constant term is left out unless `full`.
    """
    var = var if isinstance(var, Tensor) else rl.full_like(input, var)
    if (var < 0).any():
        raise ValueError("gaussian_nll_loss: var has a negative element.")
    reduction = chosen_reduction(reduction, None, None)
    return _gaussian_nll_loss(input, target, var, eps, full=full, reduction=reduction)
