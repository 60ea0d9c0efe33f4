"""Adam and AdamW."""

from __future__ import annotations

from typing import Any

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor, composite
from rushlight._engine.tensor.many import for_each
from rushlight.optim.common import FirstOrderOptimizer, descent_gradient
from rushlight.optim.optimizer import Group, Pairs, Params


def track_moments(
    param: Tensor,
    grad: Tensor,
    mean: Tensor,
    square: Tensor,
    lr: Tensor,
    beta1: Tensor,
    beta2: Tensor,
    weight_decay: Tensor | None,
    decoupled: bool,
    maximize: bool,
) -> None:
    """Apply the weight decay, and fold the gradient into its running mean and mean square."""
    grad = descent_gradient(param, grad, None if decoupled else weight_decay, maximize)
    if decoupled and weight_decay is not None:
        param.mul_(1 - lr * weight_decay)
    mean.add_((1 - beta1) * (grad - mean))
    square.copy_(beta2 * square + (1 - beta2) * grad * grad)


@composite
def _adam(
    param: Tensor,
    grad: Tensor,
    step: Tensor,
    mean: Tensor,
    square: Tensor,
    peak: Tensor | None,
    lr: Tensor,
    beta1: Tensor,
    beta2: Tensor,
    eps: Tensor,
    weight_decay: Tensor | None,
    *,
    decoupled: bool,
    maximize: bool,
) -> None:
    track_moments(param, grad, mean, square, lr, beta1, beta2, weight_decay, decoupled, maximize)
    if peak is not None:
        square = peak.copy_(rl.maximum(peak, square))
    count = step.add_(1).double()
    spread = square.sqrt() * (1 - beta2**count).rsqrt() + eps
    param.sub_(lr / (1 - beta1**count) * (mean / spread))


class Adam(FirstOrderOptimizer):
    """Step against the running mean of the gradient, divided by its running root mean square.

    `amsgrad` divides by the largest such value so far.
    """

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            betas=betas,
            eps=eps,
            weight_decay=weight_decay,
            amsgrad=amsgrad,
            maximize=maximize,
            foreach=foreach,
            capturable=capturable,
            differentiable=differentiable,
            fused=fused,
            decoupled_weight_decay=decoupled_weight_decay,
        )

    def _update(self, pairs: Pairs, group: Group) -> None:
        rows = []
        for param, grad in pairs:
            state = self.state[param] or self._start(param, "exp_avg", "exp_avg_sq")
            peak = self._optional(state, "max_exp_avg_sq", param) if group["amsgrad"] else None
            rows.append((param, grad, state["step"], state["exp_avg"], state["exp_avg_sq"], peak))
        beta1, beta2 = group["betas"]
        for_each(
            _adam,
            rows,
            group["lr"],
            beta1,
            beta2,
            group["eps"],
            group["weight_decay"] or None,
            decoupled=group["decoupled_weight_decay"],
            maximize=group["maximize"],
        )


class AdamW(Adam):
    """`Adam` whose weight decay shrinks the parameters directly and stays out of the averages."""

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(
            params,
            lr,
            betas,
            eps,
            weight_decay,
            amsgrad,
            foreach=foreach,
            maximize=maximize,
            capturable=capturable,
            differentiable=differentiable,
            fused=fused,
            decoupled_weight_decay=True,
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for group in self.param_groups:  # even when the state came from plain Adam
            group["decoupled_weight_decay"] = True
