"""The gamma distribution."""

from __future__ import annotations

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._gamma import log_gamma_draws
from rushlight.distributions.distribution import Parametric, Shape
from rushlight.distributions.utils import broadcast_all


class Gamma(Parametric):
    """Positive, with a density proportional to `x**(concentration - 1) * exp(-rate * x)`."""

    arg_constraints = {"concentration": constraints.positive, "rate": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True

    def __init__(
        self, concentration: Tensor | float, rate: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.concentration, self.rate = broadcast_all(concentration, rate)
        super().__init__(self.rate.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.rate

    @property
    def mode(self) -> Tensor:
        return ((self.concentration - 1) / self.rate).clamp(min=0)

    @property
    def variance(self) -> Tensor:
        return self.mean / self.rate

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        draws = log_gamma_draws(self.concentration.expand(self._extended_shape(sample_shape))).exp()
        return (draws / self.rate).to(self.rate.dtype).clamp(min=rl.finfo(self.rate.dtype).tiny)

    def _log_normalizer(self) -> Tensor:
        return self.concentration.lgamma() - self.concentration * self.rate.log()

    def _expected_log_prob(self, other: Gamma) -> Tensor:
        power = (other.concentration - 1) * (self.concentration.digamma() - self.rate.log())
        return power - other.rate * self.mean - other._log_normalizer()

    def log_prob(self, value: Tensor) -> Tensor:
        value = rl.as_tensor(value, dtype=self.rate.dtype, device=self.rate.device)
        self._validate_sample(value)
        return rl.xlogy(self.concentration - 1, value) - self.rate * value - self._log_normalizer()

    def entropy(self) -> Tensor:
        return -self._expected_log_prob(self)
