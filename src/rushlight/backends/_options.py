"""Shows the engine's options as attributes."""

import sys
import types

from rushlight._engine.tensor.settings import get_option, set_option


def option(name: str) -> property:
    """An attribute that reads and assigns the engine's option of that name."""
    return property(lambda _: get_option(name), lambda _, value: set_option(name, value))


def expose(module: str, **options: str) -> None:
    """Give a module attributes that stand for the options named."""
    members = {attribute: option(name) for attribute, name in options.items()}
    sys.modules[module].__class__ = type("module", (types.ModuleType,), members)
