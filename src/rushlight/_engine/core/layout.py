"""Layouts: all that an operation needs to know of a tensor, other than where it starts."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence

import numpy as np

from . import dtypes, shapes
from .cache import cached_property
from .device import CPU
from .device import device as Device
from .dtypes import dtype
from .errors import ShapeError
from .shapes import Ints, Size


class Layout:
    """A type, a shape, two sets of strides and a device. Made by `layout`, compared by identity.

    `strides` are the ones users see. `physical` are the ones kernels use. They differ when the
    layout is `permuted`: the output of a convolution, for one, is stored with channels last.
    A `weak` layout stands for a Python number, which yields to any tensor in a promotion.
    """

    def __init__(
        self, of: dtype, shape: Ints, strides: Ints, physical: Ints, weak: bool, device: Device
    ) -> None:
        self.dtype, self.shape, self.strides, self.physical = of, Size(shape), strides, physical
        self.weak, self.device = weak, device
        self.ndim = len(shape)
        self.numel = math.prod(shape)
        self.permuted = physical != strides
        self.nbytes = shapes.span(shape, physical) * of.itemsize
        if min(shape, default=0) < 0 or self.numel * of.itemsize >= 2**63:
            raise ShapeError(f"No tensor can have shape {shape}: an extent is negative or huge.")

    @cached_property
    def is_contiguous(self) -> bool:
        return shapes.follows_order(self.shape, self.strides, range(self.ndim))

    @cached_property
    def order(self) -> Ints:
        """The dimensions as users see them in memory, outermost first."""
        return shapes.memory_order(self.shape, self.strides)

    @cached_property
    def physical_order(self) -> Ints:
        return shapes.memory_order(self.shape, self.physical)

    def on(self, device: Device) -> Layout:
        """The same layout on a device. A number is on none."""
        if device is self.device or self.weak:
            return self
        return layout(self.dtype, self.shape, self.strides, self.physical, device=device)

    def __repr__(self) -> str:
        return f"{self.dtype.name}{list(self.shape)}"


def layout(
    of: dtype,
    shape: Sequence[int],
    strides: Ints | None = None,
    physical: Ints | None = None,
    weak: bool = False,
    device: Device = CPU,
) -> Layout:
    """The layout with these properties; contiguous unless `strides` are given."""
    shape = tuple(shape)
    strides = _dense_strides(shape) if strides is None else strides
    if physical is None or 0 in shape:
        physical = strides
    elif 1 in shape:  # the stride of a single element means nothing, so it must not differ
        physical = tuple(
            s if n == 1 else p for n, s, p in zip(shape, strides, physical, strict=True)
        )
    return _interned(of, shape, strides, physical, weak, device)


# An evicted layout gets a twin, which costs a plan-cache miss and nothing else.
_interned = functools.lru_cache(maxsize=1 << 15)(Layout)
_dense_strides = functools.lru_cache(maxsize=1024)(shapes.dense_strides)


def dense(
    of: dtype, shape: Sequence[int], order: Ints | None = None, physical_order: Ints | None = None
) -> Layout:
    """The layout of a fresh tensor whose dimensions lie in the given orders."""
    shape = tuple(shape)
    physical = None if physical_order is None else _dense_strides(shape, physical_order)
    return layout(of, shape, _dense_strides(shape, order), physical)


def following(of: dtype, shape: Ints, operands: Sequence[Layout]) -> Layout:
    """The layout of an elementwise result, arranged as its operands are."""
    if not shape:
        return layout(of, (), weak=all(each.weak for each in operands))
    if all(each.is_contiguous and not each.permuted for each in operands):
        return layout(of, shape)
    seen = [shapes.broadcast_strides(each.shape, each.strides, shape) for each in operands]
    # Physically, the largest operand decides: it would cost the most to transpose.
    largest_first = sorted(operands, key=lambda each: -each.nbytes // each.dtype.itemsize)
    stored = [shapes.broadcast_strides(x.shape, x.physical, shape) for x in largest_first]
    permuted = any(each.permuted for each in operands)
    physical_order = shapes.memory_order(shape, *stored) if permuted else None
    return dense(of, shape, shapes.memory_order(shape, *seen), physical_order)


def of_number(kind: type) -> Layout | None:
    """The layout of a Python or NumPy number of this type, or None if it is not one."""
    for types, of in (
        ((bool, np.bool_), dtypes.bool_),
        ((int, np.integer), dtypes.int64),
        ((float, np.floating), dtypes.float64),
    ):
        if issubclass(kind, types):
            return layout(of, (), weak=True)
    return None


def result_type(operands: Iterable[Layout]) -> dtype:
    """PyTorch's promotion: 0-d tensors, and then numbers, count only if of a higher kind."""
    tiers: list[list[dtype]] = [[], [], []]
    for each in operands:
        tiers[2 if each.weak else 0 if each.ndim else 1].append(each.dtype)
    result = None
    for tier in filter(None, tiers):
        found = functools.reduce(dtypes.promote_types, tier)
        if result is None:
            result = found
        elif found.kind > result.kind:
            result = dtypes.default if tier is tiers[2] and found.is_floating_point else found
    assert result is not None
    return result
