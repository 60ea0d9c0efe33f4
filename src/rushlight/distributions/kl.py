"""The Kullback-Leibler divergence, for each pair of distributions that has a formula."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight.distributions.bernoulli import Bernoulli
from rushlight.distributions.beta import Beta
from rushlight.distributions.categorical import Categorical
from rushlight.distributions.dirichlet import Dirichlet
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.exponential import Exponential
from rushlight.distributions.gamma import Gamma
from rushlight.distributions.independent import Independent
from rushlight.distributions.laplace import Laplace
from rushlight.distributions.multivariate_normal import MultivariateNormal
from rushlight.distributions.normal import LOG_SQRT_TAU, Normal
from rushlight.distributions.uniform import Uniform
from rushlight.distributions.utils import sum_last
from rushlight.nn.functional import logsigmoid

__all__ = ["kl_divergence", "register_kl"]

Formula = Callable[[Any, Any], Tensor]
_formulas: dict[tuple[type, type], Formula] = {}


def register_kl(type_p: type, type_q: type) -> Callable[[Formula], Formula]:
    """Decorate the function that `kl_divergence` is to use for two types and their subclasses."""

    def register(formula: Formula) -> Formula:
        _formulas[type_p, type_q] = formula
        return formula

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """The mean of `p.log_prob(x) - q.log_prob(x)` over values `x` from `p`.

    >>> kl_divergence(Normal(1.0, 1.0), Normal(0.0, 1.0)).item()
    0.5
    """
    for first in type(p).__mro__:
        for second in type(q).__mro__:
            if formula := _formulas.get((first, second)):
                return formula(p, q)
    raise NotImplementedError(
        f"kl_divergence: there is no formula for {type(p).__name__} and {type(q).__name__}. "
        f"Add one with register_kl."
    )


def _weighted(p: Tensor, q: Tensor, log_ratio: Tensor) -> Tensor:
    """One outcome's share. What `p` rules out counts for nothing, even if `q` rules it out too."""
    return (p * log_ratio).masked_fill(q == 0, math.inf).masked_fill(p == 0, 0)


@register_kl(Bernoulli, Bernoulli)
def _bernoullis(p: Bernoulli, q: Bernoulli) -> Tensor:
    ones = _weighted(p.probs, q.probs, logsigmoid(p.logits) - logsigmoid(q.logits))
    return ones + _weighted(1 - p.probs, 1 - q.probs, logsigmoid(-p.logits) - logsigmoid(-q.logits))


@register_kl(Categorical, Categorical)
def _categoricals(p: Categorical, q: Categorical) -> Tensor:
    return _weighted(p.probs, q.probs, p.logits - q.logits).sum(-1)


@register_kl(Normal, Normal)
def _normals(p: Normal, q: Normal) -> Tensor:
    ratio, distance = p.scale / q.scale, (p.loc - q.loc) / q.scale
    return (ratio.square() + distance.square() - 1) / 2 - ratio.log()


@register_kl(Beta, Beta)
@register_kl(Dirichlet, Dirichlet)
@register_kl(Exponential, Exponential)
@register_kl(Gamma, Gamma)
@register_kl(Laplace, Laplace)
@register_kl(MultivariateNormal, MultivariateNormal)
def _by_expectation(p: Any, q: Any) -> Tensor:
    if p.event_shape != q.event_shape:
        raise ValueError(
            f"kl_divergence: event shapes {tuple(p.event_shape)} and {tuple(q.event_shape)} differ."
        )
    return -p.entropy() - p._expected_log_prob(q)


@register_kl(Independent, Independent)
def _independents(p: Independent, q: Independent) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise NotImplementedError("kl_divergence: both must reinterpret as many dimensions.")
    return sum_last(kl_divergence(p.base_dist, q.base_dist), p.reinterpreted_batch_ndims)


@register_kl(Beta, Normal)
@register_kl(Uniform, Normal)
def _to_normal(p: Distribution, q: Normal) -> Tensor:
    surprise = (p.variance + (p.mean - q.loc).square()) / (2 * q.variance)
    return surprise + q.scale.log() + LOG_SQRT_TAU - p.entropy()


def _unless_outside(p: Distribution, q: Distribution, divergence: Tensor) -> Tensor:
    inner, outer = p.support, q.support
    outside = (inner.lower_bound < outer.lower_bound) | (inner.upper_bound > outer.upper_bound)
    return divergence.masked_fill(outside, math.inf)


@register_kl(Beta, Uniform)
@register_kl(Uniform, Uniform)
def _to_uniform(p: Distribution, q: Uniform) -> Tensor:
    return _unless_outside(p, q, q.entropy() - p.entropy())


@register_kl(Uniform, Beta)
def _uniform_to_beta(p: Uniform, q: Beta) -> Tensor:
    def mean_log(low: Tensor, high: Tensor) -> Tensor:
        return (rl.xlogy(high, high) - rl.xlogy(low, low)) / (high - low) - 1

    powers = (q.concentration1 - 1) * mean_log(p.low, p.high)
    powers = powers + (q.concentration0 - 1) * mean_log(1 - p.high, 1 - p.low)
    return _unless_outside(p, q, q._log_normalizer() - powers - p.entropy())


@register_kl(Normal, Beta)
@register_kl(Normal, Uniform)
def _to_bounded(p: Normal, q: Distribution) -> Tensor:
    return p.loc.new_full(rl.broadcast_shapes(p.batch_shape, q.batch_shape), math.inf)
