"""Switching autocast on and off, asking about it, and fitting custom functions into it."""

from __future__ import annotations

import functools
import threading
import warnings
from collections.abc import Callable, Mapping
from typing import Any, Self, TypeVar

from rushlight import cuda
from rushlight._engine import api as rl
from rushlight._engine.tensor.autocast import Autocast, Types, captured, cast
from rushlight._engine.tensor.state import local

__all__ = [
    "autocast", "custom_bwd", "custom_fwd", "get_autocast_cpu_dtype", "get_autocast_dtype",
    "get_autocast_gpu_dtype", "is_autocast_available", "is_autocast_cpu_enabled",
    "is_autocast_enabled", "set_autocast_dtype", "set_autocast_enabled",
]  # fmt: skip

F = TypeVar("F", bound=Callable[..., Any])
_DEFAULT_TYPES = {"cpu": rl.bfloat16, "cuda": rl.float16, "mps": rl.float16, "xpu": rl.float16}


def is_autocast_available(device_type: str) -> bool:
    """Whether `autocast` accepts this type of device."""
    return rl.device(device_type).type in _DEFAULT_TYPES


def _checked(device_type: str) -> str:
    if not isinstance(device_type, str):
        raise ValueError(
            f"autocast: device_type must be a string such as 'cpu', but is {device_type!r}. "
            "For a device, pass device.type."
        )
    kind = device_type.partition(":")[0]
    if kind not in _DEFAULT_TYPES:
        known = ", ".join(_DEFAULT_TYPES)
        raise RuntimeError(f"autocast: device_type is {device_type!r}, but must be one of {known}.")
    return kind


def _choice(device_type: str) -> tuple[bool, rl.dtype]:
    kind = _checked(device_type)
    return local.state.autocast_choices.get(kind, (False, _DEFAULT_TYPES[kind]))


def _choose(device_type: str, enabled: bool, dtype: rl.dtype) -> None:
    if not (isinstance(enabled, bool) and isinstance(dtype, rl.dtype)):
        raise TypeError(
            f"autocast: needs a dtype and a bool, but got dtype={dtype!r} and enabled={enabled!r}."
        )
    state, kind = local.state, _checked(device_type)
    state.autocast_choices = {**state.autocast_choices, kind: (enabled, dtype)}
    types = {each: of for each, (is_on, of) in state.autocast_choices.items() if is_on}
    state.autocast = Autocast(types) if types else None


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Whether this thread autocasts on a type of device. As in PyTorch, the default is not CPU."""
    return _choice(device_type)[0]


def get_autocast_dtype(device_type: str) -> rl.dtype:
    """The type that autocast gives products on a type of device, whether it is on or not."""
    return _choice(device_type)[1]


def set_autocast_enabled(device_type: str, enabled: bool) -> None:
    """Switch autocast on or off for this thread, until it is switched again."""
    _choose(device_type, enabled, get_autocast_dtype(device_type))


def set_autocast_dtype(device_type: str, dtype: rl.dtype) -> None:
    """Choose the type that autocast gives products in this thread."""
    _choose(device_type, is_autocast_enabled(device_type), dtype)


def is_autocast_cpu_enabled() -> bool:
    """`is_autocast_enabled("cpu")`."""
    return is_autocast_enabled("cpu")


def get_autocast_cpu_dtype() -> rl.dtype:
    """`get_autocast_dtype("cpu")`."""
    return get_autocast_dtype("cpu")


def get_autocast_gpu_dtype() -> rl.dtype:
    """`get_autocast_dtype("cuda")`."""
    return get_autocast_dtype("cuda")


class _Entered(threading.local):
    """What to go back to. It is not kept in `autocast` objects, which threads may share."""

    def __init__(self) -> None:
        self.stack: list[tuple[Any, Any]] = []


_entered = _Entered()


class autocast:
    """Compute products and convolutions in `dtype`, and losses in float32, in this thread.

    It works in a `with` statement and as a decorator. Put it around the forward pass and the loss;
    the backward pass then uses the same types. `dtype` is by default that of an enclosing region,
    or else bfloat16 on the CPU and float16 on a GPU. `cache_enabled` is a hint.

    >>> with autocast("cpu"):
    ...     (rl.ones(2, 2) @ rl.ones(2, 2)).dtype is rl.bfloat16
    True
    """

    def __init__(
        self,
        device_type: str,
        dtype: rl.dtype | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        self.device = _checked(device_type)
        self.fast_dtype = get_autocast_dtype(device_type) if dtype is None else dtype
        obstacle = None
        if self.device == "cuda" and not cuda.is_available():
            obstacle = "CUDA is not available. For the CPU, pass device_type='cpu'"
        elif self.fast_dtype not in (rl.bfloat16, rl.float16):
            obstacle = f"dtype must be bfloat16 or float16, but is {dtype}"
        if enabled and obstacle:
            warnings.warn(f"autocast stays off: {obstacle}.", stacklevel=2)
            enabled = False
        self._enabled = enabled

    def __enter__(self) -> Self:
        before = local.state.autocast, local.state.autocast_choices
        _choose(self.device, self._enabled, self.fast_dtype)
        _entered.stack.append(before)
        return self

    def __exit__(self, *exception: object) -> None:
        local.state.autocast, local.state.autocast_choices = _entered.stack.pop()

    def __call__(self, function: F) -> F:
        if not callable(function):
            raise TypeError(
                f"autocast: can decorate a function, but got {type(function).__name__}."
            )

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        return call  # type: ignore[return-value]


def _cast_within(value: Any, types: Types) -> Any:
    if isinstance(value, Mapping):
        return {key: _cast_within(each, types) for key, each in value.items()}
    if isinstance(value, (list, tuple)):
        items = [_cast_within(each, types) for each in value]
        return getattr(value, "_make", type(value))(items)
    return cast(value, types)


def custom_fwd(
    fwd: Callable[..., Any] | None = None, *, device_type: str, cast_inputs: rl.dtype | None = None
) -> Callable[..., Any]:
    """Decorate `forward` of an `autograd.Function`, so that `custom_bwd` knows its autocast state.

    With `cast_inputs`, a call under autocast gets its tensors in that type, and runs with it off.
    """
    kind = _checked(device_type)
    if fwd is None:
        return functools.partial(custom_fwd, device_type=kind, cast_inputs=cast_inputs)

    @functools.wraps(fwd)
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        enabled = is_autocast_enabled(kind)
        if enabled and cast_inputs is not None:
            args, kwargs = _cast_within((args, kwargs), {kind: cast_inputs})
        with autocast(kind, enabled=enabled and cast_inputs is None):
            ctx._autocast_of_forward = captured()
            return fwd(ctx, *args, **kwargs)

    return forward


def custom_bwd(bwd: Callable[..., Any] | None = None, *, device_type: str) -> Callable[..., Any]:
    """Decorate `backward` of an `autograd.Function` to run in the autocast state of `forward`."""
    kind = _checked(device_type)
    if bwd is None:
        return functools.partial(custom_bwd, device_type=kind)

    @functools.wraps(bwd)
    def backward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        if not hasattr(ctx, "_autocast_of_forward"):
            raise AttributeError("custom_bwd: the function's forward needs custom_fwd.")
        with ctx._autocast_of_forward():
            return bwd(ctx, *args, **kwargs)

    return backward
