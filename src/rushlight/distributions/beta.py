"""The beta distribution."""

from __future__ import annotations

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._gamma import log_gamma_draws
from rushlight.distributions.distribution import Parametric, Shape
from rushlight.distributions.utils import broadcast_all


class Beta(Parametric):
    """On [0, 1], with a density proportional to `x**(a - 1) * (1 - x)**(b - 1)`.

    `a` is `concentration1` and `b` is `concentration0`.
    """

    arg_constraints = {
        "concentration1": constraints.positive,
        "concentration0": constraints.positive,
    }
    support = constraints.unit_interval
    has_rsample = True

    def __init__(
        self,
        concentration1: Tensor | float,
        concentration0: Tensor | float,
        validate_args: bool | None = None,
    ) -> None:
        self.concentration1, self.concentration0 = broadcast_all(concentration1, concentration0)
        super().__init__(self.concentration1.shape, (), validate_args)

    @property
    def _pair(self) -> tuple[Tensor, Tensor]:
        return self.concentration1, self.concentration0

    @property
    def mean(self) -> Tensor:
        a, b = self._pair
        return a / (a + b)

    @property
    def mode(self) -> Tensor:
        a, b = self._pair
        high, low = (a - 1).clamp(min=0), (b - 1).clamp(min=0)
        has_two_peaks = (a < 1) & (b < 1)
        return rl.where(has_two_peaks, 1, high / (high + low))

    @property
    def variance(self) -> Tensor:
        a, b = self._pair
        return a * b / ((a + b).square() * (a + b + 1))

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        shape, limits = self._extended_shape(sample_shape), rl.finfo(self.concentration1.dtype)
        a, b = (log_gamma_draws(each.expand(shape)) for each in self._pair)
        inside = (a - b).sigmoid().clamp(limits.tiny, 1 - limits.eps / 2)  # the ends may be poles
        return inside.to(self.concentration1.dtype)

    def _log_normalizer(self) -> Tensor:
        a, b = self._pair
        return a.lgamma() + b.lgamma() - (a + b).lgamma()

    def _expected_log_prob(self, other: Beta) -> Tensor:
        """The mean of `other.log_prob` over values from this distribution."""
        (a, b), (c, d) = self._pair, other._pair
        total = (a + b).digamma()
        powers = (c - 1) * (a.digamma() - total) + (d - 1) * (b.digamma() - total)
        return powers - other._log_normalizer()

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        a, b = self._pair
        return rl.xlogy(a - 1, value) + rl.xlogy(b - 1, 1 - value) - self._log_normalizer()

    def entropy(self) -> Tensor:
        return -self._expected_log_prob(self)
