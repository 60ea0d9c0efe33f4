"""`compile`, and a way to see what it did."""

from rushlight._engine.api import compile
from rushlight.compiler._explain import explain

__all__ = ["compile", "explain"]
