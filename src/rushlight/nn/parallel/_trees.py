"""Batches: nested containers, in which whatever has a `to` method stays whole."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight._engine import api as rl
from rushlight._engine.core.trees import parts_of


def mapped(change: Callable[..., Any], first: Any, *others: Any) -> Any:
    """A structure like `first`, of `change` applied to the matching leaves of all."""
    found = [None if hasattr(each, "to") else parts_of(each) for each in (first, *others)]
    if not found[0]:  # a packed sequence is a tuple, but a leaf here
        return change(first, *others)
    (keys, build), members = found[0], [each[0] for each in found if each]
    return build([mapped(change, *[each[key] for each in members]) for key in keys])


def moved(tree: Any, device: rl.device) -> Any:
    """The structure with its tensors on `device`."""
    return mapped(lambda leaf: leaf.to(device) if hasattr(leaf, "to") else leaf, tree)
