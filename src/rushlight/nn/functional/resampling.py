"""Resizing of sequences, images and volumes, one axis at a time."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor, composite
from rushlight._engine.core import dtypes, shapes
from rushlight._engine.core.errors import ShapeError
from rushlight._engine.core.layout import Layout
from rushlight._engine.tensor.autocast import on_gpu, raised
from rushlight._engine.tensor.ops.lookup import listed_target, take
from rushlight.nn.functional import pooling
from rushlight.nn.functional._shared import along_axes, picked, remembered, widened

__all__ = ["interpolate", "upsample"]

Sizes = int | Sequence[int] | None
Factors = float | Sequence[float] | None

_ANY_RANK = ("nearest", "nearest-exact", "area")
_AXES_OF_MODE = {"linear": 1, "bilinear": 2, "bicubic": 2, "lanczos": 2, "trilinear": 3}
_MOST_UNROLLED = 8


class _Axis(NamedTuple):
    inputs: int
    outputs: int
    step: float
    """How far apart neighbouring outputs lie, counted in inputs."""

    @property
    def copies(self) -> int:
        """The outputs for each input if that is a power of two, which is exact, or else 0."""
        copies, rest = divmod(self.outputs, self.inputs)
        return copies if not rest and copies.bit_count() == 1 and self.step == 1 / copies else 0


def _tent(distance: Tensor) -> Tensor:
    return (1 - distance).clamp_min(0)


def cubic_kernel(distance: Tensor, a: float) -> Tensor:
    """Keys's cubic convolution kernel, whose slope at distance 1 is `a`."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = a * (distance - 1) * (distance - 2) ** 2
    return rl.where(distance < 1, near, far.where(distance < 2, 0))


def _lanczos(distance: Tensor) -> Tensor:
    angle = math.pi * distance
    lobes = 3 * angle.sin() * (angle / 3).sin() / (angle * angle)
    return rl.where(distance < 1e-6, 1, lobes.where(distance < 3, 0))


_SMOOTHING: dict[str, tuple[int, Callable[[Tensor], Tensor]]] = {
    "bilinear": (1, _tent),
    "bicubic": (2, lambda distance: cubic_kernel(distance, -0.5)),
    "lanczos": (3, _lanczos),
}
"""The radius and the shape of each antialiasing filter."""


def _taps(axis: _Axis, cubic: bool, align_corners: bool, x: Tensor) -> tuple[Tensor, Tensor]:
    """The inputs around each output, and their weights: both `(taps, outputs)`."""
    at, last = rl.arange(axis.outputs, device=x.device).to(x.dtype), axis.inputs - 1
    place = at * axis.step if align_corners else (at + 0.5) * axis.step - 0.5
    place = place if cubic else place.clamp_min(0)
    left = place.floor().clamp_max(last)
    offsets = rl.arange(*(-1, 3) if cubic else (0, 2), device=x.device).unsqueeze(1)
    distance = ((place - left).clamp(0, 1) - offsets).abs()
    weights = cubic_kernel(distance, -0.75) if cubic else _tent(distance)
    return (left.long() + offsets).clamp(0, last), weights


def _smoothing_taps(axis: _Axis, mode: str, x: Tensor) -> tuple[Tensor, Tensor]:
    """As `_taps`, for a filter that widens as the image shrinks, and is cut off at the edges."""
    (radius, shape), stretch = _SMOOTHING[mode], max(axis.step, 1)
    at = rl.arange(axis.outputs, device=x.device).to(x.dtype)
    centre, reach = (at + 0.5) * axis.step, radius * stretch
    first = (centre - reach + 0.5).long().clamp_min(0)
    end = (centre + reach + 0.5).long().clamp_max(axis.inputs)
    taps = min(2 * math.ceil(reach) + 1, axis.inputs)
    sources = first + rl.arange(taps, device=x.device).unsqueeze(1)
    weights = shape((sources - centre + 0.5).abs() / stretch).where(sources < end, 0)
    total = weights.sum(0)
    return sources.minimum(end - 1), weights / total.where(total != 0, 1)


def _along(weights: Tensor, x: Tensor, dim: int) -> Tensor:
    return weights[..., *[None] * (x.ndim - dim - 1)]


