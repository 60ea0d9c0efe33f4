"""Questions about any device besides the processor. This version supports none."""

from __future__ import annotations

from rushlight._engine.core.device import DeviceLike
from rushlight._engine.core.device import device as Device

_NONE = "there is no accelerator: this version of rushlight runs on the CPU only."


def is_available() -> bool:
    """Whether tensors can be put on an accelerator."""
    return device_count() > 0


def device_count() -> int:
    """How many accelerators can be used."""
    return 0


def current_accelerator(check_available: bool = False) -> Device | None:
    """The kind of accelerator that is supported, or None."""
    return None


def current_device_index() -> int:
    """The index of the selected accelerator. Raises if there is none."""
    raise RuntimeError(f"current_device_index: {_NONE}")


def set_device_index(device: DeviceLike, /) -> None:
    """Select an accelerator, or with a negative index do nothing. Raises if there is none."""
    if not (isinstance(device, int) and device < 0):
        raise RuntimeError(f"set_device_index: {_NONE}")


def synchronize(device: DeviceLike = None, /) -> None:
    """Wait for an accelerator's work. Raises if there is none."""
    raise RuntimeError(f"synchronize: {_NONE}")
