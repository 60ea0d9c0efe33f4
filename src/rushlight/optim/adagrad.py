"""Adagrad."""

from __future__ import annotations

from rushlight._engine.api import Tensor, composite
from rushlight._engine.tensor.many import for_each
from rushlight.optim.common import FirstOrderOptimizer, descent_gradient, new_state
from rushlight.optim.optimizer import Group, Pairs, Params, State, is_placeholder


@composite
def _adagrad(
    param: Tensor,
    grad: Tensor,
    step: Tensor,
    total: Tensor,
    lr: Tensor,
    lr_decay: Tensor,
    eps: Tensor,
    weight_decay: Tensor | None,
    *,
    maximize: bool,
) -> None:
    rate = lr / (1 + (step.add_(1).double() - 1) * lr_decay)
    grad = descent_gradient(param, grad, weight_decay, maximize)
    total.add_(grad * grad)
    param.sub_(rate * (grad / (total.sqrt() + eps)))


class Adagrad(FirstOrderOptimizer):
    """Divide the gradient by the root of the sum of all its squares so far."""

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            lr_decay=lr_decay,
            eps=eps,
            weight_decay=weight_decay,
            initial_accumulator_value=initial_accumulator_value,
            foreach=foreach,
            maximize=maximize,
            differentiable=differentiable,
            fused=fused,
        )
        for param in self._all_parameters():  # PyTorch expects this state in any checkpoint
            if not is_placeholder(param):
                self._start_sum(param)

    def _start_sum(self, param: Tensor) -> State:
        state = self._start(param)
        state["sum"] = new_state(param, self.defaults["initial_accumulator_value"])
        return state

    def _update(self, pairs: Pairs, group: Group) -> None:
        rows = []
        for param, grad in pairs:
            state = self.state[param] or self._start_sum(param)
            rows.append((param, grad, state["step"], state["sum"]))
        for_each(
            _adagrad,
            rows,
            group["lr"],
            group["lr_decay"],
            group["eps"],
            group["weight_decay"] or None,
            maximize=group["maximize"],
        )
