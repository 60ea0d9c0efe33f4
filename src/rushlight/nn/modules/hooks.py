"""The hooks around a module's `forward`: registering them, and the slow call that runs them."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

from rushlight._engine import api as rl
from rushlight._engine.tensor.hooks import Hooks, RemovableHandle, register
from rushlight.nn.modules.backward_hooks import GradientWatch

if TYPE_CHECKING:
    from rushlight.nn.modules.module import Module

Hook = Callable[..., Any]


class FlaggedHook:
    """A forward hook or pre-hook that was registered with options."""

    def __init__(self, hook: Hook, with_kwargs: bool, always_call: bool) -> None:
        self.hook = hook
        self.with_kwargs = with_kwargs
        self.always_call = always_call

    def __call__(self, *args: Any) -> Any:
        return self.hook(*args)


class Hookable:
    """A part of `Module`."""

    _forward_pre_hooks: Hooks
    _forward_hooks: Hooks
    _backward_pre_hooks: Hooks
    _backward_hooks: Hooks
    _hooked: bool  # one flag to test on each call, in place of four tables

    def register_forward_pre_hook(
        self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args)` before `forward`; a result replaces the arguments.

        With `with_kwargs` it is `hook(module, args, kwargs)` and may return `(args, kwargs)`.
        """
        return self._add_hook(self._forward_pre_hooks, hook, prepend, with_kwargs)

    def register_forward_hook(
        self,
        hook: Hook,
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> RemovableHandle:
        """Call `hook(module, args, output)` after `forward`; a result replaces the output.

        `with_kwargs` adds `kwargs` after `args`. With `always_call` it runs after an error too.
        """
        return self._add_hook(self._forward_hooks, hook, prepend, with_kwargs, always_call)

    def register_full_backward_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(module, grad_output)` in backward; a result replaces `grad_output`."""
        return self._add_hook(self._backward_pre_hooks, hook, prepend)

    def register_full_backward_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(module, grad_input, grad_output)`; a result replaces `grad_input`."""
        return self._add_hook(self._backward_hooks, hook, prepend)

    def register_backward_hook(self, hook: Hook) -> NoReturn:
        """Refuse: what such a hook sees depends on how PyTorch splits a layer into operations."""
        raise NotImplementedError(
            "register_backward_hook is left out on purpose; use register_full_backward_hook."
        )

    def _add_hook(
        self,
        hooks: Hooks,
        hook: Hook,
        prepend: bool,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> RemovableHandle:
        self._hooked = True
        if with_kwargs or always_call:
            hook = FlaggedHook(hook, with_kwargs, always_call)
        return register(hooks, hook, prepend)


def call_with_hooks(module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Run the pre-hooks, `forward` and the forward hooks, and arm the backward hooks."""
    output = None
    waiting = list(module._forward_hooks.values())
    try:
        for hook in list(module._forward_pre_hooks.values()):
            args, kwargs = _run_pre_hook(hook, module, args, kwargs)
        watch = None
        if (module._backward_hooks or module._backward_pre_hooks) and rl.is_grad_enabled():
            watch = GradientWatch(module)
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
