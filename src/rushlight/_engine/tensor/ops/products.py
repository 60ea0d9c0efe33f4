"""Matrix products, and the contraction that they and convolutions come down to."""

from __future__ import annotations

import math
from typing import Any

from ...core import dtypes, shapes
from ...core.errors import DTypeError, ShapeError
from ...core.layout import Layout, layout
from ...kernels.expressions import View
from ...kernels.steps import Contraction, Loop, Step
from ..dispatch import Primitive, composite
from ..tensor import Tensor, tensor_methods
from .elementwise import aligned
from .forms import Operand, in_place, operator, written

__all__ = ["addmm", "bmm", "matmul", "mm"]


def _as_matrices(
    view: View, shape: shapes.Ints, steps: list[Step], unit_columns: bool = False
) -> View:
    """`view` in `shape`, by way of a copy if its strides do not allow that."""
    strides = shapes.reshaped_strides(view.shape, view.strides, shape)
    if strides is not None and (strides[-1] == 1 or shape[-1] == 1 or not unit_columns):
        return view._replace(shape=shape, strides=strides)
    dense = View.temporary(view.dtype, view.shape)
    steps.append(Loop.copying(dense, view))
    return dense._replace(shape=shape, strides=shapes.dense_strides(shape))


def _converted(view: View, of: dtypes.dtype, steps: list[Step]) -> View:
    if view.dtype is of:
        return view
    count = shapes.span(view.shape, view.strides)
    if count > math.prod(view.shape):
        wide = View.temporary(of, view.shape, shapes.memory_order(view.shape, view.strides))
        steps.append(Loop.copying(wide, view))
        return wide
    flat = View.temporary(of, (count,))  # windows and broadcasts keep their overlap
    steps.append(Loop.copying(flat, view._replace(shape=(count,), strides=(1,))))
    return flat._replace(shape=view.shape, strides=view.strides)


class _Contract(Primitive):
    """(*batch, *rows, *depth) times (*batch, *depth, *columns), plus an addend that broadcasts.

    `batch` and `depth` count dimensions. The result is (*batch, *rows, *columns), contiguous.
    """

    def infer(
        self, a: Layout, b: Layout, addend: Layout | None, *, batch: int = 0, depth: int = 1
    ) -> Layout:
        assert (
            a.shape[:batch] == b.shape[:batch]
            and a.shape[a.ndim - depth :] == b.shape[batch : batch + depth]
        )
        if (
            a.dtype is not b.dtype
            or a.dtype is dtypes.bool_
            or (addend and addend.dtype is not a.dtype)
        ):
            types = " and ".join(str(each.dtype) for each in (a, b, addend) if each)
            raise DTypeError(
                "The operands of a product must have the same dtype, and not bool, "
                f"but are {types}."
            )
        shape = (*a.shape[: a.ndim - depth], *b.shape[batch + depth :])
        if addend and shapes.broadcast("product", shape, addend.shape) != shape:
            raise ShapeError(
                f"A {addend} tensor cannot be added to a product of shape {list(shape)}."
            )
        return layout(a.dtype, shape)

    def lower(
        self, out: View, a: View, b: View, addend: View | None, *, batch: int = 0, depth: int = 1
    ) -> list[Step]:
        if 0 in a.shape or 0 in b.shape:
            return [Loop.copying(out, addend or View.number(0, out.dtype))]
        steps: list[Step] = []
        of = dtypes.arithmetic(out.dtype) if out.dtype.is_floating_point else dtypes.int64
        sums = out if of is out.dtype else View.temporary(of, out.shape)
        lead, row_dims = out.shape[:batch], len(a.shape) - batch - depth
        rows, columns = (
            math.prod(a.shape[batch : batch + row_dims]),
            math.prod(b.shape[batch + depth :]),
        )
        a = _converted(a, of, steps)
        b = _as_matrices(
            _converted(b, of, steps),
            (*lead, math.prod(b.shape[batch : batch + depth]), columns),
            steps,
        )
        if addend:
            addend = _converted(addend, of, steps).expanded(out.shape)
            addend = _as_matrices(addend, (*lead, rows, columns), steps, unit_columns=True)
        steps.append(
            Contraction(a, b, addend, _as_matrices(sums, (*lead, rows, columns), steps), row_dims)
        )
        return steps if sums is out else [*steps, Loop.copying(out, sums)]

    def vjp(
        self, grad: Tensor, a: Tensor, b: Tensor, needs: tuple[bool, ...], batch: int, depth: int
    ) -> Any:
        rows, columns = a.ndim - batch - depth, b.ndim - batch - depth
        return (
            _like(a, grad, swapped(b, batch, depth), batch, columns) if needs[0] else None,
            _like(b, swapped(a, batch, rows), grad, batch, rows) if needs[1] else None,
            grad,
        )

    def batch(
        self, a: Tensor, b: Tensor, addend: Tensor | None, *, batch: int = 0, depth: int = 1
    ) -> Tensor:
        if addend is not None:
            (addend,) = aligned([addend], a.ndim + b.ndim - 2 * depth - batch - 1)
        return self(a, b, addend, batch=batch + 1, depth=depth)


