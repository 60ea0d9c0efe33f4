"""How much of a GPU's memory is in use. For a GPU that has not been used, it is none."""

from __future__ import annotations

from rushlight._engine.core.device import DeviceLike
from rushlight._engine.devices.cuda import driver
from rushlight._engine.devices.selection import gpu_of
from rushlight.cuda._devices import chosen, started

__all__ = [
    "empty_cache", "max_memory_allocated", "max_memory_reserved", "mem_get_info",
    "memory_allocated", "memory_reserved", "reset_peak_memory_stats",
]  # fmt: skip


def empty_cache() -> None:
    """Return unused memory to every GPU."""
    for gpu in list(driver.in_use.values()):
        gpu.release_cache()


def memory_allocated(device: DeviceLike = None) -> int:
    """The bytes that tensors take on a GPU."""
    return gpu.allocated() if (gpu := started(device)) else 0


def max_memory_allocated(device: DeviceLike = None) -> int:
    """The most bytes that tensors and the temporaries of programs have taken on a GPU."""
    return gpu.peak_allocated if (gpu := started(device)) else 0


def memory_reserved(device: DeviceLike = None) -> int:
    """The bytes held on a GPU, in use or cached."""
    return gpu.reserved() if (gpu := started(device)) else 0


def max_memory_reserved(device: DeviceLike = None) -> int:
    """The most bytes that have been held on a GPU."""
    return max(gpu.peak_reserved, gpu.reserved()) if (gpu := started(device)) else 0


def reset_peak_memory_stats(device: DeviceLike = None) -> None:
    """Start the peaks again from the present amounts."""
    if gpu := started(device):
        gpu.peak_allocated, gpu.peak_reserved = gpu.allocated(), gpu.reserved()


def mem_get_info(device: DeviceLike = None) -> tuple[int, int]:
    """How many bytes of a GPU no process holds, and how many it has."""
    with gpu_of(chosen(device)) as gpu:
        return gpu.runtime.memGetInfo()
