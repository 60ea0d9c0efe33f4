"""Padding and cropping at the edges."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor, composite
from rushlight._engine.core import shapes
from rushlight._engine.core.errors import ShapeError
from rushlight._engine.core.layout import dense
from rushlight._engine.core.shapes import Ints
from rushlight._engine.tensor.autocast import raised_on_cpu
from rushlight.nn.functional._shared import image_format, picked

__all__ = ["pad"]

_CACHED_BYTES = 1 << 21
"""A result up to this size is quicker to fill whole than margin by margin."""


def _margins(widths: Ints) -> list[tuple[int, int]]:
    """The (before, after) of each padded dimension, in the order of the dimensions."""
    return list(zip(widths[-2::-2], widths[::-2], strict=True))


def _cropped(x: Tensor, margins: Sequence[tuple[int, int]]) -> Tensor:
    """`x` without the margins that are negative."""
    for dim, pair in enumerate(margins, x.ndim - len(margins)):
        before, after = (max(-each, 0) for each in pair)
        if before + after > x.shape[dim]:
            raise ShapeError(f"pad: {pair} cuts off more than dimension {dim} of {x._layout} has.")
        x = x.narrow(dim, before, x.shape[dim] - before - after)
    return x


@composite
def _constant_pad(x: Tensor, value: Tensor, *, widths: Ints) -> Tensor:
    margins, given = _margins(widths), x._layout
    kept, growth = _cropped(x, margins), [0] * (x.ndim - len(margins)) + [*map(sum, margins)]
    shape = [extent + more for extent, more in zip(x.shape, growth, strict=True)]
    order = image_format(x).order(x.ndim)
    stored = given.physical_order if given.permuted else None
    result = rest = x._new_like(dense(x.dtype, shape, order, stored))
    borders = []
    for dim, (before, after) in enumerate(margins, x.ndim - len(margins)):
        start, rest, end = rest.split((max(before, 0), kept.shape[dim], max(after, 0)), dim)
        borders += [each for each in (start, end) if each.numel()]
    for each in [result] if borders and result.nbytes <= _CACHED_BYTES else borders:
        each.fill_(value)
    rest.copy_(kept)
    return result


_constant_pad.define_vjp(
    lambda grad, widths: _constant_pad(grad, 0, widths=tuple([-each for each in widths]))
)


def _sources(mode: str, x: Tensor, dim: int, before: int, after: int) -> Tensor:
    """The position that each element of a padded dimension is copied from."""
    extent = x.shape[dim]
    # Circular padding wraps round what its negative margins leave.
    first, period = max(-before, 0), extent + min(before, 0) + min(after, 0)
    most = {"reflect": extent - 1, "circular": period}.get(mode, max(before, after))
    if not extent or max(before, after) > most or extent + before + after < (mode != "circular"):
        raise ShapeError(
            f"pad: a dimension of {extent} is too short for {mode} padding of {(before, after)}."
        )
    at = rl.arange(-before, extent + after, device=x.device)
    if mode == "reflect":
        return extent - 1 - (extent - 1 - at.abs()).abs()
    return at.clamp(0, extent - 1) if mode == "replicate" else (at - first) % max(period, 1) + first


@composite
def _edge_pad(x: Tensor, *, widths: Ints, mode: str) -> Tensor:
    margins = _margins(widths)
    if not 1 <= len(margins) <= 3 or x.ndim - len(margins) not in (1, 2):
        raise NotImplementedError(
            f"pad: mode {mode!r} pads all of the 1 to 3 dimensions after (N, C) or (C,), but got "
            f"{len(widths)} widths for {tuple(x.shape)}."
        )
    sources = [_sources(mode, x, dim, *pair) for dim, pair in enumerate(margins, -len(margins))]
    result = picked(x, sources)
    return result.contiguous() if mode == "circular" else result


def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """Add elements before and after the last dimension, then the one before it, and so on.

    `mode` is "constant", which fills in `value`, "reflect", "replicate" or "circular". Negative
    widths crop.

    >>> pad(rl.tensor([[1, 2, 3]]), (2, 1), "reflect").tolist()
    [[3, 2, 1, 2, 3, 2]]
    """
    widths = shapes.integers(tuple(pad))
    if len(widths) % 2 or len(widths) > 2 * input.ndim:
        raise ShapeError(
            f"pad: needs two widths for each padded dimension of {tuple(input.shape)}, "
            f"but got {widths}."
        )
    if mode == "constant":
        return _constant_pad(input, 0 if value is None else value, widths=widths)
    if mode not in ("reflect", "replicate", "circular"):
        raise NotImplementedError(
            f"pad: mode must be 'constant', 'reflect', 'replicate' or 'circular', not {mode!r}."
        )
    if value:
        raise RuntimeError(f"pad: mode {mode!r} copies the input, and has no use for {value=}.")
    if mode == "replicate" or (mode == "reflect" and len(widths) < 6):
        input = raised_on_cpu(input)
    return _edge_pad(input, widths=widths, mode=mode)
