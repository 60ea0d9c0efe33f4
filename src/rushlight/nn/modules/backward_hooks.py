"""Brings the gradients of one call of a module to its backward hooks."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from rushlight._engine.api import Tensor
from rushlight.autograd import Function

if TYPE_CHECKING:
    from rushlight.nn.modules.module import Module

Gradients = tuple[Tensor | None, ...]


class _Tap(Function):
    """The identity, whose backward passes all its gradients through one callback."""

    @staticmethod
    def forward(ctx: Any, callback: Callable[..., Any], *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.callback = callback
        ctx.set_materialize_grads(False)
        return tensors

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Gradients:
        return None, *ctx.callback(grads)


def _tap(values: tuple[Any, ...], callback: Callable[[Gradients], Gradients]) -> tuple[Any, ...]:
    """Route the gradients of `values` through `callback`, with None for those that have none.

    Returns `values` itself when there is no gradient to watch.
    """
    count = len(values)
    places = [i for i, v in enumerate(values) if isinstance(v, Tensor) and v.requires_grad]
    if not places:
        return values

    def spread(items: Sequence[Any], others: Sequence[Any]) -> tuple[Any, ...]:
        placed = dict(zip(places, items, strict=True))
        return tuple(placed.get(i, other) for i, other in enumerate(others))

    def on_gradients(grads: Gradients) -> list[Tensor | None]:
        changed = callback(spread(grads, [None] * count))
        return [changed[i] for i in places]

    return spread(_Tap.apply(on_gradients, *(values[i] for i in places)), values)


class GradientWatch:
    """Joins the gradients at both ends of one module call for its backward hooks."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.hooks = list(module._backward_hooks.values())
        self.pre_hooks = list(module._backward_pre_hooks.values())
        self.grad_output: Gradients | None = None
        self.input_count = 0
        self.inputs_tapped = False

    def inputs(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        tapped = _tap(args, self._at_inputs)
        self.input_count, self.inputs_tapped = len(args), tapped is not args
        return tapped

    def outputs(self, output: Any) -> Any:
        if isinstance(output, Tensor):
            return _tap((output,), self._at_outputs)[0]
        if not isinstance(output, tuple):
            warnings.warn(
                f"backward hooks do not run: the module returned a {type(output).__name__}, "
                "and they need a tensor or a tuple",
                stacklevel=4,
            )
            return output
        tapped = _tap(output, self._at_outputs)
        return tapped if type(output) is tuple else type(output)(*tapped)

    def _at_outputs(self, grads: Gradients) -> Gradients:
        for hook in self.pre_hooks:
            grads = _replaced(grads, hook(self.module, grads))
        self.grad_output = grads
        if not self.inputs_tapped:
            self._at_inputs((None,) * self.input_count)
        return grads

    def _at_inputs(self, grads: Gradients) -> Gradients:
        grad_output, self.grad_output = self.grad_output, None
        if grad_output is not None:  # a second derivative can arrive without passing the outputs
            for hook in self.hooks:
                grads = _replaced(grads, hook(self.module, grads, grad_output))
        return grads


def _replaced(grads: Gradients, result: Gradients | None) -> Gradients:
    if result is None:
        return grads
    if len(result) != len(grads):
        raise RuntimeError(
            f"a backward hook returned {len(result)} gradients, but {len(grads)} are needed"
        )
    return tuple(result)
