"""The base class of distributions: shapes, validation, and what follows from other members."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Self

from rushlight._engine import api as rl
from rushlight._engine.api import Size, Tensor
from rushlight.distributions.constraints import Constraint

Shape = Sequence[int]


class Distribution:
    """A `batch_shape` of distributions, each over values of `event_shape`.

    Samples have the shape `sample_shape + batch_shape + event_shape`. Parameters and scored values
    are checked against `arg_constraints` and `support`, unless `validate_args` is false.
    """

    has_rsample = False
    has_enumerate_support = False
    arg_constraints: Mapping[str, Constraint] = MappingProxyType({})
    _validate_args = True

    def __init__(
        self, batch_shape: Shape = (), event_shape: Shape = (), validate_args: bool | None = None
    ) -> None:
        self._batch_shape, self._event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        if self._validate_args:
            for name, value in self._parameters().items():
                self._require(f"parameter {name}", value, self.arg_constraints[name])

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Choose whether distributions validate, where they were not told."""
        if value not in (True, False):
            raise ValueError(f"set_default_validate_args: needs True or False, got {value!r}.")
        Distribution._validate_args = value

    def _parameters(self) -> dict[str, Tensor]:
        """Those that were given, or have been computed since."""
        return {name: vars(self)[name] for name in self.arg_constraints if name in vars(self)}

    def _require(self, what: str, value: Tensor, allowed: Constraint) -> None:
        if not allowed.check(value).all():
            raise ValueError(
                f"{type(self).__name__}: {what} may hold only {allowed}, but found invalid "
                f"values:\n{value}"
            )

    def _validate_sample(self, value: Tensor) -> None:
        if not self._validate_args:
            return
        name, shape = type(self).__name__, self._extended_shape()
        if not isinstance(value, Tensor):
            raise ValueError(f"{name}: the value must be a Tensor, not {type(value).__name__}.")
        pairs = zip(reversed(value.shape), reversed(shape), strict=False)
        if value.shape[value.ndim - len(self.event_shape) :] != self.event_shape or any(
            1 not in pair and pair[0] != pair[1] for pair in pairs
        ):
            raise ValueError(
                f"{name}: a value of shape {tuple(value.shape)} does not fit batch_shape "
                f"{tuple(self.batch_shape)} and event_shape {tuple(self.event_shape)}."
            )
        if self.support is not None:
            self._require("the value, to be in the support,", value, self.support)

    def _extended_shape(self, sample_shape: Shape = ()) -> Size:
        return Size((*sample_shape, *self._batch_shape, *self._event_shape))

    def _lacks(self, member: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} has no {member}.")

    @property
    def batch_shape(self) -> Size:
        """The shape over which the parameters vary."""
        return self._batch_shape

    @property
    def event_shape(self) -> Size:
        """The shape of one value."""
        return self._event_shape

    @property
    def support(self) -> Any:
        """The `Constraint` that values meet, or None if it is unknown."""
        return None

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        raise self._lacks("mean")

    @property
    def mode(self) -> Tensor:
        """The likeliest value, or NaN if no single one is."""
        raise self._lacks("mode")

    @property
    def variance(self) -> Tensor:
        """The expected squared distance from the mean."""
        raise self._lacks("variance")

    @property
    def stddev(self) -> Tensor:
        """The square root of the variance."""
        return self.variance.sqrt()

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        """Draw values that have no gradient."""
        with rl.no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        """Draw values through which gradients reach the parameters."""
        raise self._lacks("rsample")

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density or the probability of `value`."""
        raise self._lacks("log_prob")

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a value no greater than `value`."""
        raise self._lacks("cdf")

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf`."""
        raise self._lacks("icdf")

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """Every possible value along a new first dimension, over the whole batch if `expand`."""
        raise self._lacks("enumerate_support")

    def entropy(self) -> Tensor:
        """The expectation of `-log_prob`, in nats."""
        raise self._lacks("entropy")

    def perplexity(self) -> Tensor:
        """The exponential of the entropy."""
        return self.entropy().exp()

    def expand(self, batch_shape: Shape) -> Self:
        """The same distribution, broadcast to a larger batch."""
        raise self._lacks("expand")

    def __repr__(self) -> str:
        shown = [f"{k}: {v if v.numel() == 1 else v.shape}" for k, v in self._parameters().items()]
        return f"{type(self).__name__}({', '.join(shown)})"


class Parametric(Distribution):
    """A distribution that the tensors named in `arg_constraints` define."""

    def expand(self, batch_shape: Shape) -> Self:
        twin = copy.copy(self)
        twin._batch_shape = Size(batch_shape)
        for name, value in self._parameters().items():
            vars(twin)[name] = value.expand((*batch_shape, *value.shape[len(self.batch_shape) :]))
        return twin

    def _noise(self, draw: Callable[..., Tensor], sample_shape: Shape, like: Tensor) -> Tensor:
        """A `draw` such as `rand` for each element of a sample, in the type and place of `like`."""
        return draw(self._extended_shape(sample_shape), dtype=like.dtype, device=like.device)

    def _counting(self, values: Tensor, expand: bool) -> Tensor:
        """Lay `values` along a dimension in front of the batch."""
        values = values.view(-1, *[1] * len(self.batch_shape))
        return values.expand(-1, *self.batch_shape) if expand else values
