"""The graph that differentiation walks, and how in-place writes and views rewrite it."""

from __future__ import annotations

import itertools
import traceback
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from ..core import shapes
from ..core.errors import AutogradError
from ..core.layout import Layout
from .examples import stored
from .hooks import Hooks
from .placement import logical_offset
from .tensor import Tensor

Gradients = Sequence[Tensor | None]
Hook = Callable[[Tensor], Tensor | None]
next_sequence = itertools.count().__next__
detects_anomalies = False
"""Whether nodes note where they were made, so that a failing backward pass can say."""
checks_for_nan = True
"""Whether a NaN gradient then counts as a failure."""


class Node:
    """One recorded operation. Its `edges` lead to where each operand came from."""

    __slots__ = ("__dict__", "edges", "sequence")

    outputs = 1
    takes_numbers = False
    """Whether a Python number can stand for a gradient of one element."""
    hooks: dict[int, Hooks] | None = None
    """For each output, what to call with its gradient. None if no code of the user's runs here."""
    replayer: Any = None
    """Set if `compile` recorded the operation, so that it records the backward pass too."""
    origin: traceback.StackSummary | None = None

    def __init__(self, edges: Sequence[Edge | None]) -> None:
        self.edges = edges
        self.sequence = next_sequence()
        if detects_anomalies:
            self.origin = traceback.extract_stack()

    def backward(self, grads: Gradients, keep: bool) -> Gradients:
        """A gradient for each edge. Unless told to `keep` it, let go of what was saved."""
        raise NotImplementedError

    def name(self) -> str:
        return type(self).__name__

    @property
    def next_functions(self) -> tuple[tuple[Node | None, int], ...]:
        """For each operand, the node that it came from and which output it was."""
        return tuple(
            (AccumulateGrad(source) if isinstance(source, Tensor) else source, index)
            for source, index in (edge or (None, 0) for edge in self.edges)
        )

    def __repr__(self) -> str:
        return f"<{self.name()}>"


class AccumulateGrad(Node):
    """Shows a leaf, its `variable`, to those who walk the graph. The engine needs no such node."""

    def __init__(self, variable: Tensor) -> None:
        super().__init__(())
        self.variable = variable

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AccumulateGrad) and other.variable is self.variable

    def __hash__(self) -> int:
        return id(self.variable)


Edge = tuple[Node | Tensor, int]
"""An output of a node, or a leaf."""


def backward_name(operation: str) -> str:
    return operation.title().replace("_", "") + "Backward0"


def edge_of(tensor: Tensor) -> Edge | None:
    if tensor._base is not None and tensor._seen != tensor._counter[0]:
        _catch_up(tensor, tensor._base)
    return tensor._edge or (tensor, 0) if tensor._requires_grad else None


def edges_of(operands: Sequence[Any]) -> list[Edge | None]:
    return [edge_of(each) if isinstance(each, Tensor) else None for each in operands]


def ancestry(sources: Iterable[Node | Tensor], after: int = -1) -> list[Node]:
    """The nodes that `sources` are or depend on, oldest first, back to the sequence `after`."""
    found: set[Node] = set()
    stack = list(sources)
    while stack:
        node = stack.pop()
        if isinstance(node, Node) and node.sequence > after and node not in found:
            found.add(node)
            stack += [edge[0] for edge in node.edges if edge]
    return sorted(found, key=lambda each: each.sequence)


def history_of(values: Sequence[Any], after: int = -1) -> list[Node]:
    """The `ancestry` of the tensors among `values`."""
    return ancestry((edge[0] for edge in edges_of(values) if edge), after)


def check_unchanged(name: str, versions: Iterable[tuple[Tensor, int]]) -> None:
    for tensor, version in versions:
        if tensor._counter[0] != version:
            raise changed_in_place(name, tensor, version)


def changed_in_place(name: str, tensor: Tensor, version: int) -> AutogradError:
    return AutogradError(
        f"{name} needs a {tensor._layout} tensor that has been modified by an inplace operation "
        f"since it was saved (it is at version {tensor._counter[0]}, not {version}). Clone it "
        f"before changing it, or use the out-of-place form."
    )


