"""The Laplace distribution."""

from __future__ import annotations

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.distribution import Parametric, Shape
from rushlight.distributions.utils import broadcast_all, clamp_probs


class Laplace(Parametric):
    """A density that falls by a factor of e for each `scale` of distance from `loc`."""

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
    def variance(self) -> Tensor:
        return 2 * self.scale.square()

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        shares = self._noise(rl.rand, sample_shape, self.loc)
        return self.icdf(clamp_probs(shares))

    def _expected_log_prob(self, other: Laplace) -> Tensor:
        gap = (self.loc - other.loc).abs()
        distance = gap + self.scale * (-gap / self.scale).exp()
        return -(2 * other.scale).log() - distance / other.scale

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return -(2 * self.scale).log() - (value - self.loc).abs() / self.scale

    def cdf(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        offset = (value - self.loc) / self.scale
        return (1 - offset.sign() * (-offset.abs()).expm1()) / 2

    def icdf(self, value: Tensor) -> Tensor:
        centred = 2 * value - 1
        return self.loc - self.scale * centred.sign() * (-centred.abs()).log1p()

    def entropy(self) -> Tensor:
        return 1 + (2 * self.scale).log()
