"""The handle that every way of registering a hook returns."""

from rushlight._engine.tensor.hooks import RemovableHandle

__all__ = ["RemovableHandle"]
