"""Undoes what a forward pass leaves behind in Python objects, such as caches and counters."""

from __future__ import annotations

import collections
import functools
import operator
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from rushlight._engine.tensor.tensor import Tensor, alias, rebind
from rushlight.nn import Module


def _is_plain_object(item: Any) -> bool:
    """Loggers, locks, functions and the like are not the model's state."""
    if isinstance(item, (Module, SimpleNamespace)):
        return True
    is_standard = type(item).__module__.partition(".")[0] in sys.stdlib_module_names
    return hasattr(item, "__dict__") and not (is_standard or isinstance(item, type))


def _refill(container: Any, before: Any) -> None:
    """Touches only a container that changed."""
    now, then = ([*x, *x.values()] if isinstance(x, dict) else list(x) for x in (container, before))
    if len(now) != len(then) or not all(map(operator.is_, now, then)):
        container.clear()
        (container.update if isinstance(container, (dict, set)) else container.extend)(before)


def snapshot(model: Any) -> Callable[[], None]:
    """A function that puts all that can be reached from `model` back as it is now."""
    steps: list[Callable[[], None]] = []
    seen: dict[int, Any] = {}
    pending = [model]
    while pending:
        item = pending.pop()
        if id(item) in seen:
            continue
        seen[id(item)] = item
        if isinstance(item, Tensor):
            steps.append(functools.partial(rebind, item, alias(item)))
        elif isinstance(item, dict):
            steps.append(functools.partial(_refill, item, dict(item)))
            pending += item.values()
        elif isinstance(item, (list, set, collections.deque)):
            steps.append(functools.partial(_refill, item, list(item)))
            pending += item
        elif isinstance(item, tuple):
            pending += item
        elif _is_plain_object(item):
            pending.append(vars(item))

    def restore() -> None:
        for step in steps:
            step()

    return restore
