"""Tensors of random numbers."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from ...core import dtypes, shapes
from ...core.device import device as Device
from ...core.dtypes import dtype as DType
from ...core.errors import DTypeError
from ...core.shapes import Ints, ceil_div
from ..dispatch import composite
from ..exchange import check_representable, from_values
from ..tensor import Number, Tensor, tensor_methods
from .creation import (
    Options,
    Sizes,
    chosen_device,
    chosen_type,
    empty_like,
    finished,
    positions,
    shape_of,
)
from .generator import Generator, bits, claim

__all__ = ["rand", "rand_like", "randint", "randint_like", "randn", "randn_like", "randperm"]


def _digits(of: DType) -> int:
    return 1 - round(math.log2(dtypes.finfo(of).eps))


def unit_uniform(key: Tensor, start: Tensor, shape: Ints, of: DType) -> Tensor:
    """Evenly spaced values in [0, 1) that `of` holds exactly, in its arithmetic type."""
    if not of.is_floating_point:
        raise DTypeError(f"Random real numbers need a floating-point type, not {of}. See randint.")
    digits = _digits(of)
    words = bits(key, start, math.prod(shape), dtypes.int64 if digits > 31 else dtypes.int32)
    return ((words & (2**digits - 1)).to(dtypes.arithmetic(of)) * 2.0**-digits).view(shape)


@composite
def _uniform(
    key: Tensor,
    start: Tensor,
    low: Tensor,
    high: Tensor,
    *,
    shape: Ints,
    dtype: DType,
    device: Device,
) -> Tensor:
    drawn = (unit_uniform(key, start, shape, dtype) * (high - low) + low).to(dtype)
    return drawn.where(drawn < high, low)  # rounding must not reach the open end


@composite
def _normal(
    key: Tensor,
    start: Tensor,
    mean: Tensor,
    std: Tensor,
    *,
    shape: Ints,
    dtype: DType,
    device: Device,
) -> Tensor:
    count = math.prod(shape)
    first, second = unit_uniform(key, start, (2, ceil_div(count, 2)), dtypes.arithmetic(dtype))
    # Box and Muller: a radius and an angle give two values, a quarter turn apart.
    turns = second - positions(2).unsqueeze(1).to(second.dtype) / 4
    drawn = (-2 * (1 - first).log()).sqrt() * (2 * math.pi * turns).cos()
    return (drawn.view(-1)[:count].view(shape) * std + mean).to(dtype)


@composite
def _integers(
    key: Tensor,
    start: Tensor,
    low: Tensor,
    high: Tensor,
    *,
    shape: Ints,
    dtype: DType,
    device: Device,
) -> Tensor:
    words = bits(key, start, math.prod(shape), dtypes.int64) & (2**63 - 1)
    return (words % (high - low) + low).to(dtype).view(shape)


def draw_uniform(
    shape: Ints,
    of: DType,
    device: Device,
    generator: Generator | None,
    low: Number = 0,
    high: Number = 1,
) -> Tensor:
    return _uniform(
        *claim(generator, math.prod(shape)),
        float(low),
        float(high),
        shape=shape,
        dtype=of,
        device=device,
    )


def draw_normal(
    shape: Ints,
    of: DType,
    device: Device,
    generator: Generator | None,
    mean: Number = 0,
    std: Number = 1,
) -> Tensor:
    return _normal(
        *claim(generator, math.prod(shape) + 1),
        float(mean),
        float(std),
        shape=shape,
        dtype=of,
        device=device,
    )


def numpy_stream(key: Any, start: Any) -> np.random.Generator:
    """For draws that take a varying number of bits, from what `claim` reserved."""
    return np.random.default_rng([int(key) % 2**64, int(start)])


def draw_integers(
    shape: Ints, of: DType, device: Device, generator: Generator | None, low: int, high: int
) -> Tensor:
    least, most = dtypes.extremes(of)
    if not (least <= low < high <= most + 1 and low >= -(2**63) and high < 2**63):
        raise RuntimeError(
            f"Random integers from {low} up to {high} are an empty range, or too wide for {of}."
        )
    if high - low > 2**48:  # a remainder would favour the small ones
        stream = numpy_stream(*claim(generator, 1))
        return from_values(stream.integers(low, high, shape), of, device)
    key, start = claim(generator, math.prod(shape))
    return _integers(key, start, low, high, shape=shape, dtype=of, device=device)


def rand(
    *sizes: Sizes,
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    dtype: DType | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Numbers drawn evenly from [0, 1)."""
    return finished(
        draw_uniform(
            shape_of(sizes, size), chosen_type(dtype, options), chosen_device(options), generator
        ),
        **options,
    )


