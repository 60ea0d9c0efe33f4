"""Limits on the size of gradients."""

from __future__ import annotations

import math
from collections.abc import Iterable

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor


def _gradients(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    params = [parameters] if isinstance(parameters, Tensor) else parameters
    return [param.grad for param in params if param.grad is not None]


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scale the gradients so that their joint norm is at most `max_norm`; return what it was."""
    grads, order = _gradients(parameters), float(norm_type)
    if not grads:
        return rl.tensor(0.0)
    with rl.no_grad():
        device = grads[0].device
        total = rl.stack([grad.norm(order).to(device) for grad in grads]).norm(order)
        if error_if_nonfinite and not math.isfinite(total.item()):
            raise RuntimeError(
                f"clip_grad_norm_: the norm is {total.item()}, which cannot be clipped"
            )
        # Scaling by one costs less than reading the norm, which would interrupt a compiled step.
        factor = (float(max_norm) / (total + 1e-6)).clamp(max=1.0)
        for grad in grads:
            grad.mul_(factor.to(grad.device))
    return total


def clip_grad_value_(
    parameters: Tensor | Iterable[Tensor], clip_value: float, foreach: bool | None = None
) -> None:
    """Clamp every element of the gradients to `[-clip_value, clip_value]`."""
    with rl.no_grad():
        for grad in _gradients(parameters):
            grad.clamp_(-float(clip_value), float(clip_value))
