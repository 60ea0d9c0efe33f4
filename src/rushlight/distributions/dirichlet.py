"""The Dirichlet distribution."""

from __future__ import annotations

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._gamma import log_gamma_draws
from rushlight.distributions.distribution import Parametric, Shape


class Dirichlet(Parametric):
    """Probability vectors, with a density proportional to `prod(x**(concentration - 1))`."""

    arg_constraints = {"concentration": constraints.independent(constraints.positive, 1)}
    support = constraints.simplex
    has_rsample = True

    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None:
        if not concentration.ndim:
            raise ValueError("Dirichlet: the concentration needs a last dimension of categories.")
        self.concentration = concentration
        super().__init__(concentration.shape[:-1], concentration.shape[-1:], validate_args)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.concentration.sum(-1, True)

    @property
    def mode(self) -> Tensor:
        excess = (self.concentration - 1).clamp(min=0)
        peaks_at_corners = (self.concentration < 1).all(-1, True)
        first_corner = rl.arange(excess.shape[-1], device=excess.device) == 0
        return rl.where(peaks_at_corners, first_corner, excess / excess.sum(-1, True))

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.mean) / (self.concentration.sum(-1, True) + 1)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        of, shape = self.concentration.dtype, self._extended_shape(sample_shape)
        shares = log_gamma_draws(self.concentration.expand(shape)).softmax(-1)
        return shares.to(of).clamp(min=rl.finfo(of).tiny)  # zero may be a pole

    def _log_normalizer(self) -> Tensor:
        return self.concentration.lgamma().sum(-1) - self.concentration.sum(-1).lgamma()

    def _expected_log_prob(self, other: Dirichlet) -> Tensor:
        logs = self.concentration.digamma() - self.concentration.sum(-1, True).digamma()
        return ((other.concentration - 1) * logs).sum(-1) - other._log_normalizer()

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return rl.xlogy(self.concentration - 1, value).sum(-1) - self._log_normalizer()

    def entropy(self) -> Tensor:
        return -self._expected_log_prob(self)
