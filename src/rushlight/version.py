"""The versions of rushlight and of the GPU toolkits that it supports."""

from rushlight._version import __version__

__all__ = ["__version__", "cuda", "hip"]

cuda: str | None = None
hip: str | None = None