def _entries(x: Tensor, dim: int, listed: Tensor) -> Tensor:
    """`index_select` with clamped indices, which fuses with the arithmetic on its result."""
    return take(*listed_target("interpolate", x, dim, listed), what="")


@composite
def _weighted_sums(x: Tensor, sources: Tensor, weights: Tensor, *, dim: int) -> Tensor:
    weights = _along(weights, x, dim)
    if len(sources) > _MOST_UNROLLED:
        around = x.index_select(dim, sources.flatten()).unflatten(dim, sources.shape)
        return (around * weights).sum(dim)
    taps = zip(sources, weights, strict=True)
    return functools.reduce(operator.add, [_entries(x, dim, at) * share for at, share in taps])


@_weighted_sums.define_vjp
def _weighted_sums_vjp(
    grad: Tensor, x: Tensor, sources: Tensor, weights: Tensor, dim: int
) -> Tensor:
    total = grad._new_like(x._layout, 0)
    shares = grad.unsqueeze(dim) * _along(weights, x, dim)
    return total.index_add_(dim, sources.flatten(), shares.flatten(dim, dim + 1))


@composite
def _blend(
    x: Tensor, *, axes: tuple[_Axis, ...], mode: str, align_corners: bool, antialias: bool
) -> Tensor:
    def resized(y: Tensor, dim: int, at: int) -> Tensor:
        axis, cubic = axes[at], mode == "bicubic"
        if axis.inputs == axis.outputs and (antialias or not cubic or axis.step == 1):
            return y
        sources, weights = (
            _smoothing_taps(axis, mode, y) if antialias else _taps(axis, cubic, align_corners, y)
        )
        return _weighted_sums(y, sources, weights, dim=dim)

    return along_axes(widened("interpolate", x), len(axes), resized).to(x.dtype)


def _nearest_sources(axis: _Axis, exact: bool, x: Tensor) -> Tensor:
    of = dtypes.arithmetic(x.dtype) if x.is_floating_point() else rl.float32
    at = rl.arange(axis.outputs, device=x.device).to(of)
    places = (at + (0.5 if exact else 0)) * axis.step
    return places.float().long().clamp_max(axis.inputs - 1)  # PyTorch settles ties in float32


@composite
def _enlarged(x: Tensor, *, axes: tuple[_Axis, ...], exact: bool) -> Tensor:
    return picked(x, [_nearest_sources(axis, exact, x) for axis in axes])


@_enlarged.define_vjp
def _enlarged_vjp(grad: Tensor, axes: tuple[_Axis, ...], exact: bool) -> Tensor:
    """The copies of an input are a few neighbours, so they are summed without a scatter."""

    def summed(y: Tensor, dim: int, at: int) -> Tensor:
        sources = _nearest_sources(axes[at], exact, y)
        counts = sources.new_zeros(axes[at].inputs).index_add_(0, sources, rl.ones_like(sources))
        first = counts.cumsum(0) - counts
        # Below 2**22 outputs, rounding moves each end of a run by at most a quarter of one.
        most = math.floor(1 / axes[at].step + 0.51) + 1
        copies = [
            _entries(y, dim, first + n).where(_along(counts > n, y, dim), 0) for n in range(most)
        ]
        return functools.reduce(operator.add, copies)

    return along_axes(widened("interpolate", grad), len(axes), summed)


@composite
def _nearest(x: Tensor, *, axes: tuple[_Axis, ...], exact: bool) -> Tensor:
    def repeated(y: Tensor, dim: int, at: int) -> Tensor:
        spread = shapes.replaced(y.shape, dim, axes[at].inputs, axes[at].copies)
        return y.unsqueeze(dim + 1).expand(spread).flatten(dim, dim + 1)

    if all(axis.copies for axis in axes):  # no gather, and no scatter back
        return along_axes(x, len(axes), repeated)
    if all(1 / _MOST_UNROLLED < axis.step <= 1 and axis.outputs < 2**22 for axis in axes):
        return _enlarged(x, axes=axes, exact=exact)
    return picked(x, [_nearest_sources(axis, exact, x) for axis in axes])


