"""Pillow, which is optional: it is imported when a picture is first needed."""

import importlib
import sys
from typing import Any

Picture = Any
"""A `PIL.Image.Image`."""


def pillow(module: str = "Image") -> Any:
    """A module of Pillow, or an error that says how to get it."""
    try:  # unlike a look into `sys.modules`, this waits for another thread's import to finish
        return importlib.import_module(f"PIL.{module}")
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "Pictures need Pillow. Install it with: pip install 'rushlight[vision]'", name="PIL"
        ) from error


def is_picture(value: object) -> bool:
    """Whether `value` is a Pillow image."""
    return isinstance(value, getattr(sys.modules.get("PIL.Image"), "Image", ()))
