"""The steps that multiply: contractions, and the convolutions that Winograd's method can do."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Self

from .expressions import View
from .steps import Loop, Step


class Template(Step):
    """A step with a schedule of its own, whose views are named attributes."""

    READS: tuple[str, ...]
    WRITES: tuple[str, ...] = ("out",)

    @property
    def reads(self) -> list[View]:  # type: ignore[override]
        return [view for name in self.READS if (view := getattr(self, name))]

    @property
    def writes(self) -> list[View]:  # type: ignore[override]
        return [getattr(self, name) for name in self.WRITES]

    def with_views(self, change: Callable[[View], View]) -> Self:
        twin = copy.copy(self)
        for cached in ("buffers_read", "buffers_written"):
            vars(twin).pop(cached, None)
        for name in self.READS + self.WRITES:
            if view := getattr(self, name):
                setattr(twin, name, change(view))
        return twin


class Contraction(Template):
    """`out = a @ b + addend`, for each index of the leading batch dimensions.

    `b` is (*batch, K, N), `out` and `addend` are (*batch, M, N) with unit strides along N. The
    rows and the depth of `a` may each take several dimensions, (*batch, *rows, *depth), so a
    convolution is a contraction with overlapping windows as `a`. If `a` and `b` are int32 and
    `out` is float32, each of their elements is a pair of bfloat16 neighbours along the depth.
    """

    READS = ("a", "b", "addend")

    def __init__(self, a: View, b: View, addend: View | None, out: View, row_dims: int) -> None:
        self.a, self.b, self.addend, self.out, self.row_dims = a, b, addend, out, row_dims
        self.batch_dims = len(out.shape) - 2

    @property
    def flops(self) -> int:  # type: ignore[override]
        return 2 * math.prod(self.out.shape) * self.b.shape[-2]

    def split_dims(self) -> dict[View, int | None] | None:
        a, b, out, rows = self.a, self.b, self.out, self.batch_dims
        outermost = max(range(rows + 1), key=lambda dim: (out.shape[dim] > 1) * out.strides[dim])
        cuts: list[int | None]
        if outermost < rows:
            cuts = [outermost, outermost, outermost, outermost]
        elif b.traffic > out.traffic and a.traffic > out.traffic and not self.addend:
            cuts = [rows + self.row_dims, rows, None, None]
        else:
            cuts = [rows, None, rows, rows]
        pairs = [
            (view, dim) for view, dim in zip((a, b, self.addend, out), cuts, strict=True) if view
        ]
        return dict(pairs) if len(dict(pairs)) == len(set(pairs)) else None


class _Window3x3(Template):
    """Relates images `x` (N, H, W, C), `filters` (9, C, K) and `y` (N, H', W', K), with stride 1.

    Channels have unit strides in both images. `x` is padded with zeros, `before` of them in front.
    """

    def __init__(
        self,
        x: View,
        filters: View,
        y: View,
        before: tuple[int, int],
        bias: View | None = None,
        flipped: bool = False,
    ) -> None:
        self.x, self.filters, self.y, self.before = x, filters, y, before
        self.bias, self.flipped = bias, flipped

    @property
    def flops(self) -> int:  # type: ignore[override]
        return 2 * 9 * math.prod(self.y.shape) * self.x.shape[3]

    def split_dims(self) -> dict[View, int | None] | None:
        return dict.fromkeys(self.views) | {self.x: 0, self.y: 0}

    def directly(self) -> list[Step]:
        """The same work as a contraction."""
        raise NotImplementedError

    def _windows(self) -> tuple[list[Step], View]:
        """Steps that pad `x`, and its windows: (N, H', W', 3, 3, C)."""
        x, (images, height, width, _) = self.x, self.y.shape
        room = View.temporary(x.dtype, (images, height + 2, width + 2, x.shape[3]))
        inside = room
        for dim, before in enumerate(self.before, 1):
            start = min(max(before, 0), room.shape[dim])
            length = max(min(x.shape[dim] + before, room.shape[dim]) - start, 0)
            x, inside = x.narrowed(dim, start - before, length), inside.narrowed(dim, start, length)
        steps: list[Step] = [Loop.copying(room, View.number(0, x.dtype))]
        steps += [] if 0 in x.shape else [Loop.copying(inside, x)]
        image, row, pixel, _ = room.strides
        taps, corner = ((-row, -pixel), 2 * (row + pixel)) if self.flipped else ((row, pixel), 0)
        shape, strides = (images, height, width, 3, 3, x.shape[3]), (image, row, pixel, *taps, 1)
        return steps, View(room.source, x.dtype, corner * x.dtype.itemsize, shape, strides)


class Convolution3x3(_Window3x3):
    """Computes `y`, plus `bias`. If `flipped`, the taps count backwards."""

    READS, WRITES = ("x", "filters", "bias"), ("y",)

    def directly(self) -> list[Step]:
        (steps, windows), y = self._windows(), self.y
        packed = View.temporary(y.dtype, self.filters.shape)
        out = y.as_matrix()
        product = Contraction(
            windows, packed.as_matrix(), self.bias and self.bias.expanded(out.shape), out, 3
        )
        return [*steps, Loop.copying(packed, self.filters), product]


class FilterGradient3x3(_Window3x3):
    """Computes the gradient of `filters`, given that of `y`."""

    READS, WRITES = ("x", "y"), ("filters",)

    def directly(self) -> list[Step]:
        (steps, windows), y = self._windows(), self.y
        dense, sums = (View.temporary(y.dtype, each.shape) for each in (y, self.filters))
        product = Contraction(
            windows.permuted((3, 4, 5, 0, 1, 2)), dense.as_matrix(), None, sums.as_matrix(), 3
        )
        return [*steps, Loop.copying(dense, y), product, Loop.copying(self.filters, sums)]
