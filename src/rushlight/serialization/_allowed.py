"""The classes and functions that the user trusts a checkpoint to name."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

Allowed = Callable[..., Any] | tuple[Callable[..., Any], str]

_allowed: list[Allowed] = []


def add_safe_globals(safe_globals: Iterable[Allowed]) -> None:
    """Let `load` call these classes and functions from now on.

    An entry may be `(object, "module.name")`, for a file that knows the object by another name.
    """
    entries = list(safe_globals)
    for entry in entries:
        _named(entry)  # a bad entry fails here, and not in every later `load`
    _allowed.extend(entries)


def get_safe_globals() -> list[Allowed]:
    """List what `add_safe_globals` and `safe_globals` allow at present."""
    return list(dict.fromkeys(_allowed))


def clear_safe_globals() -> None:
    """Forget everything that `add_safe_globals` allowed."""
    _allowed.clear()


@contextmanager
def safe_globals(safe_globals: Iterable[Allowed]) -> Iterator[None]:
    """Let `load` call these classes and functions inside a `with` block."""
    entries = list(safe_globals)
    add_safe_globals(entries)
    try:
        yield
    finally:
        for entry in entries:
            if entry in _allowed:
                _allowed.remove(entry)


def allowed_by_name() -> dict[str, Any]:
    """Map the dotted name that a file would use to each allowed object."""
    return dict(map(_named, _allowed))


def _named(entry: Allowed) -> tuple[str, Any]:
    match entry:
        case (target, str(name)):
            return name, target
        case object(__module__=str(module), __qualname__=str(name)):
            return f"{module}.{name}", entry
    raise TypeError(
        f"safe_globals: got {entry!r}, but needs a class, a function or (object, 'module.name')."
    )
