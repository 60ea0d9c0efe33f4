"""The categorical distribution."""

from __future__ import annotations

import math

from rushlight._engine import api as rl
from rushlight._engine.api import Size, Tensor
from rushlight.distributions import constraints
from rushlight.distributions.distribution import Parametric, Shape
from rushlight.distributions.utils import lazy_property, logits_to_probs, probs_to_logits


class Categorical(Parametric):
    """An index into the last dimension of `probs` or `logits`, which need not be normalised."""

    arg_constraints = {"probs": constraints.simplex, "logits": constraints.real_vector}
    has_enumerate_support = True

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        given = logits if probs is None else probs
        if given is None or (probs is not None and logits is not None):
            raise ValueError("Categorical: needs either probs or logits, and not both.")
        if not given.ndim:
            raise ValueError("Categorical: the parameter needs a last dimension of categories.")
        if probs is None:
            self.logits = given - given.logsumexp(-1, keepdim=True)
        else:
            self.probs = given / given.sum(-1, keepdim=True)
        self._categories = given.shape[-1]
        super().__init__(given.shape[:-1], (), validate_args)

    @lazy_property
    def probs(self) -> Tensor:
        """The probability of each category."""
        return logits_to_probs(self.logits)

    @lazy_property
    def logits(self) -> Tensor:
        """The log-probability of each category."""
        return probs_to_logits(self.probs)

    @property
    def param_shape(self) -> Size:
        """The shape of `probs`."""
        return Size((*self.batch_shape, self._categories))

    @property
    def support(self) -> constraints.Constraint:
        return constraints.integer_interval(0, self._categories - 1)

    @property
    def mean(self) -> Tensor:
        """NaN, since categories are not quantities."""
        return self.probs.new_full(self.batch_shape, math.nan)

    variance = mean

    @property
    def mode(self) -> Tensor:
        return self.probs.argmax(-1)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        rows = self.probs.detach().reshape(-1, self._categories)
        picks = rl.multinomial(rows, math.prod(sample_shape), replacement=True)
        return picks.t().reshape(self._extended_shape(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        shape = rl.broadcast_shapes(value.shape, self.batch_shape)
        index = value.long().expand(shape).unsqueeze(-1)
        return self.logits.expand(*shape, -1).gather(-1, index).squeeze(-1)

    def entropy(self) -> Tensor:
        finite = self.logits.clamp(min=rl.finfo(self.logits.dtype).min)  # 0 * -inf must be 0
        return -(self.probs * finite).sum(-1)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._counting(rl.arange(self._categories, device=self.probs.device), expand)
