"""RMSprop."""

from __future__ import annotations

from rushlight._engine.api import Tensor, composite
from rushlight._engine.tensor.many import for_each
from rushlight.optim.common import FirstOrderOptimizer, descent_gradient
from rushlight.optim.optimizer import Group, Pairs, Params


@composite
def _rmsprop(
    param: Tensor,
    grad: Tensor,
    step: Tensor,
    square: Tensor,
    mean: Tensor | None,
    velocity: Tensor | None,
    lr: Tensor,
    alpha: Tensor,
    eps: Tensor,
    momentum: Tensor,
    weight_decay: Tensor | None,
    *,
    maximize: bool,
) -> None:
    step.add_(1)
    grad = descent_gradient(param, grad, weight_decay, maximize)
    variance = square.copy_(alpha * square + (1 - alpha) * grad * grad)
    if mean is not None:
        mean.add_((1 - alpha) * (grad - mean))
        variance = square - mean * mean
    direction = grad / (variance.sqrt() + eps)
    if velocity is not None:
        direction = velocity.copy_(momentum * velocity + direction)
    param.sub_(lr * direction)


class RMSprop(FirstOrderOptimizer):
    """Divide the gradient by its running root mean square, or if `centered` by its deviation."""

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            momentum=momentum,
            alpha=alpha,
            eps=eps,
            centered=centered,
            weight_decay=weight_decay,
            capturable=capturable,
            foreach=foreach,
            maximize=maximize,
            differentiable=differentiable,
        )

    def _update(self, pairs: Pairs, group: Group) -> None:
        rows = []
        for param, grad in pairs:
            state = self.state[param] or self._start(param, "square_avg")
            velocity = (
                self._optional(state, "momentum_buffer", param) if group["momentum"] else None
            )
            mean = self._optional(state, "grad_avg", param) if group["centered"] else None
            rows.append((param, grad, state["step"], state["square_avg"], mean, velocity))
        for_each(
            _rmsprop,
            rows,
            group["lr"],
            group["alpha"],
            group["eps"],
            group["momentum"],
            group["weight_decay"] or None,
            maximize=group["maximize"],
        )
