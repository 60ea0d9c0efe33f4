"""Shows the engine's options as attributes of a module."""

import sys
import types

from rushlight._engine.tensor.settings import get_option, set_option


def expose(module: str, name: str) -> None:
    """Make reading and assigning `module.name` reach the option of that name."""
    option = property(lambda _: get_option(name), lambda _, value: set_option(name, value))
    sys.modules[module].__class__ = type("module", (types.ModuleType,), {name: option})
