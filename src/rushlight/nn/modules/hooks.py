"""The slow way to call a module: with its forward and backward hooks."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from rushlight._engine import api as rl
from rushlight._engine.api import Tensor
from rushlight._engine.tensor.hooks import Hooks, RemovableHandle, register
from rushlight.autograd import Function

if TYPE_CHECKING:
    from rushlight.nn.modules.module import Module

Hook = Callable[..., Any]
Gradients = tuple[Tensor | None, ...]


class FlaggedHook:
    """A forward hook or pre-hook that was registered with options."""

    def __init__(self, hook: Hook, with_kwargs: bool, always_call: bool) -> None:
        self.hook = hook
        self.with_kwargs = with_kwargs
        self.always_call = always_call

    def __call__(self, *args: Any) -> Any:
        return self.hook(*args)


def add_hook(
    hooks: Hooks,
    hook: Hook,
    prepend: bool = False,
    with_kwargs: bool = False,
    always_call: bool = False,
) -> RemovableHandle:
    """Put `hook` at the end of `hooks`, or at the front."""
    is_flagged = with_kwargs or always_call
    return register(
        hooks, FlaggedHook(hook, with_kwargs, always_call) if is_flagged else hook, prepend
    )


def call_with_hooks(module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Run the pre-hooks, `forward` and the forward hooks, and arm the backward hooks."""
    output = None
    waiting = list(module._forward_hooks.values())
    try:
        for hook in list(module._forward_pre_hooks.values()):
            args, kwargs = _run_pre_hook(hook, module, args, kwargs)
        watch = None
        if (module._backward_hooks or module._backward_pre_hooks) and rl.is_grad_enabled():
            watch = _GradientWatch(module)
            args = watch.inputs(args)
        output = module.forward(*args, **kwargs)
        waiting = list(module._forward_hooks.values())
        while waiting:
            output = _run_hook(waiting.pop(0), module, args, kwargs, output)
        return output if watch is None else watch.outputs(output)
    except Exception:
        for hook in waiting:
            if isinstance(hook, FlaggedHook) and hook.always_call:
                try:
                    _run_hook(hook, module, args, kwargs, output)
                except Exception as error:  # the first failure is the one to report
                    warnings.warn(f"an always_call hook failed too: {error!r}", stacklevel=3)
        raise


def _wants_kwargs(hook: Hook) -> bool:
    return isinstance(hook, FlaggedHook) and hook.with_kwargs


def _run_pre_hook(
    hook: Hook, module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    result = hook(module, args, kwargs) if _wants_kwargs(hook) else hook(module, args)
    if result is None:
        return args, kwargs
    if not _wants_kwargs(hook):
        return (result if isinstance(result, tuple) else (result,)), kwargs
    if not isinstance(result, tuple) or len(result) != 2:
        raise RuntimeError(
            f"a forward pre-hook with with_kwargs=True returned {result!r}, "
            "but must return None or (args, kwargs)"
        )
    return result[0], result[1]


def _run_hook(
    hook: Hook, module: Module, args: tuple[Any, ...], kwargs: dict[str, Any], output: Any
) -> Any:
    given = (args, kwargs) if _wants_kwargs(hook) else (args,)
    result = hook(module, *given, output)
    return output if result is None else result


class _Tap(Function):
    """The identity, whose backward passes all its gradients through one callback."""

    @staticmethod
    def forward(ctx: Any, callback: Hook, *tensors: Tensor) -> tuple[Tensor, ...]:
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


class _GradientWatch:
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
