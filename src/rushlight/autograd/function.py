"""Operations whose derivative the user writes."""

from __future__ import annotations

import functools
import inspect
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from rushlight._engine.core import shapes
from rushlight._engine.core.errors import AutogradError
from rushlight._engine.tensor import graph
from rushlight._engine.tensor.backward import lent, solid
from rushlight._engine.tensor.graph import Edge, Gradients, Node
from rushlight._engine.tensor.state import local, using
from rushlight._engine.tensor.tensor import Tensor, alias
from rushlight._engine.tensor.viewing import share

__all__ = ["Function", "FunctionCtx", "once_differentiable"]


class FunctionCtx:
    """Carries what `backward` needs from `forward`. Any attribute may be set on it."""

    needs_input_grad: tuple[bool, ...]
    """For each argument of `apply`, whether it wants a gradient."""
    _node: Callable[[], FunctionNode | None]
    _to_save: Sequence[Tensor | None] = ()
    _dirty: Sequence[Tensor] = ()
    _constant: Sequence[Tensor] = ()
    _materialize = True

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for `saved_tensors`, which checks that they have not changed since."""
        for each in tensors:
            if not isinstance(each, Tensor | None):
                raise TypeError(
                    f"save_for_backward: needs tensors or None, but got {type(each).__name__}. "
                    f"Keep other values as attributes of ctx."
                )
        self._to_save = tensors

    def mark_dirty(self, *args: Tensor) -> None:
        """Name the inputs that `forward` changed in place. It must also return them."""
        self._dirty = args

    def mark_non_differentiable(self, *args: Tensor) -> None:
        """Name the outputs that have no gradient."""
        self._constant = args

    def set_materialize_grads(self, value: bool) -> None:
        """Choose whether `backward` gets zeros (the default) or None for an unused output."""
        self._materialize = value

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        """What `save_for_backward` was given."""
        node = self._node()
        if node is None:
            raise AutogradError("saved_tensors is for backward, and no graph holds this call.")
        return node.unpack()


def _among(tensor: Any, others: Sequence[Any]) -> bool:
    return any(tensor is each for each in others)


def _layouts(values: Sequence[Any]) -> list[Any]:
    return [each._layout if isinstance(each, Tensor) else None for each in values]


class FunctionNode(Node):
    """One call of a `Function`. It shows the attributes of the call's `ctx`."""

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
        for tensor, version in self.versions:
            if tensor._counter[0] != version:
                raise graph.changed_in_place(self.name(), tensor, version)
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
        return [self._conformed(grad, at) for at, grad in enumerate(found[:count])]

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
        if self.edges[at] is None:
            return None
        if not _expands_to(of.shape, grad.shape):
            raise AutogradError(
                f"{self.name()} returned an invalid gradient at index {at}: it is "
                f"{grad._layout}, and the argument was {of}."
            )
        return lent(grad.sum_to_size(of.shape).to(of.dtype))


def _expands_to(shape: shapes.Ints, target: shapes.Ints) -> bool:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(small in (1, large) for small, large in pairs)


def _own_result(result: Tensor, others: Sequence[Any]) -> Tensor:
    """`result` as a tensor without history, to which the function can give its own.

    One that shares memory with `others`, the arguments and the other results, becomes a view that
    is cut off from its base: the base's history would bypass the user's `backward`.
    """
    if any(isinstance(each, Tensor) and each._counter is result._counter for each in others):
        if result._base is not None or result._requires_grad or _among(result, others):
            result = share(result, result._layout, result._offset)
            result._seen = None
        return result
    return alias(result) if result._requires_grad or result._base is not None else result


def _attach(node: FunctionNode, args: Sequence[Any], returned: Sequence[Any]) -> list[Any]:
    """The results of `forward` with their history, which also saves what `ctx` was given."""
    ctx, results = node.ctx, list(returned)
    node.outputs, node.result_layouts = len(results), _layouts(results)
    to_save = list(ctx._to_save)
    for number, given in enumerate(returned):
        if not isinstance(given, Tensor):
            continue
        is_dirty = _among(given, ctx._dirty)
        others = [*args, *returned[:number], *returned[number + 1 :]]
        results[number] = result = given if is_dirty else _own_result(given, others)
        if not given.dtype.is_floating_point or _among(given, ctx._constant):
            if is_dirty and given._base is None:
                given.detach_()
            continue
        if is_dirty:
            graph.check_writable(result)
            graph.rewrite_history(result, (node, number))
        else:
            graph.set_history(result, (node, number))
        if is_dirty or not _among(given, args):
            stand_in = alias(given)
            graph.set_history(stand_in, (node, number))
            to_save = [stand_in if each is given else each for each in to_save]
    node.save(to_save)
    return results


