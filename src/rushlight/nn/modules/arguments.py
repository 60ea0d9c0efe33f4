"""Argument types and conversions that several layer families share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeAlias

from rushlight._engine import api as rl
from rushlight.nn.parameter import Parameter

Device: TypeAlias = "rl.device | str | int | None"
DType: TypeAlias = "rl.dtype | None"
Ints: TypeAlias = int | Sequence[int]


def per_axis(value: Ints, axes: int) -> tuple[int, ...]:
    """Repeat a single number for each axis; keep a sequence as it is."""
    return tuple(value) if isinstance(value, Iterable) else (value,) * axes


def new_parameter(shape: Sequence[int], device: Device, dtype: DType) -> Parameter:
    """Allocate a parameter for `reset_parameters` to fill."""
    return Parameter(rl.empty(tuple(shape), device=device, dtype=dtype))
