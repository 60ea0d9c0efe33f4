"""Limits on the size of gradients."""

from __future__ import annotations

import math
from collections.abc import Iterable

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor


def _gradients(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    params = [parameters] if isinstance(parameters, Tensor) else parameters
    return [param.grad for param in params if param.grad is not None]


def get_total_norm(
    tensors: Tensor | Iterable[Tensor],
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """The norm of all the tensors' elements, taken as one vector."""
    parts, order = [tensors] if isinstance(tensors, Tensor) else list(tensors), float(norm_type)
    if not parts:
        return rl.tensor(0.0)
    with rl.no_grad():
        total = rl.stack([part.norm(order).to(parts[0].device) for part in parts]).norm(order)
    if error_if_nonfinite and not math.isfinite(total.item()):
        raise RuntimeError(f"The total norm is {total.item()}, and error_if_nonfinite is set.")
    return total


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scale the gradients so that their joint norm is at most `max_norm`; return what it was."""
    grads = _gradients(parameters)
    total = get_total_norm(grads, norm_type, error_if_nonfinite)
    with rl.no_grad():
        # Scaling by one costs less than reading the norm, which would interrupt a compiled step.
        factor = (float(max_norm) / (total + 1e-6)).clamp(max=1.0)
        for grad in grads:
            grad.mul_(factor.to(grad.device))
    return total


clip_grad_norm = clip_grad_norm_  # from before the underscore marked in-place functions


def clip_grad_value_(
    parameters: Tensor | Iterable[Tensor], clip_value: float, foreach: bool | None = None
) -> None:
    """Clamp every element of the gradients to `[-clip_value, clip_value]`."""
    with rl.no_grad():
        for grad in _gradients(parameters):
            grad.clamp_(-float(clip_value), float(clip_value))
