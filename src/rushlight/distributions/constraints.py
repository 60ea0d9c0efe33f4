"""The sets in which parameters and samples must lie."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight._engine.tensor.exchange import values_of


class Constraint:
    """A set of values, each of which takes the last `event_dim` dimensions of a tensor."""

    is_discrete = False
    event_dim = 0

    def check(self, value: Tensor) -> Tensor:
        """For each value, whether it lies in the set."""
        raise NotImplementedError


class _Rule(Constraint):
    def __init__(self, text: str, test: Callable[[Tensor], Tensor], **facts: Any) -> None:
        self._text, self._test = text, test
        vars(self).update(facts)

    def check(self, value: Tensor) -> Tensor:
        return self._test(value)

    def __repr__(self) -> str:
        return self._text


def interval(lower_bound: Tensor | float, upper_bound: Tensor | float) -> Constraint:
    """Numbers from one bound to another, both included."""
    return _Rule(
        _between("numbers", lower_bound, upper_bound),
        lambda x: (lower_bound <= x) & (x <= upper_bound),
        lower_bound=lower_bound,
        upper_bound=upper_bound,
    )


def integer_interval(lower_bound: int, upper_bound: int) -> Constraint:
    """Whole numbers from one bound to another, both included."""
    return _Rule(
        _between("whole numbers", lower_bound, upper_bound),
        lambda x: (x % 1 == 0) & (lower_bound <= x) & (x <= upper_bound),
        lower_bound=lower_bound,
        upper_bound=upper_bound,
        is_discrete=True,
    )


def _between(what: str, *bounds: Tensor | float) -> str:
    if any(isinstance(each, Tensor) for each in bounds):  # printing would stop a compiled step
        return f"{what} between the bounds"
    return f"{what} from {bounds[0]} to {bounds[1]}"


def independent(base_constraint: Constraint, reinterpreted_batch_ndims: int) -> Constraint:
    """Blocks of values, over that many more dimensions, which all lie in `base_constraint`."""
    count = reinterpreted_batch_ndims

    def test(x: Tensor) -> Tensor:
        inside = base_constraint.check(x)
        if inside.ndim < count:
            raise ValueError(f"A value needs {count} more dimensions, but has {inside.ndim}.")
        return inside.flatten(-count).all(-1) if count else inside

    return _Rule(
        repr(base_constraint),
        test,
        base_constraint=base_constraint,
        reinterpreted_batch_ndims=count,
        event_dim=base_constraint.event_dim + count,
        is_discrete=base_constraint.is_discrete,
    )


def _sums_to_one(x: Tensor) -> Tensor:
    return (x >= 0).all(-1) & ((x.sum(-1) - 1).abs() < 1e-6)


def _is_lower_cholesky(x: Tensor) -> Tensor:
    return (x.tril() == x).flatten(-2).all(-1) & (x.diagonal(0, -2, -1) > 0).all(-1)


def _can_factor(matrices: np.ndarray) -> Any:
    try:
        return np.isfinite(np.linalg.cholesky(matrices)).all((-2, -1))
    except np.linalg.LinAlgError:
        return np.array([_can_factor(each) for each in matrices] if matrices.ndim > 2 else False)


def _is_positive_definite(x: Tensor) -> Tensor:
    values = values_of(x).astype(np.float64)
    if x.shape[-2] != x.shape[-1]:
        return rl.zeros(x.shape[:-2], dtype=rl.bool, device=x.device)
    symmetric = np.isclose(values, values.swapaxes(-2, -1), atol=1e-6).all((-2, -1))
    return rl.tensor(symmetric & _can_factor(values), device=x.device)


real: Constraint = _Rule("numbers other than NaN", lambda x: x == x)
real_vector = independent(real, 1)
positive: Constraint = _Rule("numbers above 0", lambda x: x > 0, lower_bound=0.0)
nonnegative: Constraint = _Rule("numbers from 0 up", lambda x: x >= 0, lower_bound=0.0)
unit_interval = interval(0.0, 1.0)
boolean: Constraint = _Rule("0 and 1", lambda x: (x == 0) | (x == 1), is_discrete=True)
simplex: Constraint = _Rule("probabilities that sum to 1", _sums_to_one, event_dim=1)
lower_cholesky: Constraint = _Rule(
    "lower triangles with a positive diagonal", _is_lower_cholesky, event_dim=2
)
positive_definite: Constraint = _Rule(
    "symmetric positive-definite matrices", _is_positive_definite, event_dim=2
)
