"""Process-wide choices that leave plans as they are."""

from __future__ import annotations

from ..core.device import CPU, DeviceLike, require_available
from ..core.device import device as Device

__all__ = [
    "get_default_device",
    "get_float32_matmul_precision",
    "set_default_device",
    "set_float32_matmul_precision",
]

_matmul_precision = "highest"


def get_default_device() -> Device:
    """Where new tensors go unless they are told otherwise."""
    return CPU


def set_default_device(device: DeviceLike) -> None:
    """Choose where new tensors go. The CPU is the only device that is available."""
    require_available(device)


def get_float32_matmul_precision() -> str:
    """What `set_float32_matmul_precision` last allowed."""
    return _matmul_precision


def set_float32_matmul_precision(precision: str) -> None:
    """Allow float32 products less than the "highest" precision. The CPU keeps all of it."""
    global _matmul_precision
    if precision not in ("highest", "high", "medium"):
        raise ValueError(f"The precision must be 'highest', 'high' or 'medium', not {precision!r}.")
    _matmul_precision = precision
