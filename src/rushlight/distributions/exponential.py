"""The exponential distribution."""

from __future__ import annotations

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.distribution import Parametric, Shape
from rushlight.distributions.utils import broadcast_all


class Exponential(Parametric):
    """The waiting time for an event that happens `rate` times per unit of time."""

    arg_constraints = {"rate": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True

    def __init__(self, rate: Tensor | float, validate_args: bool | None = None) -> None:
        (self.rate,) = broadcast_all(rate)
        super().__init__(self.rate.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.rate.reciprocal()

    @property
    def mode(self) -> Tensor:
        return rl.zeros_like(self.rate)

    @property
    def variance(self) -> Tensor:
        return self.mean.square()

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.icdf(self._noise(rl.rand, sample_shape, self.rate))

    def _expected_log_prob(self, other: Exponential) -> Tensor:
        return other.rate.log() - other.rate / self.rate

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return self.rate.log() - self.rate * value

    def cdf(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return -(-self.rate * value).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        return -(-value).log1p() / self.rate

    def entropy(self) -> Tensor:
        return 1 - self.rate.log()
