"""Counting, selecting and describing GPUs."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from rushlight._engine.core.device import DeviceLike
from rushlight._engine.core.device import device as Device
from rushlight._engine.devices.cuda import driver
from rushlight._engine.devices.selection import available, gpu_of
from rushlight._engine.tensor.state import flush

if TYPE_CHECKING:
    from rushlight._engine.devices.cuda.gpu import Gpu

__all__ = [
    "current_device", "device", "device_count", "get_device_capability", "get_device_name",
    "get_device_properties", "is_available", "is_bf16_supported", "is_initialized", "set_device",
    "synchronize",
]  # fmt: skip


def chosen(device: DeviceLike) -> Device:
    """The GPU that an argument names, or the selected one."""
    if device is not None and Device(device).type != "cuda":
        raise ValueError(f"Expected a CUDA device, but got '{device}'.")
    return available("cuda" if device is None else device)


def started(device: DeviceLike) -> Gpu | None:
    """That GPU, if it has been used."""
    return driver.in_use.get(chosen(device)) if driver.in_use else None


def is_available() -> bool:
    """Whether tensors can be put on a GPU."""
    return device_count() > 0


def is_initialized() -> bool:
    """Whether a GPU has been used."""
    return bool(driver.in_use)


def device_count() -> int:
    """How many GPUs can be used."""
    return driver.device_count()


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Whether the selected GPU multiplies matrices in bfloat16."""
    return is_available() and get_device_capability() >= (8, 0)


def current_device() -> int:
    """The index of the GPU that this thread has selected."""
    return driver.checked_index(None)


def _is_no_device(device: DeviceLike) -> bool:
    return isinstance(device, int) and device < 0


def set_device(device: DeviceLike) -> None:
    """Select the GPU that "cuda" stands for in this thread, or with a negative index do nothing."""
    if not _is_no_device(device):
        index = chosen(device).index
        driver.cupy().cuda.runtime.setDevice(index)


class device:
    """Select a GPU inside a `with` statement, or with a negative index do nothing."""

    def __init__(self, device: DeviceLike) -> None:
        self._wanted, self._before = device, -1

    def __enter__(self) -> None:
        self._before = -1 if _is_no_device(self._wanted) else current_device()
        set_device(self._wanted)

    def __exit__(self, *exception: object) -> None:
        set_device(self._before)


class DeviceProperties(NamedTuple):
    """What a GPU is."""

    name: str
    major: int
    minor: int
    total_memory: int
    multi_processor_count: int
    max_threads_per_multi_processor: int
    L2_cache_size: int


def get_device_properties(device: DeviceLike = None) -> DeviceProperties:
    """A GPU's name, memory and other properties."""
    index = chosen(device).index
    found = driver.cupy().cuda.runtime.getDeviceProperties(index)
    keys = "major minor totalGlobalMem multiProcessorCount maxThreadsPerMultiProcessor l2CacheSize"
    return DeviceProperties(found["name"].decode(), *[found[key] for key in keys.split()])


def get_device_name(device: DeviceLike = None) -> str:
    """A GPU's product name."""
    return get_device_properties(device).name


def get_device_capability(device: DeviceLike = None) -> tuple[int, int]:
    """A GPU's compute capability."""
    found = get_device_properties(device)
    return found.major, found.minor


def synchronize(device: DeviceLike = None) -> None:
    """Wait for a GPU's work, including what a compiled function has recorded so far."""
    gpu = gpu_of(chosen(device))
    flush()
    gpu.synchronize()
