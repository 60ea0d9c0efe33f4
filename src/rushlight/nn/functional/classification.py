"""Losses for a choice among classes."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor, composite
from rushlight._engine.core import dtypes
from rushlight._engine.core.errors import DTypeError, ShapeError
from rushlight._engine.core.layout import result_type
from rushlight._engine.tensor.ops.lookup import take
from rushlight.nn.functional._losses import chosen_reduction, reduced

__all__ = ["cross_entropy", "nll_loss"]


def _classes_last(x: Tensor) -> Tensor:
    return (x.movedim(1, -1) if x.ndim > 2 else x).to(dtypes.arithmetic(x.dtype))


def _check_labels(name: str, x: Tensor, target: Tensor, weight: Tensor | None) -> None:
    if not x.ndim or not x.is_floating_point():
        raise DTypeError(
            f"{name}: needs floating-point scores for each class, but got {x._layout}."
        )
    *needed, classes = _classes_last(x).shape
    if list(target.shape) != needed:
        error = ValueError if target.shape[:1] != x.shape[:1] and x.ndim > 1 else ShapeError
        raise error(
            f"{name}: scores {tuple(x.shape)} need labels of shape {tuple(needed)}, "
            f"but got {tuple(target.shape)}."
        )
    if target.dtype not in (rl.int64, rl.uint8):
        raise DTypeError(
            f"{name}: labels must be int64, but are {target.dtype}. Pass target.long()."
        )
    if weight is not None and (weight.shape != (classes,) or weight.dtype is not x.dtype):
        raise ShapeError(
            f"{name}: weight must be {x.dtype.name}[{classes}], but is {weight._layout}."
        )


class _Labels:
    """Each sample's class and its weight, which is zero if the sample is ignored."""

    def __init__(
        self, name: str, target: Tensor, weight: Tensor | None, ignore_index: int, of: rl.dtype
    ) -> None:
        self.what, self.counts = f"{name} target", target.long() != ignore_index
        self.classes = target.long().where(self.counts, 0)
        self.weights = (
            self.counts.to(of) if weight is None else self.pick(weight.to(of)).where(self.counts, 0)
        )

    def pick(self, scores: Tensor) -> Tensor:
        return take(scores.movedim(-1, 0), self.classes, what=self.what)

    def reduced(self, losses: Tensor, reduction: str) -> Tensor:
        losses = losses.where(self.counts, 0)
        if reduction == "none":
            return losses
        return losses.sum() if reduction == "sum" else losses.sum() / self.weights.sum()


@composite
def _nll_loss(
    x: Tensor, target: Tensor, weight: Tensor | None, *, ignore_index: int, reduction: str
) -> Tensor:
    _check_labels("nll_loss", x, target, weight)
    scores = _classes_last(x)
    labels = _Labels("nll_loss", target, weight, ignore_index, scores.dtype)
    return labels.reduced(-labels.pick(scores) * labels.weights, reduction).to(x.dtype)


def _along_labels(grad: Tensor, labels: _Labels, reduction: str) -> Tensor:
    """The gradient of each sample's unweighted loss, with room for the classes."""
    if reduction == "mean":
        grad = grad / labels.weights.sum()
    return (grad * labels.weights).where(labels.counts, 0).unsqueeze(-1)


def _classes_back(grad: Tensor) -> Tensor:
    return grad.movedim(-1, 1) if grad.ndim > 2 else grad


@_nll_loss.define_vjp
def _nll_loss_vjp(
    grad: Tensor,
    x: Tensor,
    target: Tensor,
    weight: Tensor | None,
    ignore_index: int,
    reduction: str,
) -> Tensor:
    scores = _classes_last(x)
    labels = _Labels("nll_loss", target, weight, ignore_index, scores.dtype)
    is_label = scores._positions(-1) == labels.classes.unsqueeze(-1)
    return _classes_back(rl.where(is_label, -_along_labels(grad, labels, reduction), 0))


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Minus the log-probability of each label. `(N, C, *)` log-probabilities, `(N, *)` labels."""
    reduction = chosen_reduction(reduction, size_average, reduce)
    return _nll_loss(input, target, weight, ignore_index=ignore_index, reduction=reduction)


def _shifted(scores: Tensor) -> tuple[Tensor, Tensor]:
    """Each sample's highest score, and the log-sum-exp of its scores less that."""
    peak = scores.detach().amax(-1, keepdim=True)
    return peak, (scores - peak).exp().sum(-1, keepdim=True).log()


