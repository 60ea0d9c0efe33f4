"""Pillow, which is optional: it is imported when a picture is first needed."""

import importlib
import sys
from typing import Any

Picture = Any
"""A `PIL.Image.Image`."""


def pillow(module: str = "Image") -> Any:
    """A module of Pillow, or an error that says how to get it."""
    if found := sys.modules.get(f"PIL.{module}"):
        return found
    try:
        return importlib.import_module(f"PIL.{module}")
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "Pictures need Pillow. Install it with: pip install 'rushlight[vision]'", name="PIL"
        ) from error


def is_picture(value: object) -> bool:
    """Whether `value` is a Pillow image."""
    module = sys.modules.get("PIL.Image")
    return module is not None and isinstance(value, module.Image)
