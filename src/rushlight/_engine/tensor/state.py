"""What each thread's operations currently go through."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..compiler.tape import Tape
    from ..core.dtypes import dtype
    from .autocast import Autocast
    from .batching import Batching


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
