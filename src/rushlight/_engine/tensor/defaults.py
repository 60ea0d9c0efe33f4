"""Where new tensors go, and how exact their products must be."""

from __future__ import annotations

from ..core import options
from ..core.device import CPU, DeviceLike, default
from ..core.device import device as Device
from ..devices.selection import available
from .settings import set_option

__all__ = [
    "get_default_device",
    "get_float32_matmul_precision",
    "set_default_device",
    "set_float32_matmul_precision",
]

_lowered_precision = "high"


def get_default_device() -> Device:
    """Where this thread's new tensors go unless they are told otherwise."""
    return available()


def set_default_device(device: DeviceLike) -> None:
    """Choose where this thread's new tensors go."""
    wanted = CPU if device is None else Device(device)
    available(wanted)
    default.device = wanted  # "cuda" goes on following `cuda.set_device`


def get_float32_matmul_precision() -> str:
    """What `set_float32_matmul_precision` last allowed."""
    return _lowered_precision if options.tf32_products else "highest"


def set_float32_matmul_precision(precision: str) -> None:
    """Below the "highest" precision, a GPU multiplies float32 as TF32. The CPU keeps all of it."""
    global _lowered_precision
    if precision not in ("highest", "high", "medium"):
        raise ValueError(f"The precision must be 'highest', 'high' or 'medium', not {precision!r}.")
    set_option("tf32_products", precision != "highest")
    _lowered_precision = precision if options.tf32_products else "high"
