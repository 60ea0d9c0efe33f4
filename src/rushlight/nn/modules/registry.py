"""The dictionaries in which a module lists its parameters, buffers and children."""

from __future__ import annotations

import weakref
from collections.abc import Mapping
from typing import Any, TypeVar

V = TypeVar("V")


class Registry(dict[str, V]):
    """A dictionary whose entries are also attributes of its owner.

    Every write is repeated in the owner's `__dict__`, so `self.weight` is an ordinary attribute
    read, and code that assigns to `module._parameters[name]` still changes what `forward` sees.
    """

    __slots__ = ("_owner",)

    def __init__(self, owner: object, entries: Mapping[str, V]) -> None:
        self._owner = weakref.ref(owner)  # a cycle would keep dropped models in memory
        self.update(entries)

    def _attributes(self) -> dict[str, Any]:
        owner = self._owner()
        return {} if owner is None else owner.__dict__

    def __setitem__(self, name: str, value: V) -> None:
        super().__setitem__(name, value)
        self._attributes()[name] = value

    def __delitem__(self, name: str) -> None:
        super().__delitem__(name)
        self._attributes().pop(name, None)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)  # a copy belongs to no module

    # dict's own versions of the methods below would bypass the two above.

    def update(self, *args: Any, **kwargs: V) -> None:
        for name, value in dict(*args, **kwargs).items():
            self[name] = value

    def __ior__(self, other: Any) -> Registry[V]:  # type: ignore[override, misc]
        self.update(other)
        return self

    def setdefault(self, name: str, default: Any = None) -> V:
        if name not in self:
            self[name] = default
        return self[name]

    def pop(self, name: str, *default: Any) -> Any:
        if name in self:
            self._attributes().pop(name, None)
        return super().pop(name, *default)

    def popitem(self) -> tuple[str, V]:
        name, value = super().popitem()
        self._attributes().pop(name, None)
        return name, value

    def clear(self) -> None:
        while self:
            self.popitem()
