"""Primitives that run along one dimension: running totals, and the best few."""

from __future__ import annotations

from typing import Any

from ...core import dtypes, shapes
from ...core.layout import Layout, dense, layout
from ...kernels import rows
from ...kernels.expressions import Rule, View
from ...kernels.steps import ByRows, Combine, Loop, Step
from ..dispatch import Primitive
from ..tensor import Tensor

MOST_SELECTED = 64


def _along(view: View, dim: int, order: shapes.Ints) -> View:
    dim %= len(order)
    return view.permuted([*[each for each in order if each != dim], dim])


class Scan(Primitive):
    """Running totals along `dim`, which counts from the end."""

    def __init__(self, name: str, combine: Combine) -> None:
        super().__init__(name)
        self.combine = combine

    def infer(self, x: Layout, *, dim: int, backwards: bool = False) -> Layout:
        return dense(x.dtype, x.shape, physical_order=x.physical_order if x.permuted else None)

    def lower(self, out: View, x: View, *, dim: int, backwards: bool = False) -> list[Step]:
        if 0 in x.shape:
            return []
        order = shapes.memory_order(out.shape, out.strides)
        target, source = _along(out, dim, order), _along(x, dim, order)
        extents, strides = shapes.coalesce(target.shape[:-1], [target.strides, source.strides])
        adjacent = bool(extents) and strides[0][-1] == 1
        steps: list[Step] = []
        if adjacent and strides[1][-1] != 1:  # rearrange first, and then work in place
            steps, source = [Loop.copying(out, x)], target
        rule = Rule(rows.scan, 8, combine=self.combine, backwards=backwards, adjacent=adjacent)
        return [*steps, ByRows(rule, len(order) - 1, [target], [source])]

    def batch(self, x: Tensor, **settings: Any) -> Tensor:
        return self(x, **settings)


class _Select(Primitive):
    """The `count` largest or smallest along `dim`, which counts from the end, and their indices."""

    def infer(self, x: Layout, *, dim: int, count: int, largest: bool) -> tuple[Layout, Layout]:
        shape = shapes.replaced(x.shape, x.ndim + dim, count)
        return layout(x.dtype, shape), layout(dtypes.int64, shape)

    def lower(
        self, values: View, indices: View, x: View, *, dim: int, count: int, largest: bool
    ) -> list[Step]:
        if 0 in values.shape:
            return []
        given = [_along(each, dim, tuple(range(len(x.shape)))) for each in (indices, values, x)]
        used = [
            each if each.strides[-1] == 1 else View.temporary(each.dtype, each.shape)
            for each in given
        ]
        select = ByRows(
            Rule(rows.select_best, 4, largest=largest), len(x.shape) - 1, used[:2], used[2:]
        )
        before = [Loop.copying(used[2], given[2])] if used[2] is not given[2] else []
        after = [Loop.copying(a, b) for a, b in zip(given[:2], used, strict=False) if a is not b]
        return [*before, select, *after]

    def vjp(self, grad: Tensor, x: Tensor, extras: tuple[Tensor], dim: int) -> Tensor:
        return grad._new_like(x._layout, 0).scatter_(dim, extras[0], grad)

    def batch(self, x: Tensor, **settings: Any) -> Tensor:
        return self(x, **settings)


select_best: Any = _Select("topk")
