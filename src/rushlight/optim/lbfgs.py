"""Limited-memory BFGS."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight.optim.line_search import Point, strong_wolfe
from rushlight.optim.optimizer import Group, Optimizer, Params, State


class _Objective:
    """The closure as a function of one flat vector of all parameters."""

    def __init__(self, params: list[Tensor], closure: Callable[[], Any]) -> None:
        self.params = params
        self.closure = closure
        self.calls = 0

    def evaluate(self) -> tuple[Any, Tensor]:
        self.calls += 1
        with rl.enable_grad():
            loss = self.closure()
        grads = [rl.zeros_like(p) if p.grad is None else p.grad for p in self.params]
        return loss, rl.cat([grad.reshape(-1) for grad in grads])

    def move(self, direction: Tensor, t: float) -> None:
        pieces = direction.split([param.numel() for param in self.params])
        for param, piece in zip(self.params, pieces, strict=True):
            param.add_(piece.view_as(param), alpha=t)

    def probe(self, direction: Tensor, t: float) -> Point:
        """Evaluate at distance `t`, and put the parameters back exactly as they were."""
        origin = [param.clone() for param in self.params]
        self.move(direction, t)
        loss, grad = self.evaluate()
        point = Point(t, float(loss), float(grad.dot(direction)), grad)
        for param, value in zip(self.params, origin, strict=True):
            param.copy_(value)
        return point


def _largest(vector: Tensor) -> float:
    return float(vector.abs().max())


def _direction(state: State, grad: Tensor, history_size: int) -> Tensor:
    """Remember the last move, and multiply `-grad` by the implied inverse Hessian."""
    if state["n_iter"] == 1:
        state.update(old_dirs=[], old_stps=[], ro=[], H_diag=1)
        return -grad
    change, move = grad - state["prev_flat_grad"], state["d"] * state["t"]
    curvature = change.dot(move)
    if float(curvature) > 1e-10:  # otherwise the estimate would stop being positive definite
        for key, value in (("old_dirs", change), ("old_stps", move), ("ro", 1 / curvature)):
            state[key] = [*state[key], value][-history_size:]
        state["H_diag"] = curvature / change.dot(change)
    history = list(zip(state["old_dirs"], state["old_stps"], state["ro"], strict=True))
    direction, shares = -grad, []
    for change, move, weight in reversed(history):
        shares.append(move.dot(direction) * weight)
        direction = direction - shares[-1] * change
    direction = direction * state["H_diag"]
    for change, move, weight in history:
        direction = direction + (shares.pop() - change.dot(direction) * weight) * move
    return direction


class LBFGS(Optimizer):
    """A quasi-Newton method for smooth objectives without noise, over one parameter group.

    Each `step` makes up to `max_iter` moves and needs a closure that computes the loss and its
    gradients. `line_search_fn` is None, for moves of length `lr`, or "strong_wolfe".
    """

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        if not lr >= 0:
            raise ValueError(f"LBFGS: lr is {lr}, but must be at least 0")
        defaults = {
            "lr": lr,
            "max_iter": max_iter,
            "max_eval": max_iter * 5 // 4 if max_eval is None else max_eval,
            "tolerance_grad": tolerance_grad,
            "tolerance_change": tolerance_change,
            "history_size": history_size,
            "line_search_fn": line_search_fn,
        }
        super().__init__(params, defaults)

    def add_param_group(self, param_group: Group) -> None:
        if self.param_groups:
            raise ValueError("LBFGS: got a second parameter group, but works on only one")
        super().add_param_group(param_group)

    def _step_with(self, grads: dict[Tensor, Tensor]) -> None:
        raise NotImplementedError(
            "LBFGS evaluates the loss itself; call step(closure), not update."
        )

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Minimise for a while, and return the loss from before the first move."""
        if closure is None:
            raise TypeError("LBFGS.step needs a closure that computes the loss and its gradients")
        (group,) = self.param_groups
        if group["line_search_fn"] not in (None, "strong_wolfe"):
            raise RuntimeError(
                f"LBFGS: line_search_fn is {group['line_search_fn']!r}, not None or 'strong_wolfe'"
            )
        state = self.state[group["params"][0]]
        state.setdefault("func_evals", 0)
        state.setdefault("n_iter", 0)
        objective = _Objective(group["params"], closure)
        with rl.no_grad():
            loss, grad = objective.evaluate()
            if not _largest(grad) <= group["tolerance_grad"]:
                _minimise(objective, float(loss), grad, state, group)
        state["func_evals"] += objective.calls
        return loss


def _minimise(objective: _Objective, loss: float, grad: Tensor, state: State, group: Group) -> None:
    tolerance = group["tolerance_change"]
    for moves_left in reversed(range(group["max_iter"])):
        state["n_iter"] += 1
        direction = _direction(state, grad, group["history_size"])
        t = float(group["lr"])
        if state["n_iter"] == 1:  # nothing is known about the scale yet
            t /= max(1.0, float(grad.abs().sum()))
        state.update(d=direction, t=t, prev_flat_grad=grad, prev_loss=loss)
        start = Point(0.0, loss, float(grad.dot(direction)), grad)
        if start.slope > -tolerance:
            return
        if group["line_search_fn"] is None:
            objective.move(direction, t)
            if not moves_left:  # the next call starts with an evaluation anyway
                return
            value, grad = objective.evaluate()
            loss = float(value)
        else:
            probe = functools.partial(objective.probe, direction)
            retries = group["max_eval"] - objective.calls
            t, loss, _, grad = strong_wolfe(probe, start, t, 1e-9 / _largest(direction), retries)
            state["t"] = t
            objective.move(direction, t)
        if (
            objective.calls >= group["max_eval"]
            or _largest(grad) <= group["tolerance_grad"]
            or _largest(direction) * t <= tolerance
            or abs(loss - start.loss) < tolerance
        ):
            return
