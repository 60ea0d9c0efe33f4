"""Lowers a product of two views to steps, in the types and strides that kernels can take."""

from __future__ import annotations

import math

from ...core import dtypes, shapes
from ...kernels.expressions import ADD, MULTIPLY, Expr, Rule, View, load
from ...kernels.steps import Combine, Loop, Step, Store
from ...kernels.target import host
from ...kernels.templates import Contraction
from ...kernels.values import Value

_FEW_ROWS = 3


def _pair(low: Value, high: Value) -> Value:
    return (low.reinterpret(dtypes.int32) >> 16) | high.reinterpret(dtypes.int32)


def _holds_pairs(view: View, dim: int) -> bool:
    others = [stride for at, stride in enumerate(view.strides) if at != dim and view.shape[at] > 1]
    return view.strides[dim] == 1 and not any(stride % 2 for stride in others)


def _repeats_elements(view: View) -> bool:
    return math.prod(view.shape) > shapes.span(view.shape, view.strides)


class Product:
    """(*batch, *rows, *depth) times (*batch, *depth, *columns), as `steps`."""

    def __init__(
        self, out: View, a: View, b: View, addend: View | None, batch: int, depth: int
    ) -> None:
        self.steps: list[Step] = []
        self.batch, self.depth, self.row_dims = batch, depth, len(a.shape) - batch - depth
        self.rows = math.prod(a.shape[batch : batch + self.row_dims])
        self.columns = math.prod(b.shape[batch + depth :])
        self.dtype = dtypes.arithmetic(out.dtype) if out.dtype.is_floating_point else dtypes.int64
        if 0 in a.shape or 0 in b.shape:
            self.steps.append(Loop.copying(out, addend or View.number(0, out.dtype)))
        else:
            self._multiply(out, a, b, addend)

    def _multiply(self, out: View, a: View, b: View, addend: View | None) -> None:
        if self._is_dot_products(a, b):
            self._by_dot_products(out, a, b, addend)
        else:
            self._by_register_tiles(out, a, b, addend)

    def _is_dot_products(self, a: View, b: View) -> bool:
        """Whether a register tile would be nearly empty, or packing would not pay."""
        if self.depth != 1 or a.shape[-1] == 1:
            return False
        return self.columns == 1 or (
            self.rows <= _FEW_ROWS and a.strides[-1] == b.strides[self.batch] == 1
        )

    def _by_dot_products(self, out: View, a: View, b: View, addend: View | None) -> None:
        sums = (
            View.temporary(self.dtype, out.shape) if addend or out.dtype is not self.dtype else out
        )
        batch, front = self.batch, self.batch + self.row_dims
        columns, shape = (0,) * (len(out.shape) - front), (*out.shape, a.shape[-1])
        a = a._replace(shape=shape, strides=(*a.strides[:front], *columns, a.strides[-1]))
        b = b._replace(
            shape=shape,
            strides=(
                *b.strides[:batch],
                *(0,) * self.row_dims,
                *b.strides[batch + 1 :],
                b.strides[batch],
            ),
        )
        term = Expr(self.dtype, (load(a).to(self.dtype), load(b).to(self.dtype)), rule=MULTIPLY)
        self.steps.append(
            Loop([Store(sums._replace(shape=shape, strides=(*sums.strides, 0)), term, Combine.SUM)])
        )
        if sums is not out:
            self._finish(out, sums, addend)

    def _finish(self, out: View, sums: View, addend: View | None) -> None:
        terms = [load(each.expanded(out.shape)).to(self.dtype) for each in (sums, addend) if each]
        total = Expr(self.dtype, tuple(terms), rule=ADD) if addend else terms[0]
        self.steps.append(Loop([Store(out, total.to(out.dtype))]))

    def _by_register_tiles(self, out: View, a: View, b: View, addend: View | None) -> None:
        sides = (a, len(a.shape) - 1), (b, self.batch + self.depth - 1)
        has_pairs = (
            a.dtype is dtypes.bfloat16
            and host().pair_products
            and self.depth
            and not a.shape[-1] % 2
        )
        if has_pairs and all(
            _holds_pairs(*side) or not _repeats_elements(side[0]) for side in sides
        ):
            a, b = (self._paired(*side) for side in sides)
        else:
            a, b = self._converted(a), self._converted(b)
        lead = out.shape[: self.batch]
        b = self._reshaped(
            b, (*lead, math.prod(b.shape[self.batch : self.batch + self.depth]), self.columns)
        )
        matrices = (*lead, self.rows, self.columns)
        if addend:
            addend = self._reshaped(
                self._converted(addend).expanded(out.shape), matrices, unit_columns=True
            )
        sums = out if out.dtype is self.dtype else View.temporary(self.dtype, out.shape)
        self.steps.append(Contraction(a, b, addend, self._reshaped(sums, matrices), self.row_dims))
        if sums is not out:
            self.steps.append(Loop.copying(out, sums))

    def _copied(self, view: View, of: dtypes.dtype, order: shapes.Ints | None = None) -> View:
        copy = View.temporary(of, view.shape, order)
        self.steps.append(Loop.copying(copy, view))
        return copy

    def _reshaped(self, view: View, shape: shapes.Ints, unit_columns: bool = False) -> View:
        strides = shapes.reshaped_strides(view.shape, view.strides, shape)
        if strides is None or (unit_columns and strides[-1] != 1 and shape[-1] > 1):
            view, strides = self._copied(view, view.dtype), shapes.dense_strides(shape)
        return view._replace(shape=shape, strides=strides)

    def _converted(self, view: View) -> View:
        if view.dtype is self.dtype:
            return view
        if not _repeats_elements(view):
            return self._copied(view, self.dtype, shapes.memory_order(view.shape, view.strides))
        flat = view._replace(shape=(shapes.span(view.shape, view.strides),), strides=(1,))
        return self._copied(flat, self.dtype)._replace(shape=view.shape, strides=view.strides)

    def _paired(self, view: View, dim: int) -> View:
        """Each two bfloat16 neighbours along `dim` as one int32."""
        shape = shapes.replaced(view.shape, dim, view.shape[dim] // 2)
        if _holds_pairs(view, dim):
            strides = shapes.replaced([stride // 2 for stride in view.strides], dim, 1)
            return view._replace(dtype=dtypes.int32, shape=shape, strides=strides)
        strides = shapes.replaced(view.strides, dim, 2 * view.strides[dim])
        halves = tuple(
            load(view.narrowed(dim, at, shape[dim])._replace(strides=strides)) for at in (0, 1)
        )
        pairs = View.temporary(dtypes.int32, shape, shapes.memory_order(view.shape, view.strides))
        self.steps.append(Loop([Store(pairs, Expr(dtypes.int32, halves, rule=Rule(_pair)))]))
        return pairs


class GpuProduct(Product):
    """For cuBLAS, which takes one batch of floating-point matrices and leaves the addend to us."""

    def _multiply(self, out: View, a: View, b: View, addend: View | None) -> None:
        lead, depth = out.shape[: self.batch], math.prod(a.shape[len(a.shape) - self.depth :])
        sums = View.temporary(out.dtype, out.shape) if addend else out
        if a.dtype.is_floating_point:
            count = math.prod(lead)
            a = self._matrices(a, (count, self.rows, depth), self.row_dims)
            b = self._matrices(b, (count, depth, self.columns), self.depth)
            product = self._reshaped(sums, (count, self.rows, self.columns))
            self.steps.append(Contraction(a, b, None, product, 1))
        else:
            self.row_dims = 1
            a, b = (
                self._reshaped(a, (*lead, self.rows, depth)),
                self._reshaped(b, (*lead, depth, self.columns)),
            )
            self._by_dot_products(
                self._reshaped(sums, (*lead, self.rows, self.columns)), a, b, None
            )
        if addend:
            self._finish(out, sums, addend)

    def _matrices(self, view: View, shape: shapes.Ints, row_dims: int) -> View:
        """`view` as it lies if cuBLAS can read that, and else a copy that transposes least."""
        from ...devices.cuda.blas import Matrices  # programs for the CPU need none of it

        strides = shapes.reshaped_strides(view.shape, view.strides, shape)
        if strides is not None and Matrices.of(
            found := view._replace(shape=shape, strides=strides)
        ):
            return found
        dims, first_column = range(len(view.shape)), self.batch + row_dims
        rows, columns = dims[self.batch : first_column], dims[first_column:]
        by_columns = rows and view.strides[rows[-1]] == 1 and view.shape[rows[-1]] > 1
        order = (*dims[: self.batch], *columns, *rows) if by_columns else None
        return self._reshaped(self._copied(view, view.dtype, order), shape)