def already_freed(name: str) -> AutogradError:
    return AutogradError(
        f"Trying to backward through the graph a second time: {name} has freed what it saved. "
        f"Pass retain_graph=True to the first call, or detach what is carried between steps."
    )


class _Region(NamedTuple):
    """Where a view lies in its base."""

    base: Layout
    view: Layout
    start: int

    @classmethod
    def of(cls, view: Tensor, base: Tensor) -> _Region:
        distance = logical_offset(stored(view)) - logical_offset(stored(base))
        return cls(base._layout, view._layout, distance // base.dtype.itemsize)

    @property
    def span(self) -> int:
        return shapes.span(self.base.shape, self.base.strides)


class AsStridedBackward(Node):
    """Leads from any view to its base, without knowing how the view was made."""

    def __init__(self, edge: Edge | None, region: _Region) -> None:
        super().__init__([edge])
        self.region = region

    def backward(self, grads: Gradients, keep: bool) -> Gradients:
        grad: Any = grads[0]
        base, view, start = self.region
        return [grad._laid_into(self.region.span, view, start)._laid_over(base, 0)]


class CopySlicesBackward(Node):
    """Splits a base's gradient between its earlier self and what was written to a view of it."""

    def __init__(self, before: Edge | None, written: Edge, region: _Region) -> None:
        super().__init__([before, written])
        self.region = region

    def backward(self, grads: Gradients, keep: bool) -> Gradients:
        grad: Any = grads[0]
        flat, region = grad.new_zeros(self.region.span), self.region
        base, view = flat._laid_over(region.base, 0), flat._laid_over(region.view, region.start)
        base.copy_(grad)
        written = view.clone()
        view.zero_()
        return [base, written]


def link_view(view: Tensor, base: Tensor) -> None:
    """Derive a view's history from its base's, by their geometry alone."""
    view._seen = view._counter[0]
    if base._requires_grad:
        set_history(view, (AsStridedBackward(edge_of(base), _Region.of(view, base)), 0))


def _catch_up(view: Tensor, base: Tensor) -> None:
    """A write through any alias may have given the base a new history."""
    is_own_leaf = view._requires_grad and view._edge is None
    if is_own_leaf or base._counter is not view._counter:
        return
    if view._seen is not None:
        link_view(view, base)
    elif (own := view._edge) and (latest := base._edge) and _sequence(latest) > _sequence(own):
        raise AutogradError(
            "This tensor is a view that a custom Function returned, and its base has since been "
            "modified inplace, which the Function's backward cannot account for. Return a clone."
        )


def _sequence(edge: Edge) -> int:
    return edge[0].sequence if isinstance(edge[0], Node) else -1


def check_writable(target: Tensor) -> None:
    """Refuse a recorded write that would lose a history."""
    base = target if target._base is None else target._base
    if base is not target and target._seen is None:
        raise AutogradError(
            "A view that was made under no_grad(), or returned by a custom Function, is being "
            "modified inplace while gradients are recorded. Change a clone of it, or make the "
            "view and change it in the same mode."
        )
    is_leaf = target._requires_grad and target._edge is None
    if is_leaf or (base._edge is None and (base._requires_grad or target._requires_grad)):
        what = "a leaf" if is_leaf else "a view of a leaf"
        raise AutogradError(
            f"An in-place operation would change {what} tensor that requires grad. Do it under "
            f"no_grad(), or on a clone."
        )


def rewrite_history(target: Tensor, edge: Edge) -> None:
    """Record that `target` now holds the value that `edge` stands for."""
    if (base := target._base) is not None:
        node = CopySlicesBackward(edge_of(base), edge, _Region.of(target, base))
        set_history(base, (node, 0))
        link_view(target, base)
    else:
        set_history(target, edge)


def set_history(tensor: Tensor, edge: Edge) -> None:
    retained = tensor._edge and tensor._retaining
    tensor._edge, tensor._requires_grad = edge, True
    if retained:  # `.grad` is the gradient of the tensor's latest value
        retained.remove()
        tensor._retaining = None
        tensor.retain_grad()
