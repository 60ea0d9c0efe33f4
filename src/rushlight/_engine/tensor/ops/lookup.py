"""Reading and writing elements by index. Every index is checked."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...core import dtypes, shapes
from ...core.errors import DTypeError, OutOfRangeError, ShapeError
from ...core.layout import Layout, dense, layout
from ...core.shapes import Ints, replaced
from ...kernels.expressions import ADVANCE, Check, Expr, Rule, View, load
from ...kernels.steps import Combine, Loop, Step, Store
from ...kernels.values import Value, maximum, minimum
from ..dispatch import Primitive, composite
from ..tensor import Tensor, tensor_methods
from .arguments import public
from .copying import check_target
from .elementwise import aligned
from .forms import Operand

__all__ = ["gather", "index_select"]


def _clamp(index: Value, low: Value, high: Value) -> Value:
    return maximum(minimum(index, high - 1), low)


class _Indexed(Primitive):
    """Index `i` picks along dimension `i` of `x`, and the indices broadcast with the rest of `x`.

    `what` names the caller in errors. Only if it `wraps` may an index count from the end.
    A caller that computes its own indices gives no name. They are then clamped and not checked,
    which lets the lookup move into the loop that uses it.
    """

    def walked(self, what: str, x: Layout, indices: Sequence[Layout]) -> Ints:
        for each in indices:
            if each.dtype not in (dtypes.int64, dtypes.int32):
                raise DTypeError(f"{what}: indices must be int64 or int32, but are {each.dtype}.")
        return shapes.broadcast(what, x.shape[len(indices) :], *[each.shape for each in indices])

    def located(
        self, x: View, indices: Sequence[View], shape: Ints, what: str, wraps: bool
    ) -> tuple[View, Expr]:
        """The view at index zero, and the checked offset from there."""

        def number(value: int) -> Expr:
            return load(View.number(value, dtypes.int64, shape))

        offset, count = number(0), len(indices)
        for index, extent, stride in zip(indices, x.shape, x.strides, strict=False):
            check = Check(
                OutOfRangeError, f"{what}: index {{}} is out of bounds for size {extent}."
            )
            bounds = number(-extent if wraps else 0), number(extent)
            given = load(index.expanded(shape)).to(dtypes.int64), *bounds
            valid = (
                Expr(dtypes.int64, given, check=check)
                if what
                else Expr(dtypes.int64, given, rule=Rule(_clamp))
            )
            offset = Expr(dtypes.int64, (offset, valid, bounds[1], number(stride)), rule=ADVANCE)
        reach = max(shapes.span(x.shape[:count], x.strides[:count]) - 1, 0)
        rest = x._replace(shape=x.shape[count:], strides=x.strides[count:], reach=reach)
        return rest.expanded(shape), offset

    def batch_behind_indexed(self, x: Tensor, count: int, others: Sequence[Any]) -> list[Any]:
        """The operands with the batch as the first of the dimensions that broadcast."""
        others = aligned(others, x.ndim - count)
        ndim = max(each.ndim for each in others if isinstance(each, Tensor))
        x = x.movedim(0, count)
        ones = [1] * (ndim - x.ndim + count)
        return [x.view(*x.shape[: count + 1], *ones, *x.shape[count + 1 :]), *others]


class _Take(_Indexed):
    def infer(self, x: Layout, *indices: Layout, what: str, wraps: bool = False) -> Layout:
        shape, (index, *others) = self.walked(what, x, indices), indices
        listed = [dim - index.ndim for dim, extent in enumerate(index.shape) if extent > 1]
        strides = list(
            shapes.broadcast_strides(x.shape[len(indices) :], x.physical[len(indices) :], shape)
        )
        if others or len(listed) != 1 or strides[listed[0]]:
            return layout(x.dtype, shape)
        strides[listed[0]] = x.physical[0]  # a list of entries is stored as they were
        return dense(x.dtype, shape, physical_order=shapes.memory_order(shape, strides))

    def lower(
        self, out: View, x: View, *indices: View, what: str, wraps: bool = False
    ) -> list[Step]:
        start, offset = self.located(x, indices, out.shape, what, wraps)
        return [Loop([Store(out, Expr(x.dtype, (offset,), start))])]

    def vjp(
        self, grad: Tensor, x: Tensor, indices: Sequence[Tensor], what: str, wraps: bool
    ) -> Tensor:
        total = grad._new_like(x._layout, 0)
        put(total, grad, *indices, what=what, wraps=wraps, combine=Combine.SUM)
        return total

    def batch(self, x: Tensor, *indices: Tensor, **settings: Any) -> Tensor:
        return self(*self.batch_behind_indexed(x, len(indices), indices), **settings)


class _Put(_Indexed):
    """Writes `values`, merged by `combine` with what is there. Without it, the last write wins."""

    writes = (0,)

    def infer(self, x: Layout, values: Layout, *indices: Layout, what: str, **_: Any) -> None:
        check_target(what, x)
        shape = self.walked(what, x, indices)
        if shapes.broadcast(what, shape, values.shape) != shape:
            raise ShapeError(
                f"{what}: {values} values do not fit the {list(shape)} places indexed."
            )

    def lower(
        self,
        x: View,
        values: View,
        *indices: View,
        what: str,
        wraps: bool = False,
        combine: Combine | None = None,
    ) -> list[Step]:
        shape = shapes.broadcast(what, x.shape[len(indices) :], *[each.shape for each in indices])
        start, offset = self.located(x, indices, shape, what, wraps)
        return [Loop([Store(start, load(values.expanded(shape)).to(x.dtype), combine, offset)])]

    def write_with_history(self, x: Tensor, *others: Any, **settings: Any) -> Any:
        _with_put.into(x, x, *others, **settings)

    def batch(self, x: Tensor, values: Operand, *indices: Tensor, **settings: Any) -> None:
        self(*self.batch_behind_indexed(x, len(indices), (values, *indices)), **settings)


take, put = _Take("take"), _Put("put")


@composite
def _with_put(
    x: Tensor,
    values: Tensor,
    *indices: Tensor,
    what: str,
    wraps: bool = False,
    combine: Combine | None = None,
) -> Tensor:
    x = x.clone()
    put(x, values, *indices, what=what, wraps=wraps, combine=combine)
    return x


@_with_put.define_vjp
def _with_put_vjp(
    grad: Tensor, indices: Sequence[Tensor], what: str, wraps: bool, combine: Combine | None
) -> tuple[Tensor, Tensor]:
    if combine not in (None, Combine.SUM):
        raise NotImplementedError(f"{what}: only sums and plain writes have a derivative.")
    before = grad if combine else _with_put(grad, 0, *indices, what=what, wraps=wraps)
    return before, take(grad, *indices, what=what, wraps=wraps)


def indexed_along(x: Tensor, dim: int) -> Tensor:
    """`x` for one index along `dim`: that dimension in front, and extent 1 in its place."""
    return x.unsqueeze(0).transpose(0, dim + 1)


def listed_target(what: str, x: Tensor, dim: int, index: Tensor) -> tuple[Tensor, Tensor]:
    """The operands for a list of entries along `dim`."""
    if index.ndim > 1:
        raise IndexError(f"{what}: the index must be a vector, but is {index._layout}.")
    x, dim = x if x.ndim else x.unsqueeze(0), shapes.wrap_dim(dim, x.ndim)
    return indexed_along(x, dim), index.reshape(index.numel(), *[1] * (x.ndim - dim - 1))


@composite
def _index_select(x: Tensor, index: Tensor, *, dim: int) -> Tensor:
    found = take(*listed_target("index_select", x, dim, index), what="index_select")
    return found if x.ndim else found.reshape(())


@_index_select.define_vjp
def _index_select_vjp(grad: Tensor, x: Tensor, index: Tensor, dim: int) -> Tensor:
    total = grad._new_like(x._layout, 0)
    target, listed = listed_target("index_select", total, dim, index)
    put(target, grad, listed, what="index_select", combine=Combine.SUM)
    return total


@public
def index_select(input: Tensor, dim: int, index: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The entries along `dim` that `index` lists."""
    return _index_select.into(out, input, index, dim=dim)


