"""Matrix products, and the contraction that they and convolutions come down to."""

from __future__ import annotations

from typing import Any

from ...core import dtypes, shapes
from ...core.errors import DTypeError, ShapeError
from ...core.layout import Layout, layout
from ...kernels.expressions import View
from ...kernels.steps import Step
from ..autocast import casting, lowered
from ..dispatch import Primitive, composite
from ..tensor import Tensor, tensor_methods
from .contracting import GpuProduct, Product
from .elementwise import aligned
from .forms import Operand, in_place, operator, written

__all__ = ["addmm", "bmm", "matmul", "mm"]


class _Contract(Primitive):
    """(*batch, *rows, *depth) times (*batch, *depth, *columns), plus an addend that broadcasts.

    `batch` and `depth` count dimensions. The result is (*batch, *rows, *columns), contiguous.
    If it is `unrounded`, a product of halves stays in float32.
    """

    def infer(
        self,
        a: Layout,
        b: Layout,
        addend: Layout | None,
        *,
        batch: int = 0,
        depth: int = 1,
        unrounded: bool = False,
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
        return layout(dtypes.arithmetic(a.dtype) if unrounded else a.dtype, shape)

    def lower(
        self,
        out: View,
        a: View,
        b: View,
        addend: View | None,
        *,
        batch: int = 0,
        depth: int = 1,
        **_: bool,
    ) -> list[Step]:
        return Product(out, a, b, addend, batch, depth).steps

    def lower_on_gpu(self, *views: Any, batch: int = 0, depth: int = 1, **_: bool) -> list[Step]:
        out, a, b, addend = views
        return GpuProduct(out, a, b, addend, batch, depth).steps

    def vjp(
        self, grad: Tensor, a: Tensor, b: Tensor, needs: tuple[bool, ...], batch: int, depth: int
    ) -> Any:
        rows, columns, grad = a.ndim - batch - depth, b.ndim - batch - depth, grad.to(a.dtype)
        return (
            _like(a, grad, swapped(b, batch, depth), batch, columns) if needs[0] else None,
            _like(b, swapped(a, batch, rows), grad, batch, rows) if needs[1] else None,
            grad,
        )

    def batch(
        self,
        a: Tensor,
        b: Tensor,
        addend: Tensor | None,
        *,
        batch: int = 0,
        depth: int = 1,
        **others: bool,
    ) -> Tensor:
        if addend is not None:
            (addend,) = aligned([addend], a.ndim + b.ndim - 2 * depth - batch - 1)
        return self(a, b, addend, batch=batch + 1, depth=depth, **others)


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


def scaled_addend(x: Tensor, beta: Operand) -> Tensor:
    """`beta * x`. With `beta` 0 that is zero even for NaN, and still has a gradient."""
    if beta == 1:
        return x
    return x * beta if beta else x.masked_fill(x.new_ones((), dtype=dtypes.bool_), 0)


@casting(lowered)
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
    if not mat1.is_floating_point():
        beta, alpha = int(beta), int(alpha)
    addend = scaled_addend(input, beta)
    if alpha == 1:
        return contract.into(out, mat1, mat2, addend)
    total = addend.expand(len(mat1), mat2.shape[1]).add(mm(mat1, mat2), alpha=alpha)
    return written(out, total.contiguous())


@tensor_methods
class ProductMethods:
    __matmul__, __rmatmul__ = operator(matmul), operator(matmul, reflected=True)
    matmul, mm, bmm, addmm, addmm_ = matmul, mm, bmm, addmm, in_place(addmm)
