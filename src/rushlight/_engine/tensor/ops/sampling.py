"""Draws from distributions whose parameters are tensors, and from the less common ones."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from ...core import dtypes, shapes
from ...core.device import device as Device
from ...core.dtypes import dtype as DType
from ...core.errors import ShapeError
from ...core.layout import Layout, layout
from ...core.shapes import Ints
from ..dispatch import composite
from ..tensor import Tensor, tensor_methods
from .arguments import public, require_floating
from .checks import checked
from .creation import Options, chosen_device, chosen_type, finished
from .forms import Operand, written
from .generator import Generator, claim
from .library import library
from .queries import result_type
from .random import draw_normal, draw_uniform, numpy_stream, unit_uniform

__all__ = ["bernoulli", "multinomial", "normal", "poisson"]


@composite
def _bernoulli(
    key: Tensor, start: Tensor, p: Tensor, *, shape: Ints, dtype: DType, device: Device
) -> Tensor:
    precision = dtypes.float32 if p._layout.weak else dtypes.arithmetic(p.dtype)
    if not p._layout.weak:
        require_floating("bernoulli", p)
        p = checked(p, (p >= 0) & (p <= 1), "bernoulli: probabilities must lie between 0 and 1.")
        p = p.expand(shape)
    return (unit_uniform(key, start, shape, precision) < p).to(dtype)


_bernoulli.define_vjp(lambda grad: (None, None, grad.new_zeros(grad.shape)))


def _tosses(like: Tensor, p: Operand, generator: Generator | None) -> Tensor:
    if not isinstance(p, Tensor) and not 0 <= p <= 1:
        raise RuntimeError(f"bernoulli: p must lie between 0 and 1, but is {p}.")
    chance = p if isinstance(p, Tensor) else float(p)
    return _bernoulli(
        *claim(generator, like.numel()),
        chance,
        shape=like.shape,
        dtype=like.dtype,
        device=like.device,
    )


@public
def bernoulli(
    input: Tensor,
    p: float | None = None,
    *,
    generator: Generator | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Ones with the probabilities in `input`, or with probability `p`, and zeros otherwise."""
    drawn = _tosses(input, input if p is None else p, generator)
    return written(out, drawn if out is None else drawn.to(out.dtype))


def _exponential(like: Tensor, of: DType, generator: Generator | None) -> Tensor:
    """At rate 1, and never zero."""
    uniform = draw_uniform(like.shape, dtypes.arithmetic(of), like.device, generator)
    return -(-uniform.clamp_min(dtypes.finfo(uniform.dtype).eps / 4)).log1p()


def _picks_layout(weights: Layout, draws: Layout, *, count: int, replacement: bool) -> Layout:
    return layout(dtypes.int64, (*weights.shape[:-1], count))


@library(_picks_layout)
def _multinomial(
    weights: np.ndarray, draws: np.ndarray, *, count: int, replacement: bool
) -> tuple[np.ndarray]:
    weights = weights.astype(np.float64)
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any(-1).all()):
        raise RuntimeError(
            "multinomial: invalid probabilities: each must be finite and not negative, and each "
            "row needs one above zero."
        )
    if not replacement:  # the first to arrive, if each waits an exponential time at its rate
        waits = np.where(weights > 0, -np.log1p(-draws) / weights, np.inf)
        return (np.argsort(waits)[..., :count],)
    totals = weights.cumsum(-1)
    totals /= totals[..., -1:]
    if count == 1:
        return ((totals <= draws).sum(-1, keepdims=True),)
    picks = np.empty(draws.shape, np.int64)
    for row in np.ndindex(totals.shape[:-1]):
        picks[row] = np.searchsorted(totals[row], draws[row], "right")
    return (picks,)


