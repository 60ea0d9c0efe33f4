"""Tensors within tuples, lists and dicts."""

from __future__ import annotations

import copy
from collections.abc import Callable, MutableMapping
from typing import Any

from rushlight._engine import api as rl


def mapped(change: Callable[..., Any], first: Any, *others: Any) -> Any:
    """A structure like `first`, of `change` applied to the matching leaves of all."""
    if hasattr(first, "to") or not isinstance(first, tuple | list | MutableMapping):
        return change(first, *others)  # a packed sequence is a tuple, but must stay whole
    if isinstance(first, MutableMapping):
        result = copy.copy(first)
        for key in first:
            result[key] = mapped(change, *[each[key] for each in (first, *others)])
        return result
    parts = [mapped(change, *row) for row in zip(first, *others, strict=True)]
    return getattr(first, "_make", type(first))(parts)


def moved(tree: Any, device: rl.device) -> Any:
    """The structure with its tensors on `device`."""
    return mapped(lambda leaf: leaf.to(device) if hasattr(leaf, "to") else leaf, tree)