def randn(
    *sizes: Sizes,
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    dtype: DType | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Numbers drawn from the standard normal distribution."""
    return finished(
        draw_normal(
            shape_of(sizes, size), chosen_type(dtype, options), chosen_device(options), generator
        ),
        **options,
    )


def rand_like(
    input: Tensor,
    *,
    generator: Generator | None = None,
    requires_grad: bool = False,
    **options: Any,
) -> Tensor:
    """A tensor like `input`, drawn evenly from [0, 1)."""
    return empty_like(input, **options).uniform_(generator=generator).requires_grad_(requires_grad)


def randn_like(
    input: Tensor,
    *,
    generator: Generator | None = None,
    requires_grad: bool = False,
    **options: Any,
) -> Tensor:
    """A tensor like `input`, drawn from the standard normal distribution."""
    return empty_like(input, **options).normal_(generator=generator).requires_grad_(requires_grad)


def randint(
    *arguments: Any,
    low: int | None = None,
    high: int | None = None,
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    dtype: DType | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """`randint(low=0, high, size)`: integers drawn evenly from `low` to `high - 1`."""
    for each in (low, high, size):
        if each is not None:
            arguments += (each,)
    if len(arguments) not in (2, 3):
        raise TypeError("randint: needs (high, size) or (low, high, size).")
    first = operator.index(arguments[0]) if len(arguments) == 3 else 0
    end, shape = operator.index(arguments[-2]), shapes.integers(arguments[-1])
    of = chosen_type(dtype, options, dtypes.int64)
    drawn = draw_integers(shape, of, chosen_device(options), generator, first, end)
    return finished(drawn, **options) if options else drawn


def randint_like(
    input: Tensor,
    low: int = 0,
    high: int | None = None,
    *,
    generator: Generator | None = None,
    requires_grad: bool = False,
    **options: Any,
) -> Tensor:
    """`randint_like(input, low=0, high)`: a tensor like `input`, drawn as by `randint`."""
    bounds = (low,) if high is None else (low, high)
    drawn = empty_like(input, **options).random_(*bounds, generator=generator)
    return drawn.requires_grad_(requires_grad)


def randperm(
    n: int,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """The integers from 0 to `n - 1` in random order."""
    of = chosen_type(dtype, options, dtypes.int64)
    if n < 0:
        raise RuntimeError(f"randperm: n must not be negative, but is {n}.")
    check_representable("randperm", n - 1, of)
    order = numpy_stream(*claim(generator, 1)).permutation(operator.index(n))
    return finished(from_values(order, of, chosen_device(options)), **options)


def _bounds(name: str, given: Sequence[Any], named: dict[str, Any]) -> list[Any]:
    """`from` is a keyword of Python's, so no parameter can have that name."""
    bounds = [*given, *[named[each] for each in ("from", "to") if each in named]]
    if len(bounds) > 2 or named.keys() - {"from", "to"}:
        raise TypeError(f"{name}: takes the bounds from and to, but got {given} and {named}.")
    return bounds


@tensor_methods
class RandomMethods:
    def random_(
        self: Any, *bounds: int | None, generator: Generator | None = None, **named: int | None
    ) -> Tensor:
        """`random_(low=0, to)`: fill with integers below `to`, or up to what the type holds."""
        given = _bounds("random_", bounds, named) or [None]
        low, high = (given[0], None) if named.keys() == {"from"} else [0, *given][-2:]
        of: DType = self.dtype
        exact = 2 ** _digits(of) if of.is_floating_point else min(dtypes.extremes(of)[1], 2**63 - 2)
        high = int(exact + 1 if high is None else high)
        return self.copy_(
            draw_integers(self.shape, of, self.device, generator, int(low or 0), high)
        )

    def uniform_(
        self: Any, *bounds: Number, generator: Generator | None = None, **named: Number
    ) -> Tensor:
        """`uniform_(from=0, to=1)`: fill with numbers drawn evenly from that half-open range."""
        given = _bounds("uniform_", bounds or ([] if "from" in named else [0]), named)
        a, b = [*given, 1][:2]
        if not a <= b:
            raise RuntimeError(f"uniform_: the range from {a} to {b} is empty.")
        return self.copy_(draw_uniform(self.shape, self.dtype, self.device, generator, a, b))

    def normal_(
        self: Any, mean: Number = 0, std: Number = 1, *, generator: Generator | None = None
    ) -> Tensor:
        """Fill with numbers drawn from a normal distribution."""
        if not std >= 0:
            raise RuntimeError(f"normal_: std must not be negative, but is {std}.")
        return self.copy_(draw_normal(self.shape, self.dtype, self.device, generator, mean, std))
