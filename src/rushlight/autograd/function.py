"""Operations whose derivative the user writes."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from rushlight._engine.core.errors import AutogradError
from rushlight._engine.tensor import graph
from rushlight._engine.tensor.graph import Gradients, Node
from rushlight._engine.tensor.state import local, using
from rushlight._engine.tensor.tensor import Tensor, alias
from rushlight.autograd._mapped import edges_by_level
from rushlight.autograd._node import FunctionNode, among, attach, layouts_of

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
        levels, layouts = edges_by_level(operands), layouts_of(operands)
        ctx = FunctionCtx()
        ctx.needs_input_grad, ctx._node = tuple(map(any, zip(*levels, strict=True))), lambda: None
        with using(grad_enabled=False):
            if takes_ctx:
                output = cls.forward(ctx, *args, **kwargs)
            else:
                output = cls.forward(*args, **kwargs)
                cls.setup_context(ctx, args, output)
        returned = output if isinstance(output, tuple) else (output,)
        for each in ctx._dirty:
            if not (among(each, operands) and among(each, returned)):
                raise AutogradError(
                    f"{cls.__name__}: mark_dirty is for inputs that forward changes and returns."
                )
            each._counter[0] += 1  # the write may have gone through NumPy
        if local.state.grad_enabled and any(ctx.needs_input_grad):
            node = FunctionNode(cls, ctx, levels[0])
            node.operand_layouts = layouts
            results = attach(node, operands, returned)
        else:
            results = [
                each.detach()
                if isinstance(each, Tensor) and each.requires_grad and not among(each, ctx._dirty)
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
