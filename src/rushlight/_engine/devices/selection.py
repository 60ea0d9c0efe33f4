"""From what users call a device to one that is there, and to its memory."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..core.device import CPU, DeviceLike, default
from ..core.device import device as Device
from ..core.errors import UnavailableError
from .cpu.allocator import Home, bin_for
from .cuda import driver

if TYPE_CHECKING:
    from .cuda.gpu import Gpu


def available(wanted: DeviceLike = None) -> Device:
    """`CPU` or a GPU with its index. None stands for this thread's default device."""
    found = default.device if wanted is None else CPU if wanted is CPU else Device(wanted)
    if found.type == "cpu":
        return CPU
    if found.type != "cuda":
        raise UnavailableError(f"Device '{found}' is not available; use 'cpu' or 'cuda'.")
    return Device("cuda", driver.checked_index(found.index))


def gpu_of(device: Device) -> Gpu:
    from .cuda.gpu import gpu  # programs for the CPU need none of it

    return gpu(device)


def home_for(device: Device, nbytes: int) -> Home:
    """Where storages of this size get their memory."""
    return bin_for(nbytes) if device is CPU else gpu_of(device).home_for(nbytes)
