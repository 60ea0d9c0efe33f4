"""What each thread's operations currently go through, and the switches for gradient recording."""

from __future__ import annotations

import contextlib
import functools
import inspect
import threading
from collections.abc import Callable, Generator, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self, TypeVar, overload

if TYPE_CHECKING:
    from ..compiler.tape import Tape
    from ..core.dtypes import dtype
    from .autocast import Autocast
    from .batching import Batching

__all__ = ["enable_grad", "inference_mode", "is_grad_enabled", "no_grad", "set_grad_enabled"]

F = TypeVar("F", bound=Callable[..., Any])


class State:
    __slots__ = ("autocast", "autocast_choices", "grad_enabled", "tape", "transform")

    def __init__(self) -> None:
        self.transform: Batching | None = None
        self.autocast: Autocast | None = None
        # By type of device, whether autocast is on and to what. It is replaced, never changed.
        self.autocast_choices: Mapping[str, tuple[bool, dtype]] = {}
        self.grad_enabled = True
        self.tape: Tape | None = None


class _Local(threading.local):
    def __init__(self) -> None:
        self.state = State()


local = _Local()


@contextlib.contextmanager
def using(**changes: Any) -> Iterator[None]:
    """Change fields of this thread's state for a while."""
    state = local.state
    before = {name: getattr(state, name) for name in changes}
    try:
        for name, value in changes.items():
            setattr(state, name, value)
        yield
    finally:
        for name, value in before.items():
            setattr(state, name, value)


def flush() -> None:
    """Run what this thread has recorded, so that its values and its errors are there."""
    if tape := local.state.tape:
        tape.flush()


def is_tracing() -> bool:
    """Whether this thread is inside a composite, whose tensors have no values and no place."""
    tape = local.state.tape
    return tape is not None and tape.run is None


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
