"""What the built-in first-order optimizers share."""

from __future__ import annotations

from typing import Any

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight._engine.tensor.state import using
from rushlight.optim.optimizer import Optimizer, Params, State

_NON_NEGATIVE = (
    "lr",
    "eps",
    "weight_decay",
    "momentum",
    "alpha",
    "rho",
    "lr_decay",
    "initial_accumulator_value",
)


class FirstOrderOptimizer(Optimizer):
    """An optimizer that moves each parameter on its own, in one fused program.

    `foreach`, `fused` and `capturable` choose between implementations in PyTorch. Here there is
    only one, so they are merely stored, which keeps state dicts interchangeable.
    """

    def __init__(self, params: Params, **defaults: Any) -> None:
        name = type(self).__name__
        for key in _NON_NEGATIVE:
            if key in defaults and not defaults[key] >= 0:
                raise ValueError(f"{name}: {key} is {defaults[key]}, but must be at least 0")
        betas = defaults.get("betas")
        if betas is not None and (len(betas) != 2 or not all(0 <= beta < 1 for beta in betas)):
            raise ValueError(f"{name}: betas is {betas}, but must be two numbers in [0, 1)")
        super().__init__(params, defaults)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        if isinstance(param_group, dict) and (self.defaults | param_group)["differentiable"]:
            raise NotImplementedError(
                f"{type(self).__name__}: differentiable=True is not supported. To differentiate "
                "through an update, write it with out-of-place tensor operations."
            )
        super().add_param_group(param_group)

    def _start(self, param: Tensor, *averages: str) -> State:
        """Create a parameter's state: a step count, and zeros for each of `averages`."""
        state = self.state[param]
        state["step"] = _step_count(0, param)
        state.update({name: new_state(param) for name in averages})
        return state

    @staticmethod
    def _optional(state: State, name: str, param: Tensor) -> Any:
        """Return an average that only some settings need, starting it at its first use."""
        if name not in state:
            state[name] = new_state(param)
        return state[name]

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for param, entry in self.state.items():
            if "step" in entry and not isinstance(entry["step"], Tensor):  # an older checkpoint
                entry["step"] = _step_count(entry["step"], param)


def new_state(param: Tensor, value: float = 0) -> Tensor:
    """A tensor like `param`, filled at once: it must have a value even if a compiled step fails."""
    with using(tape=None):
        return rl.full_like(param, value)


def _step_count(steps: float, param: Tensor) -> Tensor:
    with using(tape=None):  # as in `new_state`
        return rl.full((), steps, dtype=rl.float32, device=param.device)


def descent_gradient(
    param: Tensor, grad: Tensor, weight_decay: Tensor | None, maximize: bool
) -> Tensor:
    """The gradient to descend: negated to maximize, and with the L2 penalty's share added."""
    if maximize:
        grad = -grad
    return grad if weight_decay is None else grad + weight_decay * param
