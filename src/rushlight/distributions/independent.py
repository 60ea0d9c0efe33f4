"""Joins the distributions of a batch into one over larger values."""

from __future__ import annotations

import copy
from typing import Self

from rushlight._engine.api import Size, Tensor
from rushlight.distributions import constraints
from rushlight.distributions.distribution import Distribution, Shape
from rushlight.distributions.utils import sum_last


class Independent(Distribution):
    """Makes the last `reinterpreted_batch_ndims` batch dimensions part of one value.

    `log_prob` and `entropy` are then summed over them.
    """

    def __init__(
        self,
        base_distribution: Distribution,
        reinterpreted_batch_ndims: int,
        validate_args: bool | None = None,
    ) -> None:
        base, count = base_distribution, reinterpreted_batch_ndims
        if not 0 <= count <= len(base.batch_shape):
            raise ValueError(
                f"Independent: {count} dimensions cannot be taken from batch_shape "
                f"{tuple(base.batch_shape)}."
            )
        self.base_dist, self.reinterpreted_batch_ndims = base, count
        self.has_rsample = base.has_rsample
        self.has_enumerate_support = base.has_enumerate_support and not count
        shape, kept = base._extended_shape(), len(base.batch_shape) - count
        super().__init__(shape[:kept], shape[kept:], validate_args)

    def expand(self, batch_shape: Shape) -> Self:
        twin, taken = copy.copy(self), self.event_shape[: self.reinterpreted_batch_ndims]
        twin.base_dist = self.base_dist.expand((*batch_shape, *taken))
        twin._batch_shape = Size(batch_shape)
        return twin

    @property
    def support(self) -> constraints.Constraint | None:
        base = self.base_dist.support
        return base and constraints.independent(base, self.reinterpreted_batch_ndims)

    @property
    def mean(self) -> Tensor:
        return self.base_dist.mean

    @property
    def mode(self) -> Tensor:
        return self.base_dist.mode

    @property
    def variance(self) -> Tensor:
        return self.base_dist.variance

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return sum_last(self.base_dist.log_prob(value), self.reinterpreted_batch_ndims)

    def entropy(self) -> Tensor:
        return sum_last(self.base_dist.entropy(), self.reinterpreted_batch_ndims)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        if self.reinterpreted_batch_ndims:
            raise self._lacks("enumerate_support")
        return self.base_dist.enumerate_support(expand)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_dist}, {self.reinterpreted_batch_ndims})"