contract = _Contract("matmul")


def swapped(x: Tensor, batch: int, first: int) -> Tensor:
    """Move the `first` dimensions behind the batch to the end, as a transpose would."""
    dims = range(x.ndim)
    return x.permute((*dims[:batch], *dims[batch + first :], *dims[batch : batch + first]))


def _like(model: Tensor, a: Tensor, b: Tensor, batch: int, depth: int) -> Tensor:
    """A product, computed transposed if `model` is, so that a gradient lies as its weight does."""
    if model.ndim < 2 or model.stride(-1) == 1 or model.stride(-2) != 1:
        return contract(a, b, None, batch=batch, depth=depth)
    rows, columns = a.ndim - batch - depth, b.ndim - batch - depth
    transposed = contract(
        swapped(b, batch, depth), swapped(a, batch, rows), None, batch=batch, depth=depth
    )
    return swapped(transposed, batch, columns)


def _check_depth(name: str, a: Tensor, b: Tensor) -> None:
    if not (a.ndim and b.ndim) or a.shape[-1] != b.shape[-2 if b.ndim > 1 else 0]:
        raise ShapeError(
            f"{name}: shapes cannot be multiplied ({'x'.join(map(str, a.shape))} and "
            f"{'x'.join(map(str, b.shape))}): the first must have as many columns as the second "
            "has rows."
        )


@composite
def _matmul(a: Tensor, b: Tensor) -> Tensor:
    _check_depth("matmul", a, b)
    if b.ndim == 1 and a.dtype is b.dtype and a.dtype in (dtypes.float32, dtypes.float64):
        return (a * b).sum(-1)  # one column would leave most of a register tile empty
    if b.ndim <= 2:
        return contract(a, b, None)
    if a.ndim == 1:
        return _matmul(a.unsqueeze(0), b).squeeze(-2)
    lead = shapes.broadcast("matmul", a.shape[:-2], b.shape[:-2])
    return contract(a.expand(*lead, -1, -1), b.expand(*lead, -1, -1), None, batch=len(lead))


def matmul(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The matrix product, over any leading dimensions, which broadcast. Either may be a vector."""
    return _matmul.into(out, input, other)


def _check_ranks(name: str, ndim: int, a: Tensor, b: Tensor) -> None:
    if a.ndim != ndim or b.ndim != ndim or a.shape[:-2] != b.shape[:-2]:
        needed = "two matrices" if ndim == 2 else "two equally long batches of matrices"
        raise ShapeError(
            f"{name}: needs {needed}, but got {a._layout} and {b._layout}. See matmul."
        )


def mm(input: Tensor, mat2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The product of two matrices."""
    _check_ranks("mm", 2, input, mat2)
    return _matmul.into(out, input, mat2)


def bmm(input: Tensor, mat2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The products of two batches of matrices."""
    _check_ranks("bmm", 3, input, mat2)
    return _matmul.into(out, input, mat2)


def addmm(
    input: Tensor,
    mat1: Tensor,
    mat2: Tensor,
    *,
    beta: Operand = 1,
    alpha: Operand = 1,
    out: Tensor | None = None,
) -> Tensor:
    """`beta * input + alpha * (mat1 @ mat2)`. With `beta` 0, even NaNs in `input` are ignored."""
    _check_ranks("addmm", 2, mat1, mat2)
    _check_depth("addmm", mat1, mat2)
    addend = (
        input
        if beta == 1
        else input * beta
        if beta
        else input.masked_fill(input.new_ones((), dtype=dtypes.bool_), 0)
    )
    if alpha == 1:
        return contract.into(out, mat1, mat2, addend)
    return written(out, addend.expand(len(mat1), mat2.shape[1]).add(mm(mat1, mat2), alpha=alpha))


@tensor_methods
class ProductMethods:
    __matmul__, __rmatmul__ = operator(matmul), operator(matmul, reflected=True)
    matmul, mm, bmm, addmm, addmm_ = matmul, mm, bmm, addmm, in_place(addmm)
