"""Questions about the device besides the processor, which can only be an NVIDIA GPU."""

from __future__ import annotations

from rushlight._engine.core.device import device as Device
from rushlight.cuda import current_device as current_device_index
from rushlight.cuda import device_count, is_available, synchronize
from rushlight.cuda import set_device as set_device_index

__all__ = [
    "current_accelerator", "current_device_index", "device_count", "is_available",
    "set_device_index", "synchronize",
]  # fmt: skip


def current_accelerator(check_available: bool = False) -> Device | None:
    """The kind of accelerator that can be used, or None."""
    return Device("cuda") if is_available() else None
