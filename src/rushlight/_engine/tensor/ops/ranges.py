"""New tensors that hold evenly spaced numbers."""

from __future__ import annotations

import math
import operator
from typing import Any, Unpack

from ...core import dtypes
from ...core.device import device as Device
from ...core.dtypes import dtype as DType
from ...core.errors import ShapeError
from ..dispatch import composite
from ..tensor import Tensor
from .comparison import where
from .creation import Options, chosen_device, chosen_type, finished, natural_type, positions
from .forms import Operand

__all__ = ["arange", "linspace", "logspace"]


@composite
def _arange(start: Tensor, step: Tensor, *, count: int, dtype: DType, device: Device) -> Tensor:
    exact = dtypes.float64 if dtype.is_floating_point else dtypes.int64
    return (positions(count, device).to(exact) * step.to(exact) + start.to(exact)).to(dtype)


def arange(
    start: Operand | None = None,
    end: Operand | None = None,
    step: Operand = 1,
    *,
    dtype: DType | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """The numbers from `start` up to but not including `end`, `step` apart."""
    given: tuple[Any, ...] = (
        (0, start, step) if end is None else (0 if start is None else start, end, step)
    )
    natural = dtypes.promote_types(natural_type(*given), dtypes.int64)
    first, last, by = (each.item() if isinstance(each, Tensor) else each for each in given)
    of = chosen_type(dtype, options, natural)
    if of is dtypes.int64 and natural is not of:
        first, last, by, natural = int(first), int(last), int(by), of
    if not by or not math.isfinite(first - last) or (last - first) * by < 0:
        raise RuntimeError(f"arange: steps of {by} do not lead from {first} to {last}.")
    count = (
        math.ceil((last - first) / by) if natural.is_floating_point else len(range(first, last, by))
    )
    device = chosen_device(options)
    if (first, by, of) == (0, 1, dtypes.int64):  # the compiler can turn these indices into strides
        return finished(positions(count, device), **options)
    return finished(_arange(first, by, count=count, dtype=of, device=device), **options)


@composite
def _linspace(
    start: Tensor, end: Tensor, base: Tensor | None, *, steps: int, dtype: DType, device: Device
) -> Tensor:
    if start.ndim or end.ndim or steps < 0:
        raise ShapeError(f"{steps} steps cannot lead from a {start._layout} to a {end._layout}.")
    rounded = dtypes.float64 if base is not None and dtype.is_floating_point else dtype
    start, end, at = start.to(rounded).double(), end.to(rounded).double(), positions(steps, device)
    step = (end - start) / max(steps - 1, 1)
    # Each half counts from its own end, so that both ends are exact.
    values = where(at < max(steps // 2, 1), start + step * at, end - step * (steps - 1 - at))
    return (values if base is None else base.double() ** values).to(dtype)


_linspace.differentiable = False


def _spaced(
    start: Operand, end: Operand, base: float | None, steps: int, of: DType | None, options: Options
) -> Tensor:
    settings = {"dtype": chosen_type(of, options), "device": chosen_device(options)}
    return finished(_linspace(start, end, base, steps=operator.index(steps), **settings), **options)


def linspace(
    start: Operand,
    end: Operand,
    steps: int,
    *,
    dtype: DType | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """`steps` evenly spaced numbers from `start` to `end`, both included."""
    return _spaced(start, end, None, steps, dtype, options)


def logspace(
    start: Operand,
    end: Operand,
    steps: int,
    base: float = 10.0,
    *,
    dtype: DType | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """`base` to the power of each number of `linspace`."""
    return _spaced(start, end, base, steps, dtype, options)
