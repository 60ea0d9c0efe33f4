"""A model's parameters as one flat vector."""

from __future__ import annotations

from collections.abc import Iterable

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """Join the parameters, in order, into a new vector."""
    return rl.cat([param.reshape(-1) for param in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Make each parameter a view of its stretch of `vec`."""
    if not isinstance(vec, Tensor):
        raise TypeError(f"vector_to_parameters: got a {type(vec).__name__}, but needs a tensor")
    start = 0
    for param in parameters:
        param.data = vec.detach()[start : start + param.numel()].view_as(param)
        start += param.numel()