@composite
def _cross_entropy(
    x: Tensor, target: Tensor, weight: Tensor | None, *, ignore_index: int, reduction: str
) -> tuple[Tensor, ...]:
    _check_labels("cross_entropy", x, target, weight)
    scores = _classes_last(x)
    peak, log_total = _shifted(scores)
    labels = _Labels("cross_entropy", target, weight, ignore_index, scores.dtype)
    losses = (peak.squeeze(-1) - labels.pick(scores) + log_total.squeeze(-1)) * labels.weights
    return labels.reduced(losses, reduction).to(x.dtype), peak, log_total


@_cross_entropy.define_vjp
def _cross_entropy_vjp(
    grad: Tensor,
    x: Tensor,
    target: Tensor,
    weight: Tensor | None,
    extras: Sequence[Tensor],
    ignore_index: int,
    reduction: str,
) -> Tensor:
    scores, (peak, log_total) = _classes_last(x), extras
    labels = _Labels("cross_entropy", target, weight, ignore_index, scores.dtype)
    is_label = scores._positions(-1) == labels.classes.unsqueeze(-1)
    excess = (scores - peak - log_total).exp() - is_label.to(scores.dtype)
    return _classes_back(excess * _along_labels(grad, labels, reduction))


@composite
def _soft_cross_entropy(
    x: Tensor,
    target: Tensor,
    weight: Tensor | None,
    smoothing: Tensor,
    *,
    ignore_index: int,
    reduction: str,
) -> Tensor:
    scores = _classes_last(x)
    peak, log_total = _shifted(scores)
    if weight is not None and weight.shape != scores.shape[-1:]:
        raise ShapeError(
            f"cross_entropy: {scores.shape[-1]} classes need a weight each, not {weight._layout}."
        )
    surprise = log_total - (scores - peak)
    surprise = surprise if weight is None else surprise * weight
    if target.shape == x.shape and target.is_floating_point():
        if ignore_index >= 0:
            raise ShapeError(
                "cross_entropy: ignore_index needs labels, but the target holds probabilities."
            )
        shares = _classes_last(target) * (1 - smoothing) + smoothing / scores.shape[-1]
        of = result_type([each._layout for each in (x, target, weight) if each is not None])
        return reduced((surprise * shares).sum(-1), reduction).to(of)
    _check_labels("cross_entropy", x, target, weight)
    labels = _Labels("cross_entropy", target, weight, ignore_index, scores.dtype)
    losses = (1 - smoothing) * labels.pick(surprise) + smoothing * surprise.mean(-1)
    return labels.reduced(losses, reduction).to(x.dtype)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """Minus the log of the softmax at each label.

    `input` holds `(N, C, *)` scores, and `target` `(N, *)` labels or `(N, C, *)` probabilities.
    `label_smoothing` spreads that share of each target evenly over the classes.
    """
    reduction = chosen_reduction(reduction, size_average, reduce)
    if not (label_smoothing or (isinstance(target, Tensor) and target.is_floating_point())):
        return _cross_entropy(
            input, target, weight, ignore_index=ignore_index, reduction=reduction
        )[0]
    if not 0 <= label_smoothing <= 1:
        raise RuntimeError(
            f"cross_entropy: label_smoothing must be between 0 and 1, but is {label_smoothing}."
        )
    return _soft_cross_entropy(
        input, target, weight, label_smoothing, ignore_index=ignore_index, reduction=reduction
    )
