"""Settings that hold for the whole process. Plans depend on them, so a change forgets all plans."""

from __future__ import annotations

from ..compiler import replay
from ..core import dtypes, options
from ..devices.cpu import threads
from . import dispatch
from .state import flush

__all__ = ["get_default_dtype", "get_num_threads", "set_default_dtype", "set_num_threads"]


def forget_plans() -> None:
    flush()
    dispatch.plans.clear()
    replay.programs.clear()


def get_option(name: str) -> bool:
    return bool(getattr(options, name))


def set_option(name: str, value: bool) -> None:
    if bool(value) != get_option(name):
        forget_plans()
        setattr(options, name, bool(value))


def get_num_threads() -> int:
    """How many threads share an operation's work."""
    return threads.pool().size


def set_num_threads(count: int, /) -> None:
    """Choose how many threads share an operation's work."""
    if not isinstance(count, int) or not 0 < count <= threads.MAX_THREADS:
        raise RuntimeError(
            f"set_num_threads: needs an int from 1 to {threads.MAX_THREADS}, got {count!r}."
        )
    if count != get_num_threads():
        forget_plans()
        threads.resize(count)


def get_default_dtype() -> dtypes.dtype:
    """The type that Python floats and new floating-point tensors get."""
    return dtypes.default


def set_default_dtype(d: dtypes.dtype, /) -> None:
    """Choose the type that Python floats and new floating-point tensors get."""
    if not isinstance(d, dtypes.dtype) or not d.is_floating_point:
        raise TypeError(f"set_default_dtype: needs a floating-point type, got {d!r}.")
    forget_plans()
    dtypes.default = d
