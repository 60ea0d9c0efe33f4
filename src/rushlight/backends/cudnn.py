"""Switches for convolutions.

With `benchmark`, kernels are chosen by timing them, on the CPU too. The other switches concern
cuDNN alone, and are only stored: without `benchmark`, results on the CPU are always repeatable.
"""

from rushlight.backends._options import expose

benchmark: bool
expose(__name__, "benchmark")
enabled = True
deterministic = False
allow_tf32 = True


def is_available() -> bool:
    """Whether cuDNN can be used."""
    return False


def version() -> int | None:
    """The version of cuDNN, or None without it."""
    return None
