"""The dispatch of views: they make a new layout for the same storage, and run nothing."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

from ..core.cache import remember
from ..core.layout import Layout, layout
from ..core.shapes import Ints, may_overlap_itself
from . import graph
from .graph import Edge, Gradients, Node
from .placement import to_logical_order
from .state import local
from .tensor import Tensor, tensor_methods, wrap

_layouts: dict[Hashable, Layout] = {}


class ViewOp:
    """A primitive view. Settings are positional.

    - `arrange(shape, strides, *settings)` gives the new shape and strides, or None for strides that
      cannot express the view. It is applied to the logical and the physical strides alike.
    - `vjp(grad, x, *settings)` gets the layout of the viewed tensor.
    - `batch(x, *settings)` makes the view of a tensor with one more dimension in front.

    One that `slides` has a dimension as its first setting and a start along it as its last.
    `arrange` does not get the start, so moving it costs no new layout.
    """

    slides = False
    arrange: Callable[..., tuple[Ints, Ints | None]]
    vjp: Callable[..., Tensor]
    batch: Callable[..., Tensor]

    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(self, x: Tensor, *settings: Any) -> Tensor:
        state = local.state
        if state.transform and state.transform.concerns(self, (x,)):
            return state.transform.view(self, x, settings)
        old, offset = x._layout, x._offset
        shaping = settings[:-1] if self.slides else settings
        new = _layouts.get((self, old, shaping)) or self._new_layout(old, shaping)
        if new is None:
            return self(_in_logical_order(x), *settings)
        if self.slides:
            offset += settings[-1] * old.physical[settings[0]] * old.dtype.itemsize
        view = adopt(wrap(x._storage, new, offset, x._counter), x)
        if x._requires_grad or x._base is not None:
            self.record(view, x, settings)
        return view

    def record(self, view: Tensor, x: Tensor, settings: tuple[Any, ...]) -> None:
        if local.state.grad_enabled and (edge := graph.edge_of(x)):
            view._edge, view._requires_grad = (ViewNode(edge, self, x._layout, settings), 0), True

    def _new_layout(self, old: Layout, settings: tuple[Any, ...]) -> Layout | None:
        shape, strides = self.arrange(old.shape, old.strides, *settings)
        physical = self.arrange(old.shape, old.physical, *settings)[1] if old.permuted else strides
        if physical is None:
            return None
        new = layout(old.dtype, shape, strides, physical, old.weak and not shape, old.device)
        return remember(_layouts, (self, old, settings), new, 8192)


def _in_logical_order(x: Tensor) -> Tensor:
    to_logical_order(x)
    # A trace cannot move the storage of its operands, and has no need to share it.
    return x._arranged(x._layout.order) if x._layout.permuted else x


def share(x: Tensor, new: Layout, offset: int) -> Tensor:
    """A view of `x` that has no history yet."""
    return adopt(wrap(x._storage, new, offset, x._counter), x)


def adopt(view: Tensor, x: Tensor) -> Tensor:
    """Make `view`, which is on the same elements as `x`, a view of it."""
    view._base = x if x._base is None else x._base
    # What is cut off from its base's history must not join it again after a write.
    cut_off = (x._base is not None and x._seen is None) or (
        x._requires_grad and not local.state.grad_enabled
    )
    view._seen = None if cut_off else x._counter[0]
    return view


class ViewNode(Node):
    __slots__ = ("op", "settings", "viewed")

    def __init__(self, edge: Edge, op: ViewOp, viewed: Layout, settings: tuple[Any, ...]) -> None:
        super().__init__((edge,))
        self.op, self.viewed, self.settings = op, viewed, settings

    def name(self) -> str:
        return graph.backward_name(self.op.name)

    def backward(self, grads: Gradients, keep: bool) -> Gradients:
        return (self.op.vjp(grads[0], self.viewed, *self.settings),)


class _LaidOver(ViewOp):
    """Any shape and strides, in place of the last dimension. Unlike `as_strided`, it batches."""

    slides = True

    def arrange(
        self, shape: Ints, strides: Ints, dim: int, extents: Ints, steps: Ints
    ) -> tuple[Ints, Ints]:
        return (*shape[:dim], *extents), (*strides[:dim], *[x * strides[dim] for x in steps])

    def vjp(self, grad: Tensor, x: Layout, dim: int, *geometry: Any) -> Tensor:
        flat = grad.new_zeros(x.shape)
        if may_overlap_itself(*geometry[:2]):
            places = self(flat._positions(dim), 0, *geometry).reshape(-1)
            return flat.index_add_(dim, places, grad.reshape(*x.shape[:dim], len(places)))
        self(flat, dim, *geometry).copy_(grad)
        return flat

    def batch(self, x: Tensor, dim: int, *geometry: Any) -> Tensor:
        return self(x, dim + 1, *geometry)


_laid_over = _LaidOver("as_strided")


@tensor_methods
class _Regions:
    """What the graph, which lies below the views, needs of them."""

    def _laid_over(self: Any, of: Layout, start: int) -> Tensor:
        """The view of this vector that has the shape and strides `of`."""
        return _laid_over(self, 0, of.shape, of.strides, start)

    def _laid_into(self: Any, length: int, of: Layout, start: int) -> Tensor:
        """The transpose of `_laid_over`: a vector that sums these values where they would lie."""
        return _laid_over.vjp(self, layout(self.dtype, (length,)), 0, of.shape, of.strides, start)