def check_entries(what: str, x: Tensor, dim: int, index: Tensor, source: Tensor) -> None:
    """`source` must have an entry along `dim` for each that `index` lists."""
    needed = replaced(x.shape or (1,), shapes.wrap_dim(dim, x.ndim), index.numel())
    if (source.shape or (1,)) != needed or source.dtype is not x.dtype:
        raise OutOfRangeError(
            f"{what}: the source must be {x.dtype.name}{list(needed)}, but is {source._layout}."
        )


def elementwise_target(what: str, x: Tensor, dim: int, index: Tensor) -> Tensor:
    """`x` for an index with an entry per element, which may be shorter in other dimensions."""
    x, shape = x if x.ndim else x.unsqueeze(0), index.shape or (1,)
    dim = shapes.wrap_dim(dim, x.ndim)
    if len(shape) != x.ndim or any(n > x.shape[at] for at, n in enumerate(shape) if at != dim):
        raise ShapeError(
            f"{what}: the index is {index._layout}, but must have the rank of {x._layout} and be "
            f"no larger outside dimension {dim}."
        )
    for at, extent in enumerate(shape):
        if at != dim and extent != x.shape[at]:
            x = x.narrow(at, 0, extent)
    return indexed_along(x, dim)


@composite
def _gather(x: Tensor, index: Tensor, *, dim: int) -> Tensor:
    if not index.numel():
        shapes.wrap_dim(dim, x.ndim)
        return x.new_empty(index.shape)
    return take(elementwise_target("gather", x, dim, index), index, what="gather").reshape(
        index.shape
    )


_gather.define_vjp(
    lambda grad, x, index, dim: grad._new_like(x._layout, 0).scatter_add_(dim, index, grad)
)


@public
def gather(
    input: Tensor, dim: int, index: Tensor, *, sparse_grad: bool = False, out: Tensor | None = None
) -> Tensor:
    """For each element of `index`, the element of `input` that it names along `dim`."""
    if sparse_grad:
        raise NotImplementedError("gather: there are no sparse gradients; leave sparse_grad off.")
    return _gather.into(out, input, index, dim=dim)


@tensor_methods
class LookupMethods:
    gather, index_select = gather, index_select
