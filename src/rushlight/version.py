"""The versions of rushlight and of the GPU toolkits that it supports."""

from rushlight._version import __version__
from rushlight.backends.cuda import is_built

__all__ = ["__version__", "cuda", "hip"]

cuda: str | None = "13.0" if is_built() else None
"""The least version of CUDA that the driver must have, if the `cuda` extra is installed."""
hip: str | None = None
