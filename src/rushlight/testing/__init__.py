"""Assertions for tests of code that computes with tensors."""

from rushlight.testing._closeness import assert_close

__all__ = ["assert_close"]
