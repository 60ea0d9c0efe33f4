"""Losses."""

from __future__ import annotations

from typing import Literal

from rushlight._engine.api import Tensor
from rushlight.nn import functional as F
from rushlight.onnx._import.operators.activations import log_softmax
from rushlight.onnx._import.table import Fixed, operator

Reduction = Literal["none", "sum", "mean"]
_NO_LABEL = -(2**63)


@operator("NegativeLogLikelihoodLoss")
def negative_log_likelihood_loss(
    x: Tensor,
    labels: Tensor,
    weight: Fixed | None = None,
    *,
    ignore_index: int = _NO_LABEL,
    reduction: Reduction = "mean",
) -> Tensor:
    return F.nll_loss(x, labels.long(), weight, ignore_index=ignore_index, reduction=reduction)


@operator("SoftmaxCrossEntropyLoss")
def softmax_cross_entropy_loss(
    scores: Tensor,
    labels: Tensor,
    weight: Fixed | None = None,
    *,
    ignore_index: int = _NO_LABEL,
    reduction: Reduction = "mean",
) -> tuple[Tensor, Tensor]:
    logs = log_softmax(scores, 1)
    loss = negative_log_likelihood_loss(
        logs, labels, weight, ignore_index=ignore_index, reduction=reduction
    )
    return loss, logs
