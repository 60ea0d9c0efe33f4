"""Switches for convolutions.

With `benchmark`, kernels are chosen by timing them, on the CPU too. The others concern a GPU:
`enabled` hands convolutions and attention to cuDNN, `deterministic` keeps it to methods whose
results repeat, and `allow_tf32` lets it round float32 factors. Unlike in PyTorch, that starts off.
"""

from rushlight._engine.devices.cuda import driver
from rushlight.backends._options import expose

benchmark: bool
enabled: bool
deterministic: bool
allow_tf32: bool
expose(
    __name__,
    benchmark="benchmark",
    enabled="cudnn",
    deterministic="deterministic",
    allow_tf32="tf32_convolutions",
)


def is_available() -> bool:
    """Whether cuDNN can be used."""
    return driver.device_count() > 0 and driver.has_cudnn()


def version() -> int | None:
    """The version of cuDNN, or None without it."""
    return driver.cudnn().backend_version() if is_available() else None
