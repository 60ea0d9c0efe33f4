"""Adadelta."""

from __future__ import annotations

from rushlight._engine.api import Tensor, composite
from rushlight._engine.tensor.many import for_each
from rushlight.optim.common import FirstOrderOptimizer, descent_gradient
from rushlight.optim.optimizer import Group, Pairs, Params


@composite
def _adadelta(
    param: Tensor,
    grad: Tensor,
    step: Tensor,
    grad_square: Tensor,
    move_square: Tensor,
    lr: Tensor,
    rho: Tensor,
    eps: Tensor,
    weight_decay: Tensor | None,
    *,
    maximize: bool,
) -> None:
    step.add_(1)
    grad = descent_gradient(param, grad, weight_decay, maximize)
    grad_square.copy_(rho * grad_square + (1 - rho) * grad * grad)
    move = (move_square + eps).sqrt() / (grad_square + eps).sqrt() * grad
    move_square.copy_(rho * move_square + (1 - rho) * move * move)
    param.sub_(lr * move)


class Adadelta(FirstOrderOptimizer):
    """Scale the gradient by the size of recent moves over the size of recent gradients."""

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        if rho > 1:
            raise ValueError(f"Adadelta: rho is {rho}, but must be at most 1")
        super().__init__(
            params,
            lr=lr,
            rho=rho,
            eps=eps,
            weight_decay=weight_decay,
            maximize=maximize,
            capturable=capturable,
            foreach=foreach,
            differentiable=differentiable,
        )

    def _update(self, pairs: Pairs, group: Group) -> None:
        rows = []
        for param, grad in pairs:
            state = self.state[param] or self._start(param, "square_avg", "acc_delta")
            rows.append((param, grad, state["step"], state["square_avg"], state["acc_delta"]))
        for_each(
            _adadelta,
            rows,
            group["lr"],
            group["rho"],
            group["eps"],
            group["weight_decay"] or None,
            maximize=group["maximize"],
        )
