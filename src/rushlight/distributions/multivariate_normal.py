"""The normal distribution of vectors."""

from __future__ import annotations

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor, linalg
from rushlight.distributions import constraints
from rushlight.distributions.distribution import Parametric, Shape
from rushlight.distributions.normal import LOG_SQRT_TAU
from rushlight.distributions.utils import lazy_property


def _inverse(lower: Tensor) -> Tensor:
    return linalg.solve_triangular(
        lower, rl.eye(lower.shape[-1], dtype=lower.dtype, device=lower.device), upper=False
    )


def _times(matrices: Tensor, vectors: Tensor) -> Tensor:
    return (vectors.unsqueeze(-2) @ matrices.mT).squeeze(-2)


class MultivariateNormal(Parametric):
    """Vectors around `loc`, spread by one of three matrices.

    Give the covariance, its inverse the precision, or its Cholesky factor `scale_tril`.
    """

    arg_constraints = {
        "loc": constraints.real_vector,
        "covariance_matrix": constraints.positive_definite,
        "precision_matrix": constraints.positive_definite,
        "scale_tril": constraints.lower_cholesky,
    }
    support = constraints.real_vector
    has_rsample = True

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        choices = {
            "covariance_matrix": covariance_matrix,
            "precision_matrix": precision_matrix,
            "scale_tril": scale_tril,
        }
        given = [(name, each) for name, each in choices.items() if each is not None]
        if len(given) != 1:
            raise ValueError(f"MultivariateNormal: needs exactly one of {', '.join(choices)}.")
        name, matrix = given[0]
        if not loc.ndim or matrix.shape[-2:] != loc.shape[-1:] * 2:
            raise ValueError(
                f"MultivariateNormal: loc must be (*, n) and {name} (*, n, n), but they are "
                f"{tuple(loc.shape)} and {tuple(matrix.shape)}."
            )
        batch_shape = rl.broadcast_shapes(loc.shape[:-1], matrix.shape[:-2])
        self.loc = loc.expand(*batch_shape, -1)
        vars(self)[name] = matrix.expand(*batch_shape, -1, -1)
        super().__init__(batch_shape, loc.shape[-1:], validate_args)
        # The Cholesky factor, not broadcast, so that a shared matrix is worked on once.
        self._factor = matrix
        if covariance_matrix is not None:
            self._factor = linalg.cholesky(matrix)
        elif precision_matrix is not None:  # factored from its far corner, it is upper @ upper.mT
            self._factor = _inverse(linalg.cholesky(matrix.flip(-2, -1)).flip(-2, -1).mT)

    def _over_batch(self, matrix: Tensor) -> Tensor:
        return matrix.expand(*self.batch_shape, -1, -1)

    @lazy_property
    def scale_tril(self) -> Tensor:
        """The lower triangle L for which the covariance is `L @ L.mT`."""
        return self._over_batch(self._factor)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        """The expected outer product of the distance from the mean."""
        return self._over_batch(self._factor @ self._factor.mT)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        """The inverse of the covariance."""
        inverse = _inverse(self._factor)
        return self._over_batch(inverse.mT @ inverse)

    @property
    def mean(self) -> Tensor:
        return self.loc

    mode = mean

    @property
    def variance(self) -> Tensor:
        return self._factor.square().sum(-1).expand(self._extended_shape())

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        noise = self._noise(rl.randn, sample_shape, self.loc)
        return self.loc + _times(self._factor, noise)

    def _log_normalizer(self) -> Tensor:
        return self._factor.diagonal(0, -2, -1).log().sum(-1) + self.event_shape[0] * LOG_SQRT_TAU

    def _log_density(self, value: Tensor) -> Tensor:
        whitened = _times(_inverse(self._factor), value - self.loc)
        return -whitened.square().sum(-1) / 2 - self._log_normalizer()

    def _expected_log_prob(self, other: MultivariateNormal) -> Tensor:
        """The mean of `other.log_prob` over values from this distribution."""
        spread = linalg.solve_triangular(other._factor, self._factor, upper=False)
        return other._log_density(self.loc) - spread.square().sum((-2, -1)) / 2

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return self._log_density(value)

    def entropy(self) -> Tensor:
        return (self._log_normalizer() + self.event_shape[0] / 2).expand(self.batch_shape)
