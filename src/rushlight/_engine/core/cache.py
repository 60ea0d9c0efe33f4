"""A dictionary that cannot grow without bound."""

from __future__ import annotations

import itertools
from typing import TypeVar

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
