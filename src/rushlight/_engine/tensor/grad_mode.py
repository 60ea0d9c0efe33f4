"""The switches for gradient recording."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any, Self, TypeVar, overload

from .state import local, using

__all__ = ["enable_grad", "inference_mode", "is_grad_enabled", "no_grad", "set_grad_enabled"]

F = TypeVar("F", bound=Callable[..., Any])


def is_grad_enabled() -> bool:
    """Whether operations are recorded for differentiation."""
    return local.state.grad_enabled


class _GradMode:
    """Works in a `with` statement and as a decorator, with or without parentheses."""

    mode: bool

    @overload
    def __new__(cls, argument: F, /) -> F: ...  # type: ignore[misc]
    @overload
    def __new__(cls, *arguments: bool, **named: bool) -> Self: ...
    def __new__(cls, *arguments: Any, **named: Any) -> Any:
        self = object.__new__(cls)
        return self(arguments[0]) if arguments and callable(arguments[0]) else self

    def __enter__(self) -> None:
        state = local.state
        self._before = state.grad_enabled, getattr(self, "_before", None)  # a stack, for re-entry
        state.grad_enabled = self.mode

    def __exit__(self, *exception: object) -> None:
        local.state.grad_enabled, self._before = self._before  # type: ignore[assignment]

    def __call__(self, function: F) -> F:
        mode = self.mode

        def call(*args: Any, **kwargs: Any) -> Any:
            state = local.state
            before, state.grad_enabled = state.grad_enabled, mode
            try:
                return function(*args, **kwargs)
            finally:
                state.grad_enabled = before

        def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            generator = function(*args, **kwargs)
            resume, sent = generator.send, None
            while True:
                try:
                    with using(grad_enabled=mode):
                        item = resume(sent)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, sent = generator.send, (yield item)
                except BaseException as error:
                    resume, sent = generator.throw, error

        wrapper = generate if inspect.isgeneratorfunction(function) else call
        return functools.wraps(function)(wrapper)  # type: ignore[return-value]


class no_grad(_GradMode):
    """Stop recording operations for differentiation."""

    mode = False


class enable_grad(_GradMode):
    """Record operations for differentiation, even inside `no_grad`."""

    mode = True


class inference_mode(_GradMode):
    """`no_grad`, unless `mode` is false. Tensors made under it are ordinary tensors."""

    mode = False

    def __init__(self, mode: bool = True) -> None:
        self.mode = not mode


class set_grad_enabled(_GradMode):
    """Switch recording on or off: at once, and back again at the end of a `with` statement."""

    def __init__(self, mode: bool) -> None:
        self.mode = bool(mode)
        super().__enter__()

    def __enter__(self) -> None:
        local.state.grad_enabled = self.mode

    def __call__(self, function: F) -> F:
        self.__exit__()
        return super().__call__(function)
