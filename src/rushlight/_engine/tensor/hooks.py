"""Tables of hooks, for tensors and modules alike, and the handle that takes a hook out again."""

from __future__ import annotations

import itertools
import weakref
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

Hooks = OrderedDict[int, Callable[..., Any]]

_keys = itertools.count()


class RemovableHandle:
    """Undoes a hook's registration, by `remove()` or at the end of a `with` statement.

    `id` is the hook's key in `hooks_dict`: by default, one that is not in use.
    """

    def __init__(self, hooks_dict: Hooks, id: int | None = None) -> None:
        self._hooks = weakref.ref(hooks_dict)
        # Unpickled hooks bring their own keys.
        self.id = next(key for key in _keys if key not in hooks_dict) if id is None else id

    def remove(self) -> None:
        """Unregister the hook. Doing so twice is harmless."""
        hooks = self._hooks()
        if hooks is not None:
            hooks.pop(self.id, None)

    def __enter__(self) -> RemovableHandle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()

    def __reduce__(self) -> tuple[Any, ...]:
        # A handle that is copied along with its module controls the copy's hook.
        return RemovableHandle, (self._hooks() or OrderedDict(), self.id)


def register(hooks: Hooks, hook: Callable[..., Any], prepend: bool = False) -> RemovableHandle:
    """Put `hook` at the end of `hooks`, or at the front."""
    handle = RemovableHandle(hooks)
    hooks[handle.id] = hook
    hooks.move_to_end(handle.id, last=not prepend)
    return handle
