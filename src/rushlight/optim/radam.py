"""Rectified Adam."""

from __future__ import annotations

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor, composite
from rushlight._engine.tensor.many import for_each
from rushlight.optim.adam import track_moments
from rushlight.optim.common import FirstOrderOptimizer
from rushlight.optim.optimizer import Group, Pairs, Params


@composite
def _radam(
    param: Tensor,
    grad: Tensor,
    step: Tensor,
    mean: Tensor,
    square: Tensor,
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
    count = step.add_(1).double()
    unfilled = beta2**count
    # The length of the plain average that `square` is worth, in the limit and so far.
    limit = 2 / (1 - beta2) - 1
    length = limit - 2 * count * unfilled / (1 - unfilled)
    trust = (length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length)
    adaptive = mean * (trust * (1 - unfilled)).sqrt() / (square.sqrt() + eps)
    param.sub_(lr / (1 - beta1**count) * rl.where(length > 5, adaptive, mean))


class RAdam(FirstOrderOptimizer):
    """`Adam` with a built-in warm-up: plain momentum until the mean square can be trusted."""

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            betas=betas,
            eps=eps,
            weight_decay=weight_decay,
            maximize=maximize,
            foreach=foreach,
            capturable=capturable,
            decoupled_weight_decay=decoupled_weight_decay,
            differentiable=differentiable,
        )

    def _update(self, pairs: Pairs, group: Group) -> None:
        rows = []
        for param, grad in pairs:
            state = self.state[param] or self._start(param, "exp_avg", "exp_avg_sq")
            rows.append((param, grad, state["step"], state["exp_avg"], state["exp_avg_sq"]))
        beta1, beta2 = group["betas"]
        for_each(
            _radam,
            rows,
            group["lr"],
            beta1,
            beta2,
            group["eps"],
            group["weight_decay"] or None,
            decoupled=group["decoupled_weight_decay"],
            maximize=group["maximize"],
        )
