"""How a call of a `Function` joins the graph, and what is checked on the way back."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from rushlight._engine.core.errors import AutogradError
from rushlight._engine.tensor import graph
from rushlight._engine.tensor.backward import lent, solid
from rushlight._engine.tensor.examples import place_of
from rushlight._engine.tensor.graph import Edge, Gradients, Node
from rushlight._engine.tensor.state import local
from rushlight._engine.tensor.tensor import Tensor, alias
from rushlight._engine.tensor.viewing import share
from rushlight.autograd._mapped import attach_outside

if TYPE_CHECKING:
    from rushlight.autograd.function import Function, FunctionCtx


def among(tensor: Any, others: Sequence[Any]) -> bool:
    return any(tensor is each for each in others)


def layouts_of(values: Sequence[Any]) -> list[Any]:
    return [each._layout if isinstance(each, Tensor) else None for each in values]


class FunctionNode(Node):
    """One call of a `Function`. It shows the attributes of the call's `ctx`."""

    is_transposed = False
    """Whether `backward` is being recorded, to be differentiated by its gradients."""

    def __init__(
        self, function: type[Function], ctx: FunctionCtx, edges: Sequence[Edge | None]
    ) -> None:
        super().__init__(edges)
        self.function, self.ctx = function, ctx
        self.hooks = {}  # the user's code runs here, as in a hook
        self.operand_layouts: list[Any] = []
        self.result_layouts: list[Any] = []
        self.saved: list[tuple[Tensor | None, int | None]] | None = []
        """Each tensor, and which output it is, if any."""
        self.versions: list[tuple[Tensor, int]] = []
        if tape := local.state.tape:
            self.replayer = tape.run
        ctx._node = weakref.ref(self)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "ctx"), name)

    def name(self) -> str:
        return f"{self.function.__name__}Backward"

    def save(self, tensors: Sequence[Tensor | None]) -> None:
        self.saved = []
        for each in tensors:
            number = None
            if each is not None:
                if (edge := each._edge) and edge[0] is self:  # it would hold the node that holds it
                    each, number = alias(each), edge[1]
                self.versions.append((each, each._counter[0]))
            self.saved.append((each, number))

    def unpack(self) -> tuple[Tensor | None, ...]:
        if self.saved is None:
            raise graph.already_freed(self.name())
        graph.check_unchanged(self.name(), self.versions)
        found = []
        for each, number in self.saved:
            if each is not None and number is not None:
                each = alias(each)
                graph.set_history(each, (self, number))
            found.append(each)
        return tuple(found)

    def backward(self, grads: Gradients, keep: bool) -> Gradients:
        grads = [None if each is None else solid(each) for each in grads]
        if self.ctx._materialize:
            like = next(each for each in grads if each is not None)
            grads = [
                like.new_zeros(of.shape, dtype=of.dtype) if grad is None and of else grad
                for grad, of in zip(grads, self.result_layouts, strict=True)
            ]
        returned = self.function.backward(self.ctx, *grads)
        if not keep and self.versions:
            self.saved, self.versions = None, []
        found = returned if isinstance(returned, tuple) else (returned,)
        count = len(self.edges)
        if len(found) < count or any(each is not None for each in found[count:]):
            raise AutogradError(
                f"{self.name()} returned an incorrect number of gradients (expected {count}, got "
                f"{len(found)}). Return one for each argument of apply, None if it needs none."
            )
        conformed = [self._conformed(grad, at) for at, grad in enumerate(found[:count])]
        if self.is_transposed and _are_tracked(grads, any) and not _are_tracked(conformed, all):
            raise AutogradError(
                f"Forward-mode derivatives come from differentiating {self.name()}, but what it "
                f"returns has no history. Write it in tensor operations, or use reverse mode."
            )
        return conformed

    def _conformed(self, grad: Any, at: int) -> Tensor | None:
        of = self.operand_layouts[at]
        if grad is None:
            return None
        if of is None:
            raise AutogradError(
                f"{self.name()} returned a gradient for argument {at}, which is not a tensor."
            )
        if not isinstance(grad, Tensor):
            raise AutogradError(f"{self.name()} returned a {type(grad).__name__} as gradient {at}.")
        if not self.ctx.needs_input_grad[at]:
            return None
        if not _expands_to(of.shape, grad.shape):
            raise AutogradError(
                f"{self.name()} returned an invalid gradient at index {at}: it is "
                f"{grad._layout}, and the argument was {of}."
            )
        return lent(grad.sum_to_size(of.shape).to(of.dtype))


def _are_tracked(grads: Gradients, quantifier: Callable[[Any], bool]) -> bool:
    return quantifier(each.requires_grad for each in grads if each is not None)


def _expands_to(shape: Sequence[int], target: Sequence[int]) -> bool:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(small in (1, large) for small, large in pairs)


def _own_result(result: Tensor, others: Sequence[Any]) -> Tensor:
    """`result` as a tensor without history, to which the function can give its own.

    One that shares memory with `others`, the arguments and the other results, becomes a view that
    is cut off from its base: the base's history would bypass the user's `backward`.
    """
    if any(isinstance(each, Tensor) and each._counter is result._counter for each in others):
        if result._base is not None or result._requires_grad or among(result, others):
            result = share(result, result._layout, result._offset)
            result._seen = None
        return result
    return alias(result) if result._requires_grad or result._base is not None else result


def _with_outer_history(
    node: FunctionNode, args: Sequence[Any], returned: Sequence[Any]
) -> list[Any]:
    """What `forward` returned inside `vmap`, as examples of batches that have a history."""
    ctx = node.ctx
    if ctx._dirty:
        raise AutogradError(f"{node.name()}: mark_dirty cannot be differentiated under vmap.")
    constant = [
        not (isinstance(each, Tensor) and each.is_floating_point()) or among(each, ctx._constant)
        for each in returned
    ]
    results = attach_outside(node, args, returned, constant)
    twins = {id(x): y for x, y in zip(returned, results, strict=True) if not among(x, args)}
    ctx._to_save = [twins.get(id(each), each) for each in ctx._to_save]
    ctx._constant = [each for each, is_one in zip(results, constant, strict=True) if is_one]
    return results


def attach(node: FunctionNode, args: Sequence[Any], returned: Sequence[Any]) -> list[Any]:
    """The results of `forward` with their history, which also saves what `ctx` was given."""
    if local.state.transform and any(map(place_of, args)):
        returned = _with_outer_history(node, args, returned)
    ctx, results = node.ctx, list(returned)
    node.outputs, node.result_layouts = len(results), layouts_of(results)
    to_save = list(ctx._to_save)
    for number, given in enumerate(returned):
        if not isinstance(given, Tensor):
            continue
        is_dirty = among(given, ctx._dirty)
        others = [*args, *returned[:number], *returned[number + 1 :]]
        results[number] = result = given if is_dirty else _own_result(given, others)
        if not (given.dtype.is_floating_point and any(node.edges)) or among(given, ctx._constant):
            if is_dirty and given._base is None:
                given.detach_()
            continue
        if is_dirty:
            graph.check_writable(result)
            graph.rewrite_history(result, (node, number))
        else:
            graph.set_history(result, (node, number))
        if is_dirty or not among(given, args):
            stand_in = alias(given)
            graph.set_history(stand_in, (node, number))
            to_save = [stand_in if each is given else each for each in to_save]
    node.save(to_save)
    return results