@public
def multinomial(
    input: Tensor,
    num_samples: int,
    replacement: bool = False,
    *,
    generator: Generator | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """For each row of weights, `num_samples` indices drawn in proportion to them."""
    require_floating("multinomial", input)
    count = operator.index(num_samples)
    if input.ndim not in (1, 2) or count < 1 or (count > input.shape[-1] and not replacement):
        raise ShapeError(
            f"multinomial: {count} samples cannot be drawn from {input._layout} weights "
            f"{'with' if replacement else 'without'} replacement."
        )
    replacement = bool(replacement) or count == 1
    shape = (*input.shape[:-1], count) if replacement else input.shape
    draws = draw_uniform(shape, dtypes.float64, input.device, generator)
    return _multinomial.into(out, input.detach(), draws, count=count, replacement=replacement)


@composite
def _shifted_normal(noise: Tensor, mean: Tensor, std: Tensor) -> Tensor:
    if not std._layout.weak:
        std = checked(std, std >= 0, "normal: each std must be zero or more.")
    return (noise * std + mean).to(noise.dtype)


_shifted_normal.define_vjp(lambda grad: (None, *[grad.new_zeros(grad.shape)] * 2))


def normal(
    mean: Operand,
    std: Operand = 1.0,
    size: Sequence[int] | None = None,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Draws from normal distributions. Two numbers need a `size`; tensors broadcast."""
    tensors = [each for each in (mean, std) if isinstance(each, Tensor)]
    if size is None and not tensors:
        raise TypeError("normal: needs a size if both mean and std are numbers.")
    if not isinstance(std, Tensor) and not std >= 0:
        raise RuntimeError(f"normal: std must not be negative, but is {std}.")
    of = chosen_type(dtype, options, result_type(mean, std) if size is None else None)
    shape = shapes.broadcast("normal", shapes.integers(size or ()), *[x.shape for x in tensors])
    noise = draw_normal(shape, of, chosen_device(options, *tensors[:1]), generator)
    return finished(_shifted_normal(noise, mean, std), **options)


@library(lambda rates, key, start: layout(rates.dtype, rates.shape))
def _poisson(rates: np.ndarray, key: np.ndarray, start: np.ndarray) -> tuple[np.ndarray]:
    if not (rates >= 0).all():
        raise RuntimeError("poisson: each rate must be zero or more.")
    return (numpy_stream(key, start).poisson(rates.astype(np.float64)),)


@public
def poisson(input: Tensor, generator: Generator | None = None) -> Tensor:
    """Counts drawn from Poisson distributions with the rates in `input`."""
    require_floating("poisson", input)
    return _poisson(input.detach(), *claim(generator, 1))


def _require_positive(name: str, parameter: str, value: float) -> None:
    if not value > 0:
        raise RuntimeError(f"{name}: {parameter} must be above zero, but is {value}.")


@tensor_methods
class SamplingMethods:
    bernoulli, multinomial = bernoulli, multinomial

    def bernoulli_(self: Any, p: Operand = 0.5, *, generator: Generator | None = None) -> Tensor:
        """Fill with ones with probability `p`, and with zeros otherwise."""
        return self.copy_(_tosses(self, p, generator))

    def exponential_(self: Any, lambd: float = 1, *, generator: Generator | None = None) -> Tensor:
        """Fill with waiting times for events that come at the rate `lambd`."""
        _require_positive("exponential_", "lambd", lambd)
        return self.copy_(_exponential(self, self.dtype, generator) / lambd)

    def geometric_(self: Any, p: float, *, generator: Generator | None = None) -> Tensor:
        """Fill with the number of trials up to the first success, which has probability `p`."""
        _require_positive("geometric_", "each of p and 1 - p", min(p, 1 - p))
        waits = _exponential(self, dtypes.float64, generator)
        return self.copy_((waits / -math.log1p(-p)).ceil())

    def log_normal_(
        self: Any, mean: float = 1, std: float = 2, *, generator: Generator | None = None
    ) -> Tensor:
        """Fill with numbers whose logarithms are normally distributed."""
        _require_positive("log_normal_", "std", std)
        of = dtypes.arithmetic(self.dtype)
        return self.copy_(draw_normal(self.shape, of, self.device, generator, mean, std).exp())

    def cauchy_(
        self: Any, median: float = 0, sigma: float = 1, *, generator: Generator | None = None
    ) -> Tensor:
        """Fill with numbers drawn from a Cauchy distribution."""
        _require_positive("cauchy_", "sigma", sigma)
        require_floating("cauchy_", self)
        angles = draw_uniform(
            self.shape, dtypes.float64, self.device, generator, -math.pi / 2, math.pi / 2
        )
        return self.copy_(angles.tan() * sigma + median)
