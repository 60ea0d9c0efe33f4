"""Pillow, which is optional: it is imported when a picture is first needed."""

import sys
from typing import Any

from rushlight._engine.core import extras

Picture = Any
"""A `PIL.Image.Image`."""


def pillow(module: str = "Image") -> Any:
    """A module of Pillow, or an error that says how to get it."""
    # Unlike a look into `sys.modules`, this waits for another thread's import to finish.
    return extras.require(f"PIL.{module}", "vision", "Pictures need Pillow")


def is_picture(value: object) -> bool:
    """Whether `value` is a Pillow image."""
    return isinstance(value, getattr(sys.modules.get("PIL.Image"), "Image", ()))
