"""Caches that take no lock: a dictionary of bounded size, and a property."""

from __future__ import annotations

import contextlib
import gc
import itertools
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


def remember(cache: dict[K, V], key: K, value: V, limit: int) -> V:
    """Add an entry, forgetting the older half of a full cache.

    Lookups stay plain dictionary reads, which is why this is not an LRU cache.
    """
    if len(cache) >= limit:
        for old in itertools.islice(list(cache), limit // 2):
            cache.pop(old, None)
    cache[key] = value
    return value


class cached_property(Generic[V]):
    """As in `functools`, but without Python 3.11's lock, which a forked child may find held."""

    def __init__(self, compute: Callable[[Any], V]) -> None:
        self.compute, self.name, self.__doc__ = compute, compute.__name__, compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> V:
        if instance is None:
            return self  # type: ignore[return-value]
        return vars(instance).setdefault(self.name, self.compute(instance))


@contextlib.contextmanager
def without_collection() -> Iterator[None]:
    """Planning makes so many objects that looking for cycles would take a third of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
