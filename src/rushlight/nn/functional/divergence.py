"""Losses between probabilities: binary cross-entropy and the Kullback-Leibler divergence."""

from __future__ import annotations

import warnings

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor, composite
from rushlight._engine.core import shapes
from rushlight._engine.core.errors import DTypeError, ShapeError
from rushlight._engine.core.layout import result_type
from rushlight._engine.tensor.ops.checks import checked
from rushlight.nn.functional._losses import chosen_reduction, reduced
from rushlight.nn.functional._shared import widened
from rushlight.nn.functional.smooth_activation import logsigmoid

__all__ = ["binary_cross_entropy", "binary_cross_entropy_with_logits", "kl_div"]

_LEAST_LOG = -100
_LEAST_VARIANCE = 1e-12
_OUT_OF_RANGE = (
    "binary_cross_entropy: all elements of input and target must be between 0 and 1. "
    "For scores, use binary_cross_entropy_with_logits."
)


def _check_shapes(name: str, x: Tensor, target: Tensor, *weights: Tensor | None) -> None:
    if target.shape != x.shape:
        raise ValueError(
            f"{name}: input {tuple(x.shape)} and target {tuple(target.shape)} must have one shape."
        )
    for each in weights:
        if each is not None and shapes.broadcast(name, x.shape, each.shape) != x.shape:
            raise ShapeError(
                f"{name}: a weight of {tuple(each.shape)} does not fit input {tuple(x.shape)}."
            )


@composite
def _surprise(p: Tensor, target: Tensor) -> Tensor:
    p = checked(p, (p >= 0) & (p <= 1) & (target >= 0) & (target <= 1), _OUT_OF_RANGE)
    log_no, log_yes = (-p).log1p().clamp_min(_LEAST_LOG), p.log().clamp_min(_LEAST_LOG)
    return (target - 1) * log_no - target * log_yes


_surprise.define_vjp(
    lambda grad, p, target: (
        grad * (p - target) / (p * (1 - p)).clamp_min(_LEAST_VARIANCE),
        grad * ((-p).log1p() - p.log()),
    )
)


@composite
def _binary_cross_entropy(
    x: Tensor, target: Tensor, weight: Tensor | None, *, reduction: str
) -> Tensor:
    name = "binary_cross_entropy"
    _check_shapes(name, x, target, weight)
    if target.dtype is not x.dtype:
        raise DTypeError(f"{name}: the target must be {x.dtype} too, but is {target.dtype}.")
    losses = _surprise(widened(name, x), widened(name, target))
    return reduced(losses if weight is None else losses * weight, reduction).to(x.dtype)


def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`-(target * log(input) + (1 - target) * log(1 - input))`, with logarithms of -100 or more."""
    reduction = chosen_reduction(reduction, size_average, reduce)
    return _binary_cross_entropy(input, target, weight, reduction=reduction)


@composite
def _binary_cross_entropy_with_logits(
    x: Tensor, target: Tensor, weight: Tensor | None, pos_weight: Tensor | None, *, reduction: str
) -> Tensor:
    name = "binary_cross_entropy_with_logits"
    _check_shapes(name, x, target, weight, pos_weight)
    scores, share = widened(name, x), widened(name, target)
    emphasis = 1 if pos_weight is None else (pos_weight - 1) * share + 1
    losses = (1 - share) * scores - logsigmoid(scores) * emphasis
    return reduced(losses if weight is None else losses * weight, reduction).to(target.dtype)


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """`binary_cross_entropy` of `sigmoid(input)`, stably. `pos_weight` scales the positive term."""
    reduction = chosen_reduction(reduction, size_average, reduce)
    return _binary_cross_entropy_with_logits(input, target, weight, pos_weight, reduction=reduction)


@composite
def _kl_div(x: Tensor, target: Tensor, *, reduction: str, log_target: bool) -> Tensor:
    log_q, p = widened("kl_div", x), widened("kl_div", target)
    losses = p.exp() * (p - log_q) if log_target else rl.where(p == 0, 0, p * p.log()) - p * log_q
    if reduction == "batchmean":
        losses, reduction = losses.sum() / (len(x) if x.ndim else 1), "none"
    return reduced(losses, reduction).to(result_type([x._layout, target._layout]))


def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """`target * (log(target) - input)`, for log-probabilities `input`.

    `reduction="batchmean"` gives the divergence, averaged over the batch. With `log_target`, the
    target holds logarithms too.
    """
    older = size_average is not None or reduce is not None
    if reduction == "mean" and not older:
        warnings.warn(
            "kl_div: reduction='mean' divides by the number of classes too; "
            "'batchmean' gives the divergence.",
            stacklevel=2,
        )
    if reduction != "batchmean" or older:
        reduction = chosen_reduction(reduction, size_average, reduce)
    return _kl_div(input, target, reduction=reduction, log_target=log_target)
