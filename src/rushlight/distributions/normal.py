"""The normal distribution."""

from __future__ import annotations

import math

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor, composite
from rushlight.distributions import constraints
from rushlight.distributions.distribution import Parametric, Shape
from rushlight.distributions.utils import broadcast_all

LOG_SQRT_TAU = math.log(math.tau) / 2


@composite
def _normal_log_prob(value: Tensor, loc: Tensor, scale: Tensor) -> Tensor:
    return -((value - loc) / scale).square() / 2 - scale.log() - LOG_SQRT_TAU


class Normal(Parametric):
    """The bell curve with mean `loc` and standard deviation `scale`.

    >>> round(Normal(0.0, 1.0).cdf(rl.tensor(1.0)).item(), 4)
    0.8413
    """

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.real
    has_rsample = True

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc

    mode = mean

    @property
    def stddev(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        return self.scale.square()

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        noise = self._noise(rl.randn, sample_shape, self.loc)
        return self.loc + noise * self.scale

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return _normal_log_prob(value, self.loc, self.scale)

    def cdf(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return ((self.loc - value) / (self.scale * math.sqrt(2))).erfc() / 2

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * math.sqrt(2) * (2 * value - 1).erfinv()

    def entropy(self) -> Tensor:
        return self.scale.log() + (0.5 + LOG_SQRT_TAU)
