"""Takes nested containers apart into their leaves, and builds them again around other leaves."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Iterable, MutableMapping
from typing import Any

_Parts = tuple[dict[Any, Any], Callable[[list[Any]], Any]]


def parts_of(tree: Any) -> _Parts | None:
    """A container's members by key, and how to build its like from other members."""
    if isinstance(tree, (tuple, list)):
        return dict(enumerate(tree)), getattr(tree, "_make", type(tree))
    if own := getattr(type(tree), "_tree_parts", None):
        return own(tree)
    if isinstance(tree, MutableMapping):
        members, put = dict(tree), type(tree).__setitem__
    elif dataclasses.is_dataclass(tree) and not isinstance(tree, type):
        members = {each.name: getattr(tree, each.name) for each in dataclasses.fields(tree)}
        put = object.__setattr__  # it may be frozen
    else:
        return None

    def build(values: list[Any]) -> Any:
        twin = copy.copy(tree)
        for key, value in zip(members, values, strict=True):
            put(twin, key, value)
        return twin

    return members, build


def leaves(tree: Any) -> list[Any]:
    parts = parts_of(tree)
    return [leaf for each in parts[0].values() for leaf in leaves(each)] if parts else [tree]


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    if parts := parts_of(tree):
        return parts[1]([mapped(function, each) for each in parts[0].values()])
    return function(tree)


def holding(tree: Any, values: Iterable[Any]) -> Any:
    """`tree` with `values` for its leaves."""
    remaining = iter(values)
    return mapped(lambda _: next(remaining), tree)


def spread(name: str, given: Any, tree: Any, repeats: bool = True) -> list[Any]:
    """What `given` has for each leaf of `tree`. If it `repeats`, one leaf serves a whole branch."""
    own, theirs = parts_of(given), parts_of(tree)
    if own is None and (repeats or theirs is None):
        return [given] * len(leaves(tree))
    if own is None or theirs is None or own[0].keys() != theirs[0].keys():
        found, needed = (
            f"a {type(each).__name__}" + (f" with the keys {list(parts[0])}" if parts else "")
            for each, parts in ((given, own), (tree, theirs))
        )
        raise ValueError(f"{name} must mirror the structure of {needed}, but got {found}.")
    return [x for key, each in theirs[0].items() for x in spread(name, own[0][key], each, repeats)]
