"""`compile`: Python runs on every call, and its operations run later, fused."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, overload

from ..compiler.replay import Replayer
from ..compiler.tape import Tape
from .state import local

F = TypeVar("F", bound=Callable[..., Any])
_HINTS = {"fullgraph", "dynamic", "backend", "mode", "options", "name", "recompile_limit"}


@overload
def compile(model: F, *, disable: bool = False, **hints: Any) -> F: ...
@overload
def compile(model: None = None, *, disable: bool = False, **hints: Any) -> Callable[[F], F]: ...
def compile(model: Any = None, *, disable: bool = False, **hints: Any) -> Any:
    """Make a function or a module faster, without changing what it does.

    The code runs on every call, so branches, counters and printing work as they always do. Its
    tensor operations are recorded, and run as one fused program when it returns or reads a value.
    The backward pass of what was recorded is fused too. PyTorch's options are accepted as hints.
    """
    if unknown := sorted(hints.keys() - _HINTS):
        raise TypeError(f"compile() got an unexpected keyword argument {unknown[0]!r}")
    if model is None:
        return functools.partial(compile, disable=disable)
    if not callable(model):
        raise TypeError(f"compile: needs a function or a module, but got {type(model).__name__}.")
    if disable:
        return model
    return _compiled_module(model) if hasattr(model, "state_dict") else _compiled_function(model)


def _compiled_function(function: Callable[..., Any]) -> Callable[..., Any]:
    replayer = Replayer()

    @functools.wraps(function)
    def compiled(*args: Any, **kwargs: Any) -> Any:
        state = local.state
        if state.tape is not None or not replayer.wants_tape():
            return function(*args, **kwargs)
        state.tape = tape = Tape(replayer)
        try:
            return function(*args, **kwargs)
        finally:
            state.tape = None
            tape.flush()

    vars(compiled)["_replayer"] = replayer
    return compiled


def _compiled_module(module: Any) -> Any:
    """A twin that shares all of the module's state, so its `state_dict` keys are the same."""
    original = type(module)
    call = _compiled_function(original.__call__)
    members = {
        "__call__": call,
        "__module__": original.__module__,
        "__reduce_ex__": lambda self, protocol: (compile, (module,)),
        "_orig_mod": property(lambda self: module),
        "_replayer": vars(call)["_replayer"],
    }
    twin: Any = object.__new__(type(original.__name__, (original,), members))
    object.__setattr__(twin, "__dict__", vars(module))
    return twin
