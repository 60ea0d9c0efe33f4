"""Stochastic gradient descent."""

from __future__ import annotations

from rushlight._engine.api import Tensor, composite
from rushlight._engine.tensor.many import for_each
from rushlight._engine.tensor.state import flush
from rushlight.optim.common import FirstOrderOptimizer, descent_gradient, new_state
from rushlight.optim.optimizer import Group, Pairs, Params


@composite
def _descend(param: Tensor, grad: Tensor, lr: Tensor) -> None:
    param.sub_(lr * grad)


@composite
def _sgd(
    param: Tensor,
    grad: Tensor,
    velocity: Tensor | None,
    lr: Tensor,
    momentum: Tensor,
    dampening: Tensor,
    weight_decay: Tensor | None,
    *,
    nesterov: bool,
    maximize: bool,
) -> None:
    grad = descent_gradient(param, grad, weight_decay, maximize)
    if velocity is not None:
        velocity.copy_(momentum * velocity + (1 - dampening) * grad)
        grad = grad + momentum * velocity if nesterov else velocity
    param.sub_(lr * grad)


class SGD(FirstOrderOptimizer):
    """Step against the gradient, or with `momentum` against a decaying sum of gradients."""

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        if nesterov and (momentum <= 0 or dampening != 0):
            raise ValueError(
                "SGD: nesterov=True needs a positive momentum and no dampening, "
                f"but got momentum={momentum} and dampening={dampening}"
            )
        super().__init__(
            params,
            lr=lr,
            momentum=momentum,
            dampening=dampening,
            weight_decay=weight_decay,
            nesterov=nesterov,
            maximize=maximize,
            foreach=foreach,
            differentiable=differentiable,
            fused=fused,
        )

    def _update(self, pairs: Pairs, group: Group) -> None:
        lr, momentum, weight_decay = group["lr"], group["momentum"], group["weight_decay"]
        if not (momentum or weight_decay or group["maximize"]):
            for_each(_descend, pairs, lr)  # small models feel the cost of each operand
            return
        by_dampening: dict[float, list[tuple[Tensor | None, ...]]] = {}
        for param, grad in pairs:
            velocity, dampening = None, group["dampening"]
            if momentum:
                state = self.state[param]
                velocity = state.get("momentum_buffer")
                if velocity is None:
                    if dampening:  # a step that fails must not count as the first
                        flush()
                    velocity = state["momentum_buffer"] = new_state(param)
                    dampening = 0  # the first gradient enters whole
            by_dampening.setdefault(dampening, []).append((param, grad, velocity))
        settings = {"nesterov": group["nesterov"], "maximize": group["maximize"]}
        for dampening, rows in by_dampening.items():
            for_each(_sgd, rows, lr, momentum, dampening, weight_decay or None, **settings)
