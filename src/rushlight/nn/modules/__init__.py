"""The layers, one family to a file. `rushlight.nn` gathers their names."""

from rushlight.nn.modules.module import Module

__all__ = ["Module"]