class Function:
    """An operation with a derivative of your own. Subclass it, and call `apply`.

    Define static methods `forward(ctx, *args)` and `backward(ctx, *grads)`, or else
    `forward(*args)`, `setup_context(ctx, inputs, output)` and `backward`.

    >>> import rushlight
    >>> class Reverse(Function):
    ...     forward = staticmethod(lambda ctx, x: x)
    ...     backward = staticmethod(lambda ctx, grad: -grad)
    >>> x = rushlight.ones(2, requires_grad=True)
    >>> Reverse.apply(x).sum().backward()
    >>> x.grad.tolist()
    [-1.0, -1.0]
    """

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        """Compute a result, or a tuple of them. Nothing is recorded meanwhile."""
        raise NotImplementedError("A Function needs a static method forward.")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> Any:
        """Fill in `ctx`, for a `forward` that does not take it."""
        raise NotImplementedError("This Function fills in ctx in forward.")

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        """Turn a gradient for each result into one for each argument."""
        raise NotImplementedError("A Function needs a static method backward to be differentiated.")

    def __init_subclass__(cls) -> None:
        if "vjp" in vars(cls):  # the other name of `backward`
            if "backward" in vars(cls):
                raise RuntimeError(f"{cls.__name__} may define backward or vjp, but not both.")
            cls.backward = vars(cls)["vjp"]  # type: ignore[method-assign]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        name = type(self).__name__
        raise RuntimeError(f"A Function is not instantiated; call {name}.apply(...) instead.")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Run `forward`, and record the call so that its gradient comes from `backward`."""
        takes_ctx = cls.setup_context is Function.setup_context
        if kwargs or not takes_ctx:
            given = (None, *args) if takes_ctx else args
            bound = inspect.signature(cls.forward).bind(*given, **kwargs)
            if not takes_ctx:
                bound.apply_defaults()
            args, kwargs = bound.args[takes_ctx:], bound.kwargs
        operands = (*args, *kwargs.values()) if takes_ctx else args
        edges, layouts = graph.edges_of(operands), _layouts(operands)
        ctx = FunctionCtx()
        ctx.needs_input_grad, ctx._node = tuple(map(bool, edges)), lambda: None
        with using(grad_enabled=False):
            if takes_ctx:
                output = cls.forward(ctx, *args, **kwargs)
            else:
                output = cls.forward(*args, **kwargs)
                cls.setup_context(ctx, args, output)
        returned = output if isinstance(output, tuple) else (output,)
        for each in ctx._dirty:
            if not (_among(each, operands) and _among(each, returned)):
                raise AutogradError(
                    f"{cls.__name__}: mark_dirty is for inputs that forward changes and returns."
                )
            each._counter[0] += 1  # the write may have gone through NumPy
        if local.state.grad_enabled and any(edges):
            node = FunctionNode(cls, ctx, edges)
            node.operand_layouts = layouts
            results = _attach(node, operands, returned)
        else:
            results = [
                alias(each)
                if isinstance(each, Tensor) and each.requires_grad and not _among(each, ctx._dirty)
                else each
                for each in returned
            ]
        ctx._to_save = ctx._dirty = ctx._constant = ()
        if not isinstance(output, tuple):
            return results[0]
        return type(output)(*results) if hasattr(output, "_fields") else tuple(results)


class _Refusal(Node):
    def name(self) -> str:
        return "Error"

    def backward(self, grads: Gradients, keep: bool) -> Gradients:
        raise AutogradError(
            "Trying to differentiate twice a function that was marked with @once_differentiable."
        )


def once_differentiable(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate a `backward` that cannot be differentiated, so that trying to raises an error."""

    @functools.wraps(fn)
    def backward(ctx: FunctionCtx, *grads: Tensor | None) -> Any:
        with using(grad_enabled=False):
            returned = fn(ctx, *grads)
        node = ctx._node()
        if node is None or not local.state.grad_enabled:
            return returned
        # It lies on the way to the arguments too, so that `grad` cannot prune it unnoticed.
        refusal = _Refusal([*graph.edges_of(grads), *node.edges])
        results = list(returned) if isinstance(returned, tuple) else [returned]
        refusal.outputs = len(results)
        for number, each in enumerate(results):
            if isinstance(each, Tensor) and each.dtype.is_floating_point:
                results[number] = alias(each)
                graph.set_history(results[number], (refusal, number))
        return tuple(results)

    return backward