def _check_mode(mode: str, x: Layout, align_corners: bool | None, antialias: bool) -> None:
    if mode in _ANY_RANK and align_corners is not None:
        raise ValueError(f"interpolate: align_corners has no meaning for mode {mode!r}.")
    if antialias and (mode not in _SMOOTHING or x.ndim != 4):
        raise ValueError(f"interpolate: antialias needs (N, C, H, W) and one of {[*_SMOOTHING]}.")
    if x.ndim - 2 not in ((1, 2, 3) if mode in _ANY_RANK else (_AXES_OF_MODE.get(mode),)):
        raise NotImplementedError(
            f"interpolate: mode {mode!r} does not fit input {tuple(x.shape)}. After (N, C), "
            f"{_ANY_RANK} take 1 to 3 dimensions, and the other modes {_AXES_OF_MODE}."
        )
    if mode == "lanczos" and (align_corners or not antialias):
        raise ValueError("interpolate: mode 'lanczos' needs antialias=True, and no align_corners.")


def _for_each_axis(name: str, value: Any, x: Layout) -> list[Any]:
    values = list(value) if isinstance(value, (list, tuple)) else [value] * (x.ndim - 2)
    if len(values) != x.ndim - 2:
        raise ValueError(
            f"interpolate: {name}={value} needs one entry for each dimension of "
            f"{tuple(x.shape)} after the first two."
        )
    return values


def _output_sizes(x: Layout, size: Sizes, scale_factor: Factors, recompute: bool) -> shapes.Ints:
    if (size is None) == (scale_factor is None) or (recompute and size is not None):
        raise ValueError(
            "interpolate: needs either size or scale_factor, and recompute_scale_factor only goes "
            "with the latter."
        )
    if size is None:
        factors = _for_each_axis("scale_factor", scale_factor, x)
        size = [int(n * float(factor)) for n, factor in zip(x.shape[2:], factors, strict=True)]
    sizes = shapes.integers(_for_each_axis("size", size, x))
    if min((*sizes, *x.shape[1:]), default=1) < 1:
        raise ShapeError(f"interpolate: cannot resize {tuple(x.shape)} to {sizes}: one is empty.")
    return sizes


@remembered
def _axes(
    x: Layout,
    size: Sizes,
    scale_factor: Factors,
    mode: str,
    align_corners: bool | None,
    recompute: bool | None,
    antialias: bool,
) -> tuple[_Axis, ...]:
    sizes = _output_sizes(x, size, scale_factor, bool(recompute))
    _check_mode(mode, x, align_corners, antialias)
    factors = _for_each_axis("scale_factor", None if recompute else scale_factor, x)

    def measured(inputs: int, outputs: int, factor: float | None) -> _Axis:
        if align_corners:
            return _Axis(inputs, outputs, (inputs - 1) / (outputs - 1) if outputs > 1 else 0.0)
        return _Axis(inputs, outputs, 1 / float(factor) if factor else inputs / outputs)

    return tuple(map(measured, x.shape[2:], sizes, factors))


@on_gpu(raised)
def interpolate(
    input: Tensor,
    size: Sizes = None,
    scale_factor: Factors = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resize the dimensions after `(N, C)` to `size`, or by `scale_factor`.

    `mode` is "nearest", "nearest-exact", "area", "linear", "bilinear", "trilinear", "bicubic" or
    "lanczos". `align_corners` matches the centres of the corner pixels, in place of their outer
    edges. `recompute_scale_factor` uses the ratio of the rounded sizes, in place of the given
    one. `antialias` widens the filter when an image shrinks.
    """
    axes = _axes(
        input._layout, size, scale_factor, mode, align_corners, recompute_scale_factor, antialias
    )
    if mode == "area":
        sizes = tuple([axis.outputs for axis in axes])
        return getattr(pooling, f"adaptive_avg_pool{len(axes)}d")(input, sizes)
    if mode in _ANY_RANK:
        return _nearest(input, axes=axes, exact=mode == "nearest-exact")
    corners = bool(align_corners)
    return _blend(input, axes=axes, mode=mode, align_corners=corners, antialias=antialias)


def upsample(
    input: Tensor,
    size: Sizes = None,
    scale_factor: Factors = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    """The older name of `interpolate`."""
    return interpolate(input, size, scale_factor, mode, align_corners)
